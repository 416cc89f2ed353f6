import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.images import labelled_image
from support.needs import need_program

from kernelkiln import find_cell
from kernelkiln.cli import main
from kernelkiln.cluster.sites import load_site, site_files
from kernelkiln.cluster.suitability import facts_of
from kernelkiln.common.shell import quote
from kernelkiln.containers.roots.definition import apply_definition
from kernelkiln.containers.scripts import exec_script, inherited, module_script
from kernelkiln.pipeline.image.image import _definition

SITES = ["amd-hpcfund", "frontier", "local", "lumi", "slurm"]


@pytest.fixture
def job(here, capsys, monkeypatch):
    """On a host that has a runtime, and no Slurm to ask."""
    (here / "bin").mkdir()
    (here / "bin/apptainer").symlink_to("/bin/true")

    def run(arguments, *words, status=0, **labels):
        image = labelled_image(here / f"image{len(list(here.iterdir()))}", **labels)
        command = [] if "--fabric" in arguments else ["--", *(words or ("python", "train.py"))]
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(here / "bin"))
            assert main(["job", "--image", str(image), *arguments.split(), *command]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"--site {site} {more}" for site in SITES for more in ("", "--fabric --code .")),
        *(f"--site {site} --nodes 2 --all-gpus" for site in SITES if site != "local"),
        "--site frontier --stage-image",
        "--site frontier --nodes 2 --requeue 3 --stage-image",
        "--site slurm --stage-image --gpus-per-node 4",
        "--site amd-hpcfund --partition mi3508x",
    ],
)
def test_every_sites_script_passes_shellcheck(job, arguments):
    target = "gfx950" if "mi3508x" in arguments else "gfx90a"
    script = job(arguments, "python", "it's $HOME", "a\nb", target=target).out
    done = subprocess.run([need_program("shellcheck"), "-"], input=script, text=True)
    assert done.returncode == 0
    assert not {"ssh", "pdsh", "torchrun"} & set(script.split())


def test_so_do_the_scripts_of_exec_and_of_a_module():
    for script in (module_script(), exec_script("apptainer", Path("it's"), ["-B", "$a"], ["b"])):
        assert (
            subprocess.run([need_program("shellcheck"), "-"], input=script, text=True).returncode
            == 0
        )


@pytest.mark.parametrize(
    ("options", "seconds"), [("", 300), ("--time 4m", 120), ("--warn-before 15m", 900)]
)
def test_a_long_run_asks_slurm_for_a_warning(job, options, seconds):
    assert f"--signal=B:USR1@{seconds}\n" in job(f"--site frontier --requeue 2 {options}").out


@pytest.mark.parametrize(
    "options",
    [
        "--site local --requeue 1",
        "--site frontier --signal TERM",
        "--site frontier --requeue 1 --warn-before 1h",
        "--site frontier --requeue 1 --sbatch=--signal=USR2",
    ],
)
def test_a_long_run_that_could_not_work_is_refused(job, options):
    assert job(options, status=2).out == ""


def test_every_shipped_rule_and_limit_names_its_source(here):
    assert sorted(site_files()) == SITES
    for site, _ in map(load_site, SITES):
        described = [p for p in (site.node, site.accepts) if p.model_fields_set]
        nodes = [queue.node for queue in site.queues.values() if queue.node]
        for part in (*site.rules, *site.queues.values(), *nodes, *described):
            assert site.sources[part.source].startswith("https://")


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_bash_reads_back_any_words(words):
    line = " ".join(map(quote, words))
    assert line.isprintable()
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"])
    assert printed.decode().split("\0")[:-1] == words


def test_frontiers_modules_follow_the_images_rocm(job):
    old, new = (job("--site frontier", toolkit=f"rocm {v}").out for v in ("6.3", "7.1"))
    assert old.index("load cpe/25.09") < old.index("load rocm/6.3.1")
    assert new.index("load cpe/26.03") < new.index("load rocm/7.1.1")


def test_only_a_job_on_several_nodes_loads_frontiers_plugin(job):
    one, two = (job(f"--site frontier --nodes {n}").out for n in (1, 2))
    plugin = ("rccl-net-plugin", "#SBATCH --network=disable_rdzv_get", "NCCL_NET=OFI")
    assert [(words in one, words in two) for words in plugin] == [(False, True)] * 3
    assert "NCCL_NET=Socket" in one


def test_a_stack_can_give_every_task_all_the_gpus(job):
    assert "--gpus-per-task=1" in job("--site frontier").out
    script = job("--site frontier", cell="rocm=6.4, target=gfx90a, stack=x-moe").out
    assert ("--gpus-per-task" in script, "--gpus-per-node=8" in script) == (False, True)


@pytest.mark.parametrize(
    ("labels", "all_gpus", "warns"),
    [
        ({"cell": "stack=ours", "all_gpus": "true"}, True, False),
        ({"cell": "stack=x-moe", "all_gpus": "false"}, False, False),
        ({"cell": "stack=x-moe"}, True, False),  # images from before the label
        ({"cell": "stack=ours"}, False, True),
    ],
)
def test_the_binding_comes_with_the_image_and_not_from_this_folder(
    job, here, labels, all_gpus, warns
):
    (here / "matrices/stacks").mkdir(parents=True)
    for stack in ("ours", "x-moe"):
        (here / f"matrices/stacks/{stack}.yaml").write_text(f"all_gpus: {not all_gpus}")
    printed = job("--site frontier", **labels)
    assert ("--gpu-bind=none" in printed.out, "--all-gpus" in printed.err) == (all_gpus, warns)


@pytest.mark.parametrize("all_gpus", [True, False])
def test_an_image_is_labelled_with_its_stacks_binding_whatever_its_template(here, all_gpus):
    files = {
        "matrices/stacks/ours.yaml": f"all_gpus: {all_gpus}",
        "matrices/ours.yaml": "{rocm: 6.3, target: gfx90a, stack: ours, components: apex}",
        "images/image.def.j2": "%labels\n    org.kernelkiln.toolkit rocm 6.3\n",
    }
    for name, text in files.items():
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text(text)
    sysroot = SimpleNamespace(name="sysroot_linux-64", version="2.39")
    context = SimpleNamespace(
        cell=find_cell("rocm=6.3, target=gfx90a, stack=ours"),
        lock=SimpleNamespace(files=lambda _: [sysroot]),
    )
    apply_definition(_definition(context, []), here / "image")
    shutil.rmtree(here / "matrices")
    assert facts_of(here / "image").all_gpus is all_gpus


@pytest.fixture
def rank(job, here):
    """Runs a script for this machine, in which the container only prints what it would get."""

    def run(*, before="", env=None, options="--site local", **labels):
        script = job(f"{options} --gpus-per-node 1", **labels).out
        (here / "bin/apptainer").unlink()
        (here / "bin/apptainer").write_text("#!/bin/bash\nenv -0; printf LOCKED=$(ulimit -l)")
        (here / "bin/apptainer").chmod(0o755)
        env = {"PATH": f"{here}/bin:{os.environ['PATH']}"} | (env or {})
        done = subprocess.run(
            ["bash", "-c", f"{before}\n{script}"], env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return dict(line.split("=", 1) for line in done.stdout.split("\0")), done.stderr

    return run


@pytest.mark.parametrize(
    ("masks", "left", "warns"),
    [
        ({"ROCR": "3", "CUDA": "3"}, "3", False),  # as Slurm sets them
        ({"ROCR": "4,5,6", "HIP": "2,0"}, "6,4", False),
        ({"HIP": "1,2", "CUDA": "0"}, "1,2", False),
        ({"ROCR": "4,5", "HIP": "1,5"}, "4,5", True),
        ({"ROCR": "4,5", "HIP": "x[$(exit)]"}, "4,5", True),
    ],
)
def test_a_rocm_rank_gets_one_gpu_mask(rank, masks, left, warns):
    seen, said = rank(env={f"{name}_VISIBLE_DEVICES": mask for name, mask in masks.items()})
    assert {n: v for n, v in seen.items() if "VISIBLE" in n} == {"ROCR_VISIBLE_DEVICES": left}
    assert ("does not fit" in said) == warns


def test_a_job_and_exec_inherit_the_same_variables(rank):
    dropped = [
        "APPTAINER_CLEANENV",
        "SINGULARITY_OCI",
        "APPTAINER_ROCM",
        "APPTAINER_A_FLAG_OF_NEXT_YEAR",
        "APPTAINER_BIND_MORE",
        "SINGULARITYENV_PYTHONPATH",
        "APPTAINERENV_PREPEND_PATH",
        "APPTAINERENV_LD_AUDIT",
        "APPTAINERENV_PYTHONNOUSERSITE",
        "PYTHONUSERBASE",
        "_PYTHON_SYSCONFIGDATA_NAME",
    ]
    kept = [
        "APPTAINER_BIND",
        "SINGULARITY_BINDPATH",
        "APPTAINER_CACHEDIR",
        "APPTAINER_CONTAINLIBS",
        "APPTAINER_WRAPPER_LD_PRELOAD",
        "APPTAINERENV_LD_LIBRARY_PATH",
        "APPTAINERENV_APPEND_PATH",
        "APPTAINERENV_CUDA_VISIBLE_DEVICES",
        "APPTAINERENV_MY_PYTHONPATH",
        "PYTHONUNBUFFERED",
    ]
    env = dict.fromkeys([*dropped, *kept], "secret")
    seen, said = rank(env=env)
    assert env.keys() & seen.keys() == env.keys() & inherited(env).keys() == set(kept)
    assert ("SINGULARITY_OCI" in said, "secret" in said) == (True, False)


def test_what_the_site_sets_is_kept_unless_it_hides_the_jobs_variables(rank, here):
    sets = "APPTAINER_ROCM=1 APPTAINERENV_LD_PRELOAD=gtl.so APPTAINERENV_PYTHONPATH=/site"
    rule = f"{{why: A module., shell: export {sets} APPTAINER_CLEANENV=1}}"
    (here / "ours.yaml").write_text(f"extends: local\nrules: [{rule}]")
    seen, _ = rank(options="--site ours.yaml --code .")
    assert (seen["APPTAINER_ROCM"], seen["APPTAINERENV_LD_PRELOAD"]) == ("1", "gtl.so")
    assert seen["APPTAINERENV_PYTHONPATH"] == f"{here}:/site"
    assert "APPTAINER_CLEANENV" not in seen


def test_far_from_the_cluster_a_job_asks_for_whole_nodes(job):
    assert "#SBATCH --mem=0\n#SBATCH --exclusive\n" in job("--site slurm").out
    script = job("--site slurm --sbatch=-c4 --sbatch=--mem=9G").out
    assert ("--exclusive" in script, "--mem=0" in script) == (False, False)


def test_a_cuda_rank_keeps_its_mask(rank):
    seen, _ = rank(env={"CUDA_VISIBLE_DEVICES": "3"}, toolkit="cuda 13.0", target="sm_90")
    assert {n: v for n, v in seen.items() if "VISIBLE" in n} == {"CUDA_VISIBLE_DEVICES": "3"}


def test_a_rank_may_lock_all_the_memory_that_is_allowed(rank):
    seen, _ = rank(before="ulimit -l 64; ulimit -S -l 16")
    assert (seen["LOCKED"], seen["LOCAL_SIZE"]) == ("64", "1")


@pytest.mark.parametrize(
    ("toolkit", "target", "given", "value"),
    [
        ("rocm 6.3", "gfx90a", None, None),
        ("rocm 7.2", "gfx90a", None, None),
        ("rocm 10.0", "gfx90a", None, "1"),
        ("rocm 6.4", "gfx942", None, "1"),
        ("rocm 7.1", "gfx90a+gfx950", None, "1"),
        ("rocm 7.1", "gfx942", "0", "0"),
        ("cuda 13.0", "sm_90", None, None),
    ],
)
def test_scratch_memory_is_kept_where_rccl_needs_it(rank, toolkit, target, given, value):
    name = "HSA_NO_SCRATCH_RECLAIM"
    seen, _ = rank(env={name: given} if given else {}, toolkit=toolkit, target=target)
    assert seen.get(name) == value


def test_lumi_is_asked_for_the_gpus_that_the_job_uses_and_told_the_interface(job):
    script = job("--site lumi --partition small-g --gpus-per-node 3").out
    assert ("#SBATCH --gpus-per-node=3" in script, "--exclusive" in script) == (True, False)
    assert 'NCCL_SOCKET_IFNAME="${NCCL_SOCKET_IFNAME:-hsn}"' in script


def test_the_hpc_fund_is_asked_for_no_gpus_or_memory(job):
    script = job("--site amd-hpcfund --nodes 2").out
    assert not any(option in script for option in ("--gpus", "--gres", "--mem"))
    assert all(f"#SBATCH {o}" in script for o in ("--partition=mi2104x", "--time=01:00:00"))


@pytest.mark.parametrize(
    ("arguments", "labels", "words"),
    [
        ("--site frontier --nodes 91 --time 3h", {}, "gives 91 nodes 02:00:00 at most"),
        ("--site frontier --nodes 65 --partition extended", {}, "takes 64 at most"),
        ("--site frontier --gpus-per-node 9", {}, "these nodes have 8"),
        ("--site frontier --partition bach", {}, "Did you mean 'batch'"),
        ("--site frontier", {"target": "gfx942"}, "is for gfx942, but these nodes have gfx90a"),
        ("--site frontier", {"toolkit": "cuda 13.0", "target": "sm_90"}, "is for sm_90"),
        ("--site frontier", {"toolkit": "rocm 6.2"}, "has rocm 6.2"),
        ("--site lumi", {"toolkit": "rocm 7.1"}, "has rocm 7.1"),
        ("--site frontier", {"glibc": "2.35"}, "has glibc 2.35"),
        ("--site frontier --submit", {}, "needs an account"),
        ("--site frontier --account a;b", {}, "--account: that is not a name"),
        ("--site frontier --sbatch=--time=9:00:00", {}, "Give kiln --time"),
        ("--site frontier --sbatch=-N9999", {}, "Give kiln --nodes"),
        ("--site frontier --code ~stranger/code", {}, "is not a folder"),
        ("--site lumi --stage-image", {}, "no disks"),
        ("--site local --nodes 2", {}, "one machine"),
        ("--site frontier --wait", {}, "Add --submit"),
        ("--site summit", {}, "Choose from: amd-hpcfund"),
    ],
)
def test_what_cannot_work_is_refused(job, arguments, labels, words):
    assert words in job(arguments, status=2, **labels).err


def test_larger_jobs_get_longer_and_several_targets_may_include_the_sites(job):
    script = job("--site frontier --nodes 92 --time 6h", target="gfx90a+gfx942").out
    assert "#SBATCH --time=06:00:00" in script


def test_a_missing_image_and_old_habits_only_warn(here, capsys):
    (here / ".deepspeed_env").touch()
    assert (
        main(["job", "--site", "frontier", "--image", "no.sif", "--", "deepspeed", "train.py"]) == 0
    )
    printed = capsys.readouterr()
    assert printed.out.startswith("#!/bin/bash\n#SBATCH")
    assert all(w in printed.err for w in ("no.sif is not there", ".deepspeed_env", "run deepspeed"))


def test_a_missing_image_is_not_submitted(here, capsys):
    assert main(["job", "--site", "frontier", "--image", "no.sif", "--submit", "--", "true"]) == 2
    said = capsys.readouterr().err
    assert said.count("no.sif is not there") == 1
    assert "kiln pull" in said


def test_a_users_profile_extends_a_shipped_one(job, here):
    (here / "sites").mkdir()
    (here / "sites/frontier.yaml").write_text(
        "extends: frontier\naccepts: {toolkit: '>=6.3'}\n"
        "rules: [{why: Mine., shell: 'echo ${#USER}'}]"
    )
    script = job("--site frontier", toolkit="rocm 7.13").out
    assert script.index("module reset") < script.index("echo ${#USER}")
    assert "glibc" in job("--site frontier", glibc="2.28", status=2).err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("extends: frontier\nnode: {gpus: many}", "mine.yaml:2: node.gpus"),
        ("extends: frontier\nqueues: {a: {limits: {4: soon}}}", "'soon' is not a time limit"),
        ("extends: fronteer", "Did you mean 'frontier'"),
        ("extends: slurm\nrules: [{why: A., source: blog}]", "lacks 'blog'"),
        ("extends: slurm\nrules: [{why: A., shell: '{{ nope }}'}]", "mine.yaml: a template"),
        ("extends: slurm\nrules: [{why: A., shell: '{{ 1 / 0 }}'}]", "mine.yaml: a template"),
        ("extends: slurm\nformat: 2", "format"),
    ],
)
def test_a_bad_profile_is_named(job, here, text, words):
    (here / "mine.yaml").write_text(text)
    assert words in job("--site mine.yaml", status=2).err


def test_a_missing_images_name_picks_only_a_module_that_the_site_has(here, capsys):
    for name, module in (("rocm6.4-gfx90a.sif", "6.4.2"), ("cuda13.0-sm_90.sif", "7.1.1")):
        assert main(["job", "--site", "frontier", "--image", name, "--", "true"]) == 0
        assert f"module load rocm/{module}" in capsys.readouterr().out


def test_the_network_test_is_refused_for_an_image_without_torch(job):
    cell = "rocm=6.4, target=gfx90a, torch=none, variant=demo"
    assert "runs on torch" in job("--site local --fabric", status=2, cell=cell).err
    assert "--no-mpi" in job("--site local --fabric", cell=cell.replace("none", "2.9.1")).out

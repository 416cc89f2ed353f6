"""Scripts from `kiln job`, on a real two-node Slurm and on this machine, in the tiny image."""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.needs import conda_program, need_program
from support.no_flock import refuse_flock
from support.project import wait_for

from kernelkiln.cli import main

WORDS = [
    "",
    "a b",
    "it's",
    '"$HOME"',
    "$(id)",
    "`id`",
    "*",
    "a\r\nb",
    "--",
    ":",
    "é",
    "%j",
    "{{ 1 }}",
]
REPORT = """
import json, os, sys, tiny_one
seen = {"words": sys.argv[1:], "env": dict(os.environ), "path": sys.path}
seen |= {"module": tiny_one.__file__, "preloaded": "stray.so" in open("/proc/self/maps").read()}
seen |= {"bound": os.path.isdir("/mine"), "pids": os.readlink("/proc/self/ns/pid")}
seen["writable"] = os.access(os.environ["MIOPEN_USER_DB_PATH"], os.W_OK)
json.dump(seen, open(f"rank-{os.environ['RANK']}.json", "w"))
"""
DIES = "import os, sys, time; sys.exit(7) if os.environ['RANK'] == '1' else time.sleep(600)"


@pytest.fixture
def user(tiny, built_tiny):
    shutil.copy(built_tiny.results / "image.sif", tiny.folder / "my image.sif")
    tiny.write("report.py", REPORT)
    tiny.job = lambda *words, **more: tiny.kiln("job", "--image", "my image.sif", *words, **more)
    return tiny


def reports(user):
    files = sorted(user.folder.glob("rank-*.json"), key=lambda file: int(file.stem[5:]))
    return [json.loads(file.read_text()) for file in files]


def column(user, name):
    return [report["env"].get(name) for report in reports(user)]


def test_each_rank_knows_its_place_and_gets_the_words_as_typed(user, slurm):
    user.env |= slurm.env | {"PYTHONPATH": os.environ.get("PYTHONPATH", "") + ":/home/leak"}
    (user.folder.parent / "my code").mkdir()
    options = ("--site", "slurm", "--nodes", "2", "--gpus-per-node", "2", "--code", "../my code")
    user.job(*options, "--stage-image", "--submit", "--wait", "--", "python", "report.py", *WORDS)
    assert [report["words"] for report in reports(user)] == [WORDS] * 4
    assert column(user, "SLURMD_NODENAME") == ["node1", "node1", "node2", "node2"]
    assert (column(user, "LOCAL_RANK"), column(user, "WORLD_SIZE")) == (list("0101"), ["4"] * 4)
    assert column(user, "MASTER_ADDR") == ["127.0.0.1"] * 4
    assert column(user, "LOCAL_SIZE") == ["2"] * 4
    assert column(user, "SLURM_CPUS_PER_TASK") == ["7"] * 4
    assert all(
        report["writable"] and "/home/leak" not in report["path"] for report in reports(user)
    )
    assert str(user.folder.parent / "my code") in reports(user)[0]["path"]
    used = {*column(user, "TRITON_CACHE_DIR"), *column(user, "APPTAINER_CONTAINER")}
    used |= {*column(user, "TORCH_EXTENSIONS_DIR")}
    assert len(used) == 9
    assert all(path.startswith("/tmp/kiln-") and not Path(path).exists() for path in used)


@pytest.mark.parametrize("site", ["slurm --nodes 2 --gpus-per-node 1", "local --gpus-per-node 3"])
def test_a_rank_that_dies_ends_the_job_with_a_failure(user, slurm, site):
    user.env |= slurm.env
    words = ("--site", *site.split(), "--submit", "--wait", "--", "python", "-c", DIES)
    assert "the job ended with status" in user.job(*words, status=1).stderr
    slurm.wait_until_idle(30)
    assert subprocess.run(["pgrep", "-f", "sys.exit.7. if"]).returncode == 1


def test_in_an_allocation_it_runs_there(user, slurm):
    user.env |= slurm.env
    user.launcher = ["salloc", "--nodes=2", "--exclusive", "--gpus-per-node=8"]
    user.job("--site", "slurm", "--submit", "--", "python", "report.py")
    assert column(user, "LOCAL_RANK") == list("01234567")
    assert column(user, "SLURM_CPUS_PER_TASK") == ["7"] * 8
    assert list(user.folder.glob("slurm-*.out")) == []


def test_the_clusters_own_limits_apply(user, slurm):
    user.env |= slurm.env
    for option, words in (("--time=2h", "01:00:00 at most"), ("--nodes=3", "takes 2 at most")):
        assert words in user.job("--site", "slurm", option, "--", "true", status=2).stderr


@pytest.mark.parametrize(
    ("package", "program"), [("apptainer=1.3.6", "apptainer"), ("singularityce", "singularity")]
)
def test_the_sites_own_runtimes_work(user, package, program):
    user.env["PATH"] = f"{os.environ['PATH']}:{conda_program(package, program).parent}"
    user.job("--site=local", "--gpus-per-node=2", "--submit", "--", "python", "report.py", *WORDS)
    assert [report["words"] for report in reports(user)] == [WORDS] * 2
    assert (column(user, "APPTAINER_NAME")[0] is None) == (program == "singularity")


@pytest.fixture
def stray(user):
    """Variables that each undo a job when they reach the runtime, and some that must reach it."""
    user.write("shadow/tiny_one.py", "")
    user.write("shadow/python", "#!/bin/sh\n")
    shadow, library = user.folder / "shadow", user.folder / "stray.so"
    (shadow / "python").chmod(0o755)
    subprocess.run([need_program("gcc"), "-shared", "-o", library, "-xc", "/dev/null"], check=True)
    user.write("bashrc", "export APPTAINER_CLEANENV=1 SINGULARITY_CLEANENV=1")
    flags = dict.fromkeys(("CLEANENV", "CONTAINALL", "CONTAIN", "COMPAT", "UNSHARE_PID"), "1")
    user.write("variables", "RANK=9\nPYTHONHOME=/nowhere")
    flags |= {"ENV_FILE": user.folder / "variables", "OVERLAY": "/nowhere", "NO_MOUNT": "proc"}
    inside = {"PYTHONPATH": shadow, "PYTHONHOME": "/nowhere", "PYTHONPLATLIBDIR": "nowhere"}
    inside |= {"LD_PRELOAD": library, "PATH": shadow, "PREPEND_PATH": shadow, "MINE": "kept"}
    env = {"LD_PRELOAD": library, "BASH_ENV": user.folder / "bashrc", "PYTHONSAFEPATH": "1"}
    for runtime in ("APPTAINER", "SINGULARITY"):
        env |= {f"{runtime}_{name}": value for name, value in flags.items()}
        env |= {f"{runtime}ENV_{name}": value for name, value in inside.items()}
        env[f"{runtime}_BIND"] = f"{shadow}:/mine"
    return {name: str(value) for name, value in env.items()} | {"PYTHONHASHSEED": "7"}


def assert_only_the_harmless_arrived(user):
    for report in reports(user):
        assert report["module"].startswith("/opt/env/")
        assert str(user.folder) in report["path"]
        assert (report["preloaded"], report["bound"]) == (False, True)
        assert (report["env"]["MINE"], report["env"]["PYTHONHASHSEED"]) == ("kept", "7")
    assert len({report["pids"] for report in reports(user)}) == 1


@pytest.mark.parametrize("package", ["apptainer=1.3.6", "singularityce"])
def test_no_inherited_variable_undoes_a_job(user, slurm, stray, package):
    runtime = conda_program(package, "apptainer" if "apptainer" in package else "singularity")
    user.env |= slurm.env | stray | {"PATH": f"{slurm.env['PATH']}:{runtime.parent}"}
    user.env |= {"SLURM_EXPORT_ENV": "NONE", "SRUN_EXPORT_ENV": "NONE"}
    for name in ("RANK", "WORLD_SIZE", "SLURM_PROCID", "CUDA_VISIBLE_DEVICES"):
        user.env |= {f"APPTAINERENV_{name}": "9", f"SINGULARITYENV_{name}": "9"}
    (user.folder / "code").mkdir()
    options = ("--site=slurm", "--nodes=2", "--gpus-per-node=1", "--code=code")
    user.job(*options, "--submit", "--wait", "--", "python", "report.py")
    assert column(user, "RANK") == column(user, "SLURM_PROCID") == ["0", "1"]
    assert column(user, "WORLD_SIZE") == ["2", "2"]
    assert column(user, "PYTHONPATH") == [str(user.folder / "code")] * 2
    assert "9" not in column(user, "CUDA_VISIBLE_DEVICES")
    assert_only_the_harmless_arrived(user)
    assert " APPTAINER_CLEANENV " in next(user.folder.glob("slurm-*.out")).read_text()


def test_exec_and_check_inherit_what_a_job_does(user, stray):
    user.env |= stray | {"RANK": "0", "MIOPEN_USER_DB_PATH": "."}
    done = user.kiln("exec", "--image", "my image.sif", "--", "python", "report.py")
    assert " APPTAINER_CLEANENV " in done.stderr
    assert_only_the_harmless_arrived(user)
    user.write("shadow/only_outside.py", "")
    user.write("train.py", "import tiny_one, only_outside")
    result = user.json("check", "--image", "my image.sif", "train.py", status=1)
    assert [each["module"] for each in result["missing"]] == ["only_outside"]


@pytest.mark.parametrize("export", ["NONE", "MINE"])
def test_a_job_that_is_given_few_variables_or_none_still_runs(user, slurm, export):
    runtime = conda_program("apptainer=1.3.6", "apptainer")
    user.env |= slurm.env | {"PATH": f"{slurm.env['PATH']}:{runtime.parent}", "MINE": "kept"}
    options = ("--site=slurm", "--gpus-per-node=2", f"--sbatch=--export={export}", "--no-check")
    user.job(*options, "--submit", "--wait", "--", "python", "report.py")
    assert column(user, "WORLD_SIZE") == ["2", "2"]
    assert column(user, "MINE") == [None if export == "NONE" else "kept"] * 2


def test_waiting_for_a_job_that_is_cancelled_in_the_queue_fails(user, slurm):
    user.env |= slurm.env
    words = ("--site=slurm", "--sbatch=--hold", "--sbatch=-Jheld", "--submit", "--wait")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(user.job, *words, "--", "true", status=1)
        wait_for(lambda: waiting.done() or slurm.ask("squeue", "-hn", "held"), "the job", 60)
        slurm.ask("scancel", "--name=held")
    assert "CANCELLED" in waiting.result().stderr


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ("", {"--cpus-per-task=7", "--mem=0"}),
        ("--gpus-per-node=2", {"--cpus-per-task=7", "--mem=4000M"}),
        ("--gpus-per-node=2 --sbatch=--cpus-per-gpu=3", {"--cpus-per-gpu=3", "--mem=4000M"}),
        ("--sbatch=--mem-per-cpu=1M", {"--cpus-per-task=7", "--mem-per-cpu=1M"}),
    ],
)
def test_a_job_asks_for_its_share_of_a_node_unless_the_user_chose(
    here, slurm, monkeypatch, capsys, options, share
):
    for name, value in slurm.env.items():
        monkeypatch.setenv(name, value)
    assert main(["job", "--site=slurm", "--image=no.sif", *options.split(), "--", "true"]) == 0
    script = capsys.readouterr().out
    assert set(re.findall(r"#SBATCH (--(?:cpus|mem|exclusive).*)", script)) == share
    assert subprocess.run(["sbatch", "--test-only"], input=script, text=True).returncode == 0


def test_nothing_needs_flock(user):
    user.before_start = refuse_flock
    user.job("--site=local", "--gpus-per-node=2", "--submit", "--", "python", "report.py")
    assert column(user, "RANK") == ["0", "1"]

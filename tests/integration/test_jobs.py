"""Scripts from `kiln job`, on a real two-node Slurm and on this machine, in the tiny image."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.needs import conda_program
from support.no_flock import refuse_flock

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
seen["writable"] = os.access(os.environ["MIOPEN_USER_DB_PATH"], os.W_OK)
mpi = "/opt/env/lib/libmpi.so.12"
seen["mpi"] = os.path.exists(mpi) and open(mpi).read()
json.dump(seen, open(f"rank-{os.environ['RANK']}.json", "w"))
"""
DIES = "import os, sys, time; sys.exit(7) if os.environ['RANK'] == '1' else time.sleep(600)"
# What Frontier's modules set that the script relies on.
MODULE = """
module() {
  echo "$*" >> modules.txt
  case "$*" in
    *cpe/*) export CRAY_LD_LIBRARY_PATH=/cray/lib ;;
    *enable-mpi*) export APPTAINERENV_LD_LIBRARY_PATH=$PWD/cray ;;
    *rccl-net-plugin*) export LD_LIBRARY_PATH=/plugin/lib ;;
  esac
}
"""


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
    assert all(
        report["writable"] and "/home/leak" not in report["path"] for report in reports(user)
    )
    assert str(user.folder.parent / "my code") in reports(user)[0]["path"]
    used = {*column(user, "TRITON_CACHE_DIR"), *column(user, "APPTAINER_CONTAINER")}
    assert len(used) == 5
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
    user.launcher = ["salloc", "--nodes=2", "--ntasks-per-node=8", "--gpus-per-node=8"]
    user.job("--site", "slurm", "--submit", "--", "python", "report.py")
    assert column(user, "LOCAL_RANK") == list("01234567")
    assert list(user.folder.glob("slurm-*.out")) == []


def test_the_clusters_own_limits_apply(user, slurm):
    user.env |= slurm.env
    for option, words in (("--time=2h", "01:00:00 at most"), ("--nodes=3", "takes 2 at most")):
        assert words in user.job("--site", "slurm", option, "--", "true", status=2).stderr


def test_frontiers_script_runs_with_stand_ins_for_the_site(user, slurm):
    runtime = conda_program("apptainer=1.3.6", "apptainer")
    user.write("bin/hostname", "#!/bin/sh\necho 127.0.0.1 127.0.0.2\n").chmod(0o755)
    user.write("sites/frontier.yaml", "extends: frontier\nstage_to: /var/tmp")
    user.write("cray/libmpi.so.12", "Cray's")
    # With this label it stands in for a ROCm image.
    image = user.folder / "my image.sif"
    labels = b"cuda 13.0\n    org.kernelkiln.target sm_90\n"
    assert labels in image.read_bytes()
    image.write_bytes(
        image.read_bytes().replace(labels, b"rocm 6.4\n    org.kernelkiln.target gfx90a\n", 1)
    )
    options = ("--site", "frontier", "--nodes", "2", "--account", "abc123", "--stage-image")
    user.write("job.sh", user.job(*options, "--", "python", "report.py").stdout)
    env = os.environ | slurm.env | {"BASH_ENV": str(user.write("modules.sh", MODULE))}
    env["PATH"] = f"{user.folder}/bin:{env['PATH']}:{runtime.parent}"
    env["SBATCH_EXCLUSIVE"] = "exclusive"  # Frontier gives whole nodes
    done = subprocess.run(["sbatch", "--wait", "job.sh"], cwd=user.folder, env=env)
    assert done.returncode == 0, next(user.folder.glob("slurm-*.out")).read_text()
    assert (user.folder / "modules.txt").read_text().splitlines() == [
        "reset",
        "load cpe/25.09",
        "load rocm/6.4.2",
        "load rccl-net-plugin",
        "load olcf-container-tools apptainer-enable-mpi",
    ]
    # These GPUs lie near no cores, so Slurm takes the request but has nothing to bind by.
    assert column(user, "SLURM_CPUS_PER_TASK") == ["7"] * 16
    assert column(user, "SLURMD_TRES_BIND") == ["gpu:closest"] * 16
    assert set(column(user, "LOCAL_RANK")) == {"0"}
    assert set(column(user, "MASTER_ADDR")) == {"127.0.0.1"}
    assert column(user, "LD_LIBRARY_PATH")[15].startswith("/cray/lib:/plugin/lib")
    assert {report["mpi"] for report in reports(user)} == {"Cray's"}


@pytest.mark.parametrize(
    ("package", "program"), [("apptainer=1.3.6", "apptainer"), ("singularityce", "singularity")]
)
def test_the_sites_own_runtimes_work(user, package, program):
    user.env["PATH"] = f"{os.environ['PATH']}:{conda_program(package, program).parent}"
    user.job("--site=local", "--gpus-per-node=2", "--submit", "--", "python", "report.py", *WORDS)
    assert [report["words"] for report in reports(user)] == [WORDS] * 2
    assert (column(user, "APPTAINER_NAME")[0] is None) == (program == "singularity")


def test_nothing_needs_flock(user):
    user.before_start = refuse_flock
    user.job("--site=local", "--gpus-per-node=2", "--submit", "--", "python", "report.py")
    assert column(user, "RANK") == ["0", "1"]

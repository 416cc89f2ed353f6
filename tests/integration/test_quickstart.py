"""The real quickstart cell. These use the checkout's dist/ and the user's own cache."""

import json
import subprocess
import zipfile

import pytest
from support.project import REPOSITORY, Project

from kernelkiln.common.cache import Cache
from kernelkiln.common.files import link_tree, write_text
from kernelkiln.engines.apptainer import Apptainer
from kernelkiln.engines.toolbox import Toolbox
from kernelkiln.lock import conda
from kernelkiln.lock.locking import default_tools
from kernelkiln.matrix.cell import host_arch
from kernelkiln.rootfs.unpack import conda_tree
from kernelkiln.smoke.levels import run_levels
from kernelkiln.store.fetch import fetch
from kernelkiln.store.store import Store

pytestmark = pytest.mark.real_torch
OPS = "opt/env/lib/python3.12/site-packages/deepspeed/ops/adam"


@pytest.fixture(scope="module")
def quickstart(indexes, apptainer):
    project = Project(REPOSITORY, Cache.from_environment().root)
    project.manifest = project.json("build", "quickstart", "--engine", "apptainer")
    project.dist = REPOSITORY / project.json("plan", "quickstart")["results"]
    return project


def test_two_ranks_trained_under_zero2_with_the_wheels_cpu_adam(quickstart):
    cpu = quickstart.manifest["evidence"]["cpu"]
    assert (cpu["status"], cpu["mode"], cpu["ranks"]) == ("passed", "zero2", 2)
    assert cpu["cpu_adam_calls"] >= len(cpu["losses"]) == 5


def test_the_wheel_loads_wherever_torchs_own_does(quickstart):
    (wheel,) = quickstart.manifest["wheels"]
    assert int(wheel["file"].split("manylinux_2_")[1].split("_")[0]) <= 28
    assert "torch==2.11.0" in wheel["requires"]


def test_cuobjdump_finds_sm_90_code_in_the_wheel(quickstart, tmp_path):
    store = Store(Cache(quickstart.cache))
    packages = conda.solve(store.cache, ["cuda-cuobjdump=13.0"], host_arch())
    fetch(store, packages)
    cuobjdump = conda_tree(store, packages, "/opt/env") / "bin/cuobjdump"
    with zipfile.ZipFile(*quickstart.dist.glob("wheels/*")) as wheel:
        (name,) = (name for name in wheel.namelist() if "fused_adam_op" in name)
        listed = subprocess.check_output([cuobjdump, "--list-elf", wheel.extract(name, tmp_path)])
    assert {line.split(b".")[-2] for line in listed.splitlines()} == {b"sm_90"}


def test_the_image_has_a_c_compiler_but_no_cuda_toolchain(quickstart):
    script = """
        nvcc -V
        find /opt/env -name ptxas -not -path '*/triton/*' -not -path '*/torch/*' -o -name cicc
        echo '#include <Python.h>' | gcc -x c -I /opt/env/include/python3.12 -shared -o /dev/null -
    """
    printed = quickstart.kiln("exec", "quickstart", "--", "sh", "-ec", script).stdout
    assert printed.splitlines()[1:] == ["Cuda compilation tools, release 13.0, V13.0"]


class Doctored(Apptainer):
    """Runs a changed copy of the image's files, since packing a SIF anew takes minutes."""

    def __init__(self, quickstart):
        store = Store(Cache(quickstart.cache))
        self.toolbox = Toolbox(store, lambda: default_tools(store))
        self.sif = quickstart.dist / "image.sif"
        super().__init__(self.toolbox)

    def open_image(self, sif):
        return self.root


@pytest.fixture
def doctored(quickstart):
    engine = Doctored(quickstart)
    with engine.toolbox.cache.scratch("doctored") as engine.root:
        link_tree(engine.toolbox.extracted(engine.sif), engine.root)
        yield engine


def evidence_of(engine, logs):
    return run_levels(engine.toolbox.cache, engine, engine.sif, logs)


def test_without_cpu_adam_the_smoke_test_fails(doctored, tmp_path):
    next((doctored.root / OPS).glob("cpu_adam_op*.so")).unlink()
    evidence = evidence_of(doctored, tmp_path)
    assert "No module named 'deepspeed.ops.adam.cpu_adam_op'" in evidence["load"]["reason"]
    assert (evidence["load"]["status"], evidence["cpu"]["status"]) == ("failed", "not-run")


def test_an_optimizer_that_is_one_percent_off_fails_the_cpu_level(doctored, tmp_path):
    file = doctored.root / OPS / "cpu_adam.py"
    assert file.read_text().count("group['lr']") >= 1
    write_text(file, file.read_text().replace("group['lr']", "group['lr'] * 1.01"))
    assert "differs from one process" in evidence_of(doctored, tmp_path)["cpu"]["reason"]


def test_an_image_without_cpu_adam_trains_under_ddp(doctored, tmp_path):
    description = doctored.root / "opt/kiln/image.json"
    write_text(description, json.dumps(json.loads(description.read_text()) | {"components": {}}))
    cpu = evidence_of(doctored, tmp_path)["cpu"]
    assert (cpu["status"], cpu["mode"]) == ("passed", "ddp")

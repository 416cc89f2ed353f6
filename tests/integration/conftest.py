import shutil

import pytest
from support.needs import lacking
from support.project import FIXTURES, Project
from support.registry import push, running_registry
from support.rocm_base import base_layer
from support.vendor_tools import VendorTools

from kernelkiln.common.errors import KilnError
from kernelkiln.common.files import remove
from kernelkiln.engines import docker
from kernelkiln.pipeline.doctor import examine
from kernelkiln.remotes import addresses, http


@pytest.fixture(scope="session")
def indexes():
    try:
        http.require_reachable([addresses.python_index(), addresses.conda_channel()])
    except KilnError:
        lacking("the Python index and conda-forge")


@pytest.fixture(scope="session")
def apptainer():
    if next(f for f in examine(offline=True) if f.check == "apptainer").status != "ok":
        lacking("Apptainer, or user namespaces for kiln's own")


@pytest.fixture(scope="session")
def daemon():
    try:
        return docker.connect()
    except KilnError:
        lacking("a running Docker daemon")


@pytest.fixture(params=["apptainer", "docker"])
def engine(request):
    request.getfixturevalue("daemon" if request.param == "docker" else "apptainer")
    return request.param


@pytest.fixture(scope="session")
def built_tiny(tmp_path_factory, indexes, apptainer):
    """The tiny cell, locked and built once from an empty cache. Tests work on copies."""
    folder = tmp_path_factory.mktemp("tiny")
    shutil.copytree(FIXTURES / "tiny", folder / "project")
    project = Project(folder / "project", folder / "cache")
    project.first_run = project.kiln("build", "tiny", "--engine", "apptainer")
    yield project
    remove(folder)


@pytest.fixture
def scratch(tmp_path):
    """Removed afterwards, since pytest would keep gigabytes of them."""
    yield tmp_path / "scratch"
    remove(tmp_path / "scratch")


@pytest.fixture
def tiny(built_tiny, scratch):
    return built_tiny.copy(scratch / "project")


@pytest.fixture(scope="session")
def base(tmp_path_factory, indexes, apptainer):
    """The stand-in for AMD's base image, in a real registry: its address and its digest."""
    folder = tmp_path_factory.mktemp("registry")
    with running_registry(folder) as address:
        yield (
            address,
            push(address, "rocm/dev-ubuntu-24.04", "6.4.2-complete", base_layer().read_bytes()),
        )
    remove(folder)


@pytest.fixture(scope="session")
def tools(indexes):
    return VendorTools()

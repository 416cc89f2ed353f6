import os
import shutil

import pytest

from kernelkiln.common.cache import Cache
from kernelkiln.config.matrix.cell import host_arch
from kernelkiln.containers.roots.unpack import conda_tree
from kernelkiln.inputs.lock import conda
from kernelkiln.inputs.store.fetch import fetch
from kernelkiln.inputs.store.store import Store


def lacking(what):
    """Skip for want of a service, except in CI, which must provide them all."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def need_program(name):
    return shutil.which(name) or lacking(f"the program {name}")


def conda_folder(package, prefix="/opt/env"):
    """From conda-forge, kept in the user's cache."""
    store = Store(Cache.from_environment())
    packages = conda.solve(store.cache, [package], host_arch())
    fetch(store, packages)
    return conda_tree(store, packages, prefix)


def conda_program(package, name):
    return conda_folder(package) / "bin" / name


def lmod():
    """It works only where it is mounted at /srv/lmod."""
    return conda_folder("lmod", "/srv/lmod")

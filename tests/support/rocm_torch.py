"""A stand-in for a ROCm torch: a CUDA build with its headers converted.

What is compiled against it holds real gfx code, but cannot be loaded.
"""

import re
import shutil
import subprocess
import sys
import zipfile

from kernelkiln.common.cache import Cache
from kernelkiln.common.files import remove
from kernelkiln.remotes import addresses, simple_index
from kernelkiln.store.fetch import fetch_unhashed
from kernelkiln.store.store import Store
from support.cells import made_once
from support.rocm_base import ROCM


def converted_torch(version, python):
    """The path of a wheel of `torch==VERSION+rocm6.4`."""

    def make(folder):
        index, tree = addresses.python_index(), folder / "tree"
        files = [file for file in simple_index.files_of(index, "torch") if file.version == version]
        file = simple_index.best_wheel(((f.filename, f) for f in files), python, "x86_64")
        store = Store(Cache.from_environment())
        sha256, _ = fetch_unhashed(store, index, file.url, file.digests.get("sha256"))
        subprocess.run(
            [sys.executable, "-m", "zipfile", "-e", store.path(sha256), tree], check=True
        )
        _convert_headers(tree / "torch", folder)
        ours = f"{version}+rocm{ROCM}"
        settings = f"__version__ = '{ours}'\ncuda = None\nhip = '{ROCM}.43484'\nrocm = '{ROCM}.0'\n"
        with (tree / "torch/version.py").open("a") as stream:
            stream.write(settings)
        for name in ("libc10_hip.so", "libtorch_hip.so"):
            (tree / "torch/lib" / name).touch()
        info = (tree / f"torch-{version}.dist-info").rename(tree / f"torch-{ours}.dist-info")
        metadata = (
            (info / "METADATA").read_text().replace(f"Version: {version}", f"Version: {ours}")
        )
        (info / "METADATA").write_text(re.sub(r"Requires-Dist: triton.*\n", "", metadata))
        members = sorted(path for path in tree.rglob("*") if path.is_file())
        (info / "RECORD").write_text("".join(f'"{p.relative_to(tree)}",,\n' for p in members))
        with zipfile.ZipFile(
            folder / f"torch-{ours}-{file.filename.split('-', 2)[2]}", "w"
        ) as archive:
            for path in members:
                path.chmod(0o755 if path.parent.name == "bin" else 0o644)
                archive.write(path, path.relative_to(tree))
        remove(tree)

    return next(made_once(f"torch-{version}-{python}", __file__, make).glob("*.whl"))


def _convert_headers(torch, scratch):
    """What PyTorch's own ROCm build does to them, with its own converter."""
    include = torch / "include"
    shutil.copytree(torch / "utils/hipify", scratch / "hipify")
    folders = ["c10/cuda/*", "ATen/cuda/*", "ATen/native/cuda/*", "THC/*"]
    code = f"""
import hipify.hipify_python as h
h.is_out_of_place = lambda path: True
h.is_pytorch_file = lambda path: not path.startswith('c10/')
h.hipify({str(include)!r}, output_directory={str(include)!r}, show_progress=False,
         includes=[{str(include)!r} + '/' + f for f in {folders}])
"""
    subprocess.run([sys.executable, "-c", code], cwd=scratch, check=True)
    remove(scratch / "hipify")
    # CMake would make these two.
    (include / "c10/hip/impl/hip_cmake_macros.h").write_text("#define C10_HIP_BUILD_SHARED_LIBS\n")
    switches = {"ROCM": 1, "CUDNN": 0, "CUSPARSELT": 0, "HIPSPARSELT": 0, "MAGMA": 0}
    lines = (f"#define AT_{name}_ENABLED() {value}\n" for name, value in switches.items())
    (include / "ATen/hip/HIPConfig.h").write_text("#pragma once\n" + "".join(lines))

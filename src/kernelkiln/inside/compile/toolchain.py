"""Lays out a CUDA or ROCm folder as torch expects it, with every compiler behind launch.py."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..common import PREFIX, WORK, TaskError

TOOLKIT = WORK / "toolkit"
_BIN = WORK / "bin"
_SITE = Path(sysconfig.get_path("platlib"))


def set_up(spec: dict[str, Any]) -> dict[str, str]:
    """Return the environment of the build."""
    old_symbols = ["-include", str(Path(__file__).with_name("old_symbols.h"))]
    for name in ("gcc", "cc"):
        _wrap(_BIN / name, PREFIX / "bin/gcc", [])
    for name in ("g++", "c++"):
        _wrap(_BIN / name, PREFIX / "bin/g++", old_symbols)
    env = {
        "PATH": f"{_BIN}:{TOOLKIT}/bin:{os.environ['PATH']}",
        "CC": "gcc",
        "CXX": "g++",
        # These replace the flags that Python itself was built with, such as -march=nocona.
        "CFLAGS": f"-O2 -DNDEBUG -fPIC -fno-strict-overflow -isystem {PREFIX}/include",
        "CXXFLAGS": f"-O2 -DNDEBUG -fPIC -fno-strict-overflow -isystem {PREFIX}/include",
        "LDSHARED": f"gcc -shared -pthread -L{PREFIX}/lib",
        "LDCXXSHARED": f"g++ -shared -pthread -L{PREFIX}/lib",
        "MAX_JOBS": str(spec["jobs"]),
        "SOURCE_DATE_EPOCH": str(spec["epoch"]),
        "PYTHONPYCACHEPREFIX": "/tmp/bytecode",
        "TORCH_NO_COMPILER_WRAPPER": "1",
        # ccache cannot cache an nvcc call that writes a dependency file, and no tree is reused.
        "TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES": "1",
        "CCACHE_DIR": "/kiln/ccache",
        "CCACHE_TEMPDIR": "/tmp/ccache",
        "CCACHE_COMPILERCHECK": f"string:{spec['objects_key']}",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        "KILN_LAUNCH": json.dumps({name: spec[name] for name in ("cpu", "wavefront", "trial")}),
    }
    if spec["device_code"]:
        env |= (_cuda if spec["vendor"] == "cuda" else _rocm)(spec)
    return env


def _wrap(script: Path, compiler: Path, flags: list[str]) -> None:
    launch = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launch.py"))]
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(
        "#!/bin/sh\n"
        f'[ -n "$KILN_NESTED" ] && exec {compiler} "$@"\n'
        f'exec {shlex.join([*launch, str(compiler), json.dumps(flags)])} "$@"\n'
    )
    script.chmod(0o755)


def _link_all(folder: Path, paths: Iterable[Path]) -> None:
    """The first of each name wins."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        if not os.path.lexists(folder / path.name):
            (folder / path.name).symlink_to(path)


def _cuda(spec: dict[str, Any]) -> dict[str, str]:
    """The compiler is conda-forge's. cuBLAS and the like are the copies that torch itself uses."""
    homes = [*PREFIX.glob("targets/*"), *sorted(_SITE.glob("nvidia/*"))]
    _wrap(TOOLKIT / "bin/nvcc", PREFIX / "bin/nvcc", [])
    _link_all(TOOLKIT / "include", (p for home in homes for p in sorted(home.glob("include/*"))))
    libraries = [p for home in homes for p in sorted(home.glob("lib/*"))]
    _link_all(TOOLKIT / "lib64", libraries)
    for library in libraries:  # wheels have libcublas.so.13, but the linker asks for libcublas.so
        bare = TOOLKIT / "lib64" / re.sub(r"\.so\..*", ".so", library.name)
        if not os.path.lexists(bare):
            bare.symlink_to(library)
    capabilities = [re.sub(r"sm_(\d+)(\d)", r"\1.\2", target) for target in spec["targets"]]
    return {"CUDA_HOME": str(TOOLKIT), "TORCH_CUDA_ARCH_LIST": ";".join(capabilities)}


def _rocm(spec: dict[str, Any]) -> dict[str, str]:
    homes = (_SITE / "_rocm_sdk_devel", Path("/opt/rocm"))
    home = next((path for path in homes if (path / "bin/hipcc").exists()), None)
    if home is None:
        raise TaskError(
            "no hipcc: the builder has neither /opt/rocm/bin/hipcc nor AMD's pip-installed SDK.\n"
            "  Name a `base:` image that has the ROCm compiler and libraries."
        )
    _check_rocm_version(home, spec["toolkit"])

    def ask_gcc(question: str) -> str:
        answer = subprocess.check_output([PREFIX / "bin/gcc", question], text=True)
        return os.path.realpath(answer.strip())

    # hipcc would take the base's gcc and glibc, while the linker has ours.
    gcc = Path(ask_gcc("-print-libgcc-file-name")).parent
    headers = gcc / "include/c++"
    flags = [f"--sysroot={ask_gcc('-print-sysroot')}", f"--gcc-install-dir={gcc}"]
    flags += [
        f"-stdlib++-isystem{p}" for p in (headers, headers / gcc.parent.name, headers / "backward")
    ]
    _wrap(TOOLKIT / "bin/hipcc", home / "bin/hipcc", flags)
    # Build scripts let a GPU that they find override the targets.
    probes = ("rocminfo", "rocm_agent_enumerator", "amdgpu-arch", "offload-arch")
    _link_all(TOOLKIT / "bin", (p for p in home.glob("bin/*") if p.name not in probes))
    _link_all(TOOLKIT, home.iterdir())
    env = {
        "ROCM_HOME": str(TOOLKIT),
        "ROCM_PATH": str(home),
        "HIP_PLATFORM": "amd",
        "PYTORCH_ROCM_ARCH": ";".join(spec["targets"]),
    }
    for bitcode in (home / "amdgcn/bitcode", home / "lib/llvm/amdgcn/bitcode"):
        if (bitcode / "ocml.bc").exists():
            env["HIP_DEVICE_LIB_PATH"] = str(bitcode)
    return env


def _check_rocm_version(home: Path, wanted: str) -> None:
    """A wheel from another ROCm than torch's fails only when it is loaded."""
    file = home / ".info/version"
    found = file.read_text().strip() if file.is_file() else wanted
    if found.split(".")[:2] != wanted.split(".")[:2]:
        raise TaskError(
            f"the builder holds ROCm {found}, but the cell is for ROCm {wanted}.\n"
            "  Change `base:` or `rocm:` in the matrix."
        )

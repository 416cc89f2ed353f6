"""Checks whether this host can build."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from kernelkiln.common import console, resources
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import KilnError, redact
from kernelkiln.common.files import free_space
from kernelkiln.engines import docker
from kernelkiln.lock.needs import CONDA_PLATFORMS
from kernelkiln.matrix.cell import host_arch
from kernelkiln.remotes import addresses, http

_ROOM = 25e9
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "note", "problem"]
    detail: str


def examine(*, offline: bool = False) -> list[Finding]:
    room = resources.available()
    host = f"{host_arch()}; a build would use {room.cores} cores and {room.memory_gb:.1f} GB"
    git = shutil.which("git")
    return [
        Finding("host", "ok" if host_arch() in CONDA_PLATFORMS else "problem", host),
        _cache(),
        *_engines(),
        Finding("git", "ok" if git else "note", git or "not installed; git sources need it"),
        *(() if offline else _network()),
    ]


def _cache() -> Finding:
    try:
        cache = Cache.from_environment()
        with cache.scratch("doctor") as folder:
            (folder / "file").touch()
            os.link(folder / "file", folder / "link")
    except KilnError as error:
        return Finding("cache", "problem", f"{error.problem} {error.remedy}")
    except OSError as error:
        return Finding(
            "cache",
            "note",
            f"{cache.root}: no hard links ({error.strerror}), so builds need more room",
        )
    free = free_space(cache.root)
    detail = f"{cache.root}, {console.size(free)} free"
    if free < _ROOM:
        return Finding(
            "cache",
            "note",
            f"{detail}; a cell needs {console.size(_ROOM)} or more. KILN_CACHE moves it.",
        )
    return Finding("cache", "ok", detail)


def _can_make_namespaces() -> bool:
    libc = ctypes.CDLL(None)

    def enter() -> None:
        user = 0 if os.geteuid() == 0 else _CLONE_NEWUSER
        # Two calls: Ubuntu's AppArmor grants the user namespace, but no rights in it.
        if libc.unshare(user) or libc.unshare(_CLONE_NEWNS):
            os._exit(1)

    return subprocess.run(["true"], preexec_fn=enter).returncode == 0


def _engines() -> Iterator[Finding]:
    has_docker = False
    try:
        version = docker.connect().version()["Version"]
        has_docker = True
        yield Finding(
            "docker", "ok", f"version {version}; builds use it unless --engine says otherwise"
        )
    except KilnError as error:
        yield Finding("docker", "note", error.problem)
    if installed := shutil.which("apptainer"):
        yield Finding("apptainer", "ok", installed)
    elif _can_make_namespaces():
        yield Finding("apptainer", "ok", "not installed; kiln uses a copy of its own")
    else:
        yield Finding(
            "apptainer",
            "note" if has_docker else "problem",
            "not installed, and kiln's own needs user namespaces, which this host forbids. "
            "Load the site's Apptainer module, or start Docker.",
        )


def _network() -> Iterator[Finding]:
    remotes = [
        addresses.python_index(),
        addresses.conda_channel(),
        addresses.torch_index("cpu"),
        addresses.registry(addresses.DOCKER_HUB),
    ]
    with ThreadPoolExecutor() as pool:
        for remote, error in zip(remotes, pool.map(http.trouble_with, remotes), strict=True):
            if error:  # not a problem yet: a filled store needs none of them
                yield Finding(remote.title, "note", f"{error.problem} {error.remedy}")
            else:
                yield Finding(remote.title, "ok", redact(remote.url))

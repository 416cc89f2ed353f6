"""The host's folders that a job and `kiln exec` show in a container."""

import os
from collections.abc import Sequence
from pathlib import Path

from kernelkiln.common.errors import InputError
from kernelkiln.common.files import expanded
from kernelkiln.inside.common import PREFIX

_SYSTEM = ("/etc", "/usr", "/usr/bin", "/usr/lib", "/usr/lib64")


def code_folders(code: Sequence[Path]) -> tuple[str, ...]:
    for path in code:
        if not expanded(path).is_dir():
            raise InputError(f"--code: {path} is not a folder.", "Check the path.")
    return tuple(str(expanded(path).absolute()) for path in code)


def hides_the_image(folder: str) -> bool:
    path = Path(folder)
    return folder in _SYSTEM or PREFIX.is_relative_to(path) or path.is_relative_to(PREFIX)


def bindable(path: str | Path) -> str:
    if set(str(path)) & set(',:"'):
        raise InputError(
            f"{path} has a comma, colon or quote, which a container cannot bind.",
            "Rename that folder, or reach it through a link.",
        )
    return str(path)


def binds_for(code: Sequence[str], asked: Sequence[str]) -> list[str]:
    """As the runtime's --bind takes them, with the working folder first."""
    own = [bindable(folder) for folder in (str(Path.cwd()), *code) if not hides_the_image(folder)]
    return list(dict.fromkeys([*own, *with_homes(asked)]))


def with_homes(binds: Sequence[str]) -> list[str]:
    """A shell leaves the ~ in --bind=~/data alone."""
    return [os.path.expanduser(bind) for bind in binds]


def require_sources(asked: Sequence[str]) -> None:
    """Not for a job, whose nodes may have folders that this host lacks."""
    for bind in (bind for binds in asked for bind in binds.split(",")):
        if not expanded(source := bind.partition(":")[0]).exists():
            raise InputError(f"--bind: {source} is not there.", "Check the path.")

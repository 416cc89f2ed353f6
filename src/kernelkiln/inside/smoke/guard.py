"""Notices any attempt to compile, even one whose failure the caller hides.

Python processes get an audit hook; whatever they start meets traps at the front of PATH.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ATTEMPTS = Path(os.environ.get("KILN_WORK", "/kiln/work"), "compile-attempts")
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "hipcc")
_BUILDERS = ("ninja", "make", "cmake")
_QUESTIONS = ("--version", "-V")
_SOURCE = re.compile(r"-|.*\.(c|cc|cpp|cxx|cu|hip)")


def compiles(words: Sequence[str]) -> bool:
    """`nvcc -V` is only a question, as is the `gcc -Wl,-t` with which ctypes finds a library."""
    for position, word in enumerate(words):
        tool = re.sub(r"^.*-linux-gnu-|-\d+$", "", os.path.basename(word))
        rest = words[position + 1 :]
        if tool in _COMPILERS and any(map(_SOURCE.fullmatch, rest)):
            return True
        if position == 0 and tool in _BUILDERS and not any(q in rest for q in _QUESTIONS):
            return True
    return False


def _refuse(words: Sequence[str]) -> None:
    with ATTEMPTS.open("a") as stream:
        print(*words, file=stream)
    raise PermissionError(f"nothing may be compiled in a smoke test: {' '.join(words)}")


def _audit(event: str, details: tuple[Any, ...]) -> None:
    if event in ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"):
        command = details[0] if event == "os.system" else details[1]
        parts = command if isinstance(command, list | tuple) else [command]
        words = " ".join(map(os.fsdecode, parts)).split()
        if compiles(words):
            _refuse(words)


def watch_this_process() -> None:
    sys.addaudithook(_audit)


def traps(folder: Path) -> str:
    """Return a PATH with the traps first."""
    folder.mkdir()
    for tool in (*_COMPILERS, *_BUILDERS):
        if real := shutil.which(tool):
            command = shlex.join([sys.executable, "-I", __file__, real])
            (folder / tool).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / tool).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


if __name__ == "__main__":
    if compiles(sys.argv[1:]):
        _refuse(sys.argv[1:])
    os.execv(sys.argv[1], sys.argv[1:])

"""Imports each package that the user asked for. The arguments are their names."""

import importlib
import json
import os
import re
import subprocess
import sys
import traceback
from collections import Counter
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path
from typing import Any

from ..common import WORK

RESULT = WORK / "packages.json"
# Top-level names that packages ship by accident
STRAY = {"test", "tests", "testing", "docs", "doc", "examples", "example", "benchmarks", "scripts"}
STRAY |= {"setup", "conftest"}
_OF_THE_DRIVER = re.compile(r"libcuda\.so|libnvidia-|libnvcuvid")
_LACKS = re.compile(r"(\S+): cannot open shared object file")


def main_module(package: metadata.Distribution) -> str | None:
    """The one that has the package's name, or else its largest."""
    files = [f for f in package.files or () if f.suffix in (".py", ".so")]
    files = [file for file in files if os.path.exists(str(file.locate()))]
    folders = {file.parts[:-1] for file in files if file.name.startswith("__init__.")}
    sizes: Counter[str] = Counter()
    for file in files:
        within = (file.parts[:n] for n in range(1, len(file.parts)) if file.parts[:n] in folders)
        parts = next(within, (*file.parts[:-1], file.name.split(".")[0]))
        is_library = parts[-1].startswith("lib") and file.suffix == ".so"
        if all(map(str.isidentifier, parts)) and parts[0] not in STRAY and not is_library:
            sizes[".".join(parts)] += os.path.getsize(str(file.locate()))
    name = re.sub(r"[-_.]", "", package.name.lower())
    return max(
        sizes, key=lambda m: (re.sub(r"[_.]", "", m.lower()) == name, sizes[m]), default=None
    )


def _missing_libraries(package: metadata.Distribution, first: str) -> list[str]:
    """The loader stops at the first, and one round of fixes should be enough."""
    found = {first}
    for file in (file for file in package.files or () if file.suffix == ".so"):
        listed = subprocess.run(["ldd", str(file.locate())], capture_output=True, text=True).stdout
        if first in (names := re.findall(r"(\S+) => not found", listed)):
            found.update(names)
    inside = {path.name for path in Path(str(package.locate_file(""))).rglob("*.so*")}
    return sorted(name for name in found - (inside - {first}) if not _OF_THE_DRIVER.match(name))


def _attempt(package: metadata.Distribution, module: str) -> dict[str, object]:
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        text = f"{type(error).__name__}: {error}"
        lacks = _LACKS.search(traceback.format_exc())
        # Any other error may come from having no GPU, display, network or login here.
        certain = isinstance(error, ModuleNotFoundError) or "cannot import name" in text
        certain = certain or bool(lacks) or "undefined symbol" in text or "GLIBC" in text
        if not certain or (lacks and _OF_THE_DRIVER.match(lacks[1])):
            return {"doubt": text}
        traceback.print_exc()
        libraries = _missing_libraries(package, lacks[1]) if lacks else []
        return {"problem": text, "libraries": libraries}
    return {}


def described(name: str, failure: dict[str, Any], known: dict[str, str]) -> str:
    """`known` gives conda-forge's package for the libraries that match a pattern."""
    text = f"{name}: import {failure['module']}: {failure['problem']}"
    if not (libraries := failure["libraries"]):
        return f"{text}\n  Add what it lacks to `packages:`, or ask for another version of it."
    found = {x: next((p for like, p in known.items() if fnmatch(x, like)), "") for x in libraries}
    text += f"\n  The image lacks {', '.join(libraries)}."
    if names := sorted(set(found.values()) - {""}):
        text += f" Write `conda: [{', '.join(names)}]` in the matrix."
    if unknown := [library for library in found if not found[library]]:
        text += f" Add conda-forge's package for {', '.join(unknown)} to `conda:`."
    return text


if __name__ == "__main__":
    from . import guard
    from .load import STEP

    guard.watch_this_process()
    results = {}
    for package in map(metadata.distribution, sys.argv[1:]):
        if module := main_module(package):
            print(f"import {module}", flush=True)
            STEP.write_text(f"import {module}")
            results[package.name] = {"module": module, **_attempt(package, module)}
    RESULT.write_text(json.dumps(results))
    STEP.unlink(missing_ok=True)

"""Locks what it takes to build a package that comes as source."""

import json
import os
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kernelkiln.common import console, process
from kernelkiln.common.errors import InputError
from kernelkiln.common.files import resolve_in
from kernelkiln.inputs.lock import provided, python
from kernelkiln.inputs.lock.uv import Problem, UnsolvableError, Uv
from kernelkiln.inputs.store import archives
from kernelkiln.inputs.store.store import Artifact, Store
from kernelkiln.inside.package import version_variables

_ASK = (
    "import build, json, pathlib, sys; pathlib.Path(sys.argv[1]).write_text("
    "json.dumps(sorted(build.ProjectBuilder('.').get_requires_for_build('wheel'))))"
)


def resolve(
    store: Store, uv: Uv, package: Artifact, subfolder: str, constraints: Sequence[str]
) -> tuple[Artifact, ...]:
    top = uv.scratch / "source"
    archives.unpack_source(store.verified(package), top, package.file, strict=False)
    tree = resolve_in(top, subfolder)
    try:
        declared = _without_torch(package, ["build", *_declared(package, tree)])
        asked = _without_torch(package, _asked_for(uv, package, tree, declared, constraints))
        problem = Problem(requirements=[*declared, *asked], constraints=constraints)
        return tuple(python.resolve(store, uv, problem))
    except UnsolvableError as error:
        remedy = f"That is what {package.name} needs to be built. Ask for a version with a wheel."
        raise UnsolvableError(error.output, remedy) from None


def _declared(package: Artifact, tree: Path) -> list[str]:
    file = tree / "pyproject.toml"
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
        listed = settings.get("build-system", {}).get("requires", ["setuptools"])
        return [str(Requirement(each)) for each in listed]
    except (ValueError, InvalidRequirement) as error:
        raise InputError(
            f"{package.name} {package.version}: its pyproject.toml is not valid: {error}",
            "Ask for another version of it.",
        ) from None


def _without_torch(package: Artifact, requirements: list[str]) -> list[str]:
    if any(canonicalize_name(Requirement(each).name) == "torch" for each in requirements):
        raise InputError(
            f"{package.name} {package.version} has no wheel.", provided.needs_torch(package.name)
        )
    return requirements


def _asked_for(
    uv: Uv, package: Artifact, tree: Path, declared: list[str], constraints: Sequence[str]
) -> list[str]:
    """What only its build script knows, such as `setup_requires`."""
    venv, answer, limits = (uv.scratch / name for name in ("venv", "asked.json", "limits.txt"))
    limits.write_text("\n".join(constraints))
    uv.run("venv", "--python", sys.executable, venv)
    uv.run("pip", "install", "--python", venv, "-c", limits, "-r", "-", feed="\n".join(declared))
    env = {**os.environ, **version_variables(package.version)}
    try:
        process.run(venv / "bin/python", "-I", "-c", _ASK, answer, cwd=tree, env=env)
    except process.ToolError:
        # The builder has the cell's conda packages, which this host may lack.
        console.warn(
            f"the build script of {package.name} does not run on this host, so only the build "
            "requirements in its pyproject.toml are locked."
        )
        return []
    return list(json.loads(answer.read_text()))

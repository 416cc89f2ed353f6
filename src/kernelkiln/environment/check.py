"""Finds, inside an image, the imports that would stop a script."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kernelkiln.common import console, data, process
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError
from kernelkiln.common.files import expanded
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.config.recipes.known import providers
from kernelkiln.containers.engines.apptainer import mount_option
from kernelkiln.containers.engines.engine import Mount
from kernelkiln.environment.container import Container, open_container
from kernelkiln.environment.folders import code_folders, hides_the_image
from kernelkiln.environment.start import Start
from kernelkiln.inside.imports.report import NO_FILE

Result = dict[str, Any]
_OURS = "/kiln/code"


def check_script(
    subject: Cell | Path, script: Path, code: Sequence[Path] = (), binds: Sequence[str] = ()
) -> Result:
    """A script with an absolute path may be one of the image's."""
    script = expanded(script)
    no_script = InputError(f"{script} is not a file.", "Give the path of a Python script.")
    if not (script.is_file() or script.is_absolute() or (script / "__main__.py").is_file()):
        raise no_script
    start = Start(script=str(script), code=code_folders(code))
    with Cache.from_environment().in_use():
        result = run_check(
            open_container(subject), start, [*start.code, *folders_around(start)], binds
        )
    if any(each["problem"] == NO_FILE for each in result["missing"]):
        raise no_script
    return result


def folders_around(start: Start) -> Iterator[str]:
    """The folders on its path, and the whole package if the script is in one."""
    yield from start.code
    if start.script:
        yield str(Path(start.script).absolute().parent)
        folder = Path(start.script).resolve().parent
        while (folder / "__init__.py").is_file() and folder != folder.parent:
            folder = folder.parent
        yield str(folder)


def run_check(
    container: Container, start: Start, folders: Sequence[str], binds: Sequence[str], *more: str
) -> Result:
    options = [word for bind in binds for word in ("--bind", bind)]
    for folder in dict.fromkeys(os.path.abspath(each) for each in (".", *folders)):
        if os.path.isdir(folder) and not hides_the_image(folder):
            options += ("--mount", mount_option(Mount(Path(folder), folder, writable=True)))
    command = ["env", *start.variables, "PYTHONNOUSERSITE=1", start.python, "-B", "-m"]
    command += ["inside.imports", "result.json", f"--folder={Path.cwd()}", *more]
    command += [f"--providers={json.dumps(providers())}", *(f"--code={f}" for f in start.code)]
    command.append(f"--module={start.module}" if start.module else str(Path.cwd() / start.script))
    with tempfile.TemporaryDirectory(prefix="kiln-check-") as work:
        # A copy, since an image holds none of kiln's code.
        unwanted = shutil.ignore_patterns("__pycache__")
        shutil.copytree(data.PACKAGE / "inside", Path(work, "inside"), ignore=unwanted)
        options += [
            "--mount",
            mount_option(Mount(Path(work), _OURS, writable=True)),
            "--pwd",
            _OURS,
        ]
        with console.step(f"check the imports of {start.script or start.module}"):
            process.run(*container.runtime, *options, container.image, *command, env=container.env)
        result: Result = json.loads(Path(work, "result.json").read_bytes())
    return result

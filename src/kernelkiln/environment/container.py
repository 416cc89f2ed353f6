"""An image as a person uses it: with the host's files, variables and GPUs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelkiln.common import process
from kernelkiln.common.cache import Cache
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.containers.engines.apptainer import (
    Apptainer,
    for_these_gpus,
    gpu_options,
    mount_option,
)
from kernelkiln.containers.engines.engine import Mount
from kernelkiln.containers.scripts import exec_script, inherited
from kernelkiln.environment.folders import (
    code_folders,
    hides_the_image,
    require_sources,
    with_homes,
)
from kernelkiln.pipeline.builds.images import find_image, tools_for


@dataclass(frozen=True)
class Container:
    runtime: Sequence[str]  # the command line, up to the image
    image: Path
    env: dict[str, str]


def open_container(subject: Cell | Path) -> Container:
    sif, engine = find_image(subject), Apptainer(tools_for(subject))
    env = inherited(for_these_gpus(engine.environment(keep_settings=True)))
    return Container([*engine.exec, *gpu_options()], engine.open_image(sif), env)


def run_in(
    subject: Cell | Path, command: Sequence[str], code: Sequence[Path], binds: Sequence[str]
) -> int:
    """With no command, a shell."""
    folders = code_folders(code)
    require_sources(binds)
    shown = ["--pwd", str(Path.cwd()), *(f for b in _binds(folders, binds) for f in b)]
    with Cache.from_environment().in_use():
        container = open_container(subject)
        runtime, _, *options = container.runtime
        script = exec_script(runtime, container.image, [*options, *shown], folders)
        words = ["bash", "-p", "-c", script, "kiln", *command]
        return process.run_interactively(words, container.env)


def _binds(code: Sequence[str], asked: Sequence[str]) -> list[tuple[str, str]]:
    """--mount, unlike --bind, takes a folder of any name."""
    own = [each for each in dict.fromkeys((str(Path.cwd()), *code)) if not hides_the_image(each)]
    mounts = [("--mount", mount_option(Mount(Path(each), each, writable=True))) for each in own]
    return mounts + [("--bind", each) for each in with_homes(asked) if each not in own]

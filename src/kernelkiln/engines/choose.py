"""Picks the engine."""

from kernelkiln.common.errors import InputError, PrerequisiteError, suggest
from kernelkiln.engines.apptainer import Apptainer
from kernelkiln.engines.engine import Engine
from kernelkiln.engines.toolbox import Toolbox

ENGINES = ("docker", "apptainer")


def choose_engine(name: str | None, toolbox: Toolbox) -> Engine:
    """Without a name: Docker if its daemon answers, else Apptainer."""
    if name not in (None, *ENGINES):
        raise InputError(f"Unknown engine '{name}'.", suggest(str(name), ENGINES))
    if name != "apptainer":
        from kernelkiln.engines.docker import Docker

        try:
            return Docker(toolbox)
        except PrerequisiteError:
            if name == "docker":
                raise
    return Apptainer(toolbox)

"""Runs the smoke levels in an image."""

import os
import shutil
import uuid
from pathlib import Path

from kernelkiln.common import console
from kernelkiln.common.errors import KilnError, PrerequisiteError
from kernelkiln.common.keys import code_key
from kernelkiln.common.resources import GPU_CHOICES
from kernelkiln.config.recipes import known
from kernelkiln.containers.engines.apptainer import Apptainer, for_these_gpus, gpu_options
from kernelkiln.containers.engines.engine import Engine
from kernelkiln.containers.host_tools import HostTools
from kernelkiln.containers.task import run_task
from kernelkiln.inputs.lock.needs import Needs
from kernelkiln.inside.smoke.level import Spec
from kernelkiln.pipeline.manifest import Result, skipped
from kernelkiln.pipeline.smoke.evidence import failed, in_order


def tests_key() -> str:
    """It changes with the tests, and on a host with a GPU, where there is more to run."""
    return code_key("smoke") + ("-gpu" if gpu_options() else "")


def covers(tested_by: str | None) -> bool:
    """Whether all that this host could run has passed already."""
    return tested_by in (tests_key(), f"{tests_key()}-gpu")


def run_levels(tools: HostTools, engine: Engine, sif: Path, logs: Path) -> dict[str, Result]:
    root = engine.open_image(sif)

    def run_level(level: str) -> Result:
        if level != "gpu":
            return _run(tools, engine, root, level, logs)
        if not gpu_options():
            return skipped("this host has no GPU")
        # Always as on a cluster, whichever engine built it.
        apptainer = Apptainer(tools, gpus=True)
        return _run(tools, apptainer, apptainer.open_image(sif), level, logs)

    return in_order(run_level)


def copy_checks(work: Path) -> None:
    """For the components that bring none of their own."""
    (work / "checks").mkdir()
    for name, file in known.checks_files().items():
        shutil.copyfile(file, work / "checks" / f"{name}.py")


def _run(tools: HostTools, engine: Engine, root: Path, level: str, logs: Path) -> Result:
    log = logs / f"smoke-{level}.log"
    env = for_these_gpus({name: os.environ[name] for name in GPU_CHOICES if name in os.environ})
    env["LD_LIBRARY_PATH"] = "/.singularity.d/libs"
    with tools.cache.scratch(f"smoke-{uuid.uuid4().hex[:12]}") as work:
        spec = Spec(
            level=level,
            env=env,
            providers=known.providers(),
            recipes=known.distributions(),
            libraries=Needs().libraries(),
        )
        copy_checks(work)
        try:
            with console.step(f"smoke: {level}, in {engine.name}"):
                title = f"The smoke level `{level}`"
                run_task(engine, root, spec, work=work, log=log, title=title)
        except PrerequisiteError:
            raise  # says nothing about the image
        except KilnError as error:
            return failed(level, work, log, error.problem)
        return Result.model_validate_json((work / "result.json").read_text()).having(
            engine=engine.name
        )

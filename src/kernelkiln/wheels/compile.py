"""Compiles one prepared source into a wheel, in the builder."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelkiln.common import console, data
from kernelkiln.common.files import EPOCH, key_of, sha256_of, write_json
from kernelkiln.engines.engine import Mount
from kernelkiln.engines.job import run_job
from kernelkiln.engines.workshop import Workshop, cores
from kernelkiln.rootfs.assemble import parts_of
from kernelkiln.wheels.builder import builder_key, builder_root
from kernelkiln.wheels.commands import CommandLog
from kernelkiln.wheels.sources import Prepared

DEFAULT_COMMAND = ("python", "setup.py", "bdist_wheel")


@dataclass(frozen=True, kw_only=True)
class Wheel:
    source: Prepared
    folder: Path
    record: dict[str, Any]  # as it stands in the manifest

    @property
    def path(self) -> Path:
        return self.folder / str(self.record["file"])


def wheel_key(shop: Workshop, source: Prepared) -> str:
    code = data.code_key(
        "inside/compile", "inside/start.py", "inside/common.py", "wheels/compile.py"
    )
    return key_of(builder_key(shop), source.key, code)


def job_count(shop: Workshop, source: Prepared) -> int:
    """One job for each core, as far as the free memory goes."""
    free = re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())
    room = int(free[1]) * 1024 / 1e9 / (source.rule.job_memory_gb or 1) if free else 1
    return shop.jobs or max(1, min(cores(), int(room)))


def build_wheel(shop: Workshop, source: Prepared, files: int | None = None) -> Wheel:
    """`files` is how many there are to compile, if a trial has counted them."""
    component = source.component

    def make(folder: Path) -> None:
        with _compiled(shop, source, files=files) as (work, commands):
            result = json.loads((work / "result.json").read_text())
            wheel = (work / "out" / result["file"]).rename(folder / result["file"])
            record = {"component": component.name, **result, "sha256": sha256_of(wheel)}
            record |= {"size": wheel.stat().st_size, "options": dict(component.options)}
            record |= {"trimmed": component.trimmed(), "engine": shop.engine.name}
            write_json(folder / "wheel.json", record | {"compile": commands.summary()})
            commands.path.touch()
            commands.path.rename(folder / f"{component.name}.commands.jsonl")
            shutil.copyfile(shop.logs / f"{component.name}.log", folder / f"{component.name}.log")

    folder = shop.cache.entry("wheels", wheel_key(shop, source), make)
    return Wheel(
        source=source, folder=folder, record=json.loads((folder / "wheel.json").read_text())
    )


def try_out(shop: Workshop, source: Prepared) -> CommandLog:
    """Run the whole build, but compile only one file of each family. Those objects are kept."""
    with _compiled(shop, source, trial=True) as (_, commands):
        return commands


@contextmanager
def _compiled(
    shop: Workshop, source: Prepared, *, trial: bool = False, files: int | None = None
) -> Iterator[tuple[Path, CommandLog]]:
    root, name, engine = builder_root(shop), source.component.name, shop.engine
    jobs = job_count(shop, source)
    title = f"{'trial' if trial else 'wheels'}: {name}, {jobs} jobs, in {engine.name}"
    with shop.cache.scratch(f"compile-{wheel_key(shop, source)}") as work:
        commands = CommandLog(work / "commands.jsonl")
        with console.step(title) as report:
            # Always a new copy: builds write into their source. ccache makes a rerun cheap.
            shutil.copytree(source.tree, work / "source", symlinks=True)
            run_job(
                engine,
                root,
                "compile.build",
                _spec(shop, source) | {"trial": trial, "jobs": jobs},
                work=work,
                log=shop.logs / (f"{name}.trial.log" if trial else f"{name}.log"),
                title=f"Compiling {name}",
                mounts=[Mount(shop.cache.folder("objects"), "/kiln/ccache", writable=True)],
                tick=lambda: report(commands.refresh().progress(files)),
            )
        yield work, commands.refresh()


def _spec(shop: Workshop, source: Prepared) -> dict[str, object]:
    cell, rule, recipe = shop.cell, source.rule, source.component.recipe
    return {
        "vendor": cell.vendor,
        "toolkit": cell.toolkit.version,
        "targets": cell.targets,
        "cpu": cell.cpu,
        "wavefront": min(cell.facts().wavefronts),
        "device_code": recipe.device_code,
        "torch": shop.lock.torch if recipe.torch else None,
        "label": cell.label(shop.lock.torch),
        "epoch": EPOCH,
        # ccache sees only one of a device compiler's passes, so all else that they read is here.
        "objects_key": key_of(shop.lock.key(*parts_of(shop.lock, "builder")), source.native_key),
        "command": rule.command or DEFAULT_COMMAND,
        "env": rule.env,
        "modules": rule.modules,
        "wheel_has": rule.wheel_has,
        "pure_python": rule.pure_python,
    }

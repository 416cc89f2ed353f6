"""Tests a finished image, or the current environment; or runs a command in an image."""

from collections.abc import Sequence
from pathlib import Path

from kernelkiln.common import data
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError, KilnError, PrerequisiteError
from kernelkiln.common.files import expanded, key_of, sha256_of
from kernelkiln.engines.apptainer import Apptainer
from kernelkiln.engines.choose import choose_engine
from kernelkiln.engines.toolbox import Toolbox
from kernelkiln.lock.locking import default_tools, existing_path
from kernelkiln.lock.model import read_lock
from kernelkiln.matrix.cell import Cell
from kernelkiln.pipeline.build import BuildError, smoke_test
from kernelkiln.pipeline.results import Manifest, Results
from kernelkiln.smoke import here, levels
from kernelkiln.smoke.evidence import Evidence, failure_of, not_run
from kernelkiln.store.store import Store


def _open(subject: Cell | Path) -> tuple[Path, Toolbox]:
    store, lock = Store(Cache.from_environment()), None
    if isinstance(subject, Cell):
        sif, lock = Results(subject).image, existing_path(subject)
        if not sif.is_file():
            raise PrerequisiteError(
                f"{subject.id} has no image yet.", f'Run `kiln build "{subject.id}"`.'
            )
    else:
        sif = expanded(subject).absolute()
        if not sif.is_file():
            raise InputError(f"{data.shown(sif)} is not a file.", "Give the path of a .sif image.")
    return sif, Toolbox(
        store, lambda: read_lock(lock).files("tools") if lock else default_tools(store)
    )


def smoke(subject: Cell | Path, *, engine: str | None = None) -> Manifest:
    """Run the smoke levels anew. A cell's manifest records the outcome."""
    sif, toolbox = _open(subject)
    cache = toolbox.cache
    with cache.in_use():
        runner = choose_engine(engine, toolbox)
        if isinstance(subject, Path):
            found = levels.run_levels(toolbox, runner, sif, cache.folder("logs", key_of(str(sif))))
            return _report(str(sif), found)
        results = Results(subject)
        with results.owned():
            manifest = results.read()
            if not manifest or (manifest["image"] or {}).get("sha256") != sha256_of(sif):
                raise KilnError(
                    f"{data.shown(sif)} is not the image that its manifest describes.",
                    "`kiln build` restores it; `kiln smoke --image` tests it as it is.",
                )
            smoke_test(toolbox, runner, manifest, results)
            return manifest


def smoke_here(python: str | None = None) -> Manifest:
    cache, chosen = Cache.from_environment(), here.choose_python(python)
    with cache.in_use():
        return _report(chosen, here.run_here(cache, chosen))


def _report(tested: str, found: Evidence) -> Manifest:
    report = {"tested": tested, "evidence": not_run("`kiln audit` checks a wheel") | found}
    if failure := failure_of(found):
        raise BuildError([failure], report)
    return report


def command_in(subject: Cell | Path, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    sif, toolbox = _open(subject)
    return Apptainer(toolbox).for_a_person(sif, command)

"""Tests a finished image again, or runs a command in it."""

from collections.abc import Sequence
from pathlib import Path

from kernelkiln.common import data
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError, KilnError, PrerequisiteError
from kernelkiln.common.files import key_of, sha256_of
from kernelkiln.engines.apptainer import Apptainer
from kernelkiln.engines.choose import choose_engine
from kernelkiln.engines.toolbox import Toolbox
from kernelkiln.lock.locking import default_tools, existing_path
from kernelkiln.lock.model import read_lock
from kernelkiln.matrix.cell import Cell
from kernelkiln.pipeline.build import BuildError, record_evidence
from kernelkiln.pipeline.results import Manifest, Results
from kernelkiln.smoke import levels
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
        sif = subject.expanduser().absolute()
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
            evidence = levels.run_levels(cache, runner, sif, cache.folder("logs", key_of(str(sif))))
            report = {"image": {"file": str(sif)}, "evidence": evidence}
            if failure := levels.failure_of(evidence):
                raise BuildError([failure], report)
            return report
        results = Results(subject)
        with results.owned():
            manifest = results.read()
            if not manifest or (manifest["image"] or {}).get("sha256") != sha256_of(sif):
                raise KilnError(
                    f"{data.shown(sif)} is not the image that its manifest describes.",
                    "`kiln build` restores it; `kiln smoke --image` tests it as it is.",
                )
            record_evidence(levels.run_levels(cache, runner, sif, results.logs), manifest, results)
            return manifest


def command_in(subject: Cell | Path, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    sif, toolbox = _open(subject)
    return Apptainer(toolbox).for_a_person(sif, command)

"""Takes a cell through the stages. Each is skipped when its result is in the cache."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from kernelkiln.common.errors import InputError, KilnError, suggest
from kernelkiln.common.files import sha256_of
from kernelkiln.common.version import kiln_version
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.containers.engines.apptainer import gpu_options
from kernelkiln.containers.engines.engine import Engine
from kernelkiln.containers.host_tools import HostTools
from kernelkiln.inputs.lock.model import Lock
from kernelkiln.pipeline import STAGES
from kernelkiln.pipeline.audit.stage import audit_level
from kernelkiln.pipeline.builds import kept
from kernelkiln.pipeline.builds.inputs import build_key, changes_since, inputs_of, with_lock
from kernelkiln.pipeline.builds.kept import Build
from kernelkiln.pipeline.builds.results import Results
from kernelkiln.pipeline.context import BuildContext
from kernelkiln.pipeline.forecast import warn_on_a_login_node
from kernelkiln.pipeline.image.image import SIF, Image, build_image, image_key
from kernelkiln.pipeline.image.requirements import Requiring, unmet_requirements
from kernelkiln.pipeline.manifest import FORMAT, Evidence, Manifest, Record, Result, failure_of
from kernelkiln.pipeline.preparation import open_context, prepare_all
from kernelkiln.pipeline.smoke import levels
from kernelkiln.pipeline.smoke.evidence import SMOKE_LEVELS
from kernelkiln.pipeline.trial import look_ahead
from kernelkiln.pipeline.wheels.compile import Wheel, build_wheel
from kernelkiln.pipeline.wheels.schedule import for_each


class BuildError(KilnError):
    """A compile or a level of evidence failed. The manifest says what was kept."""

    def __init__(self, errors: Sequence[KilnError], manifest: Record) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.manifest = manifest.as_json()


def build(
    cell: Cell,
    *,
    engine: str | None = None,
    offline: bool = False,
    until: str = "smoke",
    jobs: int | None = None,
    trial: bool | None = None,
    kernels: str | None = None,
) -> dict[str, Any]:
    """Build a cell into dist/ under the working folder, and return its manifest."""
    if until not in STAGES:
        raise InputError(f"Unknown stage '{until}'.", suggest(until, STAGES))
    stages, results = STAGES[: STAGES.index(until) + 1], Results.of(cell)
    if "wheels" in stages and not ((last := results.latest()) and not last.manifest.failed):
        warn_on_a_login_node(cell)
    inputs = inputs_of(cell)  # first, so that an edit made during a long download counts as one
    with open_context(
        cell, stages, engine=engine, offline=offline, jobs=jobs, kernels=kernels
    ) as context:
        blank = _blank(context).having(inputs=with_lock(inputs, cell))
        if "builder" not in stages:
            return blank.as_json()
        with results.owned():
            sources = prepare_all(context)
            if until == "builder":
                context.roots.get("builder")
                return blank.as_json()
            errors = look_ahead(context, sources, trial, with_image="image" in stages)
            remaining = [source for source in sources if source.component.name not in errors]
            wheels, failed = for_each(context, remaining, partial(build_wheel, context))
            try:
                made = _finish(context, stages, blank, list(wheels.values()), errors | failed)
            except BaseException:
                results.show_no_failure()
                raise
            results.show(made)
            return made.manifest.as_json()


def _blank(context: BuildContext) -> Manifest:
    cell, lock = context.cell, context.lock
    return Manifest(
        format=FORMAT,
        id=cell.id,
        kiln=kiln_version(),
        cell=cell.keys | {"cpu": cell.cpu, "arch": lock.arch},
        torch=lock.torch,
        lock_sha256=lock.sha256(),
        build_key=build_key(cell, lock),
        wheels=[],
        failed={},
        image=None,
        evidence=Evidence.none("the build stopped before it"),
    )


def _finish(
    context: BuildContext,
    stages: Sequence[str],
    blank: Manifest,
    wheels: list[Wheel],
    errors: Mapping[str, KilnError],
) -> Build:
    results = Results.of(context.cell)

    def keep(manifest: Manifest, image: Image | None = None) -> Build:
        matrix = os.path.relpath(context.cell.matrix)
        return results.add(manifest, matrix, lambda made: made.fill(context.lock, wheels, image))

    manifest = blank.having(
        date=datetime.now(UTC).isoformat(timespec="milliseconds"),
        wheels=[wheel.record for wheel in wheels],
        failed={name: error.problem for name, error in errors.items()},
    )
    key = None if errors else image_key(context, wheels)
    # If nothing has changed, this is still the build that it was.
    recent = filter(None, (results.latest(), results.current()))
    images = (each.manifest.image for each in recent if each.has_image())
    made = keep(manifest.having(image=next((i for i in images if i and i.key == key), None)))
    for log in (
        log for w in wheels for kind in ("*.log", "*.jsonl") for log in w.folder.glob(kind)
    ):
        kept.copy(log, results.logs / log.name)
    if errors:
        raise BuildError(list(errors.values()), made.manifest)
    if "audit" in stages:
        audit = {"audit": audit_level(context, wheels)}
        made = _required(results.note(made.name, audit), "audit")
        manifest = manifest.with_evidence(audit)
    if "image" in stages:
        _require_packages(context, made)
        image = build_image(context, wheels)
        made = keep(manifest.having(image=image.record), image)
    if "smoke" in stages:
        if not levels.covers(made.manifest.tested_by):
            made = smoke_test(context.tools, context.engine, made, results)
        _required(made, *SMOKE_LEVELS)
    return made


def _require_packages(context: BuildContext, made: Build) -> None:
    wheels = [Requiring(w.name, w.version, w.requires) for w in made.manifest.wheels]
    if error := unmet_requirements(context, wheels):
        found = {"load": Result(status="failed", reason=str(error))}
        raise BuildError([error], Results.of(context.cell).note(made.name, found).manifest)


def smoke_test(tools: HostTools, engine: Engine, made: Build, results: Results) -> Build:
    found = levels.run_levels(tools, engine, made.image, results.logs)
    tested_by = None if failure_of(found) else levels.tests_key()
    made = results.note(made.name, found, tested_by=tested_by)
    return _required(made, *SMOKE_LEVELS)


def _required(made: Build, *names: str) -> Build:
    """A level that failed on another host still counts."""
    if failure := failure_of({name: got for name, got in made.manifest.evidence if name in names}):
        if made.manifest.faults == ["gpu"] and not gpu_options():
            failure.add_remedy(
                "`gpu` failed for these bytes on another host. Only a GPU can undo that."
            )
        raise BuildError([failure], made.manifest)
    return made


def is_finished(cell: Cell, lock: Lock, until: str, *, trusting: bool = False) -> bool:
    """Unless it is `trusting`, a build with published kernels does not count."""
    results = Results.of(cell)
    made = results.latest()
    if not made or made.manifest.build_key != build_key(cell, lock):
        return False
    manifest = made.manifest
    if not trusting and any(wheel.published_kernels for wheel in manifest.wheels):
        return False
    hashes = made.wheels() | {kept.LOCK: manifest.lock_sha256}
    whole = all((results.folder / name).is_file() for name in made.files() if name != SIF)
    whole = whole and all(sha256_of(results.folder / n) == each for n, each in hashes.items())
    # A login node and a compute node may differ in having a GPU.
    tested = (manifest.tested_by or "").removesuffix("-gpu")
    done = {
        "wheels": whole and not manifest.failed and not changes_since(manifest, cell),
        "audit": manifest.evidence.audit.status == "passed",
        "image": made.has_image() and Build(results.folder, manifest).has_image(),
        "smoke": manifest.passed and tested == levels.tests_key().removesuffix("-gpu"),
    }
    return all(done.get(stage, True) for stage in STAGES[: STAGES.index(until) + 1])

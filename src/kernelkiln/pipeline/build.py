"""Takes a cell through the stages. Each is skipped when its result is in the cache."""

from collections.abc import Sequence

from kernelkiln.audit.stage import audit_level
from kernelkiln.common import console
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError, KilnError, PrerequisiteError, suggest
from kernelkiln.engines.choose import choose_engine
from kernelkiln.engines.engine import Engine
from kernelkiln.engines.toolbox import Toolbox
from kernelkiln.engines.workshop import Workshop
from kernelkiln.image.image import build_image, image_key
from kernelkiln.lock.locking import default_tools, fetch_locked, lock_cell
from kernelkiln.matrix.cell import Cell
from kernelkiln.matrix.compatibility import Compatibility
from kernelkiln.pipeline import forecast
from kernelkiln.pipeline.results import Manifest, Results
from kernelkiln.pipeline.stages import STAGES
from kernelkiln.pipeline.trial import Outlook, look_ahead
from kernelkiln.smoke import levels
from kernelkiln.smoke.evidence import SMOKE_LEVELS, Evidence, failure_of, skipped
from kernelkiln.store.store import Store
from kernelkiln.wheels.builder import builder_root
from kernelkiln.wheels.compile import Wheel, build_wheel
from kernelkiln.wheels.sources import Prepared, prepare_source


class BuildError(KilnError):
    """A compile or a level of evidence failed. The manifest says what was kept."""

    def __init__(self, errors: Sequence[KilnError], manifest: Manifest) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.manifest = manifest


def build(
    cell: Cell,
    *,
    engine: str | None = None,
    offline: bool = False,
    until: str = "smoke",
    jobs: int | None = None,
    trial: bool | None = None,
) -> Manifest:
    """Build a cell into dist/ under the working folder, and return its manifest."""
    if until not in STAGES:
        raise InputError(f"Unknown stage '{until}'.", suggest(until, STAGES))
    stages = STAGES[: STAGES.index(until) + 1]
    store, results = Store(Cache.from_environment()), Results(cell)
    for unknown in Compatibility().unknowns(cell):
        console.warn(unknown)
    with store.cache.in_use():
        if engine:  # a stopped engine is reported now, not after the download
            choose_engine(engine, Toolbox(store, lambda: default_tools(store)))
        lock = lock_cell(store, cell, offline=offline)
        shop = Workshop(
            store=store, cell=cell, lock=lock, logs=results.logs, engine_name=engine, jobs=jobs
        )
        if "fetch" in stages:
            forecast.announce_space(shop, stages)
            fetch_locked(store, cell, lock, offline=offline)
        if "builder" not in stages:
            return results.blank(lock)
        with results.owned():
            sources = _prepare_all(shop)
            if until == "builder":
                builder_root(shop)
                return results.blank(lock)
            outlook = look_ahead(shop, sources, trial, with_image="image" in stages)
            wheels, manifest = _wheels(shop, sources, outlook, results)
            if "audit" in stages:
                record_evidence({"audit": audit_level(shop, wheels)}, manifest, results)
            if "image" in stages:
                _image(shop, wheels, manifest, results)
            if "smoke" in stages and manifest.get("tested_by") != levels.tests_key():
                smoke_test(shop.toolbox, shop.engine, manifest, results)
            return manifest


def _prepare_all(shop: Workshop) -> list[Prepared]:
    """Check every recipe against its source, and report all the mismatches together."""
    sources, errors = [], []
    for component in shop.cell.components:
        try:
            sources.append(prepare_source(shop, component))
        except KilnError as error:
            if error.exit_status != KilnError.exit_status:
                raise
            errors.append(error)
    if errors:
        raise KilnError("\n".join(map(str, errors)))
    return sources


def _wheels(
    shop: Workshop, sources: list[Prepared], outlook: Outlook, results: Results
) -> tuple[list[Wheel], Manifest]:
    before, manifest = results.read(), results.blank(shop.lock)
    wheels: list[Wheel] = []
    errors: list[KilnError] = []
    for source in sorted(sources, key=lambda source: source.cpu_minutes):
        name = source.component.name
        try:
            if name in outlook.errors:
                raise outlook.errors[name]
            wheels.append(build_wheel(shop, source, outlook.files.get(name)))
        except PrerequisiteError:
            raise
        except KilnError as error:
            console.say(f"{name} failed; any other components go on.")
            manifest["failed"][name] = error.problem
            errors.append(error)
    wheels.sort(key=lambda wheel: wheel.source.component.name)
    manifest["wheels"] = [wheel.record for wheel in wheels]
    # An image and its evidence stay only if they are of exactly these wheels.
    if (
        before
        and results.image.exists()
        and not errors
        and (before.get("image") or {}).get("key") == image_key(shop, wheels)
    ):
        manifest = before | {"wheels": manifest["wheels"]}
    results.write(manifest)
    results.put_wheels(wheels)
    if manifest["image"] is None:
        results.image.unlink(missing_ok=True)
    results.put_sboms(shop.lock, wheels, None)
    if errors:
        raise BuildError(errors, manifest)
    return wheels, manifest


def _image(shop: Workshop, wheels: list[Wheel], manifest: Manifest, results: Results) -> None:
    image = build_image(shop, wheels)
    if image.record != manifest["image"]:
        manifest.pop("tested_by", None)
        manifest["image"] = None
        manifest["evidence"] |= {
            level: skipped("the build stopped before it") for level in SMOKE_LEVELS
        }
        results.write(manifest)
    results.put_image(image)
    results.put_sboms(shop.lock, wheels, image)
    manifest["image"] = image.record
    results.write(manifest)


def smoke_test(toolbox: Toolbox, engine: Engine, manifest: Manifest, results: Results) -> None:
    found = levels.run_levels(toolbox, engine, results.image, results.logs)
    manifest["tested_by"] = None if failure_of(found) else levels.tests_key()
    record_evidence(found, manifest, results)


def record_evidence(found: Evidence, manifest: Manifest, results: Results) -> None:
    manifest["evidence"] |= found
    results.write(manifest)
    if failure := failure_of(found):
        raise BuildError([failure], manifest)

"""Estimates a compile, and tries a long one in small first."""

from dataclasses import dataclass, field

from kernelkiln.common import console
from kernelkiln.common.errors import KilnError, PrerequisiteError
from kernelkiln.engines.workshop import Workshop
from kernelkiln.image.image import build_image, image_key
from kernelkiln.pipeline.forecast import compile_seconds
from kernelkiln.smoke.evidence import failure_of
from kernelkiln.smoke.levels import run_levels
from kernelkiln.wheels.compile import try_out, wheel_key
from kernelkiln.wheels.sources import Prepared

LONG_COMPILE = 20 * 60  # seconds


@dataclass
class Outlook:
    """By component: how many files it has, or why it cannot be built."""

    files: dict[str, int] = field(default_factory=dict)
    errors: dict[str, KilnError] = field(default_factory=dict)


def look_ahead(
    shop: Workshop, sources: list[Prepared], wanted: bool | None, *, with_image: bool
) -> Outlook:
    outlook = Outlook()
    pending = [s for s in sources if not shop.cache.has("wheels", wheel_key(shop, s))]
    if seconds := compile_seconds(shop, pending, {}):
        console.say(f"Compiling should take about {console.duration(seconds)}, by the recipes.")
    if not (seconds >= LONG_COMPILE if wanted is None else wanted):
        return outlook
    sampled = {}
    for source in pending:
        name = source.component.name
        try:
            commands = try_out(shop, source)
        except PrerequisiteError:
            raise
        except KilnError as error:
            console.warn(f"{name} failed its trial, so there will be no image.\n{error}")
            outlook.errors[name] = error
        else:
            outlook.files[name], sampled[name] = len(commands.entries), commands.projected_seconds()
    if sampled:
        if with_image and not outlook.errors:
            _try_image(shop)
        passed = [source for source in pending if source.component.name in sampled]
        estimate = console.duration(compile_seconds(shop, passed, sampled))
        console.say(f"Compiling {sum(outlook.files.values())} files should take about {estimate}.")
    return outlook


def _try_image(shop: Workshop) -> None:
    """An image with all but the wheels, which must pack, start and train."""
    sif = build_image(shop, []).path
    try:
        evidence = run_levels(shop.toolbox, shop.engine, sif, shop.logs / "trial")
    finally:
        shop.toolbox.forget(sif)
        shop.cache.discard("images", image_key(shop, []))
    if failure := failure_of(evidence):
        raise KilnError(
            f"The trial image does not work. {failure.problem}",
            f"{failure.remedy}\n`--until wheels` builds the wheels without an image.",
        )

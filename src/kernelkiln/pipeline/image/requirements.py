"""Whether an image has all that its wheels require. A fork may ask for more than its recipe."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kernelkiln.common.errors import KilnError
from kernelkiln.pipeline.context import BuildContext


class Requiring(NamedTuple):
    name: str
    version: str
    requires: Sequence[str]


def unmet_requirements(context: BuildContext, wheels: Sequence[Requiring]) -> KilnError | None:
    conda = {file.name: file.version for file in context.lock.files("image-conda")}
    have = conda | {file.name: file.version for file in context.lock.files("image-python")}
    have |= {wheel.name: wheel.version for wheel in wheels}
    versions = {canonicalize_name(name): version for name, version in have.items()}
    python = context.cell.python
    markers = {"python_version": python, "python_full_version": conda.get("python", python)}
    problems = []
    built = {canonicalize_name(wheel.name) for wheel in wheels}
    on_components = [str(x.requirement) for x in context.cell.wanted.lines if x.name in built]
    for wheel in (*wheels, Requiring("`packages:`", "", on_components)):
        for wanted in map(Requirement, wheel.requires):
            version = versions.get(name := canonicalize_name(wanted.name))
            # kiln puts its own pin in place of a wheel's range for torch.
            if (name == "torch" and version) or (
                wanted.marker and not wanted.marker.evaluate(markers)
            ):
                continue
            if not _meets(version, wanted):
                problems.append(
                    f"{wheel.name} requires {wanted}, but the image has {version or 'none'}."
                )
    remedy = f'Add it to `packages:` in the matrix, and run `kiln lock "{context.cell.id}"`.'
    return KilnError("\n".join(problems), remedy) if problems else None


def _meets(version: str | None, wanted: Requirement) -> bool:
    try:
        return wanted.specifier.contains(Version(version or ""), prereleases=True)
    except InvalidVersion:
        return False

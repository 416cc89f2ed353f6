"""Whether a lock's files satisfy what the user's own files ask for. kiln's defaults only advise."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kernelkiln.config.matrix.cell import Cell
from kernelkiln.config.recipes.component import Component
from kernelkiln.config.recipes.source import Source
from kernelkiln.inputs.lock import conda
from kernelkiln.inputs.lock.model import Lock, Part


def has_python(part: Part, asked: dict[str, Any], requirements: Iterable[str]) -> bool:
    loose = dict.fromkeys(("requirements", "components"))
    if part.asked | loose != asked | loose:  # another Python, torch, constraint or address
        return False
    versions = {file.name: file.version for file in part.files}

    def met(wanted: Requirement) -> bool:
        version = versions.get(canonicalize_name(wanted.name))
        if version is None or wanted.extras:  # the files do not show which extras they are for
            return False
        return wanted.specifier.contains(version, prereleases=True)

    new = set(requirements) - set(part.asked.get("requirements", ()))
    return all(map(met, map(Requirement, new)))


def has_conda(part: Part, specs: Iterable[str]) -> bool:
    new = set(specs) - set(part.asked.get("specs", ()))
    return all(conda.is_among(spec, part.files) for spec in new)


def has_source(part: Part, component: Component, asked: dict[str, Any]) -> bool:
    if component.own_source or "content" in asked:
        return part.asked == asked or part.asked | {"ref": part.commit} == asked
    # A source that the user has since withdrawn, or swapped by an option, is no default of ours.
    others = {_place(choice.public()) for choice in component.recipe.sources} - {_place(asked)}
    return not (part.own or "content" in part.asked or _place(part.asked) in others)


def _place(asked: dict[str, Any]) -> object:
    return asked.get("pypi") or asked.get("git") or asked.get("archive")


def with_locked_sources(cell: Cell, lock: Lock) -> Cell:
    """The cell as its lock has it, where a default source has moved since."""

    def locked(component: Component) -> Component:
        asked = lock.source(component.name).asked
        if component.own_source or "content" in asked:
            return component
        return replace(component, override=Source(**asked))

    return replace(cell, components=tuple(map(locked, cell.components)))

"""Unpacks each component's source and applies its recipe, before anything is compiled."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from kernelkiln.common.errors import InputError, KilnError
from kernelkiln.common.files import resolve_in, write_json
from kernelkiln.common.keys import code_key, key_of
from kernelkiln.config.matrix.compatibility import Compatibility
from kernelkiln.config.recipes.component import Component
from kernelkiln.config.recipes.conditions import Facts
from kernelkiln.config.recipes.recipe import Rule
from kernelkiln.inputs.store import archives
from kernelkiln.pipeline.context import BuildContext
from kernelkiln.pipeline.wheels import edits
from kernelkiln.pipeline.wheels.objects import headers_key


@dataclass(frozen=True, kw_only=True)
class PreparedSource:
    """A source that is ready to compile."""

    component: Component
    key: str
    tree: Path
    rule: Rule
    headers_key: str


def prepare_source(context: BuildContext, component: Component) -> PreparedSource:
    cell, archive = context.cell, context.lock.source(component.name).files[0]
    facts = component.facts(cell.facts(context.lock.torch))
    source, label = component.source(facts), cell.label(context.lock.torch)
    subfolder = source.subfolder or ""
    # Of the other components, only those that the recipe asks about can change this one.
    beside = [rule.when.beside for rule, _ in component.rules(facts) if rule.when.beside]
    own = asdict(facts) | {"components": beside}
    key = key_of(archive.sha256, subfolder, component.key(), own, label, code_key("wheels"))

    def make(folder: Path) -> None:
        # Repositories and working folders often hold a stray link to someone's data.
        strict = not (source.git or source.path)
        archives.unpack_source(
            context.store.verified(archive), folder / "all", archive.file, strict=strict
        )
        part = resolve_in(folder / "all", subfolder)
        if not part.is_dir():
            raise KilnError(f"{component.name}: its source has no folder {subfolder}.")
        tree = archives.take_subfolder(part, folder / "tree")
        known = _with_source(component, facts, tree)
        rule = component.summed(known, label)
        if rule.refuse:
            raise InputError(f"{component.name}: {rule.refuse}")
        edits.apply(component, rule, known, tree)
        saved = {"rule": rule.model_dump(mode="json"), "headers": headers_key(tree)}
        write_json(folder / "build.json", saved)

    folder = context.cache.entry("sources", key, make)
    saved = json.loads((folder / "build.json").read_text())
    return PreparedSource(
        component=component,
        key=key,
        tree=folder / "tree",
        rule=Rule.model_validate(saved["rule"]),
        headers_key=saved["headers"],
    )


def _with_source(component: Component, facts: Facts, tree: Path) -> Facts:
    known = replace(facts, source=tree, version=facts.version or component.version_in(tree))
    if conflict := Compatibility().conflict_of_source(known):
        raise InputError(f"{component.name} {known.version}: {conflict.reason}", conflict.remedy)
    return known

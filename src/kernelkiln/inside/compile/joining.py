"""Joins files as the recipe says, if this compiler gives joined kernels the same machine code."""

from pathlib import Path

from . import flags, groups, machine_code, objects, pool
from .objects import Unit
from .spec import Spec


def joined(units: list[Unit], spec: Spec) -> tuple[list[Unit], list[Unit]]:
    """The units of the build, and all that the comparison has compiled."""
    joins = spec.launch["join"]
    result = groups.grouped(units, joins)
    for group in _groups(result):
        groups.write(group)
    compared = {
        group["family"]: group
        for group in sorted(_groups(result), key=_rank, reverse=True)
        if joins[group["join"]]["compare"] and flags.is_device_compiler(group["command"][0])
    }
    pairs = [(group, groups.member(group, -1)) for group in compared.values()]
    probes = [unit for group, single in pairs for unit in (group, single | {"probe": True})]
    pool.compile_all(pool.longest_first(probes), spec.jobs)
    if reason := next(filter(None, (_difference(*pair) for pair in pairs)), None):
        objects.note({"state": "unjoined", "reason": reason})
        alone = {group["join"]: joins[group["join"]] | {"size": 1} for group in compared.values()}
        result = groups.grouped(units, joins | alone)
    groups.announce(_groups(result))
    return pool.longest_first(result), probes


def _groups(units: list[Unit]) -> list[Unit]:
    return [unit for unit in units if "members" in unit]


def _rank(group: Unit) -> tuple[int, str]:
    """Every shard compiles the groups that are compared, so each is its family's smallest."""
    return len(group["members"]), group["source"]


def _difference(group: Unit, single: Unit) -> str | None:
    alone, together = (
        machine_code.kernels_in(Path(unit["output"]).read_bytes()) for unit in (single, group)
    )
    if not alone:
        return f"kiln finds no uncompressed GPU code to compare in {single['source']}"
    if machine_code.differing(alone, together):
        return f"this compiler gives {single['source']} other machine code when it is joined"
    return None

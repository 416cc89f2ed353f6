"""Runs the compiler calls that a survey noted, longest first, to fill the compile cache."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from . import objects
from .launch import SURVEY
from .objects import Unit


def surveyed() -> list[Unit]:
    """In an order that is the same on every node."""
    if not os.path.exists(SURVEY):
        return []
    with open(SURVEY) as stream:
        entries = [json.loads(line) for line in stream]
    linked = {name for entry in entries for name in entry.get("linked", ())}
    # An object that nothing links may be a probe, which is allowed to fail.
    units = [e | {"needed": e["output"] in linked} for e in entries if "source" in e]
    return sorted(units, key=lambda u: (-objects.cost_of(u)["cpu_seconds"], u["command"]))


def share(units: list[Unit], index: int, count: int) -> list[Unit]:
    """One shard's files. Each file goes to the shard that has the least work so far."""
    loads, mine = [0.0] * count, []
    for unit in units:
        lightest = loads.index(min(loads))
        loads[lightest] += objects.cost_of(unit)["cpu_seconds"]
        if lightest == index:
            mine.append(unit)
    return mine


def compile_all(units: list[Unit], jobs: int) -> None:
    failed = threading.Event()

    def one(unit: Unit) -> None:
        if failed.is_set():
            return
        outcome = objects.make(unit, quiet=not unit["needed"])
        if unit["needed"] or not outcome.status:
            objects.record(unit, outcome)
        if unit["needed"] and outcome.status:
            failed.set()

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(one, units))
    if failed.is_set():
        raise SystemExit("a compiler failed")


def sample(units: list[Unit], jobs: int) -> None:
    """Of the files that the cache lacks, compile one of each family."""
    with ThreadPoolExecutor(jobs) as pool:
        found = list(zip(units, pool.map(objects.look_up, units), strict=True))
    families: dict[str, list[Unit]] = {}
    for unit, outcome in found:
        if outcome.state == "skipped":
            families.setdefault(unit["family"], []).append(unit)
    chosen = [members[len(members) // 2] for members in families.values()]
    for unit, outcome in found:
        if unit not in chosen:
            objects.record(unit, outcome)
    compile_all(chosen, jobs)

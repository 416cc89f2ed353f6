"""Decides what a CI run builds: it locks the cells, and drops those that are published."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from kernelkiln.common import console
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError, KilnError
from kernelkiln.common.resources import Resources
from kernelkiln.config.matrix.cell import Cell, host_arch
from kernelkiln.inputs.lock.locking import existing_path, lock_cell, own_path, standing_lock
from kernelkiln.inputs.lock.model import Lock
from kernelkiln.inputs.store.store import Store
from kernelkiln.pipeline.builds.inputs import build_key
from kernelkiln.pipeline.forecast import compile_seconds, recipe_rules, shard_count
from kernelkiln.publish import records
from kernelkiln.publish.catalog import Build, current_builds, read_catalog

# GitHub's limits, and its standard runner. A self-hosted one is taken to be no smaller.
MOST_JOBS, JOB_MINUTES, RUNNER = 256, 330, Resources(4, 15)


def selected_ids(listing: str) -> list[str]:
    """The cells of the `build` sessions in what `nox --list --json` printed."""
    try:
        ids = [each["call_spec"]["cell"] for each in json.loads(listing) if each["name"] == "build"]
    except (ValueError, KeyError, TypeError):
        ids = []
    if not ids:
        raise InputError(
            "Standard input lists no `build` session.",
            "Pipe in the output of: ./nox --list --json -k 'build and nightly'",
        )
    return ids


def plan_run(cells: Sequence[Cell], wheelhouse: Path, runners: dict[str, str]) -> dict[str, Any]:
    store, builds = Store(Cache.from_environment()), read_catalog(wheelhouse).builds
    plan: dict[str, Any] = {name: [] for name in ("builds", "shards", "skipped", "later", "failed")}
    for cell in cells:
        own = [build for build in builds if build.place[:2] == (cell.slug, host_arch())]
        try:
            with store.cache.in_use():
                lock = _lock(store, cell, own, wheelhouse)
        except KilnError as error:
            console.warn(f"{cell.id} cannot be locked: {error}")
            plan["failed"].append(cell.id)
            continue
        count = _shards_needed(cell, lock)
        job = {"id": cell.id, "slug": cell.slug, "runner": runners[cell.vendor], "count": count}
        done = [*current_builds(own), *(build for build in own if build.withdrawn)]
        if build_key(cell, lock) in [build.build_key for build in done if build.image]:
            plan["skipped"].append(cell.id)
        elif max(len(plan["builds"]) + 1, len(plan["shards"]) + count) > MOST_JOBS:
            console.warn(
                f"{cell.id} is left for the next run: a matrix has {MOST_JOBS} jobs at most."
            )
            plan["later"].append(cell.id)
        else:
            plan["builds"].append(job)
            plan["shards"] += [job | {"index": index} for index in range(count)]
    return plan


def _lock(store: Store, cell: Cell, published: list[Build], wheelhouse: Path) -> Lock:
    """A cell with no committed lock starts from its published one, and moves only its torch."""
    moves = cell.torch == "nightly"
    if not moves and (committed := standing_lock(cell)):
        return committed
    published = [b for b in current_builds(published) if records.is_whole(wheelhouse, b)]
    if published and not existing_path(cell):
        moves = cell.torch in ("nightly", "stable")
        newest = max(published, key=lambda build: Version(build.torch or "0"))
        own_path(cell).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(wheelhouse / newest.records_folder / "lock.json", own_path(cell))
    return lock_cell(store, cell, amend=True, update_torch=moves)


def _shards_needed(cell: Cell, lock: Lock) -> int:
    """0 if one job can do it all."""
    count = shard_count(compile_seconds(cell, recipe_rules(cell, lock), RUNNER), JOB_MINUTES)
    return count if count > 1 else 0

"""Spreads a cell's compile over Slurm jobs, which meet in the compile cache."""

import math
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelkiln.cluster import slurm
from kernelkiln.common import console, data, process
from kernelkiln.common.errors import InputError, KilnError, raise_together
from kernelkiln.common.resources import Resources
from kernelkiln.matrix.cell import Cell
from kernelkiln.pipeline.preparation import open_workshop, prepare_all
from kernelkiln.pipeline.stages import STAGES
from kernelkiln.wheels.builder import builder_root
from kernelkiln.wheels.compile import compile_shard, unbuilt
from kernelkiln.wheels.schedule import for_each

_UP_TO_WHEELS = STAGES[: STAGES.index("wheels") + 1]
_USUAL_MINUTES = 120  # Frontier's limit for small jobs, which sinfo does not show


def shard_count(seconds: float, minutes: float) -> int:
    """Each is given half its time limit, since the estimate is rough and nodes differ."""
    return max(1, math.ceil(seconds / (minutes * 30)))


def run_shard(cell: Cell, index: int, count: int, **settings: Any) -> dict[str, dict[str, float]]:
    """Compile one share of every component's files. Return the cost of each."""
    if not 0 <= index < count:
        raise InputError(f"--index: {index} is not a shard.", f"Give 0 to {count - 1}.")
    with open_workshop(cell, _UP_TO_WHEELS, **settings) as shop:
        if pending := unbuilt(shop, prepare_all(shop)):
            builder_root(shop)
        logs, errors = for_each(
            shop, pending, lambda source, budget: compile_shard(shop, source, budget, index, count)
        )
    raise_together(errors.values())
    return {name: log.summary() for name, log in logs.items()}


@dataclass(frozen=True, kw_only=True)
class Request:
    shards: int | None = None
    time: str | None = None
    partition: str | None = None
    account: str | None = None
    cpus: int | None = None
    until: str = STAGES[-1]
    wait: bool = False
    dry_run: bool = False
    sbatch_options: Sequence[str] = ()


def submit(cell: Cell, matrix: Path | None, request: Request) -> dict[str, Any]:
    queue = slurm.partition(request.partition)
    minutes = slurm.parse_minutes(request.time) if request.time else _USUAL_MINUTES
    if request.time and minutes > queue.minutes:
        raise InputError(
            f"--time: the partition {queue.name} allows {slurm.format_minutes(queue.minutes)}.",
            "Ask for less: kiln then makes more shards.",
        )
    minutes = int(min(minutes, queue.minutes))
    cores = min(request.cpus or queue.node.cores, queue.node.cores)
    node = Resources(cores, queue.node.memory_gb * cores / queue.node.cores)
    # Compute nodes have no network, and would only wait for each other to unpack the builder.
    with open_workshop(cell, _UP_TO_WHEELS, engine="apptainer") as shop:
        pending = unbuilt(shop, prepare_all(shop))
        builder_root(shop)
        seconds = sum(
            s.rule.cpu_seconds(cell.targets) / node.jobs(s.job_memory_gb) for s in pending
        )
    count = request.shards or shard_count(seconds, minutes)
    shop.logs.mkdir(parents=True, exist_ok=True)
    options = [
        f"--job-name=kiln-{cell.slug}",
        f"--partition={queue.name}",
        f"--time={slurm.format_minutes(minutes)}",
        *("--nodes=1", "--ntasks=1", "--export=ALL"),
        f"--cpus-per-task={request.cpus}" if request.cpus else "--exclusive",
        *([f"--account={request.account}"] if request.account else []),
        *request.sbatch_options,
    ]
    logs = data.shown(shop.logs)
    shards = _script("shard", cell, matrix, f'--index "$SLURM_ARRAY_TASK_ID" --count {count}')
    link = _script("build", cell, matrix, f"--no-trial --until {request.until}")
    plan = {"shards": count, "estimated_seconds": round(seconds / count), "logs": logs}
    if request.dry_run:
        return plan | {"options": options, "shard_script": shards, "link_script": link}
    array = slurm.submit(
        shards, [*options, f"--array=0-{count - 1}", f"--output={logs}/slurm-shard-%a.log"]
    )
    console.say(f"Job {array} has {console.counted(count, 'shard')}; their logs go to {logs}.")
    # After any, so that the link job compiles what a lost shard did not.
    options += [f"--dependency=afterany:{array}", f"--output={logs}/slurm-link.log"]
    try:
        job, status = (
            slurm.submit_and_wait(link, options)
            if request.wait
            else (slurm.submit(link, options), 0)
        )
    except KilnError:
        process.run("scancel", "--quiet", array)
        raise
    if status:
        raise KilnError(f"The link job {job} failed.", f"See {logs}/slurm-link.log.")
    return plan | {"array_job": array, "link_job": job}


def _script(command: str, cell: Cell, matrix: Path | None, rest: str) -> str:
    words = [sys.executable, "-P", "-m", "kernelkiln", command, cell.id]
    words += [f"--matrix={matrix}"] if matrix else []
    return f"#!/bin/sh\nexec {shlex.join(words)} --offline --engine apptainer {rest}\n"

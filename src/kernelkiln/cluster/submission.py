"""Builds a cell as Slurm jobs: a trial, then an array of shards, then a job that links."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelkiln.cluster import slurm
from kernelkiln.common import console, data
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError, KilnError
from kernelkiln.common.lease import exclusive
from kernelkiln.common.redaction import without_secrets
from kernelkiln.common.resources import Resources
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.containers.engines.choose import require_builder
from kernelkiln.inputs.lock.locking import lock_cell
from kernelkiln.inputs.remotes.kernels import place_of
from kernelkiln.inputs.store.store import Store
from kernelkiln.pipeline import STAGES
from kernelkiln.pipeline.build import is_finished
from kernelkiln.pipeline.builds.results import Results
from kernelkiln.pipeline.forecast import compile_seconds, shard_count
from kernelkiln.pipeline.preparation import open_context, prepare_all
from kernelkiln.pipeline.shards import UP_TO_WHEELS
from kernelkiln.pipeline.wheels import kernels
from kernelkiln.pipeline.wheels.compile import unbuilt

_USUAL_MINUTES = 120  # Frontier's limit for small jobs, which sinfo does not show
_KEYS = {"trial": "trial_job", "shard": "array_job", "link": "link_job"}

Jobs = dict[str, str]  # the id of each of those three that there is


@dataclass(frozen=True, kw_only=True)
class SubmitRequest:
    shards: int | None = None
    time: str | None = None
    partition: str | None = None
    account: str | None = None
    cpus: int | None = None
    until: str = STAGES[-1]
    kernels: str | None = None
    wait: bool = False
    dry_run: bool = False
    sbatch_options: Sequence[str] = ()


def submit(cell: Cell, matrix: Path | None, request: SubmitRequest) -> dict[str, Any]:
    queue = slurm.partition(request.partition)
    minutes, logs = _minutes(queue, request), Results.of(cell).logs
    require_builder("apptainer")
    result: dict[str, Any] = {"shards": 0, "estimated_seconds": 0, "cores": None}
    result["logs"] = data.shown(logs)
    with exclusive(logs / "submit.kiln-lease", "this cell's jobs"):
        if jobs := _active_jobs(logs):
            result["state"] = "queued"
        elif _finished(cell, request):
            result["state"] = "finished"
        else:
            options = _options(cell, queue, minutes, request)
            result |= _prepare(cell, _node(queue, options, request), minutes, request)
            scripts = _scripts(cell, matrix, result["shards"], request)
            if request.dry_run:
                result |= {f"{role}_script": scripts.get(role) for role in _KEYS}
                return result | {"state": "planned", "options": options}
            jobs, result["state"] = _queue(scripts, options, result["shards"], logs), "submitted"
    if jobs and request.wait and not request.dry_run:
        _wait(cell, jobs, request)
    return result | {key: jobs.get(role) for role, key in _KEYS.items()}


def _minutes(queue: slurm.Partition, request: SubmitRequest) -> int:
    minutes = slurm.parse_minutes(request.time) if request.time else _USUAL_MINUTES
    if request.time and minutes > queue.minutes:
        raise InputError(
            f"--time: the partition {queue.name} allows {slurm.format_minutes(queue.minutes)}.",
            "Ask for less: kiln then makes more shards.",
        )
    return int(min(minutes, queue.minutes))


def _active_jobs(logs: Path) -> Jobs:
    """Known by their logs, since the user may rename them, or build the cell in two folders."""
    return {
        role[1]: job.id
        for job in slurm.my_jobs()
        if job.active
        and (role := re.match(f"slurm-({'|'.join(_KEYS)})", job.log.name))
        and job.log.parent == logs
    }


def _finished(cell: Cell, request: SubmitRequest) -> bool:
    store, trusting = Store(Cache.from_environment()), bool(place_of(request.kernels))
    with store.cache.in_use():
        return is_finished(cell, lock_cell(store, cell), request.until, trusting=trusting)


def _options(cell: Cell, queue: slurm.Partition, minutes: int, request: SubmitRequest) -> list[str]:
    return [
        f"--job-name=kiln-{cell.slug}",
        f"--partition={queue.name}",
        f"--time={slurm.format_minutes(minutes)}",
        *("--nodes=1", "--ntasks=1", "--export=ALL"),
        f"--cpus-per-task={request.cpus}" if request.cpus else "--exclusive",
        *([f"--account={request.account}"] if request.account else []),
        *request.sbatch_options,
    ]


def _node(queue: slurm.Partition, options: Sequence[str], request: SubmitRequest) -> Resources:
    """What each job gets."""
    whole = slurm.cores_granted(queue.node.cores, options)
    if request.cpus and request.cpus > whole:
        raise InputError(
            f"--cpus: a job in the partition {queue.name} can have {whole}.",
            "Ask for fewer, or leave the option out.",
        )
    cores = request.cpus or whole
    return Resources(cores, queue.node.memory_gb * cores / whole)


def _prepare(cell: Cell, node: Resources, minutes: int, request: SubmitRequest) -> dict[str, int]:
    """Compute nodes have no network, and would only wait for each other to unpack the builder."""
    with open_context(cell, UP_TO_WHEELS, engine="apptainer", kernels=request.kernels) as context:
        pending = unbuilt(context, prepare_all(context))
        for source in pending:
            kernels.take(context, source)
        context.roots.get("builder")
    seconds = compile_seconds(cell, {each.component.name: each.rule for each in pending}, node)
    count = (request.shards or shard_count(seconds, minutes)) if pending else 0
    return {
        "shards": count,
        "estimated_seconds": round(seconds / (count or 1)),
        "cores": node.cores,
    }


def _scripts(
    cell: Cell, matrix: Path | None, shards: int, request: SubmitRequest
) -> dict[str, str]:
    until = request.until

    def script(command: str, rest: str) -> str:
        words = [sys.executable, "-P", "-m", "kernelkiln", command, cell.id]
        words += [f"--matrix={matrix}"] if matrix else []
        # An offline job needs no login to find what was fetched.
        words += [f"--kernels={without_secrets(request.kernels)}"] if request.kernels else []
        return f"#!/bin/sh\nexec {shlex.join(words)} --offline --engine apptainer{rest}\n"

    link = {"link": script("build", f" --no-trial --until {until}")}
    if not shards:
        return link
    with_image = STAGES.index(until) >= STAGES.index("image")
    return {
        "trial": script("trial", "" if with_image else " --no-image"),
        "shard": script("shard", f' --index "$SLURM_ARRAY_TASK_ID" --count {shards}'),
        **link,
    }


def _queue(scripts: Mapping[str, str], options: Sequence[str], shards: int, logs: Path) -> Jobs:
    """All of them, or none."""
    jobs: Jobs = {}

    def add(role: str, log: str, *more: str) -> None:
        output = f"--output={data.shown(logs)}/slurm-{log}.log"
        jobs[role] = slurm.submit(scripts[role], [*options, *more, output])

    for old in (old for role in _KEYS for old in logs.glob(f"slurm-{role}*.log")):
        old.unlink()
    try:
        if not shards:
            add("link", "link")
            return jobs
        add("trial", "trial")
        # By default Slurm keeps a job whose dependency has failed in the queue for ever.
        after = ("--kill-on-invalid-dep=yes", f"--dependency=afterok:{jobs['trial']}")
        add("shard", "shard-%a", f"--array=0-{shards - 1}", *after)
        # After any, so that the link job compiles what a lost shard did not.
        add("link", "link", after[0], f"{after[1]},afterany:{jobs['shard']}")
    except BaseException:
        slurm.cancel(list(jobs.values()))
        raise
    return jobs


def _wait(cell: Cell, jobs: Jobs, request: SubmitRequest) -> None:
    logs = Results.of(cell).logs
    console.say(f"Waiting for {', '.join(jobs.values())}; their logs go to {data.shown(logs)}.")
    if "trial" in jobs and (state := slurm.wait_for(jobs["trial"])) not in (None, "COMPLETED"):
        slurm.cancel([job for role, job in jobs.items() if role != "trial"])
        problem = f"The trial, job {jobs['trial']}, ended as {state}, so no shard started."
        raise _failure(problem, logs / "slurm-trial.log")
    if "link" not in jobs:
        raise KilnError("Its link job is gone.", "Submit it again when the others have ended.")
    state = slurm.wait_for(jobs["link"])
    if not (state == "COMPLETED" if state else _finished(cell, request)):
        raise _failure(f"The link job {jobs['link']} failed.", logs / "slurm-link.log")


def _failure(problem: str, log: Path) -> KilnError:
    """With the error that kiln printed there, or else the log's end."""
    if not log.is_file():
        return KilnError(problem, "It wrote no log. `sacct` may say why.")
    lines = log.read_text(errors="replace").splitlines()
    first = next((n for n, line in enumerate(lines) if line.startswith("error: ")), -10)
    said = "\n".join(lines[first:]).removeprefix("error: ")
    return KilnError(f"{problem}\n{said}", f"The job's log: {data.shown(log)}")

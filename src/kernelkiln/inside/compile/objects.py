"""Gets one object file: from the compile cache, or from a compiler, again if that is killed."""

import hashlib
import json
import os
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from . import flags
from .slots import Slots

Unit = dict[str, Any]  # one compiler call, as launch.py notes it

SOURCE = "/kiln/work/source/"
PUBLISHED, KERNELS = "/kiln/work/published", "/kiln/work/kernels"  # to take from, and to give to
_COMMANDS = "/kiln/work/commands.jsonl"
FOUND = ("cached", "published")
_COST = re.compile(r"^kiln-cost (\w+) ([\d.]+) (\d+)\n", re.MULTILINE)
# How gcc, clang, nvcc and the shell that nvcc uses report SIGKILL of one of their passes.
_KILLED = re.compile(
    r"Killed signal terminated|internal compiler error: Killed|execute command: Killed"
    r"|died due to signal 9|^(.*: line \d+: +\d+ )?Killed\b",
    re.MULTILINE,
)
_COMPILER_SETTINGS = ("NVCC_", "CUDAFE_", "PTXAS_", "HIPCC_", "HIP_", "CCC_")


class Outcome(NamedTuple):
    state: str  # compiled, cached, published, failed, or skipped: not found, and not compiled
    status: int = 0
    cpu_seconds: float = 0  # of the compile that made the object, now or earlier
    peak_bytes: int = 0


def settings_of(unit: Unit) -> dict[str, Any]:
    return dict(json.loads(unit["env"]["KILN_LAUNCH"]))


def cost_of(unit: Unit) -> dict[str, float]:
    """The recipe's figures for this file, or for this group."""
    settings = settings_of(unit)
    usual = {
        "cpu_seconds": 60 if flags.is_device_compiler(unit["command"][0]) else 30,
        "memory_gb": settings["job_memory_gb"],
    }

    def alone(source: str) -> dict[str, float]:
        costs = (c for name, c in settings["costs"].items() if fnmatchcase(source, name))
        return usual | {name: value for name, value in next(costs, {}).items() if value}

    costs = [alone(member["source"]) for member in unit.get("members", [unit])]
    longest, *others = sorted(costs, key=lambda cost: -cost["cpu_seconds"])
    added = sum(cost.get("joined_seconds", cost["cpu_seconds"]) for cost in others)
    memory_gb = settings["join"][unit["join"]]["memory_gb"] if others else 0
    return {
        "cpu_seconds": longest["cpu_seconds"] + added,
        "memory_gb": max(memory_gb, *(cost["memory_gb"] for cost in costs)),
    }


def _is_torch_free(unit: Unit) -> bool:
    return bool(flags.torch_free_standard(unit["source"], settings_of(unit)))


def _environment(unit: Unit) -> dict[str, str]:
    env, compiler = unit["env"], unit["command"][0]
    # ccache may be told the headers of only one of a device compiler's passes.
    blind = flags.is_device_compiler(compiler) and not _is_torch_free(unit)
    unseen = [
        settings_of(unit)["builder_key" if blind else "toolchain_key"],
        sorted(item for item in env.items() if item[0].startswith(_COMPILER_SETTINGS)),
    ]
    return {
        **env,
        "CCACHE_COMPILERCHECK": f"string:{digest(unseen)}",
        "KILN_MEMORY_GB": str(cost_of(unit)["memory_gb"]),
        **({"CCACHE_COMPILERTYPE": "clang"} if compiler.endswith("hipcc") else {}),
    }


def _attempt(unit: Unit, only_look: bool, **ccache: str) -> tuple[Outcome, str]:
    call = "look" if only_look else os.urandom(8).hex()
    done = subprocess.run(
        ["ccache", *unit["command"]],
        cwd=unit["cwd"],
        env=_environment(unit) | {"KILN_CALL": call} | ccache,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )
    # admit.py prints this line, and ccache repeats it on a hit, under the first call's name.
    cost = _COST.search(done.stderr)
    state = "failed" if done.returncode else "cached" if cost and cost[1] != call else "compiled"
    figures = (float(cost[2]), int(cost[3])) if cost else (0, 0)
    return Outcome(state, done.returncode, *figures), _COST.sub("", done.stderr)


def _published(unit: Unit) -> Outcome | None:
    """It stays out of the compile cache, which also serves builds that trust no publisher."""
    if not (os.path.isdir(PUBLISHED) and _is_torch_free(unit)):
        return None
    storage = f"file:{PUBLISHED}|layout=flat|read-only"
    outcome, _ = _attempt(unit, True, CCACHE_REMOTE_STORAGE=storage, CCACHE_REMOTE_ONLY="1")
    return outcome._replace(state="published") if outcome.state == "cached" else None


def export(unit: Unit) -> None:
    """Copy the cache's entries for a file that needs no torch, so that they can be published."""
    if _is_torch_free(unit):
        storage = f"file:{KERNELS}|layout=flat"
        _attempt(unit, True, CCACHE_REMOTE_STORAGE=storage, CCACHE_RESHARE="1")


def look_up(unit: Unit) -> Outcome:
    outcome = _published(unit) or _attempt(unit, only_look=True)[0]
    return outcome if outcome.state in FOUND else Outcome("skipped")


def make(unit: Unit, *, quiet: bool = False) -> Outcome:
    if published := _published(unit):
        return published
    slots, tries_alone = Slots(), 0
    while True:
        jobs = slots.jobs()
        outcome, printed = _attempt(unit, only_look=False)
        if not (outcome.status in (-9, 9, 137) or (outcome.status and _KILLED.search(printed))):
            sys.stderr.write("" if quiet else printed)
            return outcome
        killed = f"{unit['source']}: the compiler was killed, probably for want of memory"
        tries_alone += jobs == 1
        if tries_alone == 2:
            sys.stderr.write(f"kiln: error: {killed}, even alone.\n  Give the build more memory.\n")
            return outcome
        left = slots.shrink(jobs)
        sys.stderr.write(f"kiln: {killed}; going on with at most {left} at a time\n")
        note({"source": unit["source"], "state": "killed", "jobs": left})


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _mark(unit: Unit) -> str:
    return f"/tmp/recorded-{digest(unit['command'])}"


def is_recorded(unit: Unit) -> bool:
    return os.path.exists(_mark(unit))


def record(unit: Unit, outcome: Outcome) -> None:
    open(_mark(unit), "wb").close()
    seconds = "saved_seconds" if outcome.state in FOUND else "cpu_seconds"
    entry: Unit = {n: unit[n] for n in ("source", "family", "command", "probe") if n in unit}
    if "members" in unit:
        entry["members"] = [member["source"] for member in unit["members"]]
    entry |= {"state": outcome.state, seconds: outcome.cpu_seconds}
    entry |= {"expected_seconds": cost_of(unit)["cpu_seconds"]}
    entry |= {"expected_bytes": round(cost_of(unit)["memory_gb"] * 1e9)}
    note(entry | {"peak_bytes": outcome.peak_bytes})


def note(entry: dict[str, Any]) -> None:
    append(_COMMANDS, entry)


def append(path: str, entry: dict[str, Any]) -> None:
    with open(path, "ab", buffering=0) as stream:  # one write, since others write here too
        stream.write(json.dumps(entry).encode() + b"\n")

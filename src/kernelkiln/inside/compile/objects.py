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

_COMMANDS = "/kiln/work/commands.jsonl"
_COST = re.compile(r"^kiln-cost (\w+) ([\d.]+) (\d+)\n", re.MULTILINE)
# How gcc, clang, nvcc and the shell that nvcc uses report SIGKILL of one of their passes.
_KILLED = re.compile(
    r"Killed signal terminated|internal compiler error: Killed|execute command: Killed"
    r"|died due to signal 9|^(.*: line \d+: +\d+ )?Killed\b",
    re.MULTILINE,
)
_COMPILER_SETTINGS = ("NVCC_", "CUDAFE_", "PTXAS_", "HIPCC_", "HIP_", "CCC_")


class Outcome(NamedTuple):
    state: str  # compiled, cached, failed, or skipped: not in the cache, and not compiled
    status: int = 0
    cpu_seconds: float = 0  # of the compile that made the object, now or earlier
    peak_bytes: int = 0


def cost_of(unit: Unit) -> dict[str, float]:
    """The recipe's figures for this file."""
    settings = json.loads(unit["env"]["KILN_LAUNCH"])
    usual = {
        "cpu_seconds": 60 if flags.is_device_compiler(unit["command"][0]) else 30,
        "memory_gb": settings["job_memory_gb"],
    }
    costs = (c for name, c in settings["costs"].items() if fnmatchcase(unit["source"], name))
    return usual | {name: value for name, value in next(costs, {}).items() if value}


def _environment(unit: Unit) -> dict[str, str]:
    env, compiler = unit["env"], unit["command"][0]
    settings = json.loads(env["KILN_LAUNCH"])
    # ccache may be told the headers of only one of a device compiler's passes.
    blind = flags.is_device_compiler(compiler) and not flags.torch_free_standard(
        unit["source"], settings
    )
    unseen = [
        settings["builder_key" if blind else "toolchain_key"],
        sorted(item for item in env.items() if item[0].startswith(_COMPILER_SETTINGS)),
    ]
    return {
        **env,
        "CCACHE_COMPILERCHECK": f"string:{_digest(unseen)}",
        "KILN_MEMORY_GB": str(cost_of(unit)["memory_gb"]),
        **({"CCACHE_COMPILERTYPE": "clang"} if compiler.endswith("hipcc") else {}),
    }


def _attempt(unit: Unit, only_look: bool) -> tuple[Outcome, str]:
    call = "look" if only_look else os.urandom(8).hex()
    done = subprocess.run(
        ["ccache", *unit["command"]],
        cwd=unit["cwd"],
        env=_environment(unit) | {"KILN_CALL": call},
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )
    # admit.py prints this line, and ccache repeats it on a hit, under the first call's name.
    cost = _COST.search(done.stderr)
    state = "failed" if done.returncode else "cached" if cost and cost[1] != call else "compiled"
    figures = (float(cost[2]), int(cost[3])) if cost else (0, 0)
    return Outcome(state, done.returncode, *figures), _COST.sub("", done.stderr)


def look_up(unit: Unit) -> Outcome:
    outcome, _ = _attempt(unit, only_look=True)
    return outcome if outcome.state == "cached" else Outcome("skipped")


def make(unit: Unit, *, quiet: bool = False) -> Outcome:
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
        append(_COMMANDS, {"source": unit["source"], "state": "killed", "jobs": left})


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _mark(unit: Unit) -> str:
    return f"/tmp/recorded-{_digest(unit['command'])}"


def is_recorded(unit: Unit) -> bool:
    return os.path.exists(_mark(unit))


def record(unit: Unit, outcome: Outcome) -> None:
    open(_mark(unit), "wb").close()
    seconds = "saved_seconds" if outcome.state == "cached" else "cpu_seconds"
    entry = {name: unit[name] for name in ("source", "family", "command")}
    entry |= {"state": outcome.state, seconds: outcome.cpu_seconds}
    entry |= {"expected_seconds": cost_of(unit)["cpu_seconds"]}
    append(_COMMANDS, entry | {"peak_bytes": outcome.peak_bytes})


def append(path: str, entry: dict[str, Any]) -> None:
    with open(path, "ab", buffering=0) as stream:  # one write, since others write here too
        stream.write(json.dumps(entry).encode() + b"\n")

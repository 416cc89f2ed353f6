"""Runs one evidence level, in processes that may not compile."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from ..common import PREFIX, WORK, TaskError
from . import guard

DESCRIPTION = Path("/opt/kiln/image.json")
_PATIENCE = 900  # seconds


def main(spec: dict[str, Any]) -> None:
    if not DESCRIPTION.is_file():
        raise TaskError(f"this image has no {DESCRIPTION}, so kiln did not make it.")
    if os.access(PREFIX, os.W_OK):
        raise TaskError("the image is writable, so this would prove nothing about a cluster.")
    image = json.loads(DESCRIPTION.read_text())
    env = {**os.environ, "PATH": guard.traps(WORK / "traps"), "PYTHONFAULTHANDLER": "1"}
    try:
        result = {"load": _load, "cpu": _cpu}[spec["level"]](image, env)
    finally:
        if guard.ATTEMPTS.exists():
            raise TaskError(
                f"something tried to compile: {guard.ATTEMPTS.read_text().splitlines()[0]}"
            )
    (WORK / "result.json").write_text(json.dumps({"status": "passed", **result}))


def _start(module: str, arguments: list[str], env: dict[str, str]) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", f"inside.smoke.{module}", *arguments]
    return subprocess.Popen(command, env={**env, "PYTHONPATH": "/kiln/code"}, cwd="/tmp")


def _finish(children: "list[subprocess.Popen[bytes]]") -> None:
    """Wait for all, but not for a rank whose partner has died."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        states = [child.poll() for child in children]
        if failed := next(filter(None, states), None):
            raise SystemExit(f"a test process ended with status {failed}")
        if None not in states:
            return
        if time.monotonic() > deadline:
            raise TaskError(f"the test was still running after {_PATIENCE} s.")
        time.sleep(0.05)


def _load(image: dict[str, Any], env: dict[str, str]) -> dict[str, Any]:
    components = image["components"].values()
    names = [name for each in components for name in (*each["modules"], *each["imports"])]
    settings = {key: value for each in components for key, value in each["load_env"].items()}
    names = [*image["imports"], *names]
    _finish([_start("load", names, env | settings)])
    return {"imported": names, "adaptations": [f"{k}={v}" for k, v in settings.items()]}


def _cpu(image: dict[str, Any], env: dict[str, str]) -> dict[str, Any]:
    if not image["torch"]:
        return {"status": "not-run", "reason": "the image has no torch"}
    modules = [name for each in image["components"].values() for name in each["modules"]]
    mode = "zero2" if "deepspeed.ops.adam.cpu_adam_op" in modules else "ddp"
    env = env | {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [{"RANK": rank, "LOCAL_RANK": rank} for rank in ("0", "1")]
    _finish([_start("train", [mode], env | rank) for rank in ranks])
    result: dict[str, Any] = json.loads((WORK / "training.json").read_text())
    return result

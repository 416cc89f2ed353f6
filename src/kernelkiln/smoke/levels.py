"""Runs the `load` and `cpu` levels in an image, and records every level honestly."""

import json
import uuid
from pathlib import Path
from typing import Any

from kernelkiln.common import console, data
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import KilnError, PrerequisiteError
from kernelkiln.engines.engine import Engine
from kernelkiln.engines.job import run_job

Evidence = dict[str, dict[str, Any]]

_NOT_HERE = {
    "audit": "this version of kiln has no static audit",
    "gpu": "this version of kiln has no GPU test",
    "fabric": "this version of kiln has no multi-node test",
}


def not_run(reason: str) -> Evidence:
    levels = ("audit", "load", "cpu", "gpu", "fabric")
    return {name: {"status": "not-run", "reason": _NOT_HERE.get(name, reason)} for name in levels}


def tests_key() -> str:
    return data.code_key("inside/smoke", "inside/start.py", "inside/common.py", "smoke")


def failure_of(evidence: Evidence) -> KilnError | None:
    for result in evidence.values():
        if result["status"] == "failed":
            return KilnError(result["reason"], f"The whole log: {result['log']}")
    return None


def run_levels(cache: Cache, engine: Engine, sif: Path, logs: Path) -> Evidence:
    evidence = not_run("an earlier level failed")
    root = engine.open_image(sif)
    for level in ("load", "cpu"):
        log = logs / f"smoke-{level}.log"
        with cache.scratch(f"smoke-{uuid.uuid4().hex[:12]}") as work:
            try:
                with console.step(f"smoke: {level}, in {engine.name}"):
                    title = f"The smoke level `{level}`"
                    run_job(
                        engine,
                        root,
                        "smoke.level",
                        {"level": level},
                        work=work,
                        log=log,
                        title=title,
                    )
            except PrerequisiteError:
                raise  # says nothing about the image
            except KilnError as error:
                evidence[level] = {
                    "status": "failed",
                    "reason": error.problem,
                    "log": data.shown(log),
                }
                break
            evidence[level] = json.loads((work / "result.json").read_text()) | {
                "engine": engine.name
            }
    return evidence

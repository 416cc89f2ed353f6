"""The levels of evidence, and what counts as their failure."""

from collections.abc import Callable
from typing import Any

from kernelkiln.common.errors import KilnError

Result = dict[str, Any]
Evidence = dict[str, Result]

LEVELS = ("audit", "load", "cpu", "gpu", "fabric")
SMOKE_LEVELS = ("load", "cpu", "gpu")


def skipped(reason: str) -> Result:
    return {"status": "not-run", "reason": reason}


def not_run(reason: str) -> Evidence:
    fabric = skipped("`kiln job --fabric` runs it on a cluster")
    return {name: skipped(reason) for name in LEVELS} | {"fabric": fabric}


def in_order(run_level: Callable[[str], Result]) -> Evidence:
    """Run the smoke levels until one fails."""
    evidence: Evidence = {}
    for level in SMOKE_LEVELS:
        stopped = failure_of(evidence)
        evidence[level] = skipped("an earlier level failed") if stopped else run_level(level)
    return evidence


def failure_of(evidence: Evidence) -> KilnError | None:
    for result in evidence.values():
        if result["status"] == "failed":
            return KilnError(result["reason"], f"The whole log: {result['log']}")
    return None

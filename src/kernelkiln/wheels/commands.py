"""Reads the record that inside/compile/launch.py keeps of each compiler call."""

import json
from collections import Counter
from pathlib import Path
from typing import Any


class CommandLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: list[dict[str, Any]] = []
        self._read = 0

    def refresh(self) -> "CommandLog":
        if self.path.exists():
            with self.path.open("rb") as stream:
                stream.seek(self._read)
                whole = stream.read().rpartition(b"\n")[0]
            if whole:
                self._read += len(whole) + 1
                self.entries += map(json.loads, whole.splitlines())
        return self

    def count(self, *states: str) -> int:
        return sum(entry["state"] in states for entry in self.entries)

    def progress(self, total: int | None) -> str:
        done = self.count("compiled", "cached")
        of = f" of {total}" if total else ""
        last = f", the last {Path(self.entries[-1]['source']).name}" if self.entries else ""
        return f"{done}{of} files compiled{last}"

    def projected_seconds(self) -> float | None:
        """From a trial: each family's sample times its size. A cached sample says nothing."""
        if self.count("cached"):
            return None
        sizes = Counter(entry["family"] for entry in self.entries)
        samples = [entry for entry in self.entries if entry["state"] == "compiled"]
        return float(sum(entry["cpu_seconds"] * sizes[entry["family"]] for entry in samples))

    def summary(self) -> dict[str, float]:
        return {
            "files": self.count("compiled", "cached"),
            "reused": self.count("cached"),
            "cpu_seconds": round(sum(entry.get("cpu_seconds", 0) for entry in self.entries)),
            "peak_bytes": max((entry.get("peak_bytes", 0) for entry in self.entries), default=0),
        }

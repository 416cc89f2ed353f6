"""Reads the record that inside/compile/objects.py keeps of each compiler call."""

import json
from pathlib import Path
from typing import Any

from kernelkiln.common import console
from kernelkiln.inside.compile.objects import FOUND


class CommandLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: list[dict[str, Any]] = []
        self.kills: list[dict[str, Any]] = []
        self.unjoined = ""  # why kernel files are compiled one by one, if they are
        self._news: list[str] = []
        self._read = 0

    def refresh(self) -> "CommandLog":
        if self.path.exists():
            with self.path.open("rb") as stream:
                stream.seek(self._read)
                whole = stream.read().rpartition(b"\n")[0]
            if whole:
                self._read += len(whole) + 1
                for entry in map(json.loads, whole.splitlines()):
                    self._add(entry)
        return self

    def _add(self, entry: dict[str, Any]) -> None:
        if entry["state"] == "unjoined":
            self.unjoined = entry["reason"]
            self._news.append(f"{self.unjoined}. Its kernel files are compiled one by one.")
        elif entry["state"] == "killed":
            self.kills.append(entry)
            self._news.append(
                f"the compiler of {entry['source']} was killed, probably for want of memory. "
                f"Going on with {console.counted(entry['jobs'], 'job')}."
            )
        else:
            self.entries.append(entry)

    def tell(self, component: str) -> None:
        """Warn of what has happened since the last time."""
        while self._news:
            console.warn(f"{component}: {self._news.pop(0)}")

    def count(self, *states: str) -> int:
        return sum(entry["state"] in states for entry in self.entries)

    def progress(self, total: str) -> str:
        made = [entry for entry in self.entries if entry["state"] != "skipped"]
        done = f"{len(made)} of {total} files" if total else console.counted(len(made), "file")
        last = f", the last {Path(made[-1]['source']).name}" if made else ""
        return f"{done} ({self.count(*FOUND)} from the cache){last}"

    def projected_seconds(self) -> float:
        """From a trial: the recipe's figures for the files left, at the pace of their sample."""
        pace = {
            entry["family"]: entry["cpu_seconds"] / entry["expected_seconds"]
            for entry in self.entries
            if entry["state"] == "compiled"
        }
        left = (entry for entry in self.entries if entry["state"] == "skipped")
        return float(sum(e["expected_seconds"] * pace.get(e["family"], 1) for e in left))

    def summary(self) -> dict[str, float]:
        return {
            "files": self.count("compiled", *FOUND),
            "reused": self.count(*FOUND),
            "compiled": self.count("compiled"),
            "killed": len(self.kills),
            "cpu_seconds": round(sum(entry.get("cpu_seconds", 0) for entry in self.entries)),
            "saved_seconds": round(sum(entry.get("saved_seconds", 0) for entry in self.entries)),
            "peak_bytes": max((entry.get("peak_bytes", 0) for entry in self.entries), default=0),
        }

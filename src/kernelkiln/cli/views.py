"""Results as text for a person."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from kernelkiln.common import console, data


def table(rows: Sequence[Sequence[object]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    padded = (map(str.ljust, map(str, row), widths) for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def plan(planned: Mapping[str, Any]) -> str:
    head = {name: value for name, value in planned.items() if name != "files" and value}
    files = (f"# ---- {name}\n{text}" for name, text in planned["files"].items())
    return "\n".join([yaml.safe_dump(head, sort_keys=False, width=200), *files]).rstrip()


def summary(manifest: Mapping[str, Any], folder: Path | None) -> str:
    rows: list[tuple[str, str]] = []
    if folder:
        if not manifest["wheels"] and not manifest["failed"]:
            return f"{manifest['id']}: stopped before the wheels stage, as asked."
        for wheel in manifest["wheels"]:
            trimmed = ", trimmed" if wheel["trimmed"] else ""
            path = data.shown(folder / "wheels" / wheel["file"])
            rows.append(("wheel", f"{path} ({console.size(wheel['size'])}{trimmed})"))
        rows += [("failed", name) for name in manifest["failed"]]
        if image := manifest["image"]:
            rows.append(
                ("image", f"{data.shown(folder / image['file'])} ({console.size(image['size'])})")
            )
        rows += [
            ("manifest", data.shown(folder / "manifest.json")),
            ("logs", data.shown(folder / "logs")),
        ]
    rows += [(level, _outcome(result)) for level, result in manifest["evidence"].items()]
    title = manifest["id"] if folder else manifest["image"]["file"]
    return f"{title}\n" + table([(f"  {name}", text) for name, text in rows])


def _outcome(result: Mapping[str, Any]) -> str:
    if result["status"] == "not-run":
        return f"not run: {result['reason']}"
    if "imported" in result:
        return f"passed: {len(result['imported'])} modules imported, nothing compiled"
    if "mode" in result:
        return (
            f"passed: {result['ranks']} ranks under {result['mode']} match one process "
            f"within {result['largest_difference']:.1g}"
        )
    return str(result["status"])

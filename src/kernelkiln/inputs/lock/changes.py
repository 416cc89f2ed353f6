"""Says how two locks differ."""

from collections.abc import Mapping
from typing import TypedDict

from kernelkiln.inputs.lock.model import Lock, Part


class Change(TypedDict):
    what: str
    before: str | None
    after: str | None


def pins_of(lock: Lock) -> dict[str, str]:
    """Each thing that is pinned, with what it is pinned to."""
    found = {}
    for name, part in lock.parts.items():
        if name in ("torch", "base") or name.startswith(("source-", "direct-")):
            found[name] = _pin(part)
            continue
        for file in part.files:
            stem = file.file.removesuffix(".conda").removesuffix(".tar.bz2")
            build = f" {stem.rpartition('-')[2]}" if file.role == "conda" else ""
            found[f"{name} {file.name}"] = file.version + build
    return found


def _pin(part: Part) -> str:
    version = part.version or part.digest[:19] or part.commit[:12] or part.files[0].version
    return version or f"sha256:{part.files[0].sha256[:12]}"


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[Change]:
    return [
        Change(what=name, before=before.get(name), after=after.get(name))
        for name in {**after, **before}
        if before.get(name) != after.get(name)
    ]

"""manifest.json: what a build made, and the evidence that it works. See docs/builds.md."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from kernelkiln.common import data
from kernelkiln.common.errors import InputError, KilnError
from kernelkiln.common.keys import key_of

FORMAT = 1
NAME_LENGTH = 12


class Record(BaseModel):
    """Keys that are not declared, such as a level's findings, are kept as they are."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    def having(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)


class KernelsRecord(Record):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    sha256: str


class WheelRecord(Record):
    file: str
    name: str
    version: str
    sha256: str
    modules: Sequence[str] = ()
    requires: Sequence[str] = ()
    component: str = ""
    options: Mapping[str, Sequence[str]] = {}
    trimmed: Mapping[str, Sequence[str]]
    kernels: KernelsRecord | None = None
    published_kernels: Mapping[str, str | int] = {}


class ImageRecord(Record):
    sha256: str
    size: int
    key: str = ""


class Result(Record):
    status: Literal["passed", "failed", "not-run"]
    reason: str = ""
    log: str = ""


def skipped(reason: str) -> Result:
    return Result(status="not-run", reason=reason)


class Evidence(Record):
    audit: Result
    load: Result
    cpu: Result
    gpu: Result
    fabric: Result

    @classmethod
    def none(cls, reason: str) -> Self:
        fabric = skipped("`kiln job --fabric` runs it on a cluster")
        return cls(**dict.fromkeys(cls.model_fields, skipped(reason)) | {"fabric": fabric})

    def failed(self) -> list[str]:
        return [level for level, result in self if result.status == "failed"]


def failure_of(results: Mapping[str, Result]) -> KilnError | None:
    failures = [result for result in results.values() if result.status == "failed"]
    if not failures:
        return None
    logs = " and ".join(result.log for result in failures if result.log)
    return KilnError(
        "\n".join(result.reason for result in failures), logs and f"The whole log: {logs}"
    )


class Input(Record):
    value: str
    own: bool  # the user chose it, and no default of kiln's


class Manifest(Record):
    format: int
    id: str
    build: str = ""  # these four are not in the first release's
    date: str = ""
    kiln: str = ""
    inputs: Mapping[str, Input] = {}
    cell: Mapping[str, str]
    torch: str | None
    lock_sha256: str
    build_key: str
    wheels: Sequence[WheelRecord]
    failed: Mapping[str, str]
    image: ImageRecord | None
    evidence: Evidence
    tested_by: str | None = None

    @property
    def name(self) -> str:
        """It follows from the bytes, so a SIF on its own can tell its name too."""
        if self.image:
            return self.image.sha256[:NAME_LENGTH]
        hashes = [wheel.sha256 for wheel in self.wheels]
        return key_of(self.lock_sha256, hashes, sorted(self.failed))[:NAME_LENGTH]

    @property
    def wheels_key(self) -> str:
        return key_of([wheel.sha256 for wheel in self.wheels])[:NAME_LENGTH]

    @property
    def faults(self) -> list[str]:
        """A failure of `fabric` is none, since it may well be the site's."""
        return [*self.failed, *(level for level in self.evidence.failed() if level != "fabric")]

    @property
    def passed(self) -> bool:
        return bool(self.image) and self.evidence.load.status == "passed" and not self.faults

    @property
    def state(self) -> str:
        if self.failed or self.evidence.failed():
            return "failed"
        return "tested" if self.passed else "image" if self.image else "wheels"

    def with_evidence(self, results: Mapping[str, Result]) -> Self:
        """A level that did not run says nothing against what these bytes have shown before."""
        before = dict(self.evidence)
        news = {
            level: result
            for level, result in results.items()
            if result.status != "not-run" or before[level].status == "not-run"
        }
        return self.having(evidence=self.evidence.having(**news))


def read_manifest(path: Path) -> Manifest | None:
    """None if it is missing or damaged: the next build writes it anew."""
    try:
        found = json.loads(path.read_bytes())
        if isinstance(found, dict) and found.get("format", FORMAT) != FORMAT:
            raise InputError(
                f"{data.shown(path)}: format: this kiln reads {FORMAT}, not {found['format']}.",
                "Upgrade kernelkiln, or move that folder away.",
            )
        return Manifest.model_validate(found)
    except (OSError, ValueError):
        return None

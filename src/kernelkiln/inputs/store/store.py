"""Keeps files under their SHA-256, and lets none in or out unchecked."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import KilnError
from kernelkiln.common.files import sha256_of
from kernelkiln.common.schema import Model

Role = Literal["pypi", "torch", "amd", "conda", "registry", "url", "git", "local"]


class Artifact(Model):
    """One input of a build, named by its content and by the role of the place that serves it."""

    name: str
    version: str = ""
    file: Annotated[str, Field(pattern=r"^[^/\x00.][^/\x00]*$")]
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int
    role: Role
    # The torch channel, the conda platform, the image repository, or a source's own address.
    at: str = ""

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    @property
    def is_source(self) -> bool:
        """Of a Python package. AMD's `rocm` is not built but installed, beside its other parts."""
        return not self.is_wheel and self.role != "amd"


class Store:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def path(self, sha256: str) -> Path:
        return self.cache.path("store", "sha256", sha256)

    def has(self, artifact: Artifact) -> bool:
        path = self.path(artifact.sha256)
        return path.is_file() and path.stat().st_size == artifact.size

    def size_of(self, sha256: str) -> int | None:
        """Where no lock gives the size, only the hash shows that a file is whole."""
        path = self.path(sha256)
        return path.stat().st_size if path.is_file() and sha256_of(path) == sha256 else None

    def missing(self, artifacts: Iterable[Artifact]) -> list[Artifact]:
        return list({each.sha256: each for each in artifacts if not self.has(each)}.values())

    def take(self, file: Path, expected: str | None = None, origin: str = "") -> tuple[str, int]:
        """Move a file from the cache into the store, and return its hash and size."""
        sha256, size = sha256_of(file), file.stat().st_size
        if expected not in (None, sha256):
            file.unlink()
            raise KilnError(
                f"Wrong hash for {origin}:\n  expected {expected}\n  received {sha256}",
                "The file was discarded. If a mirror or proxy damaged it, try again or use "
                "another. If you changed it on purpose, run `kiln lock CELL --update`.",
            )
        self.cache.folder("store", "sha256")
        file.chmod(0o444)
        file.replace(self.path(sha256))
        return sha256, size

    def verified(self, artifact: Artifact) -> Path:
        """The file, hashed once more: disks and people change what lies in a cache."""
        path = self.path(artifact.sha256)
        if not path.is_file() or sha256_of(path) != artifact.sha256:
            path.unlink(missing_ok=True)
            raise KilnError(
                f"The store's copy of {artifact.file} had the wrong hash, and was removed.",
                "Run the same command again, without --offline, to fetch it anew.",
            )
        return path

    def named_link(self, artifact: Artifact, folder: Path) -> Path:
        """For the tools that read a file's type and version from its name."""
        link = folder / artifact.file
        link.symlink_to(self.verified(artifact))
        return link

"""The cache: one folder for each result, named by a hash of all that it was made from."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from kernelkiln.common import console
from kernelkiln.common.errors import DiskFullError, PrerequisiteError, means_full_disk
from kernelkiln.common.files import expanded, is_full, remove


@contextmanager
def exclusive(path: Path, waiting_for: str) -> Iterator[None]:
    """Hold a file lock, which the system releases if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        console.say(f"Waiting for another kiln, which is working on {waiting_for} ...")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Cache:
    root: Path

    @classmethod
    def from_environment(cls) -> "Cache":
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "kernelkiln"
        root = expanded(os.environ.get("KILN_CACHE") or usual).resolve()
        if set(str(root)) & set(",:"):
            raise PrerequisiteError(
                f"The cache's path has a comma or a colon, which Apptainer cannot mount: {root}",
                "Set KILN_CACHE to another folder.",
            )
        return cls(root)

    def folder(self, *names: str) -> Path:
        path = self.root.joinpath(*names)
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            if means_full_disk(error):
                raise DiskFullError(self.root) from error
            raise PrerequisiteError(
                f"Cannot write to the cache at {self.root}: {error.strerror}.",
                "Set KILN_CACHE to a folder that you can write to.",
            ) from error
        return path

    def path(self, kind: str, key: str) -> Path:
        return self.root / kind / key

    def has(self, kind: str, key: str) -> bool:
        return self.path(kind, key).is_dir()

    @contextmanager
    def locked(self, kind: str, key: str) -> Iterator[None]:
        with exclusive(self.folder("locks") / f"{kind}-{key}", f"{kind}/{key}"):
            yield

    def entry(self, kind: str, key: str, make: Callable[[Path], None]) -> Path:
        """The folder of a result. `make` fills it under another name first, if it is missing."""
        final = self.path(kind, key)
        if not final.is_dir():
            with self.locked(kind, key):
                if not final.is_dir():
                    with self._draft(kind, key) as draft:
                        make(draft)
                        draft.rename(final)
        return final

    def discard(self, kind: str, key: str) -> None:
        # Renamed first, so that a kill cannot leave half an entry under the final name.
        with self.locked(kind, key), self._draft(kind, key) as draft, suppress(FileNotFoundError):
            self.path(kind, key).rename(draft / "discarded")

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """An empty folder for one piece of work. What a killed run left there is cleared."""
        with self.locked("scratch", name), self._draft("scratch", name) as draft:
            yield draft

    @contextmanager
    def _draft(self, kind: str, key: str) -> Iterator[Path]:
        draft = self.folder(kind) / f"{key}.partial"
        remove(draft)
        try:
            draft.mkdir()
            yield draft
        except Exception as error:
            # Asked before the draft is removed, since many tools hide this cause behind another.
            if not isinstance(error, DiskFullError) and (means_full_disk(error) or is_full(draft)):
                raise DiskFullError(self.root) from error
            raise
        finally:
            with suppress(OSError):  # a failed tool may still be writing; the next run clears it
                remove(draft)

    @contextmanager
    def in_use(self, *, alone: bool = False) -> Iterator[None]:
        """Commands share the cache with each other, but not with `gc`, which needs it alone."""
        with (self.folder("locks") / "in-use").open("a+") as marker:
            try:
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            except BlockingIOError:
                raise PrerequisiteError(
                    f"Another kiln is using the cache at {self.root}.",
                    "Run this again when it has finished.",
                ) from None
            except OSError:
                pass  # Lustre may be mounted without flock; that must not stop a build
            yield

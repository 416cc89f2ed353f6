"""Where images are published: a registry, or a folder that keeps what a registry would."""

import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kernelkiln.common.errors import InputError, suggest
from kernelkiln.common.files import expanded, remove_drafts, replacing
from kernelkiln.common.lease import exclusive
from kernelkiln.common.sharing import follow_folder, make_folder, make_parents
from kernelkiln.inputs.remotes.addresses import Remote
from kernelkiln.inputs.remotes.registry import Repository, users_repository
from kernelkiln.publish.folder import has_hash

_MARK, _FORMAT = "kiln-images.json", 1


class ImageFolder:
    """All that is written here gets the folder's own group and rights, whatever the umask."""

    def __init__(self, root: Path) -> None:
        self.root, self.name = root, str(root)
        self.remote = Remote("the folder of images", root.as_uri(), "--registry")
        if (root / _MARK).exists() and self._read(root / _MARK).get("format") != _FORMAT:
            raise InputError(f"{root} was written by a later kiln.", "Upgrade kernelkiln.")

    def blob_path(self, sha256: str) -> Path:
        return self.root / "blobs" / sha256

    def blob(self, sha256: str) -> tuple[str, dict[str, str]]:
        return self.blob_path(sha256).as_uri(), {}

    def manifest_if_any(self, tag: str) -> dict[str, Any]:
        return self._read(file) if (file := self.root / f"tags/{tag}.json").exists() else {}

    def manifest(self, tag: str) -> tuple[str, dict[str, Any]]:
        if not (found := self.manifest_if_any(tag)):
            tags = [
                file.stem for file in self.root.glob("tags/*.json") if "-sha256." not in file.stem
            ]
            remedy = suggest(tag, tags) if tags else "Nothing was published there. Check the path."
            raise InputError(f"--registry: {self.root} has no image {tag}.", remedy)
        return tag, found

    def put_blob(self, sha256: str, content: Path | bytes) -> None:
        if isinstance(content, Path) and not has_hash(self.blob_path(sha256), sha256):
            self.put(f"blobs/{sha256}", content, executable=True)

    def put_manifest(self, tag: str, content: bytes) -> None:
        self.put(f"tags/{tag}.json", content)

    def put(self, name: str, content: Path | bytes, *, executable: bool = False) -> None:
        status = self.root.stat()
        with replacing(self._place_for(name)) as draft:
            if isinstance(content, Path):
                shutil.copyfile(content, draft)
            else:
                draft.write_bytes(content)
            with suppress(PermissionError):
                os.chown(draft, -1, status.st_gid)
            draft.chmod(status.st_mode & (0o755 if executable else 0o644))

    def link(self, name: str, target: Path) -> None:
        """A relative one, so that the folder can be moved."""
        with replacing(path := self._place_for(name)) as draft:
            draft.symlink_to(os.path.relpath(target, path.parent))

    @contextmanager
    def writing(self) -> Iterator[None]:
        make_parents(self.root / _MARK)
        if not (self.root / _MARK).exists():
            if any(not entry.name.startswith(".") for entry in self.root.iterdir()):
                raise InputError(
                    f"--registry: {self.root} has other files in it.",
                    f"Give the images a folder of their own, such as {self.root / 'images'}.",
                )
            self.put(_MARK, json.dumps({"format": _FORMAT}).encode())
        with exclusive(guard := self.root / ".kiln-lock", self.name):
            follow_folder(guard, stat.S_IRGRP | stat.S_IWGRP)
            remove_drafts(self.root)
            yield

    def _place_for(self, name: str) -> Path:
        status = self.root.stat()
        group = status.st_gid if status.st_gid in os.getgroups() or not os.geteuid() else -1
        for folder in reversed(Path(name).parents[:-1]):
            make_folder(self.root / folder, stat.S_IMODE(status.st_mode), group)
        return self.root / name

    def _read(self, file: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{file} is damaged.", "Remove it, and publish again.") from None


Place = Repository | ImageFolder


def users_place(text: str) -> Place:
    if text.startswith(("/", ".", "~", "file://")):
        name = unquote(text.removeprefix("file://")) if text.startswith("file://") else text
        return ImageFolder(Path(os.path.abspath(expanded(name))))
    if os.path.isdir(text) and "." not in text.partition("/")[0]:
        raise InputError(
            f"--registry: {text} could be a folder here, or a name on Docker Hub.",
            f"Write ./{text} or docker.io/{text}.",
        )
    return users_repository(text)


@contextmanager
def writing(place: Place | None) -> Iterator[None]:
    """A folder has no server to keep two publishers apart."""
    with place.writing() if isinstance(place, ImageFolder) else nullcontext():
        yield

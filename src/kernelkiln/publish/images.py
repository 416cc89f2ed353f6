"""Moves SIF images to and from a folder or a registry, in the form that oras:// uses."""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelkiln.common import console, data
from kernelkiln.common.errors import InputError, KilnError
from kernelkiln.common.files import sha256_of, write_json
from kernelkiln.common.lease import exclusive
from kernelkiln.common.sharing import follow_folder, make_parents
from kernelkiln.common.space import DiskFullError, free_space
from kernelkiln.inputs.store.download import complete
from kernelkiln.pipeline.image.image import SIF
from kernelkiln.publish import modules, tags
from kernelkiln.publish.gate import PUSHED, Candidate
from kernelkiln.publish.places import ImageFolder, Place


def tag_of(candidate: Candidate) -> str:
    return tags.moving_tag(candidate.slug, candidate.manifest.cell["arch"])


def push(candidate: Candidate, target: Place) -> dict[str, str]:
    sif, tag = candidate.checked(candidate.folder / SIF, candidate.image.sha256), tag_of(candidate)
    image = tags.Image(
        sha256=candidate.image.sha256,
        size=sif.stat().st_size,
        date=candidate.manifest.date,
        wheels_key=candidate.manifest.wheels_key,
    )
    record = {"repository": target.name, "tag": tag, "fixed_tag": tags.fixed_tag(tag, image)}
    with console.step(f"push: {reference(target.name, tag)}"):
        target.put_blob(tags.EMPTY_SHA256, tags.EMPTY)
        target.put_blob(image.sha256, sif)
        tags.put_fixed(target, tag, image)
        earlier = [each for each in tags.history_of(target, tag) if each.name != image.name]
        move_tag(target, tag, [*earlier, image])
    if isinstance(target, ImageFolder):  # a wheelhouse is public, and that path is not
        return record | {"modules": str(target.root / modules.FOLDER)}
    write_json(candidate.folder / PUSHED, {"format": 1, "image": record | {"sha256": image.sha256}})
    return record


def move_tag(target: Place, tag: str, history: Sequence[tags.Image]) -> None:
    if isinstance(target, ImageFolder):
        modules.write(target, tag, history)
    tags.put_moving(target, tag, history)


def reference(place: str, tag: str) -> str:
    return f"{place}:{tag}" if place.startswith("/") else f"oras://{place}:{tag}"


def _image_at(source: Place, tag: str) -> tags.Image:
    manifest, (moving, is_fixed, name) = source.manifest(tag)[1], tag.rpartition("-sha256.")
    history = tags.history_of(source, moving) if is_fixed else tags.history_in(manifest)
    if image := tags.image_in(manifest):
        for each in (each for each in history if each.name == name and each.withdrawn):
            console.warn(f"the build {name} was withdrawn: {each.withdrawn}")
        return image
    if history and history[-1].withdrawn:
        raise KilnError(
            f"Every image of {source.name}:{tag} was withdrawn: {history[-1].withdrawn}",
            "Wait for a mended build, or build the cell yourself.",
        )
    raise InputError(f"{source.name}:{tag} is not a SIF image.", "Check --registry and --tag.")


def pull(source: Place, tag: str, output: Path) -> dict[str, Any]:
    """The download lies beside the output, so it needs no cache and the last step is a rename."""
    target = Path(os.path.realpath(output))  # a link stays, and leads to the new image
    _require_replaceable(target)
    image = _image_at(source, tag)
    sha256, size = image.sha256, image.size
    if "-sha256." in tag and not sha256.startswith(tag.rpartition(".")[2]):
        raise KilnError(f"{source.name}:{tag} has been moved to another image, {sha256[:12]}.")
    make_parents(target)
    guard = target.with_name(f".{target.name}.kiln-lock")
    with exclusive(guard, data.shown(output)):
        follow_folder(guard, stat.S_IRGRP | stat.S_IWGRP)
        if not (target.is_file() and target.stat().st_size == size and sha256_of(target) == sha256):
            _download(source, sha256, size, target)
    origin = reference(source.name, tag)
    return {"image": str(output), "build": image.name, "reference": origin, "sha256": sha256}


def _is_sif(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():  # opening a pipe would wait for ever
            with path.open("rb") as stream:
                return stream.read(41).startswith(b"SIF_MAGIC", 32)
    return False


def _require_replaceable(output: Path) -> None:
    if os.path.lexists(output) and not _is_sif(output):
        raise InputError(
            f"--output: {data.shown(output)} exists, and is not a SIF image that you can read.",
            "kiln replaces only an image. Name another file, or move that one away.",
        )


def _put_in_place(partial: Path, output: Path) -> None:
    _require_replaceable(output)  # again, since a download takes long
    if output.exists():
        old = output.stat()
        try:
            os.chown(partial, -1, old.st_gid)
        except OSError:
            console.warn(f"{data.shown(output)} loses its group, of which you are not a member.")
        partial.chmod(stat.S_IMODE(old.st_mode))
    else:
        partial.chmod(partial.stat().st_mode | partial.stat().st_mode >> 2 & 0o111)
        follow_folder(partial, stat.S_IRGRP | stat.S_IXGRP)
    partial.replace(output)


def _download(source: Place, sha256: str, size: int, output: Path) -> None:
    partial = output.with_name(f".{output.name}.{sha256[:12]}.partial")
    ours = re.compile(rf"\.{re.escape(output.name)}\.[0-9a-f]{{12}}\.partial")
    for other in filter(lambda path: ours.fullmatch(path.name), output.parent.iterdir()):
        if other == partial:  # one that a colleague left, or a link, cannot be continued
            stale = other.is_symlink() or other.stat().st_uid != os.geteuid()
        else:
            stale = _is_sif(other)
        if stale:
            other.unlink()
    if free_space(output) < size - (partial.stat().st_size if partial.exists() else 0):
        raise DiskFullError(output.parent)
    with console.step(f"pull: {console.size(size)}") as report:
        for _ in range(2):
            address = lambda: source.blob(sha256)  # noqa: E731
            complete(source.remote, address, partial, lambda count: report(console.size(count)))
            if (received := sha256_of(partial)) == sha256:
                _put_in_place(partial, output)
                return
            partial.unlink()
        raise KilnError(
            f"Wrong hash, twice, from {source.name}:\n  expected {sha256}\n  received {received}",
            "The download was discarded. The registry's copy, or a proxy, is damaged.",
        )

"""Publishes cells. One that is refused does not hold the others back."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelkiln.common import data
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError, KilnError
from kernelkiln.common.lease import LEASE, exclusive
from kernelkiln.common.redaction import redact
from kernelkiln.inputs.remotes.registry import Repository
from kernelkiln.inputs.store.store import Store
from kernelkiln.pipeline.builds.results import Results
from kernelkiln.publish import images, kernels, tags
from kernelkiln.publish.gate import admit
from kernelkiln.publish.places import ImageFolder, Place, users_place, writing
from kernelkiln.publish.releases import Releases
from kernelkiln.publish.succession import SkippedError, require_successor
from kernelkiln.publish.wheelhouse import Wheelhouse, open_wheelhouse


@dataclass(frozen=True, kw_only=True)
class PublishRequest:
    matrix: Path | None = None
    wheelhouse: Path | None = None
    registry: str | None = None
    url: str | None = None
    github_releases: str | None = None
    with_torch: bool | None = None
    with_kernels: bool = False
    require_gpu: bool = False
    keep_nightlies: int | None = None


def publish(cells: Sequence[Results], request: PublishRequest, *, named: bool) -> dict[str, Any]:
    if not cells and not request.keep_nightlies:
        raise InputError("dist/ holds no built cell.", "Run `kiln build CELL` first.")
    if request.url and not request.url.startswith(("https://", "http://", "file://")):
        raise InputError("--url: this is not an address.", "Write it like https://host/wheels.")
    store = Store(Cache.from_environment())
    registry = users_place(request.registry) if request.registry else None
    releases = Releases(request.github_releases) if request.github_releases else None
    place = request.wheelhouse or (None if registry else Path("wheelhouse"))
    if request.with_kernels and isinstance(registry, ImageFolder) and not place:
        raise InputError("--with-kernels: a folder of images takes none.", "Add --wheelhouse DIR.")
    result: dict[str, Any] = {"published": [], "refused": [], "skipped": [], "pruned": []}
    with ExitStack() as stack:
        stack.enter_context(store.cache.in_use())
        stack.enter_context(writing(registry))
        house = stack.enter_context(open_wheelhouse(place, store, releases)) if place else None
        for cell in cells:
            try:
                with ExitStack() as building:
                    if cell.folder.is_dir():
                        building.enter_context(
                            exclusive(cell.folder / LEASE, data.shown(cell.folder))
                        )
                    result["published"].append(_one(cell, request, named, house, registry))
            except KilnError as error:
                if len(cells) == 1 and error.exit_status == 2:
                    raise
                outcome = "skipped" if isinstance(error, SkippedError) else "refused"
                result[outcome].append({"folder": data.shown(cell.folder), "reason": str(error)})
        if house and (result["published"] or request.keep_nightlies):
            house.url = redact(request.url).rstrip("/") if request.url else house.url
            if request.keep_nightlies:
                gone = house.prune(request.keep_nightlies)
                result["pruned"] = [f"{build.id}, on {build.torch}" for build in gone]
            result["changed"] = house.commit(sweep=bool(request.keep_nightlies))
            result["wheelhouse"] = str(place)
    return result


def _one(
    cell: Results,
    request: PublishRequest,
    named: bool,
    house: Wheelhouse | None,
    registry: Place | None,
) -> dict[str, Any]:
    candidate = admit(cell, request.matrix, named=named, require_gpu=request.require_gpu)
    manifest = candidate.manifest
    # Both are asked before either is changed.
    if house:
        house.require_successor(candidate, named=named)
    if registry:
        history = tags.history_of(registry, images.tag_of(candidate))
        require_successor(manifest, history, named=named)
    archives = kernels.archives_of(candidate) if request.with_kernels else []
    entry: dict[str, Any] = {"id": manifest.id, "build": manifest.name}
    # First, so that the hours which they took outlast a failed push of the image.
    if isinstance(registry, Repository):
        for record, archive in archives:
            kernels.push(record, archive, registry)
    entry["image"] = images.push(candidate, registry) if registry else None
    if house:
        build = house.add(candidate, request.with_torch)
        entry |= {"index": f"simple/{build.index}/", "wheels": build.wheels}
        for record, archive in archives:
            house.put_kernels(record, archive)
    if request.with_kernels:
        entry["kernels"] = [record.name for record, _ in archives]
    return entry

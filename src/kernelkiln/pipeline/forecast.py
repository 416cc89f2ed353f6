"""Says what the work will cost before it starts: downloads, disk and time."""

from collections.abc import Mapping, Sequence

from kernelkiln.common import console
from kernelkiln.common.errors import DiskFullError
from kernelkiln.common.files import free_space
from kernelkiln.engines.workshop import Workshop
from kernelkiln.image.runtime import runtime_key
from kernelkiln.rootfs.assemble import parts_of
from kernelkiln.store.artifact import Artifact
from kernelkiln.wheels.builder import builder_key
from kernelkiln.wheels.schedule import job_count
from kernelkiln.wheels.sources import Prepared

# Unpacked size over download size, roughly.
_GROWTH = {"conda": 5.0, "registry": 4.0, "torch": 2.5, "amd": 2.5}
_WHEEL_GROWTH = 1.8


def _unpacked(files: Sequence[Artifact]) -> float:
    distinct = {file.sha256: file for file in files}.values()
    return sum(file.size * _GROWTH.get(file.role, _WHEEL_GROWTH) for file in distinct)


def announce_space(shop: Workshop, stages: Sequence[str]) -> None:
    lock, cache = shop.lock, shop.cache
    download = sum(file.size for file in shop.store.missing(lock.files()))
    to_unpack: list[Artifact] = []
    packing = 0.0
    if "builder" in stages and not cache.has("builders", builder_key(shop)):
        to_unpack += lock.files(*parts_of(lock, "builder"))
    if "image" in stages and not cache.has("runtimes", runtime_key(shop)):
        files = lock.files(*parts_of(lock, "image"))
        to_unpack += files
        # The SIF, and beside it either its squashfs or, on a host that cannot mount it, its files.
        packing = _unpacked(files) * 1.6
    needed, free = download + _unpacked(to_unpack) + packing, free_space(cache.root)
    if not needed:
        return
    console.say(
        f"To download: {console.size(download)}. Disk needed: up to {console.size(needed)} "
        f"in {cache.root}, which has {console.size(free)} free."
    )
    if free < download:
        raise DiskFullError(cache.root)
    if free < needed:
        console.warn("the disk may fill up. KILN_CACHE moves the cache; `kiln gc` frees it.")


def compile_seconds(
    shop: Workshop, sources: Sequence[Prepared], sampled: Mapping[str, float]
) -> float:
    """Wall time, from a trial's samples where there are some, else from the recipes' figures."""
    return sum(
        sampled.get(source.component.name, source.rule.cpu_seconds(shop.cell.targets))
        / job_count(shop, source)
        for source in sources
    )

"""Publishes a build's archives of kernels. Each replaces the last one of its name."""

from contextlib import suppress
from pathlib import Path

from kernelkiln.inputs.remotes.kernels import LAYER, Listing, listing_of, tag_of
from kernelkiln.inputs.remotes.registry import Repository
from kernelkiln.pipeline.builds.kept import kernels_of
from kernelkiln.pipeline.manifest import KernelsRecord
from kernelkiln.publish import tags
from kernelkiln.publish.folder import has_hash, put_file
from kernelkiln.publish.gate import Candidate
from kernelkiln.publish.releases import Content, Releases


def archives_of(candidate: Candidate) -> list[tuple[KernelsRecord, Path]]:
    return [
        (record, candidate.checked(candidate.folder / kernels_of(wheel), record.sha256))
        for wheel in candidate.manifest.wheels
        if (record := wheel.kernels)
    ]


def push(record: KernelsRecord, archive: Path, target: Repository) -> None:
    target.put_blob(tags.EMPTY_SHA256, tags.EMPTY)
    target.put_blob(record.sha256, archive)
    layer = tags.descriptor(LAYER, record.sha256, archive.stat().st_size)
    manifest = tags.manifest_of(tags.NOTHING, layer, artifactType=LAYER)
    target.put_manifest(tag_of(record.name), manifest)


def put(record: KernelsRecord, archive: Path, wheelhouse: Path, releases: Releases | None) -> bool:
    """Return whether anything changed. The archive comes first, so a reader never meets a gap."""

    def named(sha256: str) -> str:
        return f"{record.name}-{sha256[:12]}.tar"

    listed, url, wrote = wheelhouse / listing_of(record.name), named(record.sha256), False
    if releases:
        content = Content(url, record.sha256, archive.stat().st_size, lambda: archive.open("rb"))
        wrote = releases.put(tag := releases.tag_for("kernels"), content)
        url = f"{releases.host}/{tag}/{url}"
    elif not has_hash(listed.with_name(url), record.sha256):
        wrote = put_file(archive, listed.with_name(url))
    before = record.sha256
    with suppress(OSError, ValueError):
        before = Listing.model_validate_json(listed.read_bytes()).sha256
    wrote |= put_file(Listing(sha256=record.sha256, url=url).model_dump_json().encode(), listed)
    if before != record.sha256:
        listed.with_name(named(before)).unlink(missing_ok=True)
    return wrote

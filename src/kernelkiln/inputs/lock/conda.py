"""Solves conda-forge package sets."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache as once
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError
from kernelkiln.common.flock import despite_no_flock
from kernelkiln.common.redaction import redact
from kernelkiln.inputs.lock.needs import CONDA_PLATFORMS
from kernelkiln.inputs.remotes import addresses, http
from kernelkiln.inputs.remotes.addresses import Remote
from kernelkiln.inputs.store.store import Artifact

if TYPE_CHECKING:
    from rattler import RepoDataRecord

_TIMEOUT = 600  # seconds for a whole request, which may be for all of a channel's repodata
# Those of the oldest system that the packages must run on, never this host's.
_SYSTEM = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}


def is_among(spec: str, packages: Sequence[Artifact]) -> bool:
    import rattler
    from rattler import exceptions

    def record(package: Artifact) -> rattler.PackageRecord:
        build = package.file.rpartition("-")[2].partition(".")[0]
        return rattler.PackageRecord(
            package.name, package.version, rattler.BuildString(build), 0, package.at
        )

    try:
        return any(map(rattler.MatchSpec(spec).matches, map(record, packages)))
    except exceptions.InvalidMatchSpecError:
        return False  # solving it says what is wrong


@once
def _private_folder(parent: Path) -> TemporaryDirectory[str]:
    """It is removed when kiln ends."""
    return TemporaryDirectory(".partial", dir=parent, ignore_cleanup_errors=True)


def _repodata_folder(cache: Cache, channel: Remote) -> AbstractContextManager[Path]:
    """rattler writes the channel's address beside what it keeps."""
    if redact(channel.url) == channel.url:
        return cache.tools_own("repodata")
    return nullcontext(Path(_private_folder(cache.folder("scratch")).name))


def _run_rattler(
    folder: Path, channel: Remote, specs: Sequence[str], arch: str, preferred: Sequence[Artifact]
) -> "list[RepoDataRecord]":
    import rattler
    from rattler import exceptions

    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _SYSTEM.items()
    ]
    gateway = rattler.Gateway(cache_dir=folder, client=rattler.Client(timeout=_TIMEOUT))
    platforms = [rattler.Subdir(CONDA_PLATFORMS[arch]), rattler.Subdir("noarch")]

    async def solved() -> "list[RepoDataRecord]":
        pins, files = [f"{p.name}=={p.version}" for p in preferred], {p.file for p in preferred}
        listed = (
            await gateway.query([channel.url], platforms, pins, recursive=False) if pins else []
        )
        return await rattler.solve(
            [channel.url],
            specs,
            gateway=gateway,
            platforms=platforms,
            locked_packages=[r for records in listed for r in records if r.file_name in files],
            virtual_packages=system,
        )

    try:
        return asyncio.run(solved())
    except exceptions.GatewayError as error:
        http.raise_for_output(channel, str(error))
        raise channel.unreachable(str(error).splitlines()[0]) from None


def solve(
    cache: Cache, specs: Sequence[str], arch: str, preferred: Sequence[Artifact] = ()
) -> tuple[Artifact, ...]:
    """The `preferred` packages stay as they are, if they still fit."""
    from rattler import exceptions

    channel = addresses.conda_channel()
    try:
        with _repodata_folder(cache, channel) as folder:
            attempt = partial(_run_rattler, folder, channel, specs, arch, preferred)
            records = http.patiently(channel, partial(despite_no_flock, folder, attempt))
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        raise InputError(
            f"conda-forge cannot provide {', '.join(specs)}:\n{str(error).strip()[:1500]}",
            "Check `conda:`, and the toolkit and `python:` versions, in the matrix.",
        ) from None
    return tuple(
        Artifact(
            name=record.name.normalized,
            version=str(record.version),
            file=record.file_name,
            sha256=(record.sha256 or b"").hex(),
            size=record.size or 0,
            role="conda",
            at=record.subdir,
        )
        for record in sorted(records, key=lambda record: record.file_name)
    )

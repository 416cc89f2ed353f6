"""Archives of the objects that need no torch: each build packs one, and may take a published one.

An archive holds entries of ccache's, which uses one only for the same command, file and headers.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from kernelkiln.common import console
from kernelkiln.common.errors import KilnError
from kernelkiln.common.files import sha256_of, write_json
from kernelkiln.common.keys import key_of
from kernelkiln.common.redaction import redact
from kernelkiln.inputs.remotes import kernels as remote
from kernelkiln.inputs.store import archives
from kernelkiln.inputs.store.download import complete
from kernelkiln.pipeline.context import BuildContext
from kernelkiln.pipeline.manifest import KernelsRecord
from kernelkiln.pipeline.wheels.objects import toolchain_key
from kernelkiln.pipeline.wheels.sources import PreparedSource

ARCHIVE, _LABEL = "kernels.tar", "kernels.json"


@dataclass(frozen=True)
class Taken:
    folder: Path
    place: str
    sha256: str


def name_of(context: BuildContext, source: PreparedSource) -> str:
    """The same for every torch and Python."""
    component = source.component
    options = {name: sorted(values) for name, values in component.options.items()}
    origin = context.lock.source(component.name).files[0].sha256
    key = key_of(
        toolchain_key(context.lock), context.cell.targets, origin, source.headers_key, options
    )
    return f"{component.name}-{key}"


def pack(name: str, entries: Path, taken: Taken | None, folder: Path) -> KernelsRecord | None:
    """With all of what was taken, so that publishing it again loses nothing."""
    files = archives.named_files(taken.folder) if taken else {}
    files |= {path.name: path for path in entries.glob("[0-9a-z]*")}
    if not files:
        return None
    write_json(label := entries.with_name(_LABEL), {"format": 1, "name": name})
    archives.pack_files(dict(sorted((files | {_LABEL: label}).items())), folder / ARCHIVE)
    return KernelsRecord(name=name, sha256=sha256_of(folder / ARCHIVE))


def take(context: BuildContext, source: PreparedSource) -> Taken | None:
    """The published kernels for this source, if the user has named a place that has them."""
    if not (context.kernels and source.rule.torch_free):
        return None
    place, name, cache = context.kernels, name_of(context, source), context.cache
    shown, key = redact(place), key_of(redact(place), name)
    hashed = cache.path("kernels", key, "sha256")
    if not context.offline or place.startswith("file://"):
        found = remote.find(place, name)
        if cache.has("kernels", key) and not (found and found.sha256 == hashed.read_text()):
            cache.discard("kernels", key)
        if found:
            cache.entry("kernels", key, lambda folder: _fetch(found, shown, name, folder))
    if cache.has("kernels", key):
        return Taken(hashed.with_name("entries"), shown, hashed.read_text())
    state = "were not fetched" if context.offline else "are not published there"
    console.warn(
        f"{source.component.name}: {shown}: kernels for this cell's compilers, targets, source and "
        f"options ({name}) {state}, so they are compiled."
    )
    return None


def _fetch(found: remote.Published, shown: str, name: str, folder: Path) -> None:
    def refused(reason: str) -> KilnError:
        return KilnError(
            f"The kernels {name} at {shown} are refused: {reason}.",
            f"Ask their publisher to publish them again, or leave out {remote.SETTING}.",
        )

    archive, entries = folder / ARCHIVE, folder / "entries"
    with console.step(f"fetch: the kernels {name}") as report:
        complete(found.remote, found.address, archive, lambda count: report(console.size(count)))
    if (received := sha256_of(archive)) != found.sha256:
        raise refused(f"the archive has the hash {received}, and should have {found.sha256}")
    archives.unpack_source(archive, entries, f"The archive of {name}")
    try:
        label = json.loads((entries / _LABEL).read_bytes())
    except (OSError, ValueError):
        label = None
    if label != {"format": 1, "name": name}:
        raise refused("the archive is for other compilers, targets, sources or options")
    archive.unlink()
    (folder / "sha256").write_text(found.sha256)

"""Archives of the objects that need no torch: each build packs one, and may take a published one.

An archive holds entries of ccache's, which uses one only for the same command, file and headers.
"""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kernelkiln.common import console
from kernelkiln.common.errors import KilnError
from kernelkiln.common.files import sha256_of, write_json, write_text
from kernelkiln.common.keys import key_of
from kernelkiln.common.redaction import redact
from kernelkiln.inputs.remotes import kernels as remote
from kernelkiln.inputs.store import archives
from kernelkiln.inputs.store.download import complete
from kernelkiln.pipeline.context import BuildContext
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
    groups = {name: join.model_dump() for name, join in source.rule.join.items()}
    compilers, targets = toolchain_key(context.lock), context.cell.targets
    key = key_of(compilers, targets, origin, source.headers_key, options, groups)
    return f"{re.sub(r'[^A-Za-z0-9-]|^-', '_', component.name)}-{key}"


def keep(
    context: BuildContext,
    source: PreparedSource,
    work: Path,
    taken: Taken | None,
    hits: int,
    to: Path,
) -> dict[str, Any]:
    """Pack what a compile exported and what it took. Return that part of the wheel's record."""
    name, record, files = name_of(context, source), {}, {}
    if taken and hits:
        files = archives.named_files(taken.folder)
        record["published_kernels"] = {"place": taken.place, "sha256": taken.sha256, "files": hits}
    elif taken:
        console.warn(
            f"none of the published kernels {name} had the flags and headers of this build."
        )
    if files := files | {path.name: path for path in work.glob("kernels/[0-9a-z]*")}:
        write_json(work / _LABEL, {"format": 1, "name": name})
        archives.pack_files(dict(sorted((files | {_LABEL: work / _LABEL}).items())), to / ARCHIVE)
        record["kernels"] = {"name": name, "sha256": sha256_of(to / ARCHIVE)}
    return record


def take(context: BuildContext, source: PreparedSource) -> Taken | None:
    """The published kernels for this source, if the user has named a place that has them."""
    if not (context.kernels and source.rule.torch_free):
        return None
    place, name, cache = context.kernels, name_of(context, source), context.cache
    shown = redact(place)
    # An archive is never replaced, since another build may be reading it.
    last = cache.folder("kernels") / key_of(shown, name)
    sha256 = last.read_text() if context.offline and last.is_file() else ""
    if (not context.offline or place.startswith("file://")) and (found := remote.find(place, name)):
        cache.entry("kernels", key_of(found.sha256, name), partial(_fetch, found, shown, name))
        write_text(last, sha256 := found.sha256)
    if cache.has("kernels", key := key_of(sha256, name)):
        # Manifests are published, and where a folder lies is its owner's affair.
        known_as = Path(unquote(shown)).name if place.startswith("file://") else shown
        return Taken(cache.path("kernels", key, "entries"), known_as, sha256)
    state = (
        "were not fetched" if context.offline else "are not published there, or are hidden from you"
    )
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

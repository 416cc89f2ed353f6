"""A cell's tags in a registry. The moving tag's manifest also lists the images before its own."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter

from kernelkiln.common.keys import key_of
from kernelkiln.inputs.remotes.registry import OCI_MANIFEST
from kernelkiln.pipeline.image.image import SIF
from kernelkiln.pipeline.manifest import NAME_LENGTH
from kernelkiln.publish.places import Place
from kernelkiln.publish.succession import current_of

_LAYER = "application/vnd.sylabs.sif.layer.v1.sif"
_CONFIG = "application/vnd.sylabs.sif.config.v1+json"
NOTHING = "application/vnd.oci.empty.v1+json"
_HISTORY = "org.kernelkiln.builds.v1"
EMPTY = b"{}"
EMPTY_SHA256 = hashlib.sha256(EMPTY).hexdigest()


class Image(BaseModel):
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int
    date: str = ""
    wheels_key: str = ""
    withdrawn: str = ""

    @property
    def name(self) -> str:
        return self.sha256[:NAME_LENGTH]


def moving_tag(slug: str, arch: str) -> str:
    tag = slug if arch == "x86_64" else f"{slug}-{arch}"
    return tag if len(tag) <= 108 else f"{tag[:99]}-{key_of(tag)[:8]}"  # a tag has 128 at most


def fixed_tag(tag: str, image: Image) -> str:
    return f"{tag}-sha256.{image.name}"


def image_in(manifest: dict[str, Any]) -> Image | None:
    for layer in manifest.get("layers", []):
        if layer.get("mediaType") == _LAYER:
            with suppress(ValueError):
                sha256 = str(layer.get("digest")).removeprefix("sha256:")
                return Image(sha256=sha256, size=layer.get("size", 0))
    return None


def history_in(manifest: dict[str, Any]) -> list[Image]:
    """The oldest first. The first release listed none, so there it is the tag's own image."""
    try:
        return TypeAdapter(list[Image]).validate_json(manifest["annotations"][_HISTORY])
    except (KeyError, ValueError):
        return list(filter(None, [image_in(manifest)]))


def history_of(source: Place, tag: str) -> list[Image]:
    return history_in(source.manifest_if_any(tag))


def put_fixed(target: Place, tag: str, image: Image) -> None:
    target.put_manifest(fixed_tag(tag, image), _manifest(image))


def put_moving(target: Place, tag: str, history: Sequence[Image]) -> None:
    """Few registries let a tag be deleted, so with no good image left it names none."""
    listed = json.dumps([image.model_dump(exclude_defaults=True) for image in history])
    target.put_manifest(tag, _manifest(current_of(history), annotations={_HISTORY: listed}))


def _manifest(image: Image | None, **more: object) -> bytes:
    if not image:
        return manifest_of(_CONFIG, _empty(NOTHING), **more)
    title = {"annotations": {"org.opencontainers.image.title": SIF}}
    return manifest_of(_CONFIG, descriptor(_LAYER, image.sha256, image.size) | title, **more)


def manifest_of(config_type: str, layer: dict[str, Any], **more: object) -> bytes:
    head = {"schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": _empty(config_type)}
    return json.dumps({**head, "layers": [layer], **more}).encode()


def descriptor(kind: str, sha256: str, size: int) -> dict[str, Any]:
    return {"mediaType": kind, "digest": f"sha256:{sha256}", "size": size}


def _empty(kind: str) -> dict[str, Any]:
    return descriptor(kind, EMPTY_SHA256, len(EMPTY))

"""Lmod's files for the images in a shared folder. A cell is a module, and a build a version."""

from collections.abc import Sequence

from kernelkiln.common import data
from kernelkiln.containers.scripts import module_script
from kernelkiln.pipeline.image.image import SIF
from kernelkiln.publish.places import ImageFolder
from kernelkiln.publish.succession import current_of
from kernelkiln.publish.tags import Image

FOLDER = "modules"


def write(target: ImageFolder, tag: str, history: Sequence[Image]) -> None:
    for image in history:
        home = f"builds/{image.name}"
        target.link(f"{home}/{SIF}", target.blob_path(image.sha256))
        target.put(f"{home}/exec", module_script().encode(), executable=True)
        for command in ("python", "kiln-exec"):
            target.link(f"{home}/bin/{command}", target.root / home / "exec")
        values = {"tag": tag, "build": image.name, "withdrawn": _lua(image.withdrawn)}
        text = data.render_file("sites/module.lua.j2", values)
        target.put(f"{FOLDER}/{tag}/{image.name}.lua", text.encode())
    lines = [f'hide_version("{tag}/{image.name}")\n' for image in history if image.withdrawn]
    if current := current_of(history):
        lines.append(f'module_version("{tag}/{current.name}", "default")\n')
    target.put(f"{FOLDER}/{tag}/.modulerc.lua", "".join(lines).encode())


def _lua(text: str) -> str:
    """For use between quotes."""
    plain = set(range(32, 127)) - set(b'"\\')
    return "".join(chr(byte) if byte in plain else f"\\{byte:03}" for byte in text.encode())

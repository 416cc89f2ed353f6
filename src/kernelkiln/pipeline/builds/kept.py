"""One build, in the folder that has its name."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelkiln.common import holds
from kernelkiln.common.files import (
    link_or_copy,
    remove_if_empty,
    replacing,
    sha256_of,
    write_json,
    write_text,
)
from kernelkiln.inputs.lock.model import Lock
from kernelkiln.pipeline.image.image import SIF, Image
from kernelkiln.pipeline.manifest import Manifest, WheelRecord
from kernelkiln.pipeline.provenance.sbom import image_sbom, wheel_sbom
from kernelkiln.pipeline.wheels.compile import Wheel
from kernelkiln.pipeline.wheels.kernels import ARCHIVE

LOCK, MANIFEST = "lock.json", "manifest.json"


def sbom_of(file: str) -> str:
    return f"sboms/{Path(file).name}.cdx.json"


def kernels_of(wheel: WheelRecord) -> str:
    return f"kernels/{Path(wheel.component).name}.tar"


@dataclass(frozen=True)
class Build:
    folder: Path
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def image(self) -> Path:
        return self.folder / SIF

    def has_image(self) -> bool:
        """A larger one may have been signed; a smaller one was cut short."""
        size = self.image.stat().st_size if self.image.is_file() else -1
        return self.manifest.image is not None and size >= self.manifest.image.size

    def wheels(self) -> dict[str, str]:
        """The hash of each, by its path in the folder."""
        return {f"wheels/{Path(w.file).name}": w.sha256 for w in self.manifest.wheels}

    def files(self) -> list[str]:
        made = [*self.wheels(), *([SIF] if self.manifest.image else [])]
        kernels = [kernels_of(wheel) for wheel in self.manifest.wheels if wheel.kernels]
        return [LOCK, *made, *map(sbom_of, made), *kernels]

    def fill(self, lock: Lock, wheels: Sequence[Wheel], image: Image | None) -> None:
        for wheel in wheels:
            copy(wheel.path, self.folder / "wheels" / wheel.path.name)
            if wheel.record.kernels:
                copy(wheel.folder / ARCHIVE, self.folder / kernels_of(wheel.record))
            sbom = wheel_sbom(lock, wheel, self.manifest.kiln)
            write_json(self.folder / sbom_of(wheel.path.name), sbom)
        if image:
            self._put_image(image)
            sbom = image_sbom(lock, wheels, image, self.manifest.kiln)
            write_json(self.folder / sbom_of(SIF), sbom)
        write_text(self.folder / LOCK, lock.text())

    def _put_image(self, image: Image) -> None:
        """A job may be reading it, so it is replaced only if it is damaged."""
        if is_same(image.path, self.image):
            return
        if self.has_image() and sha256_of(self.image) == image.record.sha256:
            shutil.copystat(image.path, self.image)
        else:
            link(image.path, self.image)

    def free(self) -> None:
        """An image's manifest stays, so that the same bytes get their evidence back."""
        holds.forget(self.image)
        for name in [*self.files(), *([] if self.manifest.image else [MANIFEST])]:
            (self.folder / name).unlink(missing_ok=True)
        remove_if_empty(*(self.folder / name for name in ("wheels", "sboms", "kernels", "")))


def is_same(source: Path, target: Path) -> bool:
    def mark(status: os.stat_result) -> tuple[int, int]:
        return status.st_size, int(status.st_mtime)

    return target.is_file() and mark(source.stat()) == mark(target.stat())


def link(source: Path, target: Path) -> None:
    if not (target.exists() and source.samefile(target)):
        with replacing(target) as draft:
            link_or_copy(source, draft)


def copy(source: Path, target: Path) -> None:
    if not is_same(source, target):
        with replacing(target) as draft:
            shutil.copy2(source, draft)

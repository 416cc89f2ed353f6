"""The builder image: the toolchain and torch, as a root file system in the cache."""

from pathlib import Path

from kernelkiln.common import console
from kernelkiln.engines.workshop import Workshop
from kernelkiln.rootfs.assemble import assemble
from kernelkiln.rootfs.definition import apply_definition, render_definition


def builder_key(shop: Workshop) -> str:
    return shop.root_key("builder", render_definition(shop.cell, "builder"))


def builder_root(shop: Workshop) -> Path:
    def make(root: Path) -> None:
        with console.step("builder: unpack the toolchain"):
            assemble(shop.store, shop.lock, "builder", shop.cell.python, root)
            apply_definition(render_definition(shop.cell, "builder"), root)
            shop.prepare(root, "builder")

    return shop.cache.entry("builders", builder_key(shop), make)

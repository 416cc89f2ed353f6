"""Packs a root file system as a SIF, with no root, FUSE or user namespace."""

from pathlib import Path

from kernelkiln.common.files import EPOCH
from kernelkiln.engines.toolbox import Toolbox
from kernelkiln.rootfs.definition import METADATA

# gzip runs on every kernel; its fastest level is four times quicker and 4% larger.
_SQUASHFS = (
    *("-comp", "gzip", "-Xcompression-level", "1", "-noappend", "-quiet", "-no-progress"),
    *("-all-root", "-no-xattrs", "-no-hardlinks", "-exit-on-error", "-mem", "1G"),
    *("-mkfs-time", str(EPOCH), "-all-time", str(EPOCH)),
    *("-action", "chmod(u+w,go-w,a+rX,a-s)@true", "-root-mode", "755"),
)
_SIF_ARCH = {"x86_64": "2", "aarch64": "4"}


def pack_sif(toolbox: Toolbox, root: Path, sif: Path, arch: str) -> None:
    squashfs = sif.with_suffix(".squashfs")
    toolbox.run("mksquashfs", root, squashfs, *_SQUASHFS)
    toolbox.run("apptainer", "sif", "new", sif)
    definition = ("--datatype", "1", "--groupid", "1")
    toolbox.run("apptainer", "sif", "add", *definition, sif, root / METADATA / "Singularity")
    system = ("--datatype", "4", "--parttype", "2", "--partfs", "1", "--partarch", _SIF_ARCH[arch])
    toolbox.run("apptainer", "sif", "add", *system, "--groupid", "1", sif, squashfs)
    squashfs.unlink()

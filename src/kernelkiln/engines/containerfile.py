"""Docker's container file. It stands apart so that `kiln plan` need not load the SDK."""

from kernelkiln.common import data
from kernelkiln.rootfs.definition import METADATA


def render_containerfile() -> str:
    return data.render_file("images/Containerfile.j2", {"metadata": f"/{METADATA}"})

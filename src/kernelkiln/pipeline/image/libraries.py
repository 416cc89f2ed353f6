"""Checks that an image has the system libraries that torch's own libraries need.

`import torch` shows only some of them; HIP loads the others at the first kernel, on the cluster.
"""

import re
from collections import defaultdict
from pathlib import Path

from kernelkiln.common.errors import KilnError
from kernelkiln.containers.roots.unpack import site_packages
from kernelkiln.pipeline.audit.elf import MAGIC, Elf
from kernelkiln.pipeline.audit.region import Region

_OF_THE_DRIVER = re.compile(r"libcuda\.so|libnvidia-")  # the host binds these in


def require_torchs_libraries(root: Path, python: str) -> None:
    packages = root / site_packages(python)[1:]
    present = {path.name for path in (*packages.rglob("*.so*"), *(root / "usr/lib64").iterdir())}
    users = defaultdict(list)
    for library in sorted(packages.glob("torch/lib/*.so*")):
        with library.open("rb") as file:
            content = Region.of(file.fileno())
            if content.peek(0, 4) == MAGIC:
                elf = Elf(content)
                present.add(elf.soname() or "")  # a ROCm torch drops the version from file names
                for name in elf.needed():
                    users[name].append(library.name)
    if missing := [n for n in sorted(users.keys() - present) if not _OF_THE_DRIVER.match(n)]:
        raise KilnError(
            "The image lacks libraries that torch needs:"
            + "".join(f"\n  {name}, for {users[name][0]}" for name in missing),
            "Add the packages of conda-forge that hold them to `conda:` in the matrix.",
        )

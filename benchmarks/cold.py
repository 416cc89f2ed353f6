"""DeepSpeed's default ops from nothing, beside DeepSpeed's own build with its own parallelism."""

from pathlib import Path

from _common import parser
from _compile import compare, working_folder

from kernelkiln.common.files import remove

MATRIX = {"cuda": "13.0", "target": "sm_90", "torch": "2.11.0", "python": "3.12"}

with working_folder(parser(__doc__)) as options:
    remove(Path("empty"))
    compare(options, MATRIX | {"components": "deepspeed"}, "empty")

"""The cell for training one model, for gfx90a, from nothing, with the tests' stand-ins."""

from pathlib import Path

from _common import parser, report
from _compile import FOR_TRAINING, timed, working_folder
from _rocm import MATRIX, stand_ins
from support.cells import let_debians_clang_finish

from kernelkiln.common.files import remove

CELL = MATRIX | FOR_TRAINING | {"torch": "2.9.1"}

with working_folder(parser(__doc__)) as options, stand_ins(CELL["torch"]):
    let_debians_clang_finish(Path.cwd())
    remove(Path("training"))
    report(options, timed(CELL, "training"))

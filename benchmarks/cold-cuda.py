"""FlashAttention's six files for one head dimension and data type, for sm_90, from nothing."""

import re
from pathlib import Path

from _common import parser, report
from _compile import as_upstream, kernels_of, timed, working_folder

from kernelkiln.common.files import remove
from kernelkiln.inside.compile.machine_code import differing

TRIMS = {"head_dims": 128, "dtypes": "bf16", "features": ["dropout", "local"]}
CELL = {"cuda": "13.0", "target": "sm_90", "torch": "2.11.0", "python": "3.12"}
CELL |= {"components": "flash-attn", "options": {"flash-attn": TRIMS}}
# The tiles that upstream's launch templates choose only on sm_86 and its kin, as symbols have them
FOR_OTHER_GPUS = re.compile(
    rb"Flash_bwd_kernel_traitsILi128ELi64ELi64E"
    rb"|Flash_fwd_kernel_traitsILi128ELi64ELi64E"
    rb"|Flash_fwd_kernel_traitsILi128ELi128ELi32E\w+?_EELb0E"  # without dropout
)

with working_folder(parser(__doc__)) as options:
    remove(Path("empty"))
    ours = timed(CELL, "empty")
    print(ours, flush=True)
    with as_upstream(CELL, cache=False):
        baseline, theirs = timed(CELL, "unused"), kernels_of("unused")
    wanted = {key: code for key, code in theirs.items() if not FOR_OTHER_GPUS.search(key[1])}
    different = differing(wanted, built := kernels_of("empty")) or differing(built, wanted)
    result = {
        "ratio": round(baseline["all_cpu_seconds"] / ours["all_cpu_seconds"], 2),
        "same_kernels": bool(wanted) and not different,
        "cpu_seconds": ours["all_cpu_seconds"],
        "baseline_cpu_seconds": baseline["all_cpu_seconds"],
        "kernels": len(built),
        "baseline_kernels": len(theirs),
        "different": different,
    }
    report(options, result | {"ours": ours, "baseline": baseline})

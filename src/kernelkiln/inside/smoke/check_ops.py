"""Compares every installed op with plain torch: `cpu` for those that are CPU code, or `gpu`."""

import json
import sys
from importlib.util import find_spec

from ..common import WORK
from . import guard, proof, stack


def main(level: str) -> None:
    from . import adapt
    from .ops import attention, compare, layers, optimizers

    installed = stack.compiled_modules()
    on_cpu = level == "cpu" and any(name.startswith("deepspeed.") for name in installed)
    adaptations = adapt.deepspeed_on_cpu() if on_cpu else []
    checks = [*optimizers.CHECKS, *layers.CHECKS, *attention.CHECKS]
    if level == "gpu" and "flash_attn_2_cuda" in installed:
        checks += attention.flash_checks(*attention.flash_shapes())
    pairs = [(c, name) for c in checks for name in installed if name.split(".")[-1] == c.module]
    pairs = [(check, name) for check, name in pairs if level == "gpu" or check.on_cpu]
    for _, name in pairs:
        proof.watch(name)
    results = [
        compare.compare(check, name, dtype, "cpu" if check.on_cpu else "cuda")
        for check, name in pairs
        for dtype in check.dtypes
    ]
    if failed := [result for result in results if "problem" in result]:
        lines = (f"\n  {r['op']} ({r['module']}, {r['dtype']}): {r['problem']}" for r in failed)
        sys.exit(
            f"kiln: error: {len(failed)} of {len(results)} op comparisons failed:{''.join(lines)}"
        )
    left = sorted(set(installed) - {name for _, name in pairs})
    if find_spec("flash_attn") and "flash_attn_2_cuda" not in installed:
        left.append("flash_attn")  # its Triton back end compiles on first use, which is barred here
    (WORK / "ops.json").write_text(
        json.dumps({"ops": results, "not_compared": left, "adaptations": adaptations})
    )


if __name__ == "__main__":
    guard.watch_this_process()
    main(sys.argv[1])

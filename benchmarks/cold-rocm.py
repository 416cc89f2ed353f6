"""FlashAttention for gfx90a from nothing, for one head dimension and data type, with stand-ins.

Every such pair has the same number of files in each family, so this is an eighth of the whole.
"""

import json
from pathlib import Path
from statistics import mean

import _ck_choice
from _common import parser, report
from _compile import as_upstream, cpu_seconds, kernels_of, ready, timed, working_folder
from _rocm import MATRIX, stand_ins
from support.cells import adapt_flash_attention, let_debians_clang_finish

from kernelkiln.common.files import remove
from kernelkiln.inside.compile.machine_code import differing, kernels_in
from kernelkiln.pipeline.wheels.compile import compiled
from kernelkiln.pipeline.wheels.schedule import budget

CELL = MATRIX | {"torch": "2.9.1", "options": {"flash-attn": {"head_dims": 128, "dtypes": "bf16"}}}


def upstreams_sample():
    """The CPU seconds of its setup script, each family's figures, and the callable kernels."""
    anchor = "        extra_compile_args = {"
    choose = f"        renamed_sources = __import__('_ck_choice').sample(renamed_sources)\n{anchor}"
    adapt_flash_attention(Path.cwd(), anchor, choose, Path(_ck_choice.__file__), again=True)
    remove(Path("sample"))
    with ready(CELL, "sample") as (context, source), budget(context) as shared:
        start = cpu_seconds()
        with compiled(context, source, shared, "shard") as (work, commands, _):
            setup = cpu_seconds() - start - commands.summary()["cpu_seconds"]
            sizes = json.loads((work / "families.json").read_text())
            families = {name: {"files": size, "seconds": []} for name, size in sizes.items()}
            kernels = {}
            for call in commands.entries:
                family = _ck_choice.family(call["source"])
                families[family]["seconds"].append(call["cpu_seconds"])
                if not family.endswith(("dead", "_api", "bindings")):
                    output = call["command"][call["command"].index("-o") + 1]
                    found = kernels_in((work / output.removeprefix("/kiln/work/")).read_bytes())
                    assert found, f"{call['source']} has no kernel"
                    kernels |= found
    return setup, families, kernels


with working_folder(parser(__doc__)) as options, stand_ins(CELL["torch"]):
    let_debians_clang_finish(Path.cwd())
    with as_upstream(CELL):
        setup, families, sampled = upstreams_sample()
    print(families, flush=True)
    remove(Path("empty"))
    ours = timed(CELL, "empty")
    baseline = setup + sum(each["files"] * mean(each["seconds"]) for each in families.values())
    different = differing(sampled, kernels_of("empty"))
    result = {
        "ratio": round(baseline / ours["all_cpu_seconds"], 2),
        "same_kernels": not different,
        "cpu_seconds": ours["all_cpu_seconds"],
        "baseline_cpu_seconds": round(baseline),
        "symbols_compared": len(sampled),
        "different": different,
    }
    report(options, result | {"ours": ours, "baseline": families})

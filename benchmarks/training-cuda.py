"""The cell for training one model, for sm_90: from nothing, and from another torch's kernels."""

import json
import os
from pathlib import Path

from _common import parser, report
from _compile import FOR_TRAINING, timed, working_folder

from kernelkiln.common.files import remove
from kernelkiln.pipeline.manifest import KernelsRecord
from kernelkiln.pipeline.wheels.kernels import ARCHIVE
from kernelkiln.publish import kernels

CELL = {"cuda": "13.0", "target": "sm_90", "python": "3.12"} | FOR_TRAINING


def from_an_empty_cache(torch, name):
    remove(Path(name))
    figures = timed(CELL | {"torch": torch}, name)
    print(name, figures, flush=True)
    return figures, json.loads(Path(f"wheels/{name}/wheel.json").read_text())


with working_folder(parser(__doc__)) as options:
    first, record = from_an_empty_cache("2.11.0", "first")
    kernels.put(
        KernelsRecord(**record["kernels"]), Path("wheels/first", ARCHIVE), Path("house"), None
    )
    os.environ["KILN_KERNELS"] = "house"
    published, taken = from_an_empty_cache("2.14.1", "published")
    del os.environ["KILN_KERNELS"]
    baseline, compiled = from_an_empty_cache("2.14.1", "compiled")
    result = {
        "cpu_seconds": first["all_cpu_seconds"],
        "with_published_kernels": published["all_cpu_seconds"],
        "ratio": round(baseline["all_cpu_seconds"] / published["all_cpu_seconds"], 2),
        "same_wheel": taken["sha256"] == compiled["sha256"],
    }
    report(options, result | {"first": first, "published": published, "baseline": baseline})

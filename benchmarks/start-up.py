"""Times `kiln --help` and `kiln list` on 1,000 cells, beside a Python that does nothing."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _common import parser, report

MATRIX = """
cuda: [12.8, 13.0]
target: [sm_80, sm_86, sm_89, sm_90, sm_100]
torch: [2.9.1, 2.10.0, 2.11.0, stable, 2.9.0]
python: [3.11, 3.12]
variant: [a, b, c, d, e, f, g, h, i, j]
components: [apex, flash-attn, deepspeed, megatron-kernels]
"""


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout


def median_seconds(*arguments):
    times = []
    for _ in range(7):
        start = time.perf_counter()
        run(*arguments)
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 3)


options = parser(__doc__).parse_args()
with tempfile.TemporaryDirectory() as folder:
    (matrix := Path(folder, "many.yaml")).write_text(MATRIX)
    listing = ("-m", "kernelkiln", "list", "--matrix", matrix)
    result = {
        "cells": len(json.loads(run(*listing, "--json"))),
        "list_seconds": median_seconds(*listing),
        "seconds": median_seconds("-m", "kernelkiln", "--help"),
        "baseline_seconds": median_seconds("-c", "pass"),
    }
report(options, result | {"ratio": round(result["baseline_seconds"] / result["seconds"], 2)})

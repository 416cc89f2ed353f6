"""Some of FlashAttention's CK files, built again for another torch, with the tests' stand-ins."""

import os
from pathlib import Path

from _compile import torch_bump, working_folder
from support.cells import let_debians_clang_finish
from support.index import Channel
from support.registry import push, running_registry
from support.rocm_base import ROCM, base_layer
from support.rocm_torch import converted_torch
from support.server import serving

TORCH = ("2.8.0", "2.9.1")  # the two that PyTorch published for ROCm 6.4
FILTERS = [
    "fwd=*_bf16_batch_*_nlogits_nbias_*",
    "bwd=*@*@*_bf16_batch_*_iglp_????_nbias_*",
    "fwd_splitkv=*_bf16_batch_*@*_bf16_batch_*_nlogits_nbias_*_npagedkv",
]
MATRIX = {
    "rocm": ROCM,
    "target": "gfx90a",
    "python": "3.12",
    "components": "flash-attn",
    "options": {"flash-attn": {"head_dims": "32", "dtypes": "bf16", "ck_filters": FILTERS}},
}

with (
    working_folder(__doc__) as options,
    running_registry(Path("registry").absolute()) as registry,
    serving() as site,
):
    push(registry, "rocm/dev-ubuntu-24.04", "6.4.2-complete", base_layer().read_bytes())
    channel = Channel(site, f"rocm{ROCM}")
    for wheel in (converted_torch(version, "3.12") for version in TORCH):
        channel.add(wheel.name, wheel.read_bytes())
    os.environ |= {"KILN_REGISTRY": registry, "KILN_TORCH_INDEX": f"{site.url}/whl"}
    let_debians_clang_finish(Path.cwd())
    torch_bump(options, MATRIX, *TORCH)

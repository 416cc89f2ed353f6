"""Some of FlashAttention's CK files, built again for another torch, with the tests' stand-ins."""

from pathlib import Path

from _common import parser
from _compile import torch_bump, working_folder
from _rocm import MATRIX, stand_ins
from support.cells import let_debians_clang_finish

TORCH = ("2.8.0", "2.9.1")  # the two that PyTorch published for ROCm 6.4
FILTERS = [
    "fwd=*_bf16_batch_*_nlogits_nbias_*",
    "bwd=*@*@*_bf16_batch_*_iglp_????_nbias_*",
    "fwd_splitkv=*_bf16_batch_*@*_bf16_batch_*_nlogits_nbias_*_npagedkv",
]
TRIMS = {"head_dims": "32", "dtypes": "bf16", "ck_filters": FILTERS}

with working_folder(parser(__doc__)) as options, stand_ins(*TORCH):
    let_debians_clang_finish(Path.cwd())
    torch_bump(options, MATRIX | {"options": {"flash-attn": TRIMS}}, *TORCH)

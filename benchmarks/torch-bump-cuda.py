"""Twelve of FlashAttention's CUDA kernel files, built again for a torch that needs C++20."""

from _common import parser
from _compile import torch_bump, working_folder

MATRIX = {
    "cuda": "13.0",
    "target": "sm_90",
    "python": "3.12",
    "components": "flash-attn",
    "options": {"flash-attn": {"head_dims": "64", "features": ["dropout", "local"]}},
}

with working_folder(parser(__doc__)) as options:
    torch_bump(options, MATRIX, "2.11.0", "2.14.1")

"""Runs beside torch: FlashAttention's real Python code, over stand-ins for its kernels.

The arguments are the source as released, as patched for CK, for Triton, and for training.
"""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from flash_kernels import Ck, Cuda, flash_attn_over
from shipped_checks import checks_of

released, for_ck, for_triton, for_training = sys.argv[1:]
flash = checks_of("flash-attn")
torch.set_num_threads(1)
LIMIT = 2**19


def verdicts(checks):
    found = {}
    for check in checks:
        result = check.run("cmath", check.dtypes[0], "cpu")
        verdict = next((key for key in ("problem", "refused", "not_run") if key in result), "right")
        found[check.name.removeprefix("FlashAttention, ").split(", head")[0]] = verdict
    return found


def gpu_level(kernels, folder, hip):
    flash_attn_over(kernels, folder)
    with (
        mock.patch.object(torch.version, "hip", hip),
        mock.patch.object(torch.cuda, "mem_get_info", lambda: (16 * 2**30,) * 2),
    ):
        checks = [c for c in flash.comparisons() if c.name.endswith(" 32")]
        return verdicts(replace(check, dtypes=check.dtypes[-1:]) for check in checks)


def long_batch(kernels):
    flash_attn_over(kernels, released)
    return verdicts([flash.long_batch(32, torch.bfloat16, LIMIT)])["a very long batch"]


def error_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except (NotImplementedError, RuntimeError) as error:
        return str(error)
    return None


def caches():
    """How far each kind of cache is from what CUDA gives for it."""
    q, cache = torch.randn(2, 1, 2, 8), torch.randn(4, 128, 2, 8)
    kinds = {
        "paged": {"block_table": torch.tensor([[3, 1], [0, 2]])},
        "indexed": {"cache_batch_idx": torch.tensor([3, 1])},
        "lengths": {
            "cache_batch_idx": torch.tensor([3, 1]),
            "cache_seqlens": torch.tensor([5, 9]).int(),
        },
    }
    results = []
    for kernels, folder in ((Cuda(), released), (Ck(), for_ck)):
        decode = flash_attn_over(kernels, folder).flash_attn_with_kvcache
        results.append([decode(q, cache, cache, **options) for options in kinds.values()])
    return {kind: float((a - b).norm()) for kind, a, b in zip(kinds, *results, strict=True)}


def ignored_by_ck():
    package = flash_attn_over(Ck(), for_ck)
    q, starts = torch.randn(1, 4, 2, 8), torch.tensor([0, 4]).int()
    packed = (q[0], q[0], q[0], starts, starts, 4, 4, 0.0, 1.0, False)
    varlen, decode = (
        package.flash_attn_interface._flash_attn_varlen_forward,
        package.flash_attn_with_kvcache,
    )
    return {
        "softcap": error_of(
            package.flash_attn_qkvpacked_func, torch.stack([q] * 3, 2), softcap=1.0
        ),
        "seqused_k": error_of(varlen, *packed, seqused_k=starts[1:]),
        "leftpad_k": error_of(varlen, *packed, leftpad_k=starts[1:]),
        "cache_leftpad": error_of(decode, q, q, q, cache_leftpad=starts[1:]),
    }


def ignored_by_triton():
    """Its real entry points. A call that gets as far as their first work has been let through."""
    kernels = mock.MagicMock()
    kernels.MetaData.side_effect = RuntimeError("let through")
    kernels.DEBUG, kernels.is_fp8.return_value = False, False
    folder = Path(for_triton, "flash_attn/flash_attn_triton_amd")
    others = {file.stem for file in folder.glob("*.py")} - {"__init__", "interface_fa"}
    absent = {f"flash_attn.{folder.name}.{name}": kernels for name in others}
    package = flash_attn_over(None, for_triton, absent | {"flash_attn.layers.rotary": kernels})
    q, starts = torch.randn(1, 4, 2, 8), torch.tensor([0, 4]).int()
    dense = partial(package.flash_attn_func, q, q, q)
    packed = partial(package.flash_attn_varlen_func, q[0], q[0], q[0], starts, starts, 4, 4)
    decode = partial(package.flash_attn_with_kvcache, q, q, q)
    asked = {
        "nothing": {},
        "a window that is causal": {"window_size": (-1, 0), "causal": True},
        "a window over everything": {"window_size": (4, 4)},
        "softcap": {"softcap": 30.0},
        "window_size": {"window_size": (2, 0), "causal": True},
    }
    found = {
        name: [error_of(use, **options) for use in (dense, packed, decode)]
        for name, options in asked.items()
    }
    return found | {"block_table": [error_of(use, block_table=starts) for use in (packed, decode)]}


found = {
    "cuda": gpu_level(Cuda(), released, None),
    "cuda that refuses softcap": gpu_level(Ck(), for_ck, None),
    "ck as released": gpu_level(Ck(), released, "6.3"),
    "ck": gpu_level(Ck(), for_ck, "6.3"),
    "ck for training": gpu_level(Ck(), for_training, "6.3"),
    "long batch": [long_batch(Cuda()), long_batch(Cuda(wraps_at=LIMIT))],
    "caches": caches(),
    "ignored by ck": ignored_by_ck(),
    "ignored by triton": ignored_by_triton(),
}
print(json.dumps(found))

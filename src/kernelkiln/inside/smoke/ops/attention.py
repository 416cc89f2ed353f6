"""FlashAttention, and the softmax and rotary kernels that Megatron and Apex both have."""

import importlib
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch

from .compare import HALVES, Check, differentiable

_SCALE, _LENGTH = 0.5, 128


def flash_shapes() -> tuple[list[int], list[torch.dtype]]:
    """The head dimensions and data types that this FlashAttention was built for."""
    built: dict[str, Any] = {"head_dims": [32, 64, 96, 128, 192, 256], "dtypes": ["fp16", "bf16"]}
    if find_spec("flash_attn._kiln_trim"):
        built = importlib.import_module("flash_attn._kiln_trim").BUILT
    types = {"fp16": torch.float16, "bf16": torch.bfloat16}
    return built["head_dims"], [types[name] for name in built["dtypes"]]


def _future(scores: torch.Tensor) -> torch.Tensor:
    return torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).triu(1)


def plain_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = True
) -> torch.Tensor:
    """On (batch, length, heads, size)."""
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    weights = (scores.masked_fill(_future(scores), -torch.inf) if causal else scores).softmax(-1)
    return torch.einsum("bhqk,bkhd->bqhd", weights, v)


def flash_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = True) -> Any:
    return importlib.import_module("flash_attn").flash_attn_func(q, k, v, causal=causal)


def _packed(_: Any, *qkv: torch.Tensor) -> Any:
    batch, length = qkv[0].shape[:2]
    starts = torch.arange(batch + 1, dtype=torch.int32, device=qkv[0].device) * length
    attend = importlib.import_module("flash_attn").flash_attn_varlen_func
    rows = [each.flatten(0, 1) for each in qkv]
    return attend(*rows, starts, starts, length, length, causal=True).unflatten(0, (batch, length))


def _decoding(_: Any, *qkv: torch.Tensor) -> Any:
    return importlib.import_module("flash_attn").flash_attn_with_kvcache(*qkv)


def flash_checks(sizes: list[int], dtypes: list[torch.dtype]) -> list[Check]:
    """Each of these four has kernels of its own."""
    whole = partial(plain_attention, causal=False)
    uses: dict[str, tuple[tuple[int, ...], Callable[..., Any], Callable[..., Any]]] = {
        "causal": ((256,) * 3, lambda _, *qkv: flash_attention(*qkv), plain_attention),
        "odd length": ((113,) * 3, lambda _, q, k, v: flash_attention(q, k, v, False), whole),
        "packed": ((113,) * 3, _packed, plain_attention),
        "decoding": ((1, 256, 256), _decoding, whole),
    }
    return [
        Check(
            f"FlashAttention, {use}, head dimension {size}",
            "flash_attn_2_cuda",
            [(2, length, 4, size) for length in lengths],
            fused,
            plain,
            dtypes,
            backward=use != "decoding",
        )
        for size in sizes
        for use, (lengths, fused, plain) in uses.items()
    ]


def fused_softmax(
    kernel: Any, scores: torch.Tensor, *mask: torch.Tensor, scale: float = _SCALE
) -> Any:
    return differentiable(
        lambda given: kernel.forward(given, *mask, scale),
        lambda gradient, output: kernel.backward(gradient, output, scale),
    )(scores)


def _masked(kernel: Any, scores: torch.Tensor) -> Any:
    return fused_softmax(kernel, scores, _future(scores).repeat(len(scores), 1, 1, 1))


def _plain_masked(scores: torch.Tensor) -> torch.Tensor:
    return (scores * _SCALE).masked_fill(_future(scores), -torch.inf).softmax(-1)


def _angles(tensor: torch.Tensor) -> torch.Tensor:
    length, size = tensor.shape[0], tensor.shape[-1]
    angles = torch.outer(torch.arange(length), 0.8 ** torch.arange(size // 2)).float()
    return angles.repeat(1, 2).view(length, 1, 1, size).to(tensor.device)


def _rotary(kernel: Any, tensor: torch.Tensor) -> Any:
    angles = _angles(tensor)
    return differentiable(
        lambda given: kernel.forward(given, angles, False),
        lambda gradient, _: kernel.backward(gradient, angles, False),
    )(tensor)


def _plain_rotary(tensor: torch.Tensor) -> torch.Tensor:
    (first, second), angles = tensor.chunk(2, -1), _angles(tensor)
    return tensor * angles.cos() + torch.cat((-second, first), -1) * angles.sin()


_SCORES = [(2, 4, _LENGTH, _LENGTH)]
CHECKS = [
    Check("masked softmax", "scaled_masked_softmax_cuda", _SCORES, _masked, _plain_masked, HALVES),
    Check(
        "generic masked softmax",
        "generic_scaled_masked_softmax_cuda",
        _SCORES,
        _masked,
        _plain_masked,
        HALVES,
    ),
    Check(
        "causal softmax",
        "scaled_upper_triang_masked_softmax_cuda",
        [(8, _LENGTH, _LENGTH)],
        fused_softmax,
        _plain_masked,
        HALVES,
    ),
    Check(
        "softmax",
        "scaled_softmax_cuda",
        _SCORES,
        fused_softmax,
        lambda scores: (scores * _SCALE).softmax(-1),
        HALVES,
    ),
    Check(
        "rotary embedding",
        "fused_rotary_positional_embedding",
        [(_LENGTH, 2, 4, 64)],
        _rotary,
        _plain_rotary,
        HALVES,
    ),
]

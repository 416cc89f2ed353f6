"""FlashAttention, in each use that has kernels of its own or has been known to go wrong."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch
from kiln_checks import Comparison, differentiable, plain_attention

MODULE, HEADS, ODD, CAP = "flash_attn_2_cuda", 4, 113, 0.5
DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
whole = partial(plain_attention, causal=False)


def gpu(component):
    if not component.module(MODULE):
        # Its Triton back end compiles on first use, which is barred here. The report names it.
        component.modules.append("flash_attn")
        return
    component.compare(*comparisons())
    sizes, dtypes = shapes()

    # bf16 where it was built: the MI250X flushes fp16's small gradients to zero.
    def attention(*qkv):
        return attend(*(each.to(dtypes[-1]) for each in qkv)).float()

    component.use(MODULE, attention=attention, head_size=sizes[0])


def as_built():
    if find_spec("flash_attn._kiln_trim"):
        return dict(import_module("flash_attn._kiln_trim").BUILT)
    return {"head_dims": [32, 64, 96, 128, 192, 256], "dtypes": DTYPES, "features": ["softcap"]}


def shapes():
    """The head dimensions and data types that this FlashAttention was built for."""
    return as_built()["head_dims"], [DTYPES[name] for name in as_built()["dtypes"]]


def attend(*qkv, causal=True, **options):
    return import_module("flash_attn").flash_attn_func(*qkv, causal=causal, **options)


def packed(q, k, v, **options):
    """Where there are more sequences of keys than of queries, the first ones have no queries."""
    length = q.shape[1]
    starts = torch.arange(len(k) + 1, dtype=torch.int32, device=q.device) * length
    query_starts = (starts - (len(k) - len(q)) * length).clamp_min(0)
    rows = [each.flatten(0, 1) for each in (q, k, v)]
    varlen = import_module("flash_attn").flash_attn_varlen_func
    return varlen(*rows, query_starts, starts, length, length, **options).view_as(q)


def decoding(*qkv, **options):
    return import_module("flash_attn").flash_attn_with_kvcache(*qkv, **options)


def case(use, size, dtypes, *, queries, keys=None, fused, plain):
    """`queries` and `keys` are each a number of sequences and their length."""
    return Comparison(
        f"FlashAttention, {use}, head dimension {size}",
        MODULE,
        [(*rows, HEADS, size) for rows in (queries, keys or queries, keys or queries)],
        lambda _, *qkv: fused(*qkv),
        plain,
        dtypes,
        backward=not use.startswith("decoding"),
    )


def uses(size, dtypes, softcap=0):
    def use(name, fused, causal, **rows):
        return case(
            f"{name}, with softcap" if softcap else name,
            size,
            dtypes,
            fused=partial(fused, causal=causal, softcap=softcap),
            plain=partial(plain_attention, causal=causal, softcap=softcap),
            **rows,
        )

    return [
        use("causal", attend, True, queries=(2, 256)),
        use("odd length", attend, False, queries=(2, ODD)),
        use("packed", packed, True, queries=(2, ODD)),
        use("decoding", decoding, False, queries=(2, 1), keys=(2, 256)),
    ]


def empty_sequence(size, dtypes):
    return case(
        "an empty sequence",
        size,
        dtypes,
        queries=(2, ODD),
        keys=(3, ODD),
        fused=packed,  # not causal, since CK's masked kernels get it right
        plain=lambda q, k, v: whole(q, k[1:], v[1:]),
    )


def long_batch(size, dtype, limit=2**31):
    """Copies of one sequence, the last of which start beyond `limit` elements. All must agree."""
    length = 4096
    count = limit // (length * HEADS * size) + 2

    def copied(one, *_):
        return one.repeat(count, 1, 1, 1)

    def with_spread(many, *_):
        return many[:1] + (many.amax(0) - many.amin(0))

    def fused(*qkv):
        copies = map(differentiable(copied, with_spread), qkv)
        return differentiable(with_spread, copied)(attend(*copies, causal=False))

    rows = {"queries": (1, length), "keys": (1, 128)}
    return case("a very long batch", size, [dtype], fused=fused, plain=whole, **rows)


def every_use(sizes, dtypes, *, has_softcap):
    found = [c for size in sizes for c in (*uses(size, dtypes), empty_sequence(size, dtypes))]
    capped = uses(sizes[0], dtypes[-1:], CAP)
    return found + [replace(check, refusal="" if has_softcap else "softcap") for check in capped]


def comparisons():
    built, (sizes, dtypes) = as_built(), shapes()
    on_cuda = not torch.version.hip
    found = every_use(sizes, dtypes, has_softcap=on_cuda and "softcap" in built.get("features", ()))
    if not built.get("decoding", True):
        lacking = "no kernels for decoding|softcap"
        found = [check if check.backward else replace(check, refusal=lacking) for check in found]
    if on_cuda:
        # Four 16-bit tensors and one of 32 bits, each of 2**31 elements; and room for the rest.
        found.append(replace(long_batch(sizes[0], dtypes[-1]), gpu_bytes=30 * 2**30))
    elif built.get("ck_filters"):
        lacking = "invalid argument for fmha|lacks this shape"
        found = [replace(check, refusal=check.refusal or lacking) for check in found]
    return found

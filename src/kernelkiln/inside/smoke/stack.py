"""The compiled modules that are installed, and how to import them."""

import ctypes
import importlib
import os
import site
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

_APEX = (
    *("amp_C", "apex_C", "syncbn", "fused_layer_norm_cuda", "mlp_cuda", "fused_dense_cuda"),
    *("fused_rotary_positional_embedding", "fused_weight_gradient_mlp_cuda", "*softmax_cuda"),
)
_PLACES = ("deepspeed/ops/**/*", "apex/*", "megatron_kernels/*", "flash_attn_2_cuda", *_APEX)


@cache
def compiled_modules() -> list[str]:
    """Those of the four components, by the names that import them."""
    folders = {*site.getsitepackages(), *filter(os.path.isdir, sys.path)}
    found = set()
    for folder in map(Path, folders):
        for file in (file for place in _PLACES for file in folder.glob(f"{place}.*so")):
            found.add(".".join((*file.parent.relative_to(folder).parts, file.name.split(".")[0])))
    return sorted(found)


def module_named(last: str) -> str | None:
    """Apex's are `amp_C` or `apex.amp_C`, by its style. Of two with one name, Megatron's."""
    names = [name for name in compiled_modules() if name.split(".")[-1] == last]
    return max(names, key=lambda name: name.startswith("megatron_kernels."), default=None)


def import_module(name: str) -> ModuleType:
    """Newer DeepSpeed's own loader shares pin_memory's symbols with async I/O; so does this."""
    if name.endswith(".async_io_op") and (shared := module_named("pin_memory_op")):
        ctypes.CDLL(importlib.import_module(shared).__file__, ctypes.RTLD_GLOBAL)
    return importlib.import_module(name)

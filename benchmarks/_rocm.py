"""Serves the tests' stand-ins for AMD's base image and a ROCm torch."""

import os
from contextlib import contextmanager
from pathlib import Path

from support.index import Channel
from support.registry import push, running_registry
from support.rocm_base import ROCM, base_layer
from support.rocm_torch import converted_torch
from support.server import serving

MATRIX = {"rocm": ROCM, "target": "gfx90a", "python": "3.12", "components": "flash-attn"}


@contextmanager
def stand_ins(*torch_versions):
    with running_registry(Path("registry").absolute()) as registry, serving() as site:
        push(registry, "rocm/dev-ubuntu-24.04", "6.4.2-complete", base_layer().read_bytes())
        channel = Channel(site, f"rocm{ROCM}")
        for wheel in (converted_torch(version, MATRIX["python"]) for version in torch_versions):
            channel.add(wheel.name, wheel.read_bytes())
        os.environ |= {"KILN_REGISTRY": registry, "KILN_TORCH_INDEX": f"{site.url}/whl"}
        yield

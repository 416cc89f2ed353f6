"""Lets a GPU build of DeepSpeed run on a host with no GPU."""

import importlib
import os

from . import proof, stack

_BUILDERS = {
    "cpu_adam_op": "CPUAdamBuilder",
    "cpu_adagrad_op": "CPUAdagradBuilder",
    "cpu_lion_op": "CPULionBuilder",
}


def deepspeed_on_cpu() -> list[str]:
    """It would ignore the wheel's ops and compile its own. Return what was changed."""
    os.environ["DS_ACCELERATOR"] = "cpu"
    builders = importlib.import_module("deepspeed.ops.op_builder")
    changes = ["DS_ACCELERATOR=cpu", "DeepSpeed's shared-memory collectives are off"]
    # By import_module, since torch itself shadows this dotted name.
    vars(importlib.import_module("deepspeed.comm.torch"))["build_shm_op"] = lambda: None
    for last, builder in _BUILDERS.items():
        if name := stack.module_named(last):
            module = proof.watch(name)
            # Older releases have no such builder for the CPU, so its user is changed as well.
            served = type(builder, (), {"load": lambda *_, op=module, **__: op})
            vars(builders)[builder] = served
            user = importlib.import_module(name.removesuffix("_op"))
            vars(user)[builder] = served
            changes.append(f"{builder}.load returns the wheel's {last}")
    return changes

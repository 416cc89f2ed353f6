"""DeepSpeed's and Apex's optimizers. The result of each is the change that three steps make."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .compare import Check

_SHAPES = [(4099,), (3, 4099)]  # not a multiple of any vector width
_LR, _DECAY, _BETAS, _EPS = 0.1, 0.1, (0.9, 0.99), 1e-6
_ADAM: dict[str, Any] = {"lr": _LR, "betas": _BETAS, "eps": _EPS, "weight_decay": _DECAY}
_LION: dict[str, Any] = {"lr": _LR, "betas": _BETAS, "weight_decay": _DECAY}
_ADAGRAD: dict[str, Any] = {"lr": _LR, "eps": _EPS, "weight_decay": _DECAY}


def _stepped(
    make: Callable[..., Any], start: torch.Tensor, gradients: torch.Tensor
) -> torch.Tensor:
    weights = torch.nn.Parameter(start.clone())
    optimizer = make([weights])
    for gradient in gradients:
        weights.grad = gradient.clone()
        optimizer.step()
    return weights.detach() - start


def _lion(start: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
    weights, momentum = start, torch.zeros_like(start)
    for gradient in gradients:
        weights = weights * (1 - _LR * _DECAY) - _LR * gradient.lerp(momentum, _BETAS[0]).sign()
        momentum = gradient.lerp(momentum, _BETAS[1])
    return weights - start


def _lamb(start: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
    """As DeepSpeed defines it: the bias correction scales the step, not the moments."""
    weights, first, second = start, torch.zeros_like(start), torch.zeros_like(start)
    for step, gradient in enumerate(gradients, start=1):
        first, second = gradient.lerp(first, _BETAS[0]), (gradient**2).lerp(second, _BETAS[1])
        update = first / (second.sqrt() + _EPS) + _DECAY * weights
        trust = (weights.norm() / update.norm()).clamp(0.01, 10)
        rate = _LR * (1 - _BETAS[1] ** step) ** 0.5 / (1 - _BETAS[0] ** step)
        weights = weights - rate * trust * update
    return weights - start


def _check(path: str, module: str, settings: dict[str, Any], plain: Callable[..., Any]) -> Check:
    package, _, name = path.rpartition(".")

    def fused(_: Any, *inputs: torch.Tensor) -> torch.Tensor:
        return _stepped(
            partial(getattr(importlib.import_module(package), name), **settings), *inputs
        )

    return Check(path, module, _SHAPES, fused, plain, backward=False, on_cpu="cpu" in module)


_adamw = partial(_stepped, partial(torch.optim.AdamW, **_ADAM))
_adagrad = partial(_stepped, partial(torch.optim.Adagrad, **_ADAGRAD))
CHECKS = [
    _check("deepspeed.ops.adam.FusedAdam", "fused_adam_op", _ADAM, _adamw),
    _check("deepspeed.ops.lamb.FusedLamb", "fused_lamb_op", _ADAM, _lamb),
    _check("deepspeed.ops.lion.FusedLion", "fused_lion_op", _LION, _lion),
    _check("deepspeed.ops.adam.DeepSpeedCPUAdam", "cpu_adam_op", _ADAM, _adamw),
    _check("deepspeed.ops.adagrad.DeepSpeedCPUAdagrad", "cpu_adagrad_op", _ADAGRAD, _adagrad),
    _check("deepspeed.ops.lion.DeepSpeedCPULion", "cpu_lion_op", _LION, _lion),
    _check("apex.optimizers.FusedAdam", "amp_C", _ADAM, _adamw),
]

"""The ways of training on several ranks. The same code serves CPUs and GPUs."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch
import torch.distributed as dist

from . import stack
from .model import ROWS_PER_RANK

# A large epsilon, or Adam would blow the rounding noise of near-zero gradients up to whole steps.
ADAM: dict[str, Any] = {"lr": 1e-2, "eps": 1e-3, "weight_decay": 0.01}
_BUCKET = 100_000  # DeepSpeed's own are 2 GB each, and would be all that the peaks showed


@dataclass(frozen=True)
class Trainer:
    step: Callable[[torch.Tensor], torch.Tensor]  # takes a batch, returns its loss
    weights: Callable[[], list[torch.Tensor]]
    module: str | None = None  # the compiled optimizer that it must call
    close: Callable[[], None] = lambda: None


def available() -> dict[str, Callable[[Any], Trainer]]:
    modes: dict[str, Callable[[Any], Trainer]] = {"ddp": ddp, "fsdp": fsdp}
    if find_spec("deepspeed"):
        modes |= {f"zero{n}": _zero_at(n) for n in (1, 2, 3)}
    return modes


def alone(model: Any, wrapped: Any = None, pieces: int = 1) -> Trainer:
    """In as many pieces as there are ranks, 16-bit gradients round and underflow as theirs do."""
    optimizer = torch.optim.AdamW(model.parameters(), **ADAM)

    def step(batch: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        losses = [(model if wrapped is None else wrapped)(piece) for piece in batch.chunk(pieces)]
        for loss in losses:
            loss.backward()
        if pieces > 1:
            for parameter in model.parameters():
                parameter.grad /= pieces
        optimizer.step()
        return torch.stack(losses).mean()

    def weights() -> list[torch.Tensor]:
        return [p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters()]

    return Trainer(step, weights)


def ddp(model: Any) -> Trainer:
    return alone(model, torch.nn.parallel.DistributedDataParallel(model))


def fsdp(model: Any) -> Trainer:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(next(model.parameters()).device.type, (dist.get_world_size(),))
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh)
    return alone(model)


def zero_settings(stage: int, on_gpu: bool) -> tuple[dict[str, Any], str | None]:
    """DeepSpeed's config with the wheel's own Adam, where it has one; and that module's name."""
    module = stack.module_named("fused_adam_op") if on_gpu else None
    zero: dict[str, Any] = {"stage": stage, "reduce_bucket_size": _BUCKET}
    zero |= (
        {"stage3_prefetch_bucket_size": _BUCKET, "stage3_param_persistence_threshold": 0}
        if stage == 3
        else {"allgather_bucket_size": _BUCKET}
    )
    if module is None and (module := stack.module_named("cpu_adam_op")):
        zero["offload_optimizer"] = {"device": "cpu"}
    config = {
        "train_micro_batch_size_per_gpu": ROWS_PER_RANK,
        "gradient_clipping": 0.0,
        "optimizer": {"type": "AdamW", "params": ADAM | {"torch_adam": module is None}},
        "zero_optimization": zero,
    }
    return config, module


def _zero_at(stage: int) -> Callable[[Any], Trainer]:
    def zero(model: Any) -> Trainer:
        import deepspeed

        config, module = zero_settings(stage, next(model.parameters()).is_cuda)
        engine, *_ = deepspeed.initialize(
            model=model, model_parameters=model.parameters(), config=config
        )

        def step(batch: torch.Tensor) -> torch.Tensor:
            loss = engine(batch)
            engine.backward(loss)
            engine.step()
            return loss

        def weights() -> list[torch.Tensor]:
            with deepspeed.zero.GatheredParameters(list(model.parameters()), enabled=stage == 3):
                return [parameter.detach().clone() for parameter in model.parameters()]

        return Trainer(step, weights, module, engine.destroy)

    return zero

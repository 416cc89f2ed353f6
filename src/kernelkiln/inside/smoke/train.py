"""One rank of the `cpu` level: trains with its partner, and compares with training alone."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from ..common import WORK
from . import guard

TOLERANCE = 2e-5
# A large epsilon, or Adam would blow the rounding noise of near-zero gradients up to whole steps.
ADAM: dict[str, Any] = {"lr": 1e-2, "eps": 1e-4, "weight_decay": 0.01}


@dataclass
class Trainer:
    step: Callable[[Any], Any]  # takes a batch, returns its loss
    adaptations: list[str] = field(default_factory=list)
    op_calls: list[None] | None = None


def plain(model: Any, wrapper: Callable[[Any], Any] = lambda model: model) -> Trainer:
    import torch

    wrapped, optimizer = wrapper(model), torch.optim.AdamW(model.parameters(), **ADAM)

    def step(batch: Any) -> Any:
        optimizer.zero_grad()
        loss = wrapped(batch)
        loss.backward()
        optimizer.step()
        return loss

    return Trainer(step)


def zero2(model: Any, rows: int) -> Trainer:
    os.environ["DS_ACCELERATOR"] = "cpu"
    import deepspeed
    from deepspeed.ops.adam import DeepSpeedCPUAdam
    from deepspeed.ops.op_builder import CPUAdamBuilder

    op = importlib.import_module("deepspeed.ops.adam.cpu_adam_op")
    update = op.adam_update
    calls: list[None] = []

    def counted(*arguments: Any) -> Any:
        calls.append(None)
        return update(*arguments)

    # With no GPU DeepSpeed ignores a GPU build's ops, and would compile these two.
    vars(op)["adam_update"] = counted
    CPUAdamBuilder.load = lambda *_, **__: op
    vars(importlib.import_module("deepspeed.comm.torch"))["build_shm_op"] = lambda: None
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=DeepSpeedCPUAdam(model.parameters(), **ADAM),
        config={
            "train_micro_batch_size_per_gpu": rows,
            "gradient_clipping": 0.0,
            "zero_optimization": {
                "stage": 2,
                "offload_optimizer": {"device": "cpu"},
                "reduce_bucket_size": 100_000,
            },
        },
    )

    def step(batch: Any) -> Any:
        loss = engine(batch)
        engine.backward(loss)
        engine.step()
        return loss

    adaptations = [
        "DS_ACCELERATOR=cpu",
        "CPUAdamBuilder.load returns the wheel's cpu_adam_op",
        "DeepSpeed's shared-memory collectives are off",
    ]
    return Trainer(step, adaptations, calls)


def main(mode: str) -> None:
    import torch
    import torch.distributed as dist

    from .model import BATCH, TinyTransformer, batches

    alone, together = TinyTransformer(), TinyTransformer()
    expected = torch.stack(list(map(plain(alone).step, batches()))).detach()
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = dist.FileStore(str(WORK / "rendezvous"), ranks)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=ranks, timeout=timedelta(minutes=5)
    )
    if mode == "zero2":
        trainer = zero2(together, BATCH // ranks)
    else:
        trainer = plain(together, torch.nn.parallel.DistributedDataParallel)
    losses = torch.stack([trainer.step(batch.chunk(ranks)[rank]).detach() for batch in batches()])
    dist.all_reduce(losses)
    pairs = [
        (losses / ranks, expected),
        *zip(together.parameters(), alone.parameters(), strict=True),
    ]
    difference = torch.stack([(ours - theirs).abs().max() for ours, theirs in pairs]).max().item()
    if not difference <= TOLERANCE:  # written so that NaN fails
        sys.exit(
            f"kiln: error: under {mode}, rank {rank} differs from one process by {difference:.2g}"
        )
    if trainer.op_calls == []:
        sys.exit("kiln: error: training never called the wheel's CPUAdam")
    if rank == 0:
        result = {
            "mode": mode,
            "ranks": ranks,
            "losses": (losses / ranks).tolist(),
            "largest_difference": difference,
            "tolerance": TOLERANCE,
            "cpu_adam_calls": len(trainer.op_calls or ()),
            "adaptations": trainer.adaptations,
        }
        (WORK / "training.json").write_text(json.dumps(result))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    guard.watch_this_process()
    main(sys.argv[1])

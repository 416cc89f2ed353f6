"""One rank of the `cpu` or `gpu` level: trains in every mode, and compares with training alone."""

import gc
import json
import os
import sys
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
import torch.distributed as dist

from ..common import WORK
from . import adapt, guard, modes, proof, stack
from .model import Parts, TinyGpt, batches, fused_parts
from .ops.compare import relative_error
from .trainer_step import take_step

# Of the losses, and of the change in the weights. On a GPU the attention runs in 16 bits.
TOLERANCES = {"cpu": 1e-3, "gpu": 5e-2}


def _train(
    make: Callable[[Any], modes.Trainer], parts: Parts, data: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, str | None]:
    """Return the losses, the change in the weights, and the trainer's compiled optimizer."""
    model = TinyGpt(parts)
    start = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    trainer = make(model.to(data.device))
    losses = torch.stack([trainer.step(batch).detach() for batch in data])
    end = torch.cat([weight.detach().flatten().cpu() for weight in trainer.weights()])
    trainer.close()
    return losses, end - start, trainer.module


def _proof(names: Iterable[str | None], before: dict[str, int]) -> dict[str, Any]:
    calls = {name: proof.CALLS[name] - before.get(name, 0) for name in names if name}
    unused = [name for name, count in calls.items() if count == 0]
    return {"calls": calls} | ({"problem": f"it never called {unused[0]}"} if unused else {})


def _peak_bytes(left_over: int) -> int:
    """Of the fullest rank, less what the libraries and the earlier modes still held."""
    peak = torch.tensor(torch.cuda.max_memory_allocated() - left_over, device="cuda")
    dist.all_reduce(peak, dist.ReduceOp.MAX)
    return int(peak)


def _all_modes(level: str, parts: Parts, data: torch.Tensor) -> dict[str, dict[str, Any]]:
    rank, ranks, on_gpu = dist.get_rank(), dist.get_world_size(), level == "gpu"
    expected_losses, expected_change, _ = _train(partial(modes.alone, pieces=ranks), parts, data)
    results = {}
    for name, make in modes.available().items():
        print(f"rank {rank}: {name}", flush=True)
        gc.collect()
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        before, left_over = dict(proof.CALLS), torch.cuda.memory_allocated() if on_gpu else 0
        losses, change, module = _train(make, parts, data.chunk(ranks, dim=1)[rank])
        dist.all_reduce(losses)
        errors = (
            relative_error(losses / ranks, expected_losses),
            relative_error(change, expected_change),
        )
        results[name] = {
            "losses": (losses / ranks).tolist(),
            "difference": max(errors),
            "peak_gpu_bytes": _peak_bytes(left_over) if on_gpu else None,
            **_proof((*parts.modules, module), before),
        }
        if not all(error <= TOLERANCES[level] for error in errors):  # written so that NaN fails
            results[name]["problem"] = f"it differs from one process by {max(errors):.2g}"
    if find_spec("deepspeed") and find_spec("transformers") and find_spec("accelerate"):
        before = dict(proof.CALLS)
        seen, module = take_step(on_gpu)
        results["hf-trainer"] = _proof([module], before) | seen
    return results


def main(level: str) -> None:
    rank, ranks, on_gpu = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), level == "gpu"
    adaptations = adapt.deepspeed_on_cpu() if find_spec("deepspeed") and not on_gpu else []
    if on_gpu:
        torch.cuda.set_device(rank)
        for name in filter(None, map(stack.module_named, ("fused_adam_op", "cpu_adam_op"))):
            proof.watch(name)
    dist.init_process_group(
        "nccl" if on_gpu else "gloo",
        store=dist.FileStore(str(WORK / "rendezvous"), ranks),
        rank=rank,
        world_size=ranks,
        timeout=timedelta(minutes=5),
    )
    data = batches(ranks).to("cuda" if on_gpu else "cpu")
    results = _all_modes(level, fused_parts() if on_gpu else Parts(), data)
    dist.barrier()
    if failed := {
        name: result["problem"] for name, result in results.items() if "problem" in result
    }:
        by_problem = "; ".join(f"under {name}, {problem}" for name, problem in failed.items())
        sys.exit(f"kiln: error: rank {rank}: {by_problem}")
    if rank == 0:
        outcome = {"ranks": ranks, "tolerance": TOLERANCES[level], "modes": results}
        (WORK / "training.json").write_text(json.dumps(outcome | {"adaptations": adaptations}))
    dist.destroy_process_group()


if __name__ == "__main__":
    guard.watch_this_process()
    main(sys.argv[1])

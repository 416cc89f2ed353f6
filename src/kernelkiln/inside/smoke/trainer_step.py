"""One step of Hugging Face's Trainer with DeepSpeed, on a model that needs no download."""

import math
import tempfile
from typing import Any

import torch
import torch.distributed as dist

from .model import LENGTH, ROWS_PER_RANK, VOCABULARY, batches
from .modes import ADAM, zero_settings


def take_step(on_gpu: bool) -> tuple[dict[str, Any], str | None]:
    """Return what was seen, and the compiled optimizer that it must have called."""
    import transformers

    config, module = zero_settings(2, on_gpu)
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(
            vocab_size=VOCABULARY,
            n_positions=LENGTH + 1,
            n_embd=32,
            n_layer=1,
            n_head=2,
            bos_token_id=0,
            eos_token_id=0,
        )
    )
    before = model.lm_head.weight.detach().clone()
    rows = [{"input_ids": row, "labels": row} for row in batches(dist.get_world_size())[0]]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            output_dir=folder,
            max_steps=1,
            per_device_train_batch_size=ROWS_PER_RANK,
            learning_rate=ADAM["lr"],
            adam_epsilon=ADAM["eps"],
            weight_decay=ADAM["weight_decay"],
            max_grad_norm=0.0,
            deepspeed=config,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        )
        trainer = transformers.Trainer(model=model, args=arguments, train_dataset=rows)
        loss = trainer.train().training_loss
    result: dict[str, Any] = {"loss": loss}
    if type(trainer.model_wrapped).__name__ != "DeepSpeedEngine":
        result["problem"] = "the Trainer did not use DeepSpeed"
    elif not math.isfinite(loss) or torch.equal(before, model.lm_head.weight.detach().cpu()):
        result["problem"] = f"the step changed nothing, or its loss is {loss}"
    return result, module

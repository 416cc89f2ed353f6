"""Fine-tunes a language model with the Trainer and ZeRO. It saves and stops on SIGUSR1.

Besides the options below, it takes all those of transformers' TrainingArguments.
"""

import signal

warned = []
# First of all, since the signal would end a process that is still importing torch.
signal.signal(signal.SIGUSR1, lambda *_: warned.append(True))

from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
import transformers
from transformers.trainer_utils import get_last_checkpoint


class StopWhenWarned(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        # The signal reaches the ranks at different moments, but all must stop at the same step.
        anyone = torch.tensor(len(warned), device=args.device)
        dist.all_reduce(anyone)
        if anyone:
            control.should_save = control.should_training_stop = True


class Trainer(transformers.Trainer):
    has_begun = False

    def training_step(self, model, inputs, *more):
        if not self.has_begun:
            self.has_begun = True
            text = self.processing_class.decode(inputs["input_ids"][0][:12])
            print(f"rank {dist.get_rank()} begins step {self.state.global_step + 1} with {text!r}")
        return super().training_step(model, inputs, *more)


def parse():
    parser = transformers.HfArgumentParser(transformers.TrainingArguments)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--text", type=Path, help="a text file; default: Python's own manual")
    parser.add_argument("--length", type=int, default=64, help="tokens in each sample")
    gpu = torch.cuda.is_available()
    parser.set_defaults(
        output_dir="checkpoints",
        deepspeed=str(Path(__file__).with_name("zero.json")),
        max_steps=60,
        per_device_train_batch_size=2,
        logging_steps=5,
        save_total_limit=2,
        disable_tqdm=True,
        bf16=gpu,
        use_cpu=not gpu,
        ddp_backend=None if gpu else "gloo",
    )
    return parser.parse_args_into_dataclasses()


def samples(tokenizer, file, length):
    text = file.read_text(encoding="utf-8") if file else "\n".join(topics.values())
    tokens = torch.tensor(tokenizer(text, verbose=False)["input_ids"])
    return [{"input_ids": each, "labels": each} for each in tokens.unfold(0, length, length)]


def main():
    args, own = parse()
    tokenizer = transformers.AutoTokenizer.from_pretrained(own.model)
    trainer = Trainer(
        model=transformers.AutoModelForCausalLM.from_pretrained(own.model),
        args=args,
        train_dataset=samples(tokenizer, own.text, own.length),
        data_collator=transformers.default_data_collator,
        processing_class=tokenizer,
        callbacks=[StopWhenWarned()],
    )
    Path(args.output_dir).mkdir(parents=True, exist_ok=True)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(args.output_dir))
    step, steps = trainer.state.global_step, trainer.state.max_steps
    if step >= steps:
        trainer.save_model(f"{args.output_dir}/final")
    if trainer.is_world_process_zero():
        print(f"{'finished' if step >= steps else 'saved and stopped'} at step {step} of {steps}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""examples/finetune, on a real two-node Slurm, with a tiny model in the quickstart's image."""

import json
import re
import shutil
from statistics import mean

import pytest
from support.project import REPOSITORY, Project, wait_for

pytestmark = pytest.mark.real_torch
TINY_MODEL = """
import tokenizers, transformers
from tokenizers.pre_tokenizers import ByteLevel
numbers = {letter: number for number, letter in enumerate(sorted(ByteLevel.alphabet()))}
letters = tokenizers.ByteLevelBPETokenizer(numbers, [])
transformers.PreTrainedTokenizerFast(tokenizer_object=letters._tokenizer).save_pretrained("model")
sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64, "vocab_size": 256}
config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
transformers.GPT2LMHeadModel(config).save_pretrained("model")
"""
STEPS = 200


@pytest.fixture
def user(quickstart, slurm, scratch):
    shutil.copytree(
        REPOSITORY / "examples/finetune",
        scratch,
        ignore=shutil.ignore_patterns("dist", "checkpoints"),
    )
    project = Project(scratch, quickstart.cache)
    project.env |= slurm.env | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    project.env |= {"HF_HUB_OFFLINE": "1", "TORCH_EXTENSIONS_DIR": str(scratch / "extensions")}
    (scratch / "image.sif").symlink_to(quickstart.dist / "image.sif")
    project.python = lambda *words: project.kiln(
        "exec", "--image=image.sif", "--", "python", *words
    )
    return project


@pytest.mark.slow
def test_it_is_signalled_saves_and_resumes_at_the_right_step(user, slurm):
    assert user.json("plan", "finetune", "--matrix=matrix.yaml")["id"].endswith("finetune")
    user.python("-c", TINY_MODEL)
    options = ("--image=image.sif", "--site=slurm", "--nodes=2", "--gpus-per-node=1", "--requeue=2")
    script = ("train.py", "--model=model", f"--max_steps={STEPS}", "--learning_rate=3e-3")
    job = user.start("job", *options, "--submit", "--wait", "--json", "--", "python", *script)

    def log():
        return "".join(file.read_text() for file in user.folder.glob("slurm-*.out"))

    wait_for(lambda: "'loss'" in log() or job.poll() is not None, "the first steps", 600)
    slurm.warn_of_the_end()
    printed, errors = job.communicate()
    assert json.loads(printed)["state"] == "COMPLETED", errors + log()

    stopped = int(re.search(r"saved and stopped at step (\d+)", log())[1])
    begun = re.findall(r"rank (\d) begins step (\d+) with (.*)", log())
    assert sorted((int(step), rank) for rank, step, _ in begun) == [
        (step, rank) for step in (1, stopped + 1) for rank in "01"
    ]
    assert len({batch for _, _, batch in begun}) == 4
    state = user.folder / f"checkpoints/checkpoint-{STEPS}"
    history = json.loads((state / "trainer_state.json").read_text())["log_history"]
    losses = {entry["step"]: entry["loss"] for entry in history if "loss" in entry}
    assert list(losses) == list(range(5, STEPS + 1, 5))
    assert mean(list(losses.values())[-5:]) < 0.7 * losses[5]
    assert len(list(state.glob("global_step*/*zero_pp_rank_[01]_*"))) == 2
    assert (user.folder / "checkpoints/final/model.safetensors").is_file()


@pytest.mark.slow
def test_torch_compile_works(user):
    code = "import torch; print(torch.compile(lambda x: (x * 2 + 1).sum())(torch.ones(4)).item())"
    assert user.python("-c", code).stdout == "12.0\n"


@pytest.mark.slow
def test_a_package_can_be_tried_on_top_of_the_image(user):
    run = ("exec", "--image=image.sif", "--")
    user.python("-m", "venv", "--system-site-packages", "extra")
    user.kiln(*run, "extra/bin/pip", "install", "torchinfo")
    code = "import torchinfo, torch; print(torch.__file__)"
    assert user.kiln(*run, "extra/bin/python", "-c", code).stdout.startswith("/opt/env/")

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support.project import FIXTURES

from kernelkiln import KilnError, find_cell
from kernelkiln.cli import main
from kernelkiln.config.matrix.stacks import load_stack

CELL = "rocm: 6.4\ntarget: gfx90a\ncomponents: [deepspeed, megatron-kernels]\nvariant: mine\n"
MOCKS = '''
import sys, uuid
from unittest.mock import MagicMock

for name in """
    boto3 deepspeed deepspeed.launcher.runner deepspeed.pipe deepspeed.runtime.bf16_optimizer
    deepspeed.runtime.data_pipeline.curriculum_scheduler numpy pkg_resources requests
    sentencepiece tokenizers torch torch.utils transformers wandb
""".split():
    sys.modules[name] = MagicMock(PipelineModule=object)
wandb = sys.modules["wandb"]
wandb.util.generate_id = wandb.sdk.lib.runid.generate_id = lambda: uuid.uuid4().hex
'''


@pytest.mark.parametrize(
    ("stack", "repositories"),
    [("x-moe", ["Lab/X-MoE", "Lab/Megatron-DeepSpeed"]), ("gpt-neox", ["DeeperSpeed", "gpt-neox"])],
)
def test_a_shipped_stack_plans_with_its_forks(here, capsys, stack, repositories):
    assert main(["plan", f"rocm=6.4, target=gfx90a, stack={stack}"]) == 0
    printed = capsys.readouterr().out
    assert all(name in printed for name in repositories)


def test_the_matrix_overrides_its_stack(here):
    own = "stack: gpt-neox\nsources: {deepspeed: {version: 0.16.9}}\npackages: [NumPy>=2]"
    (here / "m.yaml").write_text(CELL + own)
    cell = find_cell("mine", "m.yaml")
    deepspeed, megatron = cell.components
    assert (deepspeed.override.version, megatron.options["project"]) == ("0.16.9", ("gpt-neox",))
    assert [p for p in cell.packages() if p.lower().startswith(("numpy", "ftfy"))] == [
        "NumPy>=2",
        "ftfy",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [("sources: {deepsped: {version: 1}}", "deepspeed"), ("scripts: {go: no.py}", "scripts.go")],
)
def test_a_bad_stack_is_named(here, text, words):
    (here / "matrices/stacks").mkdir(parents=True)
    (here / "matrices/stacks/ours.yaml").write_text(text)
    (here / "m.yaml").write_text(CELL + "stack: ours")
    with pytest.raises(KilnError, match=rf"(?s)stacks/ours.yaml:1: .*{words}"):
        find_cell("mine", "m.yaml")


@pytest.fixture
def neox_rank(here):
    """Runs kiln-neox in the stand-in checkout, whose large imports are mocks."""
    shutil.copytree(FIXTURES / "upstream/gpt-neox", here / "neox")
    (here / "sitecustomize.py").write_text(MOCKS)

    def run(rank, *words, job="41"):
        script = load_stack("gpt-neox").scripts()["kiln-neox"]
        command = [sys.executable, script, "train.py", "-d", "configs", "tiny.yml", *words]
        env = {"RANK": str(rank), "LOCAL_RANK": "1", "WORLD_SIZE": "16", "SLURM_JOB_ID": job}
        env |= {"MASTER_ADDR": "127.0.0.1", "PYTHONPATH": str(here)}
        printed = subprocess.check_output(command, env=os.environ | env, cwd=here / "neox")
        return json.loads(printed.splitlines()[-1])

    return run


def test_neoxs_entry_point_becomes_one_rank_that_knows_the_whole_job(neox_rank):
    settings = neox_rank(9)
    assert (settings["rank"], settings["train_batch_size"]) == (9, 4 * 16)


def test_the_ranks_of_a_neox_job_share_one_wandb_group(neox_rank):
    assert neox_rank(1)["wandb_group"] == neox_rank(9)["wandb_group"] == "job-41"
    assert neox_rank(1, "--wandb_group", "mine", job="42")["wandb_group"] == "mine_job-42"


def test_no_stack_gives_a_branch_to_a_recipe_that_edits_it(here):
    for stack in ("x-moe", "gpt-neox"):
        ref = load_stack(stack).settings.sources["deepspeed"].ref
        assert re.fullmatch(r"[0-9a-f]{40}|v[\d.]+", ref)

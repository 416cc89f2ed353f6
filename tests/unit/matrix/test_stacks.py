import json
import os
import subprocess
import sys

import pytest

from kernelkiln import KilnError, find_cell
from kernelkiln.cli import main
from kernelkiln.matrix.stacks import load_stack

CELL = "rocm: 6.4\ntarget: gfx90a\ncomponents: [deepspeed, megatron-kernels]\nvariant: mine\n"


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
    assert [p for p in cell.packages if p.lower().startswith(("numpy", "ftfy"))] == [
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


# Stands in for a checkout: the three methods that deepy.py calls, with their real signatures.
NEOX = """
import sys
class NeoXArgs:
    @classmethod
    def from_ymls(cls, paths_to_yml_files, overwrite_values=None):
        made = cls()
        vars(made).update(overwrite_values)
        return made
    @classmethod
    def consume_deepy_args(cls):
        values = {"user_script": sys.argv[1]}
        return cls.from_ymls(paths_to_yml_files=sys.argv[2:], overwrite_values=values)
    def get_deepspeed_main_args(self):
        return ["--num_gpus", "8", self.user_script, "--megatron_config", str(self.global_num_gpus)]
"""


def test_neoxs_entry_point_becomes_one_rank_that_knows_the_whole_job(here):
    (here / "megatron/neox_arguments").mkdir(parents=True)
    (here / "megatron/neox_arguments/__init__.py").write_text(NEOX)
    (here / "train.py").write_text("import json, sys; print(json.dumps(sys.argv))")
    command = [sys.executable, load_stack("gpt-neox").scripts()["kiln-neox"], "train.py", "a.yml"]
    printed = subprocess.check_output(command, env=os.environ | {"WORLD_SIZE": "16"})
    assert json.loads(printed) == ["train.py", "--megatron_config", "16"]

"""What the tests of real components share."""

import json
import shutil
import zipfile
from pathlib import Path

from kernelkiln.common.cache import Cache
from kernelkiln.common.files import content_key
from support.project import REPOSITORY

# The last release of flash-attn that holds two of Megatron's kernels.
MEGATRON_ON_PYPI = {"pypi": "flash-attn", "version": "2.8.2"}
# With this flag of upstream's, Debian's clang 21 had not finished one backward kernel after four
# CPU minutes. Upstream chose it for AMD's compiler, so the shipped recipe keeps it.
_WITHOUT_EARLY_INLINING = """
  - edits:
      - why: let Debian's clang finish
        file: setup.py
        find: -amdgpu-early-inline-all=true
        replace: -amdgpu-early-inline-all=false
"""


def let_debians_clang_finish(folder):
    """Give a working folder its own FlashAttention recipe."""
    recipe = folder / "build/flash-attn"
    shutil.copytree(REPOSITORY / "build/flash-attn", recipe, dirs_exist_ok=True)
    with (recipe / "recipe.yaml").open("a") as stream:
        stream.write(_WITHOUT_EARLY_INLINING)


def made_once(name, script, make):
    """A stand-in, kept in the user's cache until the script that makes it changes."""
    key = f"{name}-{content_key(Path(script))}"
    return Cache.from_environment().entry("stand-ins", key, make)


def compiler_calls(project, component):
    lines = (project.results / f"logs/{component}.commands.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def extracted_modules(project, distribution, folder):
    """The compiled modules of a wheel, by their first name."""
    with zipfile.ZipFile(*project.results.glob(f"wheels/{distribution}-*.whl")) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(".so")]
        return {name.split("/")[-1].split(".")[0]: wheel.extract(name, folder) for name in names}

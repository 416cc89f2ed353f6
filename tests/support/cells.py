"""What the tests of real components share."""

import json
import shutil
import zipfile
from pathlib import Path

import yaml

from kernelkiln.common import yamlfile
from kernelkiln.common.cache import Cache
from kernelkiln.common.keys import content_key
from support.project import REPOSITORY

# The last release of flash-attn that holds two of Megatron's kernels.
MEGATRON_ON_PYPI = {"pypi": "flash-attn", "version": "2.8.2"}
FEW_CK_KERNELS = [
    "fwd=*_bf16_batch_*_nlogits_nbias_*_lse_ndropout_*",
    # The dispatcher for `npad` also calls the helper kernels that come with `pssk`.
    "bwd=*@*@*_bf16_batch_*_iglp_????_nbias_ndbias_nmask_ndropout_ndeterministic",
    "fwd_splitkv=none@none",
    "fwd_appendkv=none",
]


def adapt_flash_attention(folder, find, replace, script=None, again=False):
    """Give a working folder its own recipe, with one more edit of setup.py."""
    recipe = folder / "build/flash-attn"
    if not again:
        shutil.copytree(REPOSITORY / "build/flash-attn", recipe, dirs_exist_ok=True)
    rule = {"edits": {"why": "rehearse", "file": "setup.py", "find": find, "replace": replace}}
    if script:
        shutil.copy(script, recipe)
        rule["add"] = {script.name: script.name}
    document = yamlfile.read(recipe / "recipe.yaml").value
    document["rules"].append(rule)
    (recipe / "recipe.yaml").write_text(yaml.safe_dump(document, sort_keys=False))


def let_debians_clang_finish(folder, again=False):
    """The flag slows LLVM's own clang many times over. AMD's does without the pass at fault."""
    flag = "-amdgpu-early-inline-all="
    adapt_flash_attention(folder, f"{flag}true", f"{flag}false", again=again)


def made_once(name, make, *scripts):
    """A stand-in, kept in the user's cache until a script that makes it changes."""
    key = f"{name}-{content_key(*map(Path, scripts))}"
    return Cache.from_environment().entry("stand-ins", key, make)


def compiler_calls(project, component):
    lines = (project.results / f"logs/{component}.commands.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def compiled_sources(project, component):
    """Also those that were joined."""
    calls = compiler_calls(project, component)
    return {source for call in calls for source in call.get("members", [call["source"]])}


def extracted_modules(project, distribution, folder):
    """The compiled modules of a wheel, by their first name."""
    with zipfile.ZipFile(*project.results.glob(f"wheels/{distribution}-*.whl")) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(".so")]
        return {name.split("/")[-1].split(".")[0]: wheel.extract(name, folder) for name in names}

"""Runs in FlashAttention's setup.py, and leaves it a seeded sample of its files."""

import json
import random
import re
from pathlib import Path

COUNT = 12


def family(name):
    """The kernels that the bindings never ask for are families of their own."""
    if not name.startswith("build/"):
        return "bindings"
    kind = re.match(r"build/fmha_(\w+?)(_d\d|\.)", name)[1]
    dead = re.search("_logits_|_nlse_|_group_.*_npagedkv", name)
    return f"{kind}, dead" if dead else kind


def sample(sources):
    """From each family in proportion, but at least one."""
    families, chance = {}, random.Random(0)
    for name in sorted(sources):
        families.setdefault(family(name), []).append(name)
    sizes = {name: len(members) for name, members in families.items()}
    Path("/kiln/work/families.json").write_text(json.dumps(sizes))
    return [
        name
        for members in families.values()
        for name in chance.sample(members, max(1, round(COUNT * len(members) / len(sources))))
    ]

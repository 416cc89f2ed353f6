"""Runs in FlashAttention's setup.py, and leaves it a random sample of CK's kernel files."""

import json
import random
import re
import sys
from pathlib import Path


def sample(sources, count):
    """From each family in proportion, but at least one."""
    from distutils.ccompiler import CCompiler

    # With no link, kiln takes the files for probes, and one that fails does not stop the rest.
    CCompiler.link_shared_object = lambda *_, **__: sys.exit("a sample is not linked")
    families = {}
    for name in sorted(sources):
        if found := re.match(r"build/(\w+?)_d\d", name):
            families.setdefault(found[1], []).append(name)
    total, chance = sum(map(len, families.values())), random.Random(0)
    chosen = {
        name: chance.sample(members, max(1, round(count * len(members) / total)))
        for name, members in families.items()
    }
    sizes = {name: {"files": len(families[name]), "sampled": len(chosen[name])} for name in chosen}
    Path("/kiln/ccache/families.json").write_text(json.dumps(sizes))
    return [name for members in chosen.values() for name in members]

"""Reads amounts as people write them."""

import math
import re

from kernelkiln.common.errors import InputError

GIB = 2**30
_NUMBER = r"(\d+(?:\.\d*)?(?:e\+?\d{1,2})?)"


def parse_count(text: str, name: str) -> float:
    """6B, 1.3b, 350M, 2851e6 or 7,000,000."""
    found = re.fullmatch(
        rf"{_NUMBER} ?([kmbgt]?)", re.sub(r"[,_](?=\d{3})", "", text.strip().lower())
    )
    scales = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
    count = float(found[1]) * scales[found[2]] if found else 0
    if not 1 <= count < math.inf:
        raise InputError(f"{name}: '{text}' is not a count.", "Write it like 6B, 350M or 2851e6.")
    return count


def parse_memory(text: str, name: str) -> float:
    """In bytes. GB means GiB, as it does on a GPU's or a server's data sheet."""
    found = re.fullmatch(rf"{_NUMBER} ?(?:([mgt])i?b?)?", text.strip().lower())
    size = float(found[1]) * {"m": 2**20, "g": GIB, "t": 2**40}[found[2] or "g"] if found else 0
    if not 0 < size < math.inf:
        raise InputError(f"{name}: '{text}' is not an amount of memory.", "Write it like 64GiB.")
    return size

"""Puts users' text into shell scripts."""

import os
import shlex
from pathlib import Path


def quote(word: str | Path) -> str:
    """On one line, since sbatch refuses a script with a carriage return in it."""
    if str(word).isprintable() and str(word).isascii():
        return shlex.quote(str(word))
    plain = (
        byte if 32 <= byte < 127 and byte not in b"'\\" else None for byte in os.fsencode(word)
    )
    pairs = zip(plain, os.fsencode(word), strict=True)
    return "$'" + "".join(chr(kept) if kept else f"\\x{byte:02x}" for kept, byte in pairs) + "'"

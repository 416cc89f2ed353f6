"""Finds the first line for each of several hundred patterns, in one pass over a log.

One search for each would be far too slow. A block's distinct words rule out nearly every
pattern, plain text search finds the lines for the rest, and only those meet an expression.
"""

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kernelkiln.diagnosis.pattern import Pattern, expression, pattern
from kernelkiln.diagnosis.reading import CUT

_REACH = 1200  # how much of a long line is examined, on each side of the plain text
_LETTERS = bytes(c if chr(c) in string.ascii_lowercase else 32 for c in range(256))
_FOLD = bytes(range(256)).lower().replace(b"\r", b"\n")
# What follows these on a line is source code, a command or a remark on one, and not an event.
_QUOTING = re.compile(
    r"(?:^ ?|  )\d+ \| |\d\)?: (?:warning|note|remark)\b|\braise [\w.]+\(|  assert |  // "
    r"|\b(?:print|printf|warn|warning|TORCH_CHECK)\(f?[\"']|\+ (?:echo|e?grep) |  except \(?\w"
    r"|\N{BOX DRAWINGS LIGHT VERTICAL}\W+\d+ \N{BOX DRAWINGS LIGHT VERTICAL} "
)
# Ranks that fail together write one's error onto the end of another's line of source.
_RUN_ON = re.compile(r"(?<=\))(?=(?:\[rank\d+\]: )?[\w.]+Error\b)")


@dataclass(frozen=True)
class Query:
    pattern: str
    skip: tuple[str, ...] = ()


@dataclass(frozen=True, order=True)
class Hit:
    line: int
    text: str
    literal: str


class _Block:
    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        # A carriage return ends a message too, though it does not count as a line.
        self.folded = raw.translate(_FOLD)
        self.words = set(self.folded.translate(_LETTERS).split())
        self.vocabulary = b" ".join(self.words)
        self.counts: dict[bytes, int] = {}

    def may_hold(self, wanted: Pattern) -> bool:
        return wanted.words <= self.words and all(
            stem in self.words or stem in self.vocabulary for stem in wanted.stems
        )

    def rarest(self, literals: tuple[bytes, ...]) -> bytes:
        if len(literals) == 1:
            return literals[0]
        for literal in literals:
            if literal not in self.counts:
                self.counts[literal] = self.folded.count(literal)
            if self.counts[literal] < 100:
                return literal
        return min(literals, key=self.counts.__getitem__)

    def lines_with(self, literal: bytes) -> Iterator[tuple[int, str]]:
        folded, after = self.folded, 0
        while (at := folded.find(literal, after)) >= 0:
            low, high = max(at - _REACH, 0), at + len(literal) + _REACH
            start, end = folded.rfind(b"\n", low, at) + 1, folded.find(b"\n", at + 1, high)
            text = self.raw[start or low : high if end < 0 else end]
            if low and not start:
                text = CUT + text
            if end < 0 and high < len(folded):
                text += CUT
            after = at + _REACH // 2 if end < 0 else end
            for message in _RUN_ON.split(text.decode(errors="replace")):
                yield at, message


def scan(blocks: Iterable[bytes], queries: Iterable[Query]) -> dict[Query, Hit]:
    hits: dict[Query, Hit] = {}
    waiting = {query: pattern(query.pattern) for query in queries}
    values: dict[Query, str] = {}
    line = 1
    for block in map(_Block, blocks):
        for query, wanted in list(waiting.items()):
            if not block.may_hold(wanted):
                continue
            literal = block.rarest(wanted.literals)
            for at, text in block.lines_with(literal):
                match = wanted.regex.search(text)
                if match and _counts(match, query, values):
                    hits[query] = Hit(line + block.raw.count(b"\n", 0, at), text, literal.decode())
                    del waiting[query]
                    break
        line += block.raw.count(b"\n")
    return hits


def _counts(match: re.Match[str], query: Query, values: dict[Query, str]) -> bool:
    # A group named `varies` must take a second value, as a host name does in a job of two nodes.
    value = match.groupdict().get("varies")
    if value is not None and values.setdefault(query, value) == value:
        return False
    if any(expression(skip).search(match.string) for skip in query.skip):
        return False
    return not _QUOTING.search(match.string, 0, match.start() + 1)

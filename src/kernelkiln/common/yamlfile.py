"""Reads the YAML that people write: scalars stay text, sizes are bounded, lines are kept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit

from kernelkiln.common.data import shown
from kernelkiln.common.errors import InputError

MAX_BYTES = 1_000_000
MAX_NODES = 100_000
MAX_DEPTH = 20

Where = Sequence[str | int]
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NBSP = "\N{NO-BREAK SPACE}"
# What is syntax in a quoted scalar: an anchor before it, indentation, and an escaped space.
_SYNTAX = {"'": r"^[^']+|[\r\n]\s+", '"': r'^[^"]+|[\r\n]\s+|\\[\\\xa0]'}


@dataclass(frozen=True)
class Document:
    path: Path
    value: Any = None
    lines: dict[tuple[str | int, ...], int] = field(default_factory=dict)

    def place(self, where: Where) -> str:
        """`file:line: key`, with the line of the nearest key that was really written."""
        prefixes = (tuple(where[:length]) for length in range(len(where), 0, -1))
        line = next((f":{self.lines[p]}" for p in prefixes if p in self.lines), "")
        key = ".".join(part for part in where if isinstance(part, str))
        return f"{shown(self.path)}{line}" + (f": {key}" if key else "")

    def error(self, where: Where, problem: str, remedy: str) -> InputError:
        return InputError(f"{self.place(where)}: {problem}", remedy)


def read(path: Path) -> Document:
    text = decode(path)
    reader = _Reader(Document(path), _events(text))
    try:
        return Document(path, reader.read(), reader.document.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        tabbed = "\t" in "".join(text.splitlines()[line : line + 1])
        raise InputError(
            f"{shown(path)}:{line + 1}: not valid YAML: {error.problem}.",
            "Indent with spaces, not tabs."
            if tabbed
            else "Check the indentation, brackets and quotes on that line and the one before it.",
        ) from None
    except yaml.YAMLError:
        raise InputError(
            f"{shown(path)}: holds control characters.", "Save it as plain UTF-8 text."
        ) from None


def decode(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{shown(path)}: {error.strerror}.", "Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{shown(path)}: larger than 1 MB.", "Split it into smaller files.")
    # A BOM decides, or else the first that fits; cp850 always does. No bytes would log a warning.
    text = UnicodeDammit(raw or b"\n", user_encodings=["utf-8", "cp1252", "cp850"]).unicode_markup
    return str(text).strip("\ufeff\x1a")  # a second BOM, and the end mark that DOS tools add


def _events(text: str) -> Iterator[Any]:
    """Text pasted from a web page has no-break spaces. They are spaces, except between quotes."""
    event: Any
    for event in yaml.parse(text.replace(_NBSP, " "), Loader=_LOADER):
        written = text[event.start_mark.index : event.end_mark.index]
        if _NBSP in written and (syntax := _SYNTAX.get(getattr(event, "style", ""))):
            written = re.sub(syntax, lambda found: found[0].replace(_NBSP, " "), written)
            event.value = yaml.load(written, Loader=_LOADER)
        yield event


class _Reader:
    """Builds values from parser events, so that a limit stops the work as soon as it is passed."""

    def __init__(self, document: Document, events: Iterator[Any]) -> None:
        self.document = document
        self.events = events
        self.nodes = 0
        self.anchors: dict[str, tuple[Any, int]] = {}

    def read(self) -> Any:
        values = [
            self.node(next(self.events), ())
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        values = [value for value in values if value is not None]
        if len(values) > 1:
            raise self.document.error(
                (), "holds several YAML documents.", "Give each one a file of its own."
            )
        return values[0] if values else None

    def node(self, event: Any, where: tuple[str | int, ...]) -> Any:
        self.document.lines.setdefault(where, event.start_mark.line + 1)
        if len(where) > MAX_DEPTH:
            raise self.document.error(
                where[:1], f"nested more than {MAX_DEPTH} deep.", "Remove the extra brackets."
            )
        before = self.nodes
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), where)
        self.count(1, where)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in ("", "~", "null") else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.node(item, (*where, n)) for n, item in enumerate(self.children())]
        else:
            value = self.mapping(where)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.nodes - before)
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def alias(self, name: str, where: Where) -> Any:
        if name not in self.anchors:
            raise self.document.error(
                where, f"*{name} refers to no finished anchor.", f"Define &{name} above it."
            )
        value, weight = self.anchors[name]
        self.count(weight, where)
        return value

    def mapping(self, where: tuple[str | int, ...]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.document.error(where, "a key is not a word.", "Write `key: value`.")
            here = (*where, event.value)
            first = self.document.lines.get(here)
            self.document.lines[here] = event.start_mark.line + 1 if event.start_mark else 0
            if event.value in own:
                raise self.document.error(
                    here,
                    f"repeated key, first given on line {first}.",
                    "Keep one, and put all its values in one list.",
                )
            self.count(1, here)
            own[event.value] = self.node(next(self.events), here)
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self.document.error(where, "`<<` needs a mapping.", "Write `<<: *name`.")
            own = other | own
        return own

    def count(self, nodes: int, where: Where) -> None:
        self.nodes += nodes
        if self.nodes > MAX_NODES:
            raise self.document.error(
                where,
                f"expands to more than {MAX_NODES:,} YAML nodes, counting each use of an alias.",
                "Use fewer aliases, or split the file.",
            )

"""The format of a matrix file, and the one spelling of each of its values."""
# ruff: noqa: RUF012 (pydantic copies defaults)

import re
from collections.abc import Callable
from datetime import date
from typing import Annotated

from pydantic import AfterValidator

from kernelkiln.common.schema import Format, Many, Model, invalid
from kernelkiln.config.matrix.contents import CondaSpec, ImageVariables
from kernelkiln.config.recipes.source import Source
from kernelkiln.inside import targets

CPU_BASELINES = {
    "x86_64": ("x86-64-v3", "x86-64", "x86-64-v2", "x86-64-v4"),
    "aarch64": ("armv8-a", "armv8.2-a", "armv9-a"),
}


def _refused(text: str, what: str, remedy: str) -> Exception:
    several = " Put several values in brackets: [a, b]." if "," in text else ""
    return invalid(f"'{text[:60]}' is not {what}.", remedy + several)


def _matching(text: str, pattern: str, what: str, remedy: str) -> str:
    value = text.strip().lower()
    if len(value) > 40 or not re.fullmatch(pattern, value, re.ASCII):
        raise _refused(text, what, remedy)
    return value


def _toolkit(text: str) -> str:
    value = _matching(text, r"\d+(\.\d+){0,2}", "a version", "Write it like 6.3 or 13.0.")
    return value if "." in value else f"{value}.0"


def _target(text: str) -> str:
    remedy = "Write it like gfx90a or sm_90, and gfx90a+gfx942 for one cell with both."
    try:
        names = set(targets.parse(text.strip()))
    except ValueError as error:
        raise _refused(str(error), "a GPU target", remedy) from None
    if special := [name for name in names if re.search(r":|_\d+f", name)]:
        raise invalid(f"kiln builds for whole GPUs, and not for '{min(special)}'.", remedy)
    return "+".join(sorted(names, key=lambda name: (len(name), name)))


def _torch(text: str) -> str:
    remedy = "Write stable, a release like 2.9.1, nightly, or nightly-2026-12-01."
    pattern = r"stable|none|nightly(-\d{4}-\d\d-\d\d)?|\d+\.\d+(\.\d+)?"
    value = _matching(text, pattern, "a torch build", remedy)
    if value.startswith("nightly-"):
        try:
            date.fromisoformat(value.removeprefix("nightly-"))
        except ValueError:
            raise invalid(f"'{text}' has no real date.", remedy) from None
    return value


def _python(text: str) -> str:
    return _matching(text, r"3\.\d{1,2}", "a Python version", "Write it like 3.12.")


def _name(text: str) -> str:
    remedy = "Use up to 40 letters, digits and single hyphens, starting with a letter."
    return _matching(text, r"[a-z][a-z0-9]*(-[a-z0-9]+)*", "a name", remedy)


def _image(text: str) -> str:
    if not re.fullmatch(r"(docker://)?[\w][\w.:/-]*(@sha256:[0-9a-f]{64})?", text, re.ASCII):
        raise invalid("is not an image reference.", "Write it like registry/name:tag.")
    return text.removeprefix("docker://")


SPELLINGS: dict[str, Callable[[str], str]] = {
    "rocm": _toolkit,
    "cuda": _toolkit,
    "target": _target,
    "torch": _torch,
    "python": _python,
    "stack": _name,
    "variant": _name,
}


class Axes(Model):
    """The keys that make up an id. An `exclude` entry has only these."""

    rocm: Many[Annotated[str, AfterValidator(_toolkit)]] | None = None
    cuda: Many[Annotated[str, AfterValidator(_toolkit)]] | None = None
    target: Many[Annotated[str, AfterValidator(_target)]] | None = None
    torch: Many[Annotated[str, AfterValidator(_torch)]] | None = None
    python: Many[Annotated[str, AfterValidator(_python)]] | None = None
    stack: Many[Annotated[str, AfterValidator(_name)]] | None = None
    variant: Many[Annotated[str, AfterValidator(_name)]] | None = None

    def axes(self) -> dict[str, tuple[str, ...]]:
        given = {name: getattr(self, name) for name in SPELLINGS}
        return {
            k: tuple(dict.fromkeys(values)) for k, values in given.items() if values is not None
        }


class Block(Axes):
    """The top of a matrix, or one `include` entry."""

    components: Many[str] | None = None
    options: dict[str, dict[str, Many[str]]] = {}
    sources: dict[str, Source] = {}
    packages: Many[str] | None = None
    conda: Many[CondaSpec] | None = None
    env: ImageVariables = {}
    cpu: str | None = None
    base: Annotated[str, AfterValidator(_image)] | None = None


class Matrix(Block):
    format: Format = 1
    include: Many[Block] = ()
    exclude: Many[Axes] = ()

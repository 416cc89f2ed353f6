"""The packages that a cell's builder and image need, gathered from the data files."""

from typing import Literal

from kernelkiln.common import data
from kernelkiln.common.schema import Format, Many, Model
from kernelkiln.matrix.cell import Cell
from kernelkiln.recipes.conditions import Condition, Facts
from kernelkiln.recipes.recipe import Packages

Side = Literal["builder", "image"]
CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


class Group(Model):
    when: Condition = Condition()
    builder: Packages = Packages()
    image: Packages = Packages()


class Table(Model):
    format: Format = 1
    glibc: Many[str]
    tools: Many[str]
    compilers: Many[str] = ("*",)
    groups: Many[Group]


class Needs:
    def __init__(self) -> None:
        self._path = data.find("images/packages.yaml")
        self._table = Table.read(self._path)

    def tools(self) -> list[str]:
        return list(self._table.tools)

    def compilers(self) -> list[str]:
        return list(self._table.compilers)

    def glibc(self, facts: Facts) -> list[str]:
        return self._filled(list(self._table.glibc), facts)

    def conda(self, cell: Cell, facts: Facts, side: Side) -> list[str]:
        return self._filled([s for p in self._packages(cell, facts, side) for s in p.conda], facts)

    def python(self, cell: Cell, facts: Facts, side: Side) -> list[str]:
        wanted = [
            spec for packages in self._packages(cell, facts, side) for spec in packages.python
        ]
        return sorted({*wanted, *(cell.packages if side == "image" else ())})

    def _packages(self, cell: Cell, facts: Facts, side: Side) -> list[Packages]:
        """A rule that may apply counts: what a source holds is not known when locking."""
        found = [getattr(g, side) for g in self._table.groups if g.when.holds(facts) is not False]
        if side == "builder" and cell.needs_toolkit:
            found.append(cell.toolkit.builder)
        for component in cell.components:
            found += [getattr(rule, side) for rule, _ in component.rules(component.facts(facts))]
        return found

    def _filled(self, specs: list[str], facts: Facts) -> list[str]:
        names = {"python": facts.python, "gcc": facts.gcc, "platform": CONDA_PLATFORMS[facts.arch]}
        return sorted({data.render(spec, names, self._path) for spec in specs})

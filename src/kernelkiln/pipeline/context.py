"""What every stage after locking works with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kernelkiln.common.cache import Cache
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.containers.engines.choose import choose_engine
from kernelkiln.containers.engines.engine import Engine
from kernelkiln.containers.host_tools import HostTools
from kernelkiln.containers.roots.owner import Roots
from kernelkiln.inputs.lock.model import Lock
from kernelkiln.inputs.store.store import Store


@dataclass(frozen=True, kw_only=True)
class BuildContext:
    store: Store
    cell: Cell
    lock: Lock
    logs: Path
    engine_name: str | None = None
    jobs: int | None = None
    shares_objects: bool = True  # whether KILN_COMPILE_CACHE applies
    kernels: str | None = None  # where published ones may be taken from
    offline: bool = False

    @property
    def cache(self) -> Cache:
        return self.store.cache

    @cached_property
    def tools(self) -> HostTools:
        return HostTools(self.store, lambda: self.lock.files("tools"), offline=True)

    @cached_property
    def engine(self) -> Engine:
        """Chosen on first use, so that a build with nothing to do needs none."""
        return choose_engine(self.engine_name, self.tools)

    @cached_property
    def roots(self) -> Roots:
        return Roots(
            store=self.store,
            cell=self.cell,
            lock=self.lock,
            logs=self.logs,
            engine=lambda: self.engine,
            jobs=self.jobs,
        )

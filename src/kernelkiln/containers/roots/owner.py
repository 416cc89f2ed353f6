"""Makes every root of a cell: its builder, its runtime, and an image's, which has its wheels."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from kernelkiln.common import console, data, resources
from kernelkiln.common.errors import InputError, KilnError
from kernelkiln.common.files import link_tree, remove, write_text
from kernelkiln.common.keys import code_key, key_of
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.config.matrix.contents import conda_name
from kernelkiln.containers.engines.engine import Engine, Mount
from kernelkiln.containers.roots import clashes, rocm
from kernelkiln.containers.roots.assemble import assemble, parts_of
from kernelkiln.containers.roots.definition import apply_definition, render_definition
from kernelkiln.containers.roots.packages import built_tree, package_key
from kernelkiln.containers.roots.unpack import PREFIX, install_wheel, site_packages
from kernelkiln.containers.task import run_task
from kernelkiln.inputs.lock.model import Lock
from kernelkiln.inputs.lock.needs import Side
from kernelkiln.inputs.store.store import Artifact, Store
from kernelkiln.inside import prepare

_KINDS = {"builder": "builders", "image": "runtimes"}


@dataclass(frozen=True, kw_only=True)
class Roots:
    store: Store
    cell: Cell
    lock: Lock
    logs: Path
    engine: Callable[[], Engine]
    jobs: int | None

    def key(self, side: Side) -> str:
        """The image's side is its runtime: all that comes from the lock alone."""
        files = self.lock.key("base", *parts_of(self.lock, side))
        toolkit = (self.cell.vendor, self.cell.toolkit.release, self._nvcc())
        own = render_definition(self.cell, side) if side == "builder" else toolkit
        built = [package_key(self.cell, self.lock, each) for each in self._sources(side)]
        requested = (self.requested(), self.cell.conda) if side == "image" else ()
        return key_of(files, own, built, requested, code_key("roots"))

    def requested(self) -> list[str]:
        """The Python packages that the cell's `packages:` names."""
        lines, files = self.cell.wanted.lines, self.lock.files("image-python")
        names = {line.name for line in lines if not line.source}
        return [f.name for f in files if f.name in names or f.role in ("git", "url", "local")]

    def path(self, side: Side) -> Path:
        return self.store.cache.path(_KINDS[side], self.key(side))

    def has(self, side: Side) -> bool:
        """Only for a forecast: `get` checks that it is whole."""
        return self.path(side).is_dir()

    def get(self, side: Side) -> Path:
        cell = self.cell
        packages = "torch and the Python packages" if cell.has_torch else "Python"
        title = "unpack the toolchain" if side == "builder" else f"install {packages}"

        def make(root: Path) -> None:
            built = [self._built(package) for package in self._sources(side)]
            with console.step(f"{side}: {title}"):
                parts = parts_of(self.lock, side)
                sites = assemble(self.store, self.lock, parts, cell.python, root, built)
                if side == "image":
                    self._settle_clashes(sites, root / site_packages(cell.python)[1:])
                if side == "image" and cell.has_torch:
                    if cell.vendor == "cuda":
                        write_text(root / "opt/cuda/bin/nvcc", self._nvcc(), executable=True)
                    else:
                        rocm.add_headers(cell, self.get("builder"), root)
                # An image's own definition depends on its wheels, and comes later.
                apply_definition(render_definition(cell, "builder"), root)
                sources = [f for f in self.lock.files(parts[2]) if not (f.is_wheel or f.is_source)]
                if sources or side == "image":
                    self._finish(root, side, sources)

        return self.store.cache.entry(_KINDS[side], self.key(side), make)

    def make_image(self, root: Path, wheels: Mapping[str, Path], definition: str) -> None:
        """Fill `root` with the runtime, and with each component's wheel."""
        link_tree(self.get("image"), root)
        tree, owners = root.with_name("wheel"), dict[Path, str]()
        for name, wheel in wheels.items():
            install_wheel(wheel, tree, self.cell.python)
            for file in (path.relative_to(tree) for path in tree.rglob("*") if path.is_file()):
                if owners.setdefault(file, name) != name:
                    raise KilnError(
                        f"The wheels of {owners[file]} and {name} both install /{file}.",
                        "Leave it out of one of them, with an option or an edit in its recipe.",
                    )
                inner = str(file).partition("/site-packages/")[2]
                if clashes.differ(inner, tree / file, root / file):
                    raise InputError(
                        f"{name} and one of the image's packages both install {inner}.",
                        f"Remove that package from the matrix, or {name} from `components:`.",
                    )
            link_tree(tree, root)
            remove(tree)
        apply_definition(definition, root, self.cell.env)
        self._finish(root, "image", [])

    def _sources(self, side: Side) -> list[Artifact]:
        return [file for file in self.lock.files(f"{side}-python") if file.is_source]

    def _built(self, package: Artifact) -> Path:
        return built_tree(
            self.store,
            self.cell,
            self.lock,
            package,
            engine=self.engine,
            logs=self.logs,
            jobs=self._jobs,
        )

    @property
    def _jobs(self) -> int:
        return self.jobs or min(resources.available().cores, 8)

    def _settle_clashes(self, sites: list[Path], into: Path) -> None:
        conda, *wheels = sites
        # The builder has what torch needs, and nothing that the user added.
        of_torch = {file.name for file in self.lock.files("builder-python")}
        named = [canonicalize_name(conda_name(spec)) for spec in self.cell.conda]
        packages = [*clashes.packages_in(conda, named, (), from_conda=True)]
        packages += [
            p for site in wheels for p in clashes.packages_in(site, self.requested(), of_torch)
        ]
        clashes.settle(packages, into)

    def _nvcc(self) -> str:
        return data.render_file("images/nvcc.j2", {"toolkit": self.cell.toolkit.version})

    def _finish(self, root: Path, side: Side, sources: list[Artifact]) -> None:
        """Do, in a container, the part that needs the root's own Python."""
        spec = prepare.Spec(
            sources=[file.file for file in sources],
            env={"ROCM_SDK_TARGET_FAMILY": self.cell.targets[0]},
            bytecode=side == "image",
            jobs=self._jobs,
        )
        with self.store.cache.scratch(f"prepare-{root.parent.name}-{root.name}") as work:
            for file in sources:
                shutil.copyfile(self.store.verified(file), work / file.file)
            log, title = self.logs / f"{side}.log", f"Preparing the {side}"
            mounts = [Mount(root / PREFIX[1:], PREFIX, writable=True)]
            run_task(self.engine(), root, spec, work=work, log=log, title=title, mounts=mounts)

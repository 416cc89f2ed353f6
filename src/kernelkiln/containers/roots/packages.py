"""Builds the packages that come as source, each in a builder of its own that has no torch."""

from collections.abc import Callable
from pathlib import Path

from kernelkiln.common import console
from kernelkiln.common.errors import KilnError
from kernelkiln.common.files import EPOCH
from kernelkiln.common.keys import code_key, key_of
from kernelkiln.config.matrix.cell import Cell
from kernelkiln.containers.engines.engine import Engine
from kernelkiln.containers.roots import unpack
from kernelkiln.containers.roots.assemble import assemble
from kernelkiln.containers.roots.definition import apply_definition, render_definition
from kernelkiln.containers.task import run_task
from kernelkiln.inputs.lock.model import Lock
from kernelkiln.inputs.store import archives
from kernelkiln.inputs.store.store import Artifact, Store
from kernelkiln.inside.package import Spec


def _parts(package: Artifact) -> tuple[str, str, str]:
    return "glibc", "build-conda", f"build-python-{package.name}"


def package_key(cell: Cell, lock: Lock, package: Artifact) -> str:
    asked = lock.parts[_parts(package)[2]].asked
    return key_of(
        asked, package.version, lock.key(*_parts(package)), cell.cpu, code_key("roots", "packages")
    )


def built_tree(
    store: Store,
    cell: Cell,
    lock: Lock,
    package: Artifact,
    *,
    engine: Callable[[], Engine],
    logs: Path,
    jobs: int,
) -> Path:
    """The package's files, at the paths that they have in an image."""
    key, title = package_key(cell, lock, package), f"{package.name} {package.version}"
    spec = Spec(
        subfolder=lock.parts[_parts(package)[2]].asked.get("subfolder", ""),
        version=package.version,
        from_git=package.role == "git",
        cpu=cell.cpu,
        epoch=EPOCH,
        jobs=jobs,
    )

    def make(tree: Path) -> None:
        with (
            console.step(f"image: build {title}"),
            store.cache.scratch(f"package-{key}") as scratch,
        ):
            root, work = scratch / "root", scratch / "work"
            assemble(store, lock, _parts(package), cell.python, root)
            apply_definition(render_definition(cell, "builder"), root)
            archives.unpack_source(store.verified(package), work / "source", title, strict=False)
            log = logs / f"package-{package.name}.log"
            try:
                run_task(engine(), root, spec, work=work, log=log, title=f"Building {title}")
            except KilnError as error:
                if error.exit_status == KilnError.exit_status:
                    error.add_remedy(
                        "A library or a compiler that it lacks goes under `conda:` in the matrix. "
                        "The build has no network. If another version has a wheel, ask for that."
                    )
                raise
            unpack.install_wheel(next(work.glob("*.whl")), tree, cell.python)

    return store.cache.entry(unpack.KIND, key, make)

"""The commands that build and test. Each returns the exit status."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from kernelkiln.audit.wheel import audit_wheel, parse_targets
from kernelkiln.cli import views
from kernelkiln.cli.options import cell_of, request_of, show, subject_of
from kernelkiln.common import console, data, process
from kernelkiln.common.cache import Cache
from kernelkiln.common.errors import InputError
from kernelkiln.lock.locking import existing_path, lock_cell
from kernelkiln.matrix.catalog import load_cells
from kernelkiln.matrix.cell import Cell
from kernelkiln.pipeline import gc, shards, use_image
from kernelkiln.pipeline.build import BuildError, build
from kernelkiln.pipeline.plan import plan
from kernelkiln.pipeline.results import Manifest, Results
from kernelkiln.pipeline.verify import verify
from kernelkiln.store.store import Store


def _state(cell: Cell) -> str:
    manifest = Results(cell).read()
    if manifest is None:
        return "locked" if existing_path(cell) else "new"
    statuses = {level["status"] for level in manifest["evidence"].values()}
    if manifest["failed"] or "failed" in statuses:
        return "failed"
    if manifest["evidence"]["load"]["status"] == "passed":
        return "tested"
    return "image" if manifest["image"] else "wheels"


def run_list(options: Namespace) -> int:
    rows = [
        {
            "id": cell.id,
            "state": _state(cell),
            "components": [component.name for component in cell.components],
            "slug": cell.slug,
            "matrix": data.shown(cell.matrix),
        }
        for cell in load_cells(options.matrix)
    ]
    lines = [(row["id"], row["state"], " ".join(row["components"])) for row in rows]
    return show(options, rows, views.table([("CELL", "STATE", "COMPONENTS"), *lines]))


def run_plan(options: Namespace) -> int:
    planned = plan(cell_of(options))
    return show(options, planned, views.plan(planned))


def _show_lock(options: Namespace, cell: Cell, verb: str, **updates: bool) -> int:
    store = Store(Cache.from_environment())
    with store.cache.in_use():
        lock = lock_cell(store, cell, amend=True, **updates)
    sizes = {file.sha256: file.size for file in lock.files()}
    path = data.shown(existing_path(cell) or Path())
    facts = {
        "id": cell.id,
        "lock": path,
        "torch": lock.torch,
        "files": len(sizes),
        "bytes": sum(sizes.values()),
    }
    torch = f", torch {lock.torch}" if lock.torch else ""
    return show(
        options,
        facts,
        f"{path} {verb} {len(sizes)} files, {console.size(sum(sizes.values()))}{torch}.",
    )


def run_lock(options: Namespace) -> int:
    return _show_lock(
        options, cell_of(options), "names", update=options.update, update_torch=options.update_torch
    )


def run_fetch(options: Namespace) -> int:
    cell = cell_of(options)
    build(cell, until="fetch")
    return _show_lock(options, cell, "is in the store:")


def _report(options: Namespace, subject: Cell | Path | None, work: Callable[[], Manifest]) -> int:
    """A failed build still shows what it kept."""
    failure = None
    try:
        manifest = work()
    except BuildError as error:
        manifest, failure = error.manifest, error
    folder = Results(subject).folder if isinstance(subject, Cell) else None
    show(options, manifest, views.summary(manifest, folder))
    if failure:
        console.say(f"error: {failure}")
    return failure.exit_status if failure else 0


def run_build(options: Namespace) -> int:
    cell = cell_of(options)
    settings = {
        name: getattr(options, name) for name in ("engine", "offline", "until", "jobs", "trial")
    }
    return _report(options, cell, lambda: build(cell, **settings))


def run_shard(options: Namespace) -> int:
    settings = {name: getattr(options, name) for name in ("engine", "offline", "jobs")}
    costs = shards.run_shard(cell_of(options), options.index, options.count, **settings)
    return show(options, costs, views.cache_use(list(costs.values())))


def run_submit(options: Namespace) -> int:
    request = request_of(shards.Request, options, sbatch_options=options.words)
    result = shards.submit(cell_of(options), options.matrix, request)
    return show(options, result, views.submission(result))


def run_audit(options: Namespace) -> int:
    report = audit_wheel(options.wheel, parse_targets(options.target), options.torch)
    show(options, report, views.audit(report))
    return 0 if report["ok"] else 1


def run_verify(options: Namespace) -> int:
    result = verify(
        cell_of(options), engine=options.engine, offline=options.offline, jobs=options.jobs
    )
    show(options, result, views.verification(result))
    return 0 if result["identical"] else 1


def run_smoke(options: Namespace) -> int:
    if options.here or options.python:
        if options.cell or options.image or not options.here:
            raise InputError(
                "`kiln smoke` takes one of a cell, --image and --here.",
                "--python goes with --here.",
            )
        return _report(options, None, lambda: use_image.smoke_here(options.python))
    subject = subject_of(options)
    return _report(options, subject, lambda: use_image.smoke(subject, engine=options.engine))


def run_exec(options: Namespace) -> int:
    if not options.words:
        raise InputError(
            "`kiln exec` needs a command after `--`.", "Like: kiln exec quickstart -- python -V"
        )
    subject = subject_of(options)
    with Cache.from_environment().in_use():
        return process.run_for_a_person(*use_image.command_in(subject, options.words))


def run_doctor(options: Namespace) -> int:
    from kernelkiln.pipeline.doctor import examine

    findings = examine(offline=options.offline)
    ok = all(finding.status != "problem" for finding in findings)
    text = views.table([(f.status, f.check, f.detail) for f in findings])
    show(options, {"ok": ok, "checks": [asdict(finding) for finding in findings]}, text)
    return 0 if ok else 2


def run_gc(options: Namespace) -> int:
    cache = Cache.from_environment()
    sizes = gc.collect(
        cache, compiled=options.compiled, store=options.store, dry_run=options.dry_run
    )
    total = (
        f"{'Would remove' if options.dry_run else 'Removed'} {console.size(sum(sizes.values()))}"
    )
    rows = views.table([(f"  {kind}", console.size(size)) for kind, size in sizes.items()])
    value = {"dry_run": options.dry_run, "bytes": sum(sizes.values()), "kinds": sizes}
    return show(options, value, f"{total} from {cache.root}\n{rows}".strip())

"""The commands that publish and pull. Each returns the exit status."""

import json
import os
import re
import sys
from argparse import Namespace
from pathlib import Path

from kernelkiln.cli import views
from kernelkiln.cli.options import request_of, show
from kernelkiln.common import console
from kernelkiln.common.errors import InputError
from kernelkiln.common.files import expanded
from kernelkiln.config.matrix.catalog import find_slug, load_cells
from kernelkiln.config.matrix.cell import host_arch
from kernelkiln.pipeline.builds.results import Results
from kernelkiln.publish import ci, images, publish, tags
from kernelkiln.publish.places import users_place
from kernelkiln.publish.withdraw import withdraw


def _names(words: list[str]) -> list[str]:
    """An id that was typed without quotes arrives in pieces, all but the last ending in a comma."""
    return [name for name in re.split(r"(?<!,)\0", "\0".join(words)) if name]


def run_publish(options: Namespace) -> int:
    slugs = [find_slug(name.replace("\0", " "), options.matrix) for name in _names(options.cells)]
    cells = [Results(Path.cwd() / "dist" / slug) for slug in slugs] or Results.here()
    if options.matrix and not slugs:
        wanted = {cell.slug for cell in load_cells(options.matrix)}
        cells = [cell for cell in cells if cell.folder.name in wanted]
    result = publish.publish(cells, request_of(publish.PublishRequest, options), named=bool(slugs))
    show(options, result, views.publication(result))
    for refusal in result["refused"]:
        console.say(f"error: {refusal['reason']}")
    return 1 if result["refused"] else 0


def run_withdraw(options: Namespace) -> int:
    reason = " ".join((options.reason or "").split())
    if not (options.undo or (reason and reason.isprintable())):
        raise InputError("--reason: give one in plain text.", 'Like --reason "wrong gradients".')
    slug = find_slug(options.cell, options.matrix)
    result = withdraw(slug, options.build, reason, options.wheelhouse, options.registry)
    lines = [f"Build {options.build} is {'withdrawn' if reason else 'no longer withdrawn'}."]
    for place, key in (("wheelhouse", "folder"), ("registry", "tag")):
        if found := result.get(place):
            current = f"build {found['current']}" if found["current"] else "no build"
            lines.append(f"{found[key]} now gives {current}.")
    return show(options, result, "\n".join(lines))


def run_pull(options: Namespace) -> int:
    slug, output = find_slug(options.cell, options.matrix), expanded(options.output)
    if options.tag and not re.fullmatch(r"\w[\w.-]{0,127}", options.tag, re.ASCII):
        raise InputError(f"--tag: '{options.tag}' is not a tag.", "Copy one from the front page.")
    result = images.pull(
        users_place(options.registry),
        options.tag or tags.moving_tag(slug, host_arch()),
        output / f"{slug}.sif" if output.is_dir() or options.output.endswith("/") else output,
    )
    return show(options, result, f"{result['image']} (sha256 {result['sha256']})")


def run_pending(options: Namespace) -> int:
    ids = ci.selected_ids("" if sys.stdin.isatty() else sys.stdin.read())
    runners = {"cuda": options.cuda_runner, "rocm": options.rocm_runner}
    plan = ci.plan_run([c for c in load_cells() if c.id in ids], options.wheelhouse, runners)
    if outputs := os.environ.get("GITHUB_OUTPUT"):
        with open(outputs, "a") as stream:
            stream.writelines(f"{name}={json.dumps(value)}\n" for name, value in plan.items())
    rows = [("build", job["id"]) for job in plan["builds"]]
    rows += [(state, name) for state in ("skipped", "later", "failed") for name in plan[state]]
    show(options, plan, views.table(rows))
    return 1 if plan["failed"] else 0

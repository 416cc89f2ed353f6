"""Times one component from its unpacked source to its wheel: kiln's way, and upstream's own."""

import os
import shutil
import time
import zipfile
from contextlib import chdir, contextmanager
from pathlib import Path

import yaml
from _common import report

from kernelkiln import find_cell
from kernelkiln.common import data, yamlfile
from kernelkiln.common.cache import Cache
from kernelkiln.common.files import remove
from kernelkiln.inside.compile.machine_code import kernels_in
from kernelkiln.pipeline import STAGES
from kernelkiln.pipeline.preparation import open_context, prepare_all
from kernelkiln.pipeline.wheels.commands import CommandLog
from kernelkiln.pipeline.wheels.compile import build_wheel, wheel_key
from kernelkiln.pipeline.wheels.schedule import budget, room_of

_TRIMS = {"head_dims": 128, "dtypes": "bf16", "features": "none", "decoding": False}
FOR_TRAINING = {"components": "flash-attn", "options": {"flash-attn": _TRIMS}}


@contextmanager
def working_folder(arguments):
    """Yield the options, in a folder that lasts only if the user names it."""
    arguments.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the wheels here, and resume the first build"
    )
    options, cache = arguments.parse_args(), Cache.from_environment()
    with cache.in_use(), cache.scratch(f"benchmark-{os.getpid()}") as scratch:
        (folder := options.keep or scratch).mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            yield options


@contextmanager
def ready(matrix, objects):
    """Yield the workshop and the source, with all that comes before a compile done."""
    Path("cell.yaml").write_text(yaml.safe_dump(matrix | {"variant": "bench"}))
    os.environ["KILN_COMPILE_CACHE"] = str(Path(objects).absolute())
    with open_context(find_cell("bench", "cell.yaml"), STAGES[:4], engine="apptainer") as context:
        (source,) = prepare_all(context)
        context.roots.get("builder")
        yield context, source


def cpu_seconds():
    """Of this process, and of all its descendants that have ended."""
    return sum(os.times()[:4])


def timed(matrix, objects):
    with ready(matrix, objects) as (context, source):
        # With published kernels, two wheels may serve.
        while context.cache.has("wheels", key := wheel_key(context, source)):
            context.cache.discard("wheels", key)
        os.sync()
        with budget(context) as shared:
            start, used = time.perf_counter(), cpu_seconds()
            wheel = build_wheel(context, source, shared)
            seconds, used = round(time.perf_counter() - start, 1), round(cpu_seconds() - used)
        remove(Path(f"wheels/{objects}"))
        shutil.copytree(wheel.folder, f"wheels/{objects}")
        jobs = room_of(context).jobs(source.rule.memory_gb)
        calls = CommandLog(*wheel.folder.glob("*.commands.jsonl")).refresh().entries
        share = max(call.get("peak_bytes", 0) / call.get("expected_bytes", 1) for call in calls)
        figures = {"seconds": seconds, "all_cpu_seconds": used, "jobs": jobs}
        return figures | wheel.record.compile | {"most_of_predicted_memory": round(share, 2)}


def kernels_of(objects):
    """Those in the wheel that `timed` has built."""
    with zipfile.ZipFile(*Path(f"wheels/{objects}").glob("*.whl")) as wheel:
        return kernels_in(wheel.read(*(name for name in wheel.namelist() if name.endswith(".so"))))


@contextmanager
def as_upstream(matrix, cache=True):
    """The same sources, trims and compatibility edits, without the rules that only save time."""
    recipe = data.find(f"build/{matrix['components']}/recipe.yaml")
    document = yamlfile.read(recipe).value
    document["rules"] = [rule for rule in document["rules"] if rule.get("tuning") != "true"]
    document["rules"] += [] if cache else [{"env": {"CCACHE_DISABLE": "1"}}]
    own = shutil.copytree(recipe.parent, f"baseline/build/{recipe.parent.name}", dirs_exist_ok=True)
    Path(own, "recipe.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    with ready(matrix, "unused"):  # so that both have one lock
        shutil.copytree("locks", "baseline/locks", dirs_exist_ok=True)
    with chdir("baseline"):
        yield


def compare(options, matrix, objects, **more):
    ours = timed(matrix, objects)
    print(ours, flush=True)
    with as_upstream(matrix, cache=False):
        baseline = timed(matrix, "unused")
    result = {
        "ratio": round(baseline["seconds"] / ours["seconds"], 2),
        "seconds": ours["seconds"],
        "baseline_seconds": baseline["seconds"],
        "files": baseline["files"],
        "hits": ours["reused"],
    }
    report(options, result | more | {"ours": ours, "baseline": baseline})


def torch_bump(options, matrix, old, new):
    first = timed(matrix | {"torch": old}, "first")
    remove(Path("second"))
    shutil.copytree("first", "second")
    compare(options, matrix | {"torch": new}, "second", torch=[old, new], first=first)

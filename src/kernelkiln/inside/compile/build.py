"""Runs a component's own build, and checks and finishes the wheel that it makes."""

import json
import os
import resource
import shutil
from contextlib import suppress
from typing import Any

from ..common import WORK, TaskError, run
from . import toolchain, wheel

SOURCE = WORK / "source"


def main(spec: dict[str, Any]) -> None:
    # Linking thousands of objects passes the argument limit, which is a quarter of this one.
    hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_STACK, (32 << 20, hard))
    env = {**os.environ, **toolchain.set_up(spec), **spec["env"]}
    shutil.rmtree(SOURCE / "dist", ignore_errors=True)  # a user's folder may hold old wheels
    run(spec["command"], env, SOURCE)
    made = sorted((SOURCE / "dist").glob("*.whl"))
    if len(made) != 1:
        raise TaskError(f"the build left {len(made)} wheels in dist/, where one was expected.")
    tree = wheel.unpack(made[0], WORK / "wheel")
    wheel.check(tree, spec)
    if not spec["trial"]:
        (WORK / "result.json").write_text(json.dumps(wheel.finish(tree, WORK / "out", spec)))

"""A real memory limit, in a control group below this process's own."""

import os
from contextlib import contextmanager
from pathlib import Path

from support.needs import lacking
from support.project import wait_for


@contextmanager
def memory_limit(limit):
    """Yield a function that puts the calling process under it."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    old = "memory" in groups
    own = Path(f"/sys/fs/cgroup{'/memory' + groups['memory'] if old else groups['']}")
    group = own / f"kiln-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError:
        lacking("the right to make a control group")
    try:
        file = group / ("memory.limit_in_bytes" if old else "memory.max")
        if not file.exists():
            lacking("a control group that may limit memory")
        file.write_text(str(int(limit)))
        yield lambda: (group / "cgroup.procs").write_text(str(os.getpid()))
    finally:
        wait_for(lambda: not (group / "cgroup.procs").read_text(), "its processes to end")
        group.rmdir()

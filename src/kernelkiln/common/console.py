"""What a person sees while kiln works. It all goes to standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kernelkiln.common.errors import redact

_PLAIN_INTERVAL = 10.0  # seconds between progress lines where there is no terminal


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def say(text: str) -> None:
    # One write for the whole line, since threads and parallel builds share the stream.
    sys.stderr.write(redact(text) + "\n")
    sys.stderr.flush()


def warn(text: str) -> None:
    say(f"warning: {text}")


@contextmanager
def step(title: str) -> Iterator[Callable[[str], None]]:
    """Announce a piece of work, and yield a function that reports how far it has come."""
    started = time.monotonic()
    with (_live if sys.stderr.isatty() else _plain)(title) as report:
        yield report
    say(f"{title}: done in {duration(time.monotonic() - started)}")


@contextmanager
def _live(title: str) -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = (SpinnerColumn(), TimeElapsedColumn(), text)
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(redact(title))
        yield lambda detail: progress.update(task, description=redact(f"{title}: {detail}"))


@contextmanager
def _plain(title: str) -> Iterator[Callable[[str], None]]:
    say(f"{title} ...")
    turn = threading.Lock()
    shown_at, shown = time.monotonic(), ""

    def report(detail: str) -> None:
        nonlocal shown_at, shown
        with turn:
            if detail != shown and time.monotonic() - shown_at >= _PLAIN_INTERVAL:
                shown_at, shown = time.monotonic(), detail
                say(f"{title}: {detail}")

    yield report

"""Progress by step, with the time left: a bar on a terminal or in a notebook, and plain lines in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("daskcomplexity")

STAGES = ("ingest", "spaces", "radii", "index", "count", "measures", "regions", "summary")
_SECONDS_BETWEEN_LINES = 10


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@contextmanager
def track(step: str, done: int, total: int) -> Iterator[Callable[[], None]]:
    """Yields the function to call as each task ends."""
    console = Console(stderr=True)
    if total > 1 and (console.is_terminal or console.is_jupyter):
        columns = TextColumn(step), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(step, total=total, completed=done)
            yield lambda: bar.advance(task)
        return
    began = reported = time.monotonic()
    finished = done

    def advance() -> None:
        nonlocal finished, reported
        finished += 1
        if (now := time.monotonic()) - reported >= _SECONDS_BETWEEN_LINES:
            reported = now
            left = (now - began) / (finished - done) * (total - finished)
            log.info("%s: %d of %d tasks, about %s left", step, finished, total, duration(left))

    yield advance

"""Progress by step, with the time left: bars on a terminal or in a notebook, and plain lines in a log."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("daskcomplexity")

_SECONDS_BETWEEN_LINES = 10


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


class Tracker:
    """Shows the steps that are being waited for, of which there may be several at once."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        self._bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._interactive, self._lock = console.is_terminal or console.is_jupyter, threading.Lock()

    @contextmanager
    def track(self, step: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields the function to call as each task ends."""
        if total < 2 or not self._interactive:
            yield _logging(step, total)
            return
        with self._lock:
            bar = self._bars.add_task(step, total=total)
            self._bars.start()
        try:
            yield lambda: self._bars.advance(bar)
        finally:
            with self._lock:
                self._bars.remove_task(bar)
                if not self._bars.tasks:
                    self._bars.stop()


def _logging(step: str, total: int) -> Callable[[], None]:
    began = reported = time.monotonic()
    finished = 0

    def advance() -> None:
        nonlocal finished, reported
        finished += 1
        if (now := time.monotonic()) - reported >= _SECONDS_BETWEEN_LINES:
            reported = now
            left = (now - began) / finished * (total - finished)
            log.info("%s: %d of %d tasks, about %s left", step, finished, total, duration(left))

    return advance

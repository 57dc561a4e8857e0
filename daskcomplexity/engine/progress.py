"""Progress by step, with the time left for the whole run: bars on a terminal or in a notebook, and lines in a log."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

log = logging.getLogger("daskcomplexity")
stage_log = log.getChild("stages")

_SECONDS_BETWEEN_LINES = 10
# The first share of the work goes at the pace of starting up, and the second is the least that shows the true pace.
_START_UP, _LEAST_TO_GO_BY = 0.03, 0.05


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


class Tracker:
    """Shows the steps that are being waited for, of which there may be several at once."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[left]}")
        self._bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._interactive, self._lock = console.is_terminal or console.is_jupyter, threading.Lock()
        self._reported = time.monotonic()
        self._started_up: tuple[float, float] | None = None  # The time, and the work that was done by then.
        self._expected: dict[str, float] = {}
        self._shares_done: dict[str, float] = {}

    def expect(self, work: Mapping[str, float]) -> None:
        """Note how much work there is, in any one unit, in the steps whose names start in these ways."""
        self._expected = {**self._expected, **work}

    def time_left(self) -> str:
        """For the whole run, at the pace since it started up. It is empty until there is enough to go by."""
        if self._started_up is None:
            return ""
        (began, before), done, total = self._started_up, self._done(), sum(self._expected.values())
        if not before + _LEAST_TO_GO_BY * total < done < total:
            return ""
        return f"about {duration((time.monotonic() - began) * (total - done) / (done - before))} left in all"

    def _done(self) -> float:
        shares, done = dict(self._shares_done), 0.0
        for start, work in self._expected.items():
            steps = [share for step, share in shares.items() if step.startswith(start)]
            done += work * sum(steps) / max(len(steps), 1)
        return done

    @contextmanager
    def track(self, step: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields the function to call as each task ends."""
        finished, bar = 0, None

        def advance() -> None:
            nonlocal finished
            finished += 1
            self._shares_done[step] = finished / max(total, 1)
            if self._started_up is None and 0 < _START_UP * sum(self._expected.values()) <= self._done():
                self._started_up = time.monotonic(), self._done()
            if bar is not None:
                self._bars.update(bar, completed=finished, left=self.time_left())
            elif not self._interactive and (now := time.monotonic()) - self._reported >= _SECONDS_BETWEEN_LINES:
                self._reported, left = now, self.time_left()
                log.info("%s: %d of %d tasks%s", step, finished, total, left and f", {left}")

        if total > 1 and self._interactive:
            with self._lock:
                bar = self._bars.add_task(step, total=total, left=self.time_left())
                self._bars.start()
        try:
            yield advance
        finally:
            if bar is not None:
                with self._lock:
                    self._bars.remove_task(bar)
                    if not self._bars.tasks:
                        self._bars.stop()

"""What counting gives a measure, and how near to exact the measure wants that."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..engine.run import Run


class Counts(NamedTuple):
    """Some rows' neighbours, estimated where they were sampled. Counts and scales are (rows, shells) float64."""

    row: np.ndarray
    label: np.ndarray
    neighbors: np.ndarray
    rivals: np.ndarray
    scales: np.ndarray
    """A count's variance is count · (scale − 1). In a plain sample, each sampled row stands for `scale` rows."""
    others: int
    """The number of references, leaving out the row itself."""
    exact: bool = False
    """Whether every count of the run is."""

    def take(self, which: np.ndarray) -> "Counts":
        row, label, neighbors, rivals, scales = (values[which] for values in self[:5])
        return Counts(row, label, neighbors, rivals, scales, self.others, self.exact)

    def with_variance_times(self, factor: float) -> "Counts":
        return self if factor == 1 else self._replace(scales=1 + factor * (self.scales - 1))


class Cost(NamedTuple):
    pairs: int = 0
    seconds: float = 0


class Counted(NamedTuple):
    """A slice of so many `rows`, whose counts come a few rows at a time."""

    rows: int
    slabs: Iterator[Counts]
    cost: Cost


class Tolerance(NamedTuple):
    """The `score` that sampling must get right, and the `rms` error that it may have in a row."""

    score: str
    rms: float
    evaluate: Callable[[Run, Counts], tuple[np.ndarray, np.ndarray]]
    """Each row's score and its standard error."""

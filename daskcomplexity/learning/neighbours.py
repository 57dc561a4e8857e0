"""A vote of the nearest training rows."""

from typing import NamedTuple

import numpy as np

from ..jit import jit
from .views import relevance
from .votes import Training, Votes, from_voters

_MOST_ROWS = 16_000
_NEAREST = 24
_SHARPNESS = 4.0
_BATCH = 128


class Neighbours(NamedTuple):
    shares: np.ndarray
    gains: np.ndarray
    step: np.ndarray
    points: np.ndarray
    """(rows, columns) int16, in units of `step`. Their products are whole numbers that float32 holds exactly."""
    labels: np.ndarray

    def vote(self, values: np.ndarray) -> Votes:
        points, queries = self.points.astype(np.float32), _rounded(values, self.step)
        halves = (points**2).sum(axis=1) / 2
        shape = min(_NEAREST, len(points)), len(values)
        nearest, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        for start in range(0, len(values), _BATCH):
            _choose(queries[start : start + _BATCH] @ points.T, halves, start, nearest, weights)
        starts, whole = np.arange(len(points) + 1, dtype=np.int32), np.ones(len(points), np.float32)
        return from_voters(nearest, weights, starts, self.labels, whole, len(self.shares))


def fit_neighbours(training: Training) -> Neighbours:
    kept = training.thinned(_MOST_ROWS)
    values = training.values[kept]
    step = np.float32(max(np.abs(values).max(), 1e-6) / _reach(values))
    points = _rounded(values, step).astype(np.int16)
    gains = relevance(values, training.labels[kept]) * values.var(axis=0)
    return Neighbours(training.shares(_MOST_ROWS), gains, np.array(step), points, training.labels[kept])


def _reach(values: np.ndarray) -> int:
    """The largest coordinate for which any sum of products is exact, so that no order of adding can change it."""
    return int(np.sqrt(2**22 / values.shape[1]))


def _rounded(values: np.ndarray, step: np.ndarray | np.float32) -> np.ndarray:
    return np.rint(values / step).clip(-_reach(values), _reach(values))


@jit
def _choose(products: np.ndarray, halves: np.ndarray, first: int, nearest: np.ndarray, weights: np.ndarray) -> None:
    """From (queries, points) dot products, set the nearest points and their weights for the queries from `first` on."""
    last = len(nearest) - 1
    gaps, points = np.empty(last + 1, np.float32), np.zeros(last + 1, np.int32)
    for query in range(len(products)):
        for place in range(last + 1):
            gaps[place] = np.inf
        farthest = gaps[last]
        for point in range(len(halves)):
            gap = halves[point] - products[query, point]
            if gap < farthest:
                place = last
                while place > 0 and gap < gaps[place - 1]:
                    gaps[place], points[place] = gaps[place - 1], points[place - 1]
                    place -= 1
                gaps[place], points[place] = gap, point
                farthest = gaps[last]
        for place in range(last + 1):
            nearest[place, first + query] = points[place]
            weights[place, first + query] = np.exp(-_SHARPNESS * (gaps[place] - gaps[0]) / (farthest - gaps[0] + 1))

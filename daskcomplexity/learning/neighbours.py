"""k nearest neighbours: a vote of the nearest training rows, weighted by distance."""

from typing import NamedTuple

import numpy as np

from ..jit import jit
from .views import relevance
from .votes import Training, Votes, from_voters

MOST_POINTS = 16_000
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

    def nearest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of each row's nearest points and their weights, both (rows, nearest)."""
        points, queries = self.points.astype(np.float32), _rounded(values, self.step)
        half_norms = (points**2).sum(axis=1) / 2
        shape = len(values), min(_NEAREST, len(points))
        # A distance here is half the squared one, less a term that is the same for all of a query's points.
        nearest, distances = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
        for start in range(0, len(values), _BATCH):
            batch = slice(start, start + _BATCH)
            _keep_nearest(queries[batch] @ points.T, half_norms, nearest[batch], distances[batch])
        beyond_nearest = (distances - distances[:, :1]).astype(float)
        return nearest, np.exp(-_SHARPNESS * beyond_nearest / (beyond_nearest[:, -1:] + 1)).astype(np.float32)

    def vote(self, values: np.ndarray) -> Votes:
        nearest, weights = self.nearest(values)
        starts, whole = np.arange(len(self.points) + 1, dtype=np.int32), np.ones(len(self.points), np.float32)
        return from_voters(nearest.T, weights.T, starts, self.labels, whole, len(self.shares))


def fit_neighbours(training: Training) -> Neighbours:
    kept = training.thinned(MOST_POINTS)
    values = training.values[kept]
    step = np.float32(max(np.abs(values).max(), 1e-6) / _largest_coordinate(values))
    points = _rounded(values, step).astype(np.int16)
    gains = relevance(values, training.labels[kept]) * values.var(axis=0)
    return Neighbours(training.shares(MOST_POINTS), gains, np.array(step), points, training.labels[kept])


def _largest_coordinate(values: np.ndarray) -> int:
    """The largest coordinate for which any sum of products is exact, so that no order of adding can change it."""
    return int(np.sqrt(2**22 / values.shape[1]))


def _rounded(values: np.ndarray, step: np.ndarray | np.float32) -> np.ndarray:
    return np.rint(values / step).clip(-_largest_coordinate(values), _largest_coordinate(values))


@jit
def _keep_nearest(products: np.ndarray, half_norms: np.ndarray, nearest: np.ndarray, distances: np.ndarray) -> None:
    """Insert each query's nearest points into its sorted rows of `nearest` and `distances`."""
    last = nearest.shape[1] - 1
    for query in range(products.shape[0]):
        farthest = distances[query, last]
        for point in range(products.shape[1]):
            distance = half_norms[point] - products[query, point]
            if distance < farthest:
                place = last
                while place > 0 and distance < distances[query, place - 1]:
                    distances[query, place] = distances[query, place - 1]
                    nearest[query, place] = nearest[query, place - 1]
                    place -= 1
                distances[query, place], nearest[query, place] = distance, point
                farthest = distances[query, last]

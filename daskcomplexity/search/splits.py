"""A kd-tree of cuts, fitted on a sample, that gives every row a block of about the same size."""

from typing import NamedTuple

import numpy as np

from .kernels.ordering import widest_column

_FEWEST_TO_CUT = 64
_AT_RANDOM = -1


class Splits(NamedTuple):
    """A heap of cuts. Rows that tie with a cut go left with its `left_share`, so identical rows are split too."""

    column: np.ndarray
    value: np.ndarray
    left_share: np.ndarray

    def blocks(self, points: np.ndarray, random_bits: np.ndarray) -> np.ndarray:
        """`random_bits` is 64 random bits for each row."""
        node, flat, starts = np.ones(len(points), np.int64), points.ravel(), np.arange(len(points)) * points.shape[1]
        for level in range(len(self.column).bit_length() - 1):
            column, cut = self.column[node], self.value[node]
            value = flat[starts + np.maximum(column, 0)]
            right = value > cut
            tied = np.flatnonzero((value == cut) | (column == _AT_RANDOM))
            right[tied] = _draw(random_bits[tied], level) >= self.left_share[node[tied]]
            node = 2 * node + right
        return node - len(self.column)


def fit_splits(points: np.ndarray, depth: int, numeric: int, mismatch: float) -> Splits:
    splits = Splits(np.full(2**depth, _AT_RANDOM), np.zeros(2**depth, np.float32), np.full(2**depth, 0.5))
    waiting = [(1, np.random.default_rng(0).permutation(len(points)))]
    while waiting:
        node, rows = waiting.pop()
        # Too few sampled rows would cut unevenly, so such nodes are halved at random.
        if node >= 2**depth or len(rows) < _FEWEST_TO_CUT:
            continue
        column = widest_column(points, rows, numeric, mismatch)
        values = points[rows, column]
        half = len(rows) // 2
        cut = np.partition(values, half)[half]
        left, tied = values < cut, np.flatnonzero(values == cut)
        missing = half - np.count_nonzero(left)
        left[tied[:missing]] = True
        splits.column[node], splits.value[node], splits.left_share[node] = column, cut, missing / len(tied)
        waiting += [(2 * node, rows[left]), (2 * node + 1, rows[~left])]
    return splits


def _draw(random_bits: np.ndarray, level: int) -> np.ndarray:
    """A fresh uniform number for each level."""
    mixed = (random_bits ^ (random_bits >> np.uint64(level + 7))) * np.uint64(0x9E3779B97F4A7C15 + 2 * level)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return (mixed >> np.uint64(40)) * 2.0**-24

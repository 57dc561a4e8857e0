"""The few dense coordinates that stand for a sparse row wherever distances are measured.

Most are its projection on the leading singular directions of a sample, as in latent semantic analysis. Those ignore
rare columns, so a few more hold a faint random sketch of the whole row, and rows that differ only there stay apart.
Together they have length 1, which makes the Euclidean distance a function of the cosine. The last coordinate holds the
row's own length, too faintly to move a distance, so that a tree can use it and a multiple of a row is not taken for
its copy.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..engine.libraries import load_scikit_learn
from ..storage.ranks import bits
from ..storage.sparse import csr_of, only_finite, row_of_entries, select_columns

WIDTH = 128
# With a fainter sketch, rows whose true cosine is 0.6 pass for near copies. A stronger one blurs the neighbours.
_SKETCHED, _SKETCH_WEIGHT = 15, 0.27
_DIRECTIONS = WIDTH - _SKETCHED - 1
_LENGTH_WEIGHT = 1e-3
_MOST_COLUMNS = 2**15
_MOST_SAMPLED_ROWS, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ENTRIES = 20_000, 256, 2_000_000


class Reduction(NamedTuple):
    positions: np.ndarray
    """(columns,) ascending: the columns that have a part in the directions."""
    directions: np.ndarray
    """(columns, directions) float16. A small sample gives fewer directions than there is room for."""

    def apply(self, matrix: sparse.csr_array) -> np.ndarray:
        """(rows, WIDTH) float32. A row's bits do not depend on the other rows."""
        unit, log_lengths = _unit_rows(only_finite(matrix))
        reduced = np.zeros((unit.shape[0], WIDTH), np.float32)
        projected = select_columns(unit, self.positions) @ self.directions.astype(np.float32)
        reduced[:, : projected.shape[1]] = projected
        reduced[:, _DIRECTIONS:-1] = _SKETCH_WEIGHT * _sketch(unit, self.positions[:1].sum())
        lengths = np.linalg.norm(reduced, axis=1)
        reduced /= np.where(lengths > 0, lengths, 1)[:, None]
        # Rounding gives exactly 0 to the rows of a table that was normalised. A row of zeros has no direction, and
        # lies at a right angle to all others.
        reduced[:, -1] = np.where(lengths > 0, _LENGTH_WEIGHT * np.round(log_lengths, 5) + 0.0, -1)
        return shortened(reduced)


def shortened(coordinates: np.ndarray) -> np.ndarray:
    """float32 rounded to its first two bytes. That halves the store, and moves a cosine distance by about 1e-6."""
    return ((coordinates.view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)


def sample_rate(rows: int, nonzeros: int) -> float:
    """The share of a table's rows to fit on: fewer where they are long."""
    that_fit = _MOST_SAMPLED_ENTRIES * rows / max(nonzeros, 1)
    return min(max(that_fit, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS) / rows


def fit_reduction(sample: sparse.csr_array, seed: int) -> Reduction:
    load_scikit_learn()
    from sklearn.utils.extmath import randomized_svd

    unit = _unit_rows(only_finite(sample))[0]
    used, place, rows = np.unique(unit.indices, return_inverse=True, return_counts=True)
    # A column that only one row uses says nothing of which rows are alike.
    shared = np.flatnonzero(rows > 1)
    energy = np.bincount(place, unit.data**2, len(used))[shared]
    positions = np.sort(used[shared[np.argsort(-energy, kind="stable")[:_MOST_COLUMNS]]]).astype(np.int64)
    if not len(positions):
        return Reduction(positions, np.empty((0, 0), np.float16))
    kept = select_columns(unit, positions)
    options = {"n_oversamples": 16, "n_iter": 2, "power_iteration_normalizer": "LU", "random_state": seed}
    _, strengths, directions = randomized_svd(kept, min(_DIRECTIONS, *kept.shape), **options)
    return Reduction(positions, directions[strengths > 1e-4 * strengths[0]].T.astype(np.float16, order="C"))


def _unit_rows(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """The rows in float32 with length 1, and the logarithm of the length that each had."""
    rows, values = row_of_entries(matrix), matrix.data.astype(np.float64)
    filled, largest = np.diff(matrix.indptr) > 0, np.ones(matrix.shape[0])
    # Dividing by the largest value first keeps the squares from overflowing or vanishing.
    largest[filled] = np.maximum.reduceat(np.abs(values), matrix.indptr[:-1][filled]).clip(np.finfo(float).tiny)
    values /= largest[rows]
    lengths = np.sqrt(np.bincount(rows, values**2, matrix.shape[0]))
    lengths[lengths == 0] = 1
    unit = csr_of((values / lengths[rows]).astype(np.float32), matrix.indices, matrix.indptr, matrix.shape[1])
    return unit, np.log(largest) + np.log(lengths)


def _sketch(unit: sparse.csr_array, origin: int) -> np.ndarray:
    """A random projection whose entries come from a hash of the column, so that none is stored.

    Columns are counted from `origin`, so that a file gives the same numbers whether it counts them from 0 or from 1.
    """
    used, place = np.unique(unit.indices, return_inverse=True)
    nibbles = (
        bits(np.int64(2**31) + used - origin, 0, 0)[:, None] >> np.arange(0, 4 * _SKETCHED, 4, dtype=np.uint64)
    ).astype(np.uint8) & 15
    # Sixteen evenly spaced values have a variance of 21.25.
    entries = (nibbles - np.float32(7.5)) / np.float32(np.sqrt(21.25 * _SKETCHED))
    return csr_of(unit.data, place, unit.indptr, len(used)) @ entries

"""The columns of a sparse matrix that a reduction alone would serve badly, as when measurements stand beside one-hots.

A column in much larger units would set the direction of every row, so distances take it scaled down. And trees need
the values of the best filled columns, so those follow the reduction as more coordinates, too faint to move a distance.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..storage.sparse import csr_of, only_finite, select_columns

SHOWN = 32
_LEAST_FILLED, _FAINTNESS = 0.01, 1e-3
_OUTSIZED, _SCALED_TO = 20, 2


class OddPositions(NamedTuple):
    outsized: np.ndarray
    """Ascending positions."""
    factors: np.ndarray
    filled: np.ndarray
    """Ascending positions."""
    sizes: np.ndarray
    """The typical non-zero of each filled column."""

    def scaled(self, matrix: sparse.csr_array) -> sparse.csr_array:
        if not len(self.outsized):
            return matrix
        places = np.searchsorted(self.outsized, matrix.indices).clip(max=len(self.outsized) - 1)
        factors = np.where(self.outsized[places] == matrix.indices, self.factors[places], 1)
        return csr_of(matrix.data * factors, matrix.indices, matrix.indptr, matrix.shape[1])

    def coordinates(self, matrix: sparse.csr_array) -> np.ndarray:
        """(rows, SHOWN) float32."""
        values = select_columns(only_finite(matrix), self.filled).toarray()
        shown = np.zeros((len(values), SHOWN), np.float32)
        with np.errstate(over="ignore"):
            shown[:, : len(self.filled)] = _FAINTNESS * np.arcsinh(values / self.sizes).clip(-10, 10)
        return shown


def find_odd_positions(sample: sparse.csr_array) -> OddPositions:
    sample = only_finite(sample)
    used, place, counts = np.unique(sample.indices.astype(np.int64), return_inverse=True, return_counts=True)
    sizes = np.exp(np.bincount(place, np.log(np.abs(sample.data.astype(float))), len(used)) / counts)
    usual = np.median(sizes) if len(used) else 1
    outsized = (counts > 1) & (sizes / _OUTSIZED > usual)
    filled = np.sort(np.argsort(-counts, kind="stable")[:SHOWN])
    filled = filled[counts[filled] >= _LEAST_FILLED * sample.shape[0]]
    return OddPositions(used[outsized], _SCALED_TO * usual / sizes[outsized], used[filled], sizes[filled])

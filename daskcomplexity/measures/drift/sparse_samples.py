"""Two tables' samples of one sparse column, brought to the same columns and reduced together.

A run's own reduction fits its rows more closely than any others, and differs from another run's. So neither is used.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...ingest.odd_positions import find_odd_positions
from ...ingest.reduction import fit_reduction, sample_rate
from ...storage.sparse import csr_of, select_columns
from .census import Census

# A vectoriser that was fitted on the earlier rows keeps their rarest words, and drops those of the later rows.
_FEWEST_ROWS = 5


class SparseSamples(NamedTuple):
    matrix: sparse.csr_array
    """The earlier table's sampled rows and then the later one's, in the columns that several of them use."""
    names: list[str]
    earlier_rows: int
    present: np.ndarray
    """(rows,) false for a missing vector."""

    def sides(self, values: np.ndarray) -> list[np.ndarray]:
        """A value or a row of values for each row, as those of each table, with NaN where the vector is missing."""
        return np.split(np.where(self.present, values.T, np.nan).T, [self.earlier_rows])

    def reduced(self) -> list[np.ndarray]:
        rows = self.matrix.shape[0]
        fitted = self.matrix[:: int(np.ceil(1 / min(sample_rate(rows, self.matrix.nnz), 1)))]
        odd = find_odd_positions(fitted)
        reduced = fit_reduction(odd.scaled(fitted), 0).apply(odd.scaled(self.matrix))
        return self.sides(np.hstack([reduced, odd.coordinates(self.matrix)]))


def sparse_samples(before: Census, after: Census, name: str) -> SparseSamples:
    """Columns are matched by what each input called them."""
    parts, names = [], []
    for census in (before, after):
        matrix = census.nonzeros(name)
        used = np.unique(matrix.indices)
        parts.append(select_columns(matrix, used))
        names.append(census.position_names(name, used))
    places, distinct = pd.factorize(np.array([*names[0], *names[1]], object))
    joined = sparse.vstack(
        [
            csr_of(part.data, place_of[part.indices], part.indptr, len(distinct) + 1)
            for part, place_of in zip(parts, np.split(places, [len(names[0])]))
        ],
        "csr",
    ).sorted_indices()
    kept = np.flatnonzero(np.bincount(joined.indices) >= _FEWEST_ROWS)
    present = np.concatenate([~np.isnan(census.vectors(name)[:, 0]) for census in (before, after)])
    return SparseSamples(select_columns(joined, kept), distinct[kept].tolist(), parts[0].shape[0], present)

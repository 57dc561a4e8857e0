"""A table's sparse columns side by side in one matrix, and the scalings of it that a linear model may try."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..storage.sparse import csr_of, read_sparse_chunk, read_sparse_rows, row_of_entries, select_columns, stacked
from ..storage.store import Store
from ..storage.table import Table, load_table

_LONGEST_ROW = 2.5
_EQUAL_LENGTHS, _DWARFING = 0.1, 0.25


def position_edges(table: Table) -> np.ndarray:
    """Where each of `Table.sparse` starts among the joined positions, and where the last one ends."""
    return np.cumsum([0, *(column["sparse"]["columns"] for column in table.sparse)])


def read_nonzeros(store: Store, chunk: int) -> sparse.csr_array | None:
    """A chunk's rows, or None if the table has no sparse column."""
    return _joined(read_sparse_chunk(store, chunk))


def read_nonzeros_of(store: Store, rows: np.ndarray) -> sparse.csr_array | None:
    """The same for any rows. Each chunk that holds one of them is read."""
    return _joined([read_sparse_rows(store, column, rows) for column in load_table(store).sparse])


def take_rows(nonzeros: sparse.csr_array | None, rows: np.ndarray) -> sparse.csr_array | None:
    return None if nonzeros is None else nonzeros[rows]


def join_nonzeros(parts: Sequence[sparse.csr_array | None]) -> sparse.csr_array | None:
    return None if parts[0] is None else stacked(list(parts), parts[0].shape[1])


def _joined(matrices: Sequence[sparse.csr_array]) -> sparse.csr_array | None:
    if not matrices:
        return None
    matrix = sparse.hstack(matrices, "csr") if matrices[1:] else matrices[0]
    return csr_of(matrix.data.clip(-1e30, 1e30).astype(np.float32), matrix.indices, matrix.indptr, matrix.shape[1])


class Scaling(NamedTuple):
    """Turns non-zeros into values of modest size, in rows whose length is about 1."""

    positions: np.ndarray
    """(columns,) ascending: the joined positions that are kept."""
    units: np.ndarray
    """(columns,) float32. A value is linear up to about its column's unit, and logarithmic beyond."""
    weights: np.ndarray
    """(columns,) float32."""
    shortest: np.ndarray
    """Rows are divided by their length, but by no less than this."""

    def apply(self, nonzeros: sparse.csr_array) -> sparse.csr_array:
        """(rows, columns) float32. A row's bits do not depend on the other rows."""
        matrix = select_columns(nonzeros, self.positions)
        values = np.arcsinh(matrix.data / self.units.astype(float)[matrix.indices]) * self.weights[matrix.indices]
        rows = row_of_entries(matrix)
        values /= np.maximum(np.sqrt(np.bincount(rows, values**2, matrix.shape[0])), self.shortest)[rows]
        return csr_of(values.astype(np.float32), matrix.indices, matrix.indptr, matrix.shape[1])

    def extended(self, positions: np.ndarray) -> "Scaling":
        """For other positions. Those that it has not seen are taken to be rare, and to have the usual unit."""
        places = np.searchsorted(self.positions, positions).clip(max=len(self.positions) - 1)
        is_known = self.positions[places] == positions
        units = np.where(is_known, self.units[places], np.median(self.units))
        return Scaling(positions, units, np.where(is_known, self.weights[places], self.weights.max()), self.shortest)


def commonest_positions(parts: Iterable[sparse.csr_array], most: int) -> np.ndarray:
    """Ascending, and at least one. The rarest are forgotten after each part, which bounds the memory."""
    positions: np.ndarray = np.zeros(1, np.int64)
    counts: np.ndarray = np.zeros(1)
    for part in parts:
        used, rows = np.unique(part.indices, return_counts=True)
        positions, place = np.unique(np.append(positions, used), return_inverse=True)
        counts = np.bincount(place, np.append(counts, rows))
        kept = np.sort(np.argsort(-counts, kind="stable")[: 2 * most])
        positions, counts = positions[kept], counts[kept]
    return np.sort(positions[np.argsort(-counts, kind="stable")[:most]])


def fit_scalings(nonzeros: sparse.csr_array, most_columns: int) -> list[Scaling]:
    """The values much as they are. Unless the user has normalised the rows, also as TF-IDF would weigh them."""
    used, counts = np.unique(nonzeros.indices, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:most_columns])
    positions, counts = used[kept].astype(np.int64), counts[kept]
    if not len(positions):
        return [Scaling(np.zeros(1, np.int64), np.ones(1, np.float32), np.ones(1, np.float32), np.array(1.0))]
    matrix = select_columns(nonzeros, positions)
    sizes, rows = np.abs(matrix.data).astype(float).clip(1e-30), row_of_entries(matrix)
    lengths = np.sqrt(np.bincount(rows, sizes**2))
    lengths = lengths[lengths > 0]
    typical = np.median(lengths)
    is_normalised = np.quantile(np.abs(lengths / typical - 1), 0.8) < _EQUAL_LENGTHS

    unit = _LONGEST_ROW * typical
    even = np.ones(len(positions), np.float32)
    # A row of typical length comes out with length 1, or shorter where room is left for the longer ones.
    as_given = Scaling(positions, even * np.float32(unit), even, np.array(typical / unit if is_normalised else 0.7))
    # Rows can also be equally long because one column of large numbers dwarfs the others.
    if is_normalised and np.bincount(matrix.indices, sizes**2).max() < _DWARFING * (lengths**2).sum():
        return [as_given]
    rarity = 1 + np.log((1 + matrix.shape[0]) / (1 + counts))
    units = np.exp(np.bincount(matrix.indices, np.log(sizes), len(counts)) / counts).astype(np.float32)
    return [as_given, Scaling(positions, units, rarity.astype(np.float32), np.array(1e-6))]

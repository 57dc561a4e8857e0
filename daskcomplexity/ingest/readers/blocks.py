"""A table whose columns come as one sparse matrix, and how a worker turns its rows into batches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ...storage.sparse import csr_of, select_columns, with_entries
from .. import sparse_vectors
from . import arrays
from .source import BATCH_BYTES, Part, Source, batch_rows

_BYTES_PER_ENTRY = 12


class Cutting(NamedTuple):
    """Which of a matrix's columns make the block, which is one column of sparse vectors, and which stand alone."""

    name: str
    alone: dict[str, int]
    """By name, the columns that an option gave a part of their own."""
    sources: np.ndarray | None
    """The column at each of the block's positions. With None they are all columns, in order."""
    emptied: tuple[int, ...]
    width: int | None
    """The block's. With None it is that of each batch."""
    skipped: int = 0
    """The matrix's first columns that are no part of the table."""

    def batches(self, matrix: sparse.csr_array, others: Part | None, columns: Sequence[str]) -> Iterator[pa.Table]:
        """`others` reads the same rows of the columns that are not in the matrix."""
        plain = [name for name in columns if name != self.name and name not in self.alone]
        first = 0
        for batch in others(plain) if others and plain else [None]:
            rows = matrix if batch is None else matrix[first : first + len(batch)]
            first += rows.shape[0]
            for span in batch_spans(rows, len(columns)):
                table = pa.table({}) if batch is None else batch[span]
                cells = dict(zip(table.column_names, table.columns)) | self._cells(rows[span], columns)
                yield pa.table({name: cells[name] for name in columns}, metadata=table.schema.metadata)

    def _cells(self, rows: sparse.csr_array, columns: Sequence[str]) -> dict[str, pa.Array]:
        rows = sparse_vectors.canonical(rows)
        if self.skipped or (self.width is not None and self.sources is None):
            rows = _within(rows, self.skipped, rows.shape[1] - self.skipped if self.width is None else self.width)
        cells = {}
        if alone := sorted((name for name in columns if name in self.alone), key=self.alone.__getitem__):
            values = select_columns(rows, np.array([self.alone[name] for name in alone])).toarray()
            cells = {name: arrays.to_arrow(column, name) for name, column in zip(alone, values.T.copy())}
        if self.name in columns:
            if self.sources is not None:
                order = np.argsort(self.sources)
                rows = select_columns(rows, self.sources[order])
                rows = csr_of(rows.data, order[rows.indices], rows.indptr, len(order))
            cells[self.name] = sparse_vectors.from_matrix(with_entries(rows, ~np.isin(rows.indices, self.emptied)))
        return cells


class SparseTable(NamedTuple):
    """What a reader knows of such a table, before it is decided whether the matrix stays sparse."""

    others: Source
    """The table without the matrix and without parts."""
    width: int
    nonzeros: int | None
    parts: Callable[[Cutting], list[Any]]
    dense: Callable[[list[str]], Source]
    """Every column on its own. It is given a stored table's columns, for a format that leaves a column of zeros out."""
    names: list[str] | None = None
    """Those of the matrix's columns. Without them, column k is x{k + first}."""
    first: int = 0
    order: list[str] | None = None
    """With `names`, all the table's columns."""
    open_ended: bool = False
    """The format does not state its width, so `width` is only what has been seen."""


def batch_spans(matrix: sparse.csr_array, columns: int = 1) -> list[slice]:
    """Ranges of rows that make a batch each, however unevenly the non-zeros are spread."""
    most = BATCH_BYTES // _BYTES_PER_ENTRY
    load = matrix.indptr + np.arange(len(matrix.indptr)) * (most / batch_rows(columns))
    edges = np.unique([*np.searchsorted(load, np.arange(0, load[-1], most)), matrix.shape[0]])
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def _within(rows: sparse.csr_array, start: int, width: int) -> sparse.csr_array:
    rows = with_entries(rows, (rows.indices >= start) & (rows.indices < start + width))
    return csr_of(rows.data, rows.indices - start, rows.indptr, max(width, 1))

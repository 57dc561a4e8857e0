"""Sparse columns in the store: a CSR matrix for each chunk, beside the reduction that lies in `Rows.vectors`.

A sparse column may be a hundred million wide, so nothing here takes time or memory for a position that no row uses.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .store import Store
from .table import Table, load_table
from .texts import text_paths

_PARTS = ("data", "indices", "indptr")


def declare_sparse(store: Store, column: dict[str, Any], names: list[str] | None) -> None:
    """`names` are those of the input's columns that make up this one, if they had any."""
    group = column["sparse"]["array"]
    store.write_attributes(group, {})
    store.write_attributes(f"{group}/chunks", {})
    if names is not None:
        store.put(f"{group}/names", np.array(names, object), "position")


def write_sparse(store: Store, column: dict[str, Any], chunk: int, matrix: sparse.csr_array) -> None:
    group = f"{column['sparse']['array']}/chunks/{chunk}"
    with np.errstate(over="ignore"):
        short = matrix.data.astype(np.float32)
    data = short if np.array_equal(short, matrix.data, equal_nan=True) else matrix.data.astype(np.float64)
    store.write_attributes(group, {})
    store.put(f"{group}/data", data, "entry")
    store.put(f"{group}/indices", matrix.indices.astype(np.int32, copy=False), "entry")
    store.put(f"{group}/indptr", matrix.indptr.astype(np.int64, copy=False), "row_edge")


def read_sparse(store: Store, column: dict[str, Any], span: slice, as_given: bool = False) -> sparse.csr_array:
    """(rows, positions) with sorted indices, in float32 where that loses nothing. A missing vector has no entries.

    A value that is missing or infinite is left out, unless `as_given`.
    """
    table = load_table(store)
    chunks = range(span.start // table.chunk_rows, -(-span.stop // table.chunk_rows))
    parts = [_read_chunk(store, column, chunk) for chunk in chunks]
    matrix, first = stacked(parts, column["sparse"]["columns"]), chunks.start * table.chunk_rows
    if matrix.shape[0] != span.stop - span.start:
        matrix = matrix[span.start - first : span.stop - first]
    return matrix if as_given else only_finite(matrix)


def read_sparse_chunk(store: Store, chunk: int) -> list[sparse.csr_array]:
    """A matrix for each of `Table.sparse`."""
    table = load_table(store)
    return [read_sparse(store, column, table.span(chunk)) for column in table.sparse]


def read_sparse_rows(store: Store, column: dict[str, Any], rows: np.ndarray) -> sparse.csr_array:
    """Any rows, in the order given. Each chunk that holds one of them is read whole."""
    table, order = load_table(store), np.argsort(rows, kind="stable")
    chunks, starts = np.unique(rows[order] // table.chunk_rows, return_index=True)
    parts = [
        _read_chunk(store, column, chunk)[wanted % table.chunk_rows]
        for chunk, wanted in zip(chunks.tolist(), np.split(rows[order], starts[1:]))
    ]
    return only_finite(stacked(parts, column["sparse"]["columns"])[np.argsort(order)])


def _read_chunk(store: Store, column: dict[str, Any], chunk: int) -> sparse.csr_array:
    data, indices, indptr = (store.read(f"{column['sparse']['array']}/chunks/{chunk}/{part}") for part in _PARTS)
    return csr_of(data, indices, indptr, column["sparse"]["columns"])


def column_names(store: Store, column: dict[str, Any], positions: np.ndarray | None = None) -> list[str]:
    """What the input called these positions of a sparse column, or all of them."""
    positions = np.arange(column["sparse"]["columns"]) if positions is None else positions
    return names_at(column, given_names(store, column), positions)


def given_names(store: Store, column: dict[str, Any]) -> np.ndarray | None:
    return store.read(f"{column['sparse']['array']}/names") if column["sparse"].get("named") else None


def names_at(column: dict[str, Any], given: np.ndarray | None, positions: np.ndarray) -> list[str]:
    described = column["sparse"]
    if given is not None:
        return given[positions].tolist()
    if "first" in described:
        return [f"x{position + described['first']}" for position in positions.tolist()]
    return [f"{column['name']}[{position}]" for position in positions.tolist()]


def reduction_group(column: dict[str, Any]) -> str:
    return f"{column['sparse']['array']}/reduction"


def unchunked_paths(table: Table) -> list[str]:
    """What the table's sparse columns and texts keep beside their rows."""
    paths = [(f"{column['sparse']['array']}/names", reduction_group(column)) for column in table.sparse]
    return [*(path for pair in paths for path in pair), *text_paths(table)]


def save_fitted(store: Store, group: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Keep, in a group below the table's, what was fitted on a sample in order to read a column."""
    store.write_attributes(group, {"arrays": list(arrays)})
    for name, values in arrays.items():
        store.put(f"{group}/{name}", values)


@lru_cache(maxsize=4)
def load_fitted(store: Store, group: str) -> dict[str, np.ndarray]:
    return {name: store.read(f"{group}/{name}") for name in store.attributes(group)["arrays"]}


def csr_of(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, columns: int) -> sparse.csr_array:
    """SciPy would widen the indices to int64 to match `indptr`."""
    index_type = np.int32 if max(indptr[-1], columns) < 2**31 else np.int64
    arrays = data, indices.astype(index_type, copy=False), indptr.astype(index_type, copy=False)
    return sparse.csr_array(arrays, (len(indptr) - 1, columns))


def stacked(parts: list[sparse.csr_array], columns: int) -> sparse.csr_array:
    if not parts:
        return sparse.csr_array((0, columns), dtype=np.float32)
    return sparse.vstack(parts, "csr") if parts[1:] else parts[0]


def with_entries(matrix: sparse.csr_array, keep: np.ndarray) -> sparse.csr_array:
    """The matrix with only those of its stored entries that are flagged."""
    if keep.all():
        return matrix
    indptr = np.r_[0, np.cumsum(keep)][matrix.indptr]
    return csr_of(matrix.data[keep], matrix.indices[keep], indptr, matrix.shape[1])


def only_finite(matrix: sparse.csr_array) -> sparse.csr_array:
    return with_entries(matrix, np.isfinite(matrix.data))


def select_columns(matrix: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """(rows, columns) for ascending positions. SciPy's indexing would make an array as long as the matrix is wide."""
    if matrix.shape[1] <= 4 * matrix.nnz:
        place_of = np.full(max(matrix.shape[1], columns.max(initial=0) + 1), -1, np.int32)
        place_of[columns] = np.arange(len(columns))
        places = place_of[matrix.indices]
    elif len(columns) < matrix.nnz:
        places = pd.Index(columns).get_indexer(matrix.indices.astype(np.int64))
    else:
        places = np.searchsorted(columns, matrix.indices)
        places[np.append(columns, -1)[places] != matrix.indices] = -1
    keep = places >= 0
    return csr_of(matrix.data[keep], places[keep], np.r_[0, np.cumsum(keep)][matrix.indptr], len(columns))


def row_of_entries(matrix: sparse.csr_array) -> np.ndarray:
    """(entries,) the row in which each stored entry lies."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))

"""A digest of each row's features, which stands for the row wherever copies are sought."""

from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...storage import old_formats
from ...storage.layout import slabs
from ...storage.missing import tagged_nans, word_codes
from ...storage.sparse import read_sparse
from ...storage.store import Store
from ...storage.table import DROPPED_DIGITS, Rows, load_table
from ...storage.texts import canonical, read_texts


class Precision(NamedTuple):
    """How closely numbers are compared. Columns are given by their positions among the numeric ones."""

    exact: list[int]
    """Compared with the digits that float64 drops."""
    float32: list[int]
    """Rounded to float32 first."""
    rounded_by_type: bool = False
    """One side is a store of an old format."""
    float32_sparse: tuple[int, ...] = ()
    """The positions among the sparse columns of those that are rounded to float32 first."""

    @classmethod
    def within(cls, store: Store) -> "Precision":
        return cls(load_table(store).exact, [])

    @classmethod
    def between(cls, store: Store, reference: Store) -> "Precision":
        """That of the coarser side in each column, so that a row is known again in a type that holds fewer digits."""
        is_old, exact, float32 = old_formats.rounds_by_type(reference.header()), [], []
        for position, pair in enumerate(zip(load_table(store).numeric, load_table(reference).numeric)):
            precisions = [column.get("precision") for column in pair]
            # A date without nanoseconds is exact too. A number without long digits may have lost them as a float.
            exact_sides = 1 if pair[0]["kind"] == "date" and not is_old else 2
            if precisions.count("exact") >= exact_sides:
                exact.append(position)
            if precisions.count("float32") == 1:
                float32.append(position)
        pairs = enumerate(zip(load_table(store).sparse, load_table(reference).sparse))
        float32_sparse = tuple(k for k, (new, old) in pairs if new.get("precision") != old.get("precision"))
        return cls(exact, float32, is_old, float32_sparse)


def digests(store: Store, rows: Rows, precision: Precision) -> np.ndarray:
    """(rows, 2) uint64 for a chunk's rows. −0.0 equals 0.0, and missing numbers are equal if the same word stood there.

    Among two billion rows, two that differ share a 64-bit hash in one table of ten. With BLAKE2's 128 bits, it is one
    in 10**20.
    """
    blocks = [_numbers(store, rows, precision), rows.nominal, *_vectors(store, rows, precision)]
    blocks.append(_dropped_digits(store, rows, precision))
    blocks = [values for values in blocks if values.shape[1]]
    parts = []
    for slab in slabs(len(rows.row), sum(values.shape[1] for values in blocks)):
        content = np.hstack([_canonical(values[slab]).view(np.uint8) for values in blocks])
        lines = content.view(f"V{content.shape[1]}").ravel().tolist()
        parts.append(b"".join([blake2b(line, digest_size=16).digest() for line in lines]))
    return np.frombuffer(b"".join(parts), np.uint64).reshape(-1, 2)


def _numbers(store: Store, rows: Rows, precision: Precision) -> np.ndarray:
    """(rows, numeric columns) int64: the bits of each number as it is compared."""
    table, numbers = load_table(store), rows.numeric + 0.0
    if precision.rounded_by_type:
        numbers = old_formats.without_rounding_by_type(numbers, table.numeric)
    with np.errstate(over="ignore"):
        numbers[:, precision.float32] = numbers[:, precision.float32].astype(np.float32)
    numbers[np.isnan(numbers)] = np.nan
    worded = rows.numeric[:, table.worded]
    numbers[:, table.worded] = np.where(np.isnan(worded), tagged_nans(word_codes(worded)), numbers[:, table.worded])
    return numbers.view(np.int64)


def _vectors(store: Store, rows: Rows, precision: Precision) -> list[np.ndarray]:
    """A block for each vector column. Rows can share a reduction, so text and non-zeros stand for themselves."""
    table, blocks = load_table(store), []
    for column, span in zip(table.vectors, table.vector_spans):
        if "text" in column:
            texts = read_texts(store, column, slice(rows.row[0], rows.row[-1] + 1))
            parts = [blake2b(canonical(text).encode(), digest_size=16).digest() for text in texts]
            blocks.append(np.frombuffer(b"".join(parts), np.uint64).reshape(-1, 2))
        elif "sparse" in column:
            matrix = read_sparse(store, column, slice(rows.row[0], rows.row[-1] + 1), as_given=True)
            rounded = table.sparse.index(column) in precision.float32_sparse
            blocks += [_sparse_digests(matrix, rounded), np.isnan(rows.vectors[:, span.start, None])]
        else:
            blocks.append(rows.vectors[:, span])
    return blocks


def _sparse_digests(matrix: sparse.csr_array, rounded: bool) -> np.ndarray:
    entries = np.empty(matrix.nnz, [("position", "i4"), ("value", "f8")])
    with np.errstate(over="ignore"):
        entries["value"] = _canonical(matrix.data.astype(np.float32) if rounded else matrix.data)
    entries["position"] = matrix.indices
    content, edges = memoryview(entries.tobytes()), (matrix.indptr.astype(np.int64) * entries.itemsize).tolist()
    parts = [blake2b(content[start:stop], digest_size=16).digest() for start, stop in pairwise(edges)]
    return np.frombuffer(b"".join(parts), np.uint64).reshape(-1, 2)


def _dropped_digits(store: Store, rows: Rows, precision: Precision) -> np.ndarray:
    exact, digits = load_table(store).exact, np.zeros((len(rows.row), len(precision.exact)), np.int64)
    if held := [position for position in precision.exact if position in exact]:
        stored = store.read(DROPPED_DIGITS, slice(rows.row[0], rows.row[-1] + 1))
        digits[:, np.isin(precision.exact, held)] = stored[:, np.isin(exact, held)]
    return digits


def _canonical(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        values = values + values.dtype.type(0)
        values[np.isnan(values)] = np.nan
    return np.ascontiguousarray(values)


def runs_of(digest: np.ndarray, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort by digest (rows, 2) and then by kind (rows,), keeping the order of equals.

    Returns the order, and two flags for each sorted row: whether it begins a digest, and whether it begins a kind.
    """
    # Most digests occur once, and one quick sort sets those aside.
    order = np.argsort(digest[:, 0])
    same = np.diff(digest[order, 0]) == 0
    places = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    tied = order[places]
    order[places] = tied[np.lexsort((tied, kind[tied], digest[tied, 1], digest[tied, 0]))]
    new_digest = np.r_[True, ~same | (np.diff(digest[order, 1]) != 0)][: len(order)]
    return order, new_digest, new_digest | np.r_[True, np.diff(kind[order]) != 0][: len(order)]

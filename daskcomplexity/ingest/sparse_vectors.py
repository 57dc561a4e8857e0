"""Sparse vectors in Arrow, as readers give them and pieces keep them, and which of them stay sparse.

A vector is a record of its `size`, and the ascending `indices` and the `values` of its non-zeros.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from .. import limits
from ..errors import InputError
from ..storage.sparse import csr_of
from . import odd_positions, reduction

WIDTH = reduction.WIDTH + odd_positions.SHOWN
"""The coordinates that stand for a sparse vector."""
NARROW = 256
"""Up to this many columns, a reduction would save little."""
_SMALL_CELLS = 4_000_000
_DENSE_SHARE = 1 / 8
_FIELDS = ["size", "indices", "values"]


def may_stay_sparse(columns: int) -> bool:
    return columns > NARROW


def stays_sparse(rows: int, columns: int, nonzeros: int) -> bool:
    """A table that is narrow, small or well filled costs little more when dense, and keeps its exact distances so."""
    cells = rows * columns
    is_worth_it = may_stay_sparse(columns) and cells > _SMALL_CELLS and nonzeros < _DENSE_SHARE * cells
    return is_worth_it or columns > limits.COLUMNS


def require_few_positions(what: str, count: int) -> None:
    if count > limits.SPARSE_COLUMNS:
        raise too_many_positions(what, f"{count:,}")


def too_many_positions(what: str, count: str) -> InputError:
    return InputError(
        f"{what} has {count} columns, and the limit for sparse input is {limits.SPARSE_COLUMNS:,}. "
        "Leave out the columns that no row uses, or hash them into fewer."
    )


def holds_sparse(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _FIELDS


def canonical(matrix: sparse.csr_array) -> sparse.csr_array:
    """With sorted indices, repeated entries added up, and no stored zeros. The given matrix is left as it is."""
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def from_matrix(matrix: sparse.csr_array, sizes: np.ndarray | None = None, missing: pa.Array | None = None) -> pa.Array:
    """A vector for each row. They are as long as the matrix is wide, unless `sizes` says otherwise."""
    if matrix.dtype.kind == "c":
        raise InputError("Complex data not supported: split the sparse matrix into real and imaginary parts.")
    matrix = canonical(matrix)
    offsets = pa.array(matrix.indptr, pa.int64())
    values = matrix.data if matrix.dtype == np.float32 else matrix.data.astype(np.float64, copy=False)
    fields = [
        np.full(matrix.shape[0], matrix.shape[1], np.int64) if sizes is None else sizes,
        pa.LargeListArray.from_arrays(offsets, matrix.indices.astype(np.int32, copy=False)),
        pa.LargeListArray.from_arrays(offsets, values),
    ]
    return pa.StructArray.from_arrays(fields, _FIELDS, mask=missing)


def to_matrix(vectors: pa.Array, columns: int) -> sparse.csr_array:
    """From sparse vectors or from lists. A missing vector becomes a row with no entries."""
    if vectors.null_count == len(vectors):
        return sparse.csr_array((len(vectors), columns), dtype=np.float32)
    lists = values_of(vectors) if holds_sparse(vectors.type) else vectors
    indptr = np.r_[0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())]
    data = lists.flatten().to_numpy(zero_copy_only=False)
    if holds_sparse(vectors.type):
        return csr_of(data, pc.struct_field(vectors, "indices").flatten().to_numpy(), indptr, columns)
    return canonical(csr_of(data, np.arange(len(data)) % columns, indptr, columns))


def values_of(vectors: pa.Array) -> pa.Array:
    """Each vector's non-zeros as a list."""
    return pc.struct_field(vectors, "values")


def sizes_of(vectors: pa.Array) -> np.ndarray:
    return pc.struct_field(vectors, "size").fill_null(0).to_numpy()


def with_zeros(vectors: pa.Array) -> pa.Array:
    """The vectors as lists of all their numbers."""
    sizes = sizes_of(vectors)
    matrix, offsets = to_matrix(vectors, sizes.max(initial=0)), np.r_[0, np.cumsum(sizes)]
    numbers = np.zeros(offsets[-1], matrix.dtype)
    numbers[np.repeat(offsets[:-1], np.diff(matrix.indptr)) + matrix.indices] = matrix.data
    return pa.LargeListArray.from_arrays(offsets, numbers, mask=vectors.is_null())

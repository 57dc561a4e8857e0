"""Sparse tables in memory: SciPy's matrices, Dask arrays of them, and pandas' sparse columns."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from scipy import sparse

from ... import limits
from ...errors import InputError
from .. import sparse_vectors
from . import memory
from .blocks import Cutting, SparseTable, batch_spans
from .source import Part, Source, require_few_rows


def read(data: Any, stored: Collection[str] | None = None) -> SparseTable | None:
    """None for a table that is not sparse. Rows that are scored against a block are read like it in any case.

    `stored` then has the names of the block's columns, and is empty if they have none.
    """
    if _is_sparse(data):
        return _from_matrix(data)
    if isinstance(data, np.ndarray) and stored is not None and data.ndim == 2 and data.dtype.kind in "biuf":
        return _from_matrix(data)
    if isinstance(data, da.Array) and data.ndim == 2 and (stored is not None or _has_sparse_blocks(data)):
        return _from_dask_array(data)
    frame = data._meta if dask.is_dask_collection(data) and hasattr(data, "npartitions") else data
    if isinstance(frame, pd.DataFrame):
        chosen = (
            [str(name) in stored for name in frame.columns] if stored else list(map(_leaves_zeros_out, frame.dtypes))
        )
        return _from_frame(data, frame, np.array(chosen)) if any(chosen) else None
    return None


def _is_sparse(value: Any) -> bool:
    """The arrays of the package `sparse` count too, since Dask's documentation uses them for blocks."""
    return sparse.issparse(value) or hasattr(value, "to_scipy_sparse")


def _as_csr(matrix: Any) -> sparse.csr_array:
    if hasattr(matrix, "to_scipy_sparse"):
        return sparse.csr_array(matrix.to_scipy_sparse())
    return sparse.csr_array(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)


def _from_matrix(data: Any) -> SparseTable:
    if data.ndim != 2:
        raise InputError(f"The sparse array has the shape {data.shape}. Give a matrix of rows and columns.")
    require_few_rows(data.shape[0])
    sparse_vectors.require_few_positions("The matrix", data.shape[1])
    matrix = sparse_vectors.canonical(_as_csr(data))
    return SparseTable(
        Source([], [], rows=matrix.shape[0], named=False),
        matrix.shape[1],
        matrix.nnz,
        lambda cutting: [partial(cutting.batches, matrix[span], None) for span in batch_spans(matrix)],
        lambda _: memory.read(matrix),
    )


def _has_sparse_blocks(array: da.Array) -> bool:
    """An array made from delayed blocks may not know their type. That matters if it is too wide to be dense."""
    is_too_wide = limits.COLUMNS < array.shape[1] <= limits.SPARSE_COLUMNS and array.dtype.kind in "biuf"
    return _is_sparse(array._meta) or (
        is_too_wide and array.map_blocks(_flag, dtype=bool).blocks[0, 0].compute().item()
    )


def _flag(block: Any) -> np.ndarray:
    return np.array([[_is_sparse(block)]])


def _from_dask_array(array: da.Array) -> SparseTable:
    if np.isnan(array.shape[1]):
        array = array.compute_chunk_sizes()
    rows = None if np.isnan(array.shape[0]) else array.shape[0]
    require_few_rows(rows or 0)
    sparse_vectors.require_few_positions("The array", array.shape[1])

    def parts(cutting: Cutting) -> list[Any]:
        blocks = array.to_delayed(optimize_graph=False).reshape(array.numblocks[0], -1)
        joined = dask.delayed(partial(_joined_part, cutting, array.shape[1]))
        return [joined(*row) for row in blocks]

    def dense(_: list[str]) -> Source:
        return memory.read(array.map_blocks(_as_csr, meta=sparse.csr_array((0, 0), dtype=array.dtype)))

    return SparseTable(Source([], [], rows=rows, named=False), array.shape[1], None, parts, dense)


def _joined_part(cutting: Cutting, width: int, *blocks: Any) -> Part:
    matrix = sparse.hstack(list(map(_as_csr, blocks)), "csr")
    if matrix.shape[1] != width:
        raise InputError(f"A block of the array has {matrix.shape[1]:,} columns, not {width:,}. Correct its shape.")
    return partial(cutting.batches, matrix, None)


def _leaves_zeros_out(dtype: Any) -> bool:
    if not isinstance(dtype, pd.SparseDtype) or dtype.subtype.kind not in "biuf":
        return False
    return bool(pd.isna(dtype.fill_value) or dtype.fill_value == 0)


def _from_frame(data: Any, frame: pd.DataFrame, chosen: np.ndarray) -> SparseTable:
    """`frame` is `data`, or for a Dask frame one without rows. The `chosen` columns make the matrix."""
    order, is_lazy = list(map(str, frame.columns)), frame is not data
    others = memory.describe_frame(frame.loc[:, ~chosen], is_lazy or not frame.index.equals(pd.RangeIndex(len(frame))))
    others = replace(
        others, rows=None if is_lazy else len(frame), named=not frame.columns.equals(pd.RangeIndex(len(order)))
    )
    if any(pd.isna(getattr(dtype, "fill_value", 0)) for dtype in frame.dtypes[chosen]):
        others.notes.append("The values that the sparse columns leave out are read as zeros, though pandas shows NaN.")
    matrix = _matrix_of(frame.loc[:, chosen])

    def parts(cutting: Cutting) -> list[Any]:
        if is_lazy:
            partition_part = dask.delayed(partial(_partition_part, cutting, chosen, order, others.names))
            return list(map(partition_part, data.to_delayed(optimize_graph=False)))
        rest = frame.loc[:, ~chosen]
        return [
            partial(cutting.batches, matrix[span], memory.frame_part(rest.iloc[span], others.names))
            for span in batch_spans(matrix, len(others.names))
        ]

    names = [name for name, is_chosen in zip(order, chosen) if is_chosen]
    nonzeros = None if is_lazy else matrix.nnz
    return SparseTable(others, len(names), nonzeros, parts, lambda _: memory.read(data), names, order=order)


def _partition_part(cutting: Cutting, chosen: np.ndarray, order: list[str], names: list[str], frame: Any) -> Part:
    if list(map(str, frame.columns)) != order:
        raise InputError("The partitions of the frame have different columns. Give them all the same ones.")
    return partial(cutting.batches, _matrix_of(frame.loc[:, chosen]), memory.frame_part(frame.loc[:, ~chosen], names))


def _matrix_of(frame: pd.DataFrame) -> sparse.csr_array:
    """pandas' own `to_coo` refuses NaN as the fill value, and columns that are not sparse."""
    rows, values = zip(*(_entries(str(name), column.array) for name, column in frame.items()))
    kind = np.float32 if _all_are(values, np.float32) else np.int64 if _all_are(values, np.integer) else np.float64
    arrays = np.concatenate(values, dtype=kind, casting="unsafe"), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse_vectors.canonical(sparse.csc_array(arrays, frame.shape).tocsr())


def _all_are(columns: Iterable[np.ndarray], kind: type) -> bool:
    return all(np.issubdtype(values.dtype, kind) for values in columns)


def _entries(name: str, column: Any) -> tuple[np.ndarray, np.ndarray]:
    if _leaves_zeros_out(column.dtype):
        return column.sp_index.to_int_index().indices, column.sp_values
    if not pd.api.types.is_numeric_dtype(column.dtype) or column.dtype.kind == "c":
        raise InputError(f'Column "{name}" must hold numbers, as the stored one does, but its type is {column.dtype}.')
    values = column.to_numpy(np.float32 if column.dtype.name == "float32" else np.float64, na_value=np.nan)
    return np.flatnonzero(values), values[values != 0]

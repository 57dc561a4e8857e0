"""Python objects: NumPy, pandas, Polars, Arrow, dicts of columns, SciPy sparse, Dask, Zarr and xarray."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from ...errors import InputError
from . import arrays, arrow_types, zarrs
from .mixed import is_mixed, with_marks
from .source import Part, Source, batch_rows, require_few_rows, room_for_strings, row_spans, unnamed
from .zarr_types import is_zarr_array, is_zarr_group


def read(data: Any) -> Source:
    if is_zarr_array(data) or is_zarr_group(data):
        return zarrs.from_zarr(data)
    if isinstance(data, da.Array):
        return _from_dask_array(data)
    if dask.is_dask_collection(data) and hasattr(data, "npartitions"):
        frame = data.to_frame() if data.ndim == 1 else data
        source = describe_frame(frame._meta, keep_index=True)
        # If X and y were optimised apart, each would repeat a shared shuffle, and their row orders could differ.
        parts = frame.to_delayed(optimize_graph=False)
        source.parts = [dask.delayed(frame_part)(part, source.names) for part in parts]
        return source
    if isinstance(data, pd.Series | pd.Categorical | pd.Index | pd.api.extensions.ExtensionArray):
        data = pd.Series(data).to_frame()
    if isinstance(data, pd.DataFrame):
        source = describe_frame(data, keep_index=not data.index.equals(pd.RangeIndex(len(data))))
        source.widths = _frame_widths(data)
        return _sliced(source, len(data), lambda rows: frame_part(data.iloc[rows], source.names), _frame_room(data))
    if _is_from("xarray", data) and hasattr(data, "data_vars"):
        return zarrs.from_xarray(data)
    if _is_from("polars", data):
        data = data.collect() if hasattr(data, "collect") else data
        return _from_columns(
            {column.name: column for column in data.get_columns()} if hasattr(data, "columns") else {data.name: data}
        )
    if sparse.issparse(data):  # One kind of sparse matrix is also a dict.
        return from_sparse(data)
    if isinstance(data, Mapping):
        return _from_columns(data)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({"label": data})
    if isinstance(data, pa.Table | pa.RecordBatch):
        return _from_arrow(pa.table(data), {})
    # As objects, so that the numbers in a list that also holds text stay numbers.
    array = np.asarray(data, object) if isinstance(data, list | tuple) else data
    if np.ma.isMaskedArray(array):
        array = np.where(np.ma.getmaskarray(array), np.array(None), array.data.astype(object))
    array = np.asarray(array)
    source = Source(arrays.column_names(array.shape, array.dtype), [], named=bool(array.dtype.names))
    room = room_for_strings(np.atleast_2d(array.T)) if array.dtype.kind in "OUT" and array.ndim <= 2 else 0
    return _sliced(source, len(array), lambda rows: _array_part(array[rows]), room)


def from_sparse(matrix: Any) -> Source:
    require_few_rows(matrix.shape[0])
    source = Source(unnamed(matrix.shape[-1]), [], named=False, sparse=True)
    rows = sparse.csr_array(matrix)
    return _sliced(source, rows.shape[0], lambda span: _array_part(rows[span]))


def _is_from(package: str, value: Any) -> bool:
    """Tells an optional package's objects without importing it."""
    return type(value).__module__.partition(".")[0] == package


def _from_columns(columns: Mapping[Any, Any]) -> Source:
    """A 2-D array among the columns is a vector column."""
    converted, unreadable, mixed = [], {}, []
    for name, values in columns.items():
        if isinstance(values, list | tuple | range):
            values = np.fromiter(values, object, len(values))
        if _is_from("polars", values) and arrow_types.is_polars_only(values.dtype):
            unreadable[str(name)], values = str(values.dtype), pa.nulls(len(values))
        elif _is_from("polars", values):
            values = values.to_arrow()
        elif isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
            values = pa.array(values)
        elif not isinstance(values, pa.Array | pa.ChunkedArray):
            if not np.ndim(values):
                raise InputError(f'The dict holds {type(values).__name__} for "{name}". Give a list or an array.')
            given = values if hasattr(values, "isna") else np.asanyarray(values)
            values = arrays.to_arrow(given, str(name))
            if is_mixed(given, values):
                mixed.append(str(name))
        converted.append(values)
    lengths = {str(name): len(values) for name, values in zip(columns, converted)}
    if len(set(lengths.values())) > 1:
        raise InputError(f"A dict needs columns of one length, a value for each row. Its columns have {lengths}.")
    return _from_arrow(with_marks(pa.table(converted, list(map(str, columns))), mixed), unreadable)


def _from_arrow(table: pa.Table, unreadable: dict[str, str]) -> Source:
    """`unreadable` gives the type of each column that cannot be read. That is an error only if the column is used."""
    index = arrow_types.pandas_index(table.schema)
    if (saved_range := arrow_types.range_index(table.schema)) is not None and len(saved_range) == len(table):
        (table,) = arrow_types.with_range_index([table], saved_range)
        index[arrow_types.RANGE_INDEX] = saved_range.name
    source = Source(table.column_names, [], index=index, widths=arrow_types.vector_widths(table))
    unreadable = unreadable | {
        field.name: str(field.type) for field in table.schema if arrow_types.is_unsupported(field.type)
    }
    columns = [
        pa.chunked_array([pa.nulls(len(table))]) if name in unreadable else column
        for name, column in zip(source.names, table.columns)
    ]

    def part(rows: slice) -> Part:
        # A pickled slice would carry its whole parent, so the rows are copied.
        copies = [pa.concat_arrays(arrow_types.without_views(column[rows]).chunks) for column in columns]
        return partial(_arrow_batches, pa.table(copies, source.names), table.schema, unreadable)

    return _sliced(source, len(table), part, room_for_strings(table.columns))


def _frame_widths(frame: pd.DataFrame) -> dict[str, int]:
    """The length of the first list in each column of lists."""
    widths = {}
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype):
            column = frame.iloc[:, position]
            present = np.flatnonzero(column.notna())
            first = column.iloc[present[0]] if present.size else None
            if isinstance(first, arrays.LISTS):
                widths[str(frame.columns[position])] = max(len(first), 1)
            elif isinstance(first, dict) and isinstance(first.get("values"), arrays.LISTS):  # A Spark ML vector.
                widths[str(frame.columns[position])] = max(int(first.get("size") or len(first["values"])), 1)
    return widths


def _frame_room(frame: pd.DataFrame) -> int:
    return room_for_strings(frame.iloc[:, k] for k, dtype in enumerate(frame.dtypes) if dtype.kind in "OUT")


def _sliced(source: Source, rows: int, part: Any, string_room: int = 0) -> Source:
    size = batch_rows(len(source.names) + sum(source.widths.values()) + string_room)
    source.rows, source.parts = rows, list(map(part, row_spans(rows, size)))
    return source


def describe_frame(frame: pd.DataFrame, keep_index: bool) -> Source:
    levels = frame.index.names if keep_index else []
    index = {f"__index_level_{k}__": None if name is None else str(name) for k, name in enumerate(levels)}
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    is_sparse = any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes)
    return Source([*map(str, frame.columns), *index], [], index=index, named=named, sparse=is_sparse)


def _from_dask_array(array: da.Array) -> Source:
    if array.ndim == 2 and np.isnan(array.shape[1]):
        array = array.compute_chunk_sizes()
    names = arrays.column_names(array.shape, array.dtype)
    rows = None if np.isnan(array.shape[0]) else array.shape[0]
    require_few_rows(rows or 0)
    blocks = array.to_delayed(optimize_graph=False).reshape(array.numblocks[0], -1)
    parts = [dask.delayed(_joined_part)(*row) for row in blocks]
    return Source(names, parts, rows=rows, named=False, sparse=sparse.issparse(array._meta))


def _joined_part(*blocks: Any) -> Part:
    if len(blocks) == 1:
        return _array_part(blocks[0])
    return _array_part(sparse.hstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.hstack(blocks))


def _array_part(array: Any) -> Part:
    return partial(_array_batches, array)


def _array_batches(array: Any, columns: Sequence[str]) -> Iterator[pa.Table]:
    size = batch_rows(len(columns) if sparse.issparse(array) else array.shape[1] if array.ndim == 2 else 1)
    for start in range(0, array.shape[0], size):
        rows = array[start : start + size]
        if sparse.issparse(rows):
            chosen = sparse.csr_array(rows)[:, [int(name[1:]) for name in columns]].toarray()
            yield arrays.to_table(chosen, unnamed(len(columns))).rename_columns(list(columns))
        else:
            yield arrays.to_table(np.asarray(rows), columns)


def frame_part(frame: pd.DataFrame, names: list[str]) -> Part:
    return partial(_frame_batches, frame, names)


def _frame_batches(frame: pd.DataFrame, names: list[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    if [str(name) for name in frame.columns] != names[: frame.shape[1]]:
        raise InputError("The partitions of the frame have different columns. Give them all the same ones.")
    positions = {name: position for position, name in enumerate(names)}
    size = batch_rows(len(columns) + sum(_frame_widths(frame).values()) + _frame_room(frame))
    for start in range(0, len(frame), size):
        rows = frame.iloc[start : start + size]
        values = [column for _, column in rows.items()]
        values += [rows.index.get_level_values(level) for level in range(rows.index.nlevels)]
        yield arrays.table_of({name: values[positions[name]] for name in columns})


def _arrow_batches(
    table: pa.Table, schema: pa.Schema, unreadable: dict[str, str], columns: Sequence[str]
) -> Iterator[pa.Table]:
    for name in columns:
        if name in unreadable:
            raise arrow_types.unsupported(name, unreadable[name])
    yield arrow_types.decoded(table.select(list(columns)), schema)

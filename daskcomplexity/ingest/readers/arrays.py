"""Arrays on disk, Zarr and .npy, and the step from NumPy and pandas values to Arrow."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import zarr
from numpy.lib import format as npy

from ...errors import InputError
from ...settings import Reading
from ...storage.files import filesystem
from .source import Source, batch_rows, file_size, open_binary, unnamed

LISTS = list, tuple, np.ndarray
_BATCHES_PER_PART = 4


def column_names(shape: tuple[Any, ...], dtype: np.dtype) -> list[str]:
    if len(shape) not in (1, 2):
        raise InputError(
            f"The data has {len(shape)} dimensions (shape {shape}). Give a table of rows and columns, or a path."
        )
    return list(dtype.names) if dtype.names else unnamed(shape[1] if len(shape) == 2 else 1)


def to_table(array: np.ndarray, columns: Sequence[str]) -> pa.Table:
    if array.dtype.names:
        return pa.table({name: to_arrow(array[name], name) for name in columns})
    by_column = np.ascontiguousarray(array.reshape(len(array), -1).T)
    return pa.table({name: to_arrow(by_column[int(name[1:])], name) for name in columns})


def to_arrow(values: Any, name: str) -> pa.Array:
    if isinstance(values.dtype, pd.SparseDtype):
        values = np.asarray(values)
    if values.dtype.kind == "c":
        raise InputError(f'Complex data not supported: split column "{name}" into real and imaginary parts.')
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(values.dtype.categories, pd.IntervalIndex):
        values = pd.Categorical(values).rename_categories(str)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.reshape(-1, *values.shape[2:]), name), values.shape[1])
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "SUT":
            values = (values.astype(str) if values.dtype.kind == "S" else values).astype(object)
        elif values.dtype.kind == "f" or not values.dtype.isnative:
            values = values.astype(
                np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("="), copy=False
            )
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        if any(isinstance(value, LISTS) for value in values):
            # Lists and arrays of several types. A lone value becomes an empty list, which is then refused by its row.
            with suppress(ValueError, TypeError), np.errstate(over="ignore"):
                return pa.array([_as_vector(value) for value in values], pa.large_list(pa.float32()))
        # Numbers mixed with text. As text they meet the same checks as a column in a file.
        return pa.array([None if pd.isna(value) is True else str(value) for value in values], pa.string())


def _as_vector(value: Any) -> np.ndarray | None:
    if isinstance(value, LISTS):
        return np.asarray(value, np.float32).ravel()
    return None if pd.isna(value) is True else np.empty(0, np.float32)


def read_zarr(files: list[str], reading: Reading) -> Source:
    try:
        source = from_zarr(zarr.open(files[0], mode="r"))
    except (FileNotFoundError, zarr.errors.BaseZarrError) as error:
        raise InputError(f"{files[0]} is not a Zarr array or group ({error}). Check the path or --format.") from None
    fs, path = filesystem(files[0])
    source.files = [files[0] + file[len(path) :] for file in sorted(fs.find(path))]
    return source


def from_zarr(node: zarr.Array | zarr.Group) -> Source:
    """A group's 1-D arrays are columns under their own names, and a 2-D array X gives X0, X1, …"""
    members = {"": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays()))
    # xarray stores an axis's coordinates as an array of the same name. They are not features.
    axes = {axis for array in members.values() for axis in getattr(array.metadata, "dimension_names", None) or ()}
    members = {key: array for key, array in members.items() if key not in axes}
    lengths = {key: array.shape[0] if array.shape else None for key, array in members.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"A Zarr group needs arrays with one length, a row each. Its arrays have {lengths}.")
    names: dict[str, tuple[str, str]] = {}
    for key, array in members.items():
        for own in column_names(array.shape, array.dtype):
            names[own if not key or array.dtype.names else key if array.ndim == 1 else key + own[1:]] = key, own
    rows, stored = next(iter(members.values())).shape[0], max(array.chunks[0] for array in members.values())
    # Whole stored chunks where they fit, so that none is decoded twice.
    most = _BATCHES_PER_PART * batch_rows(len(names))
    size = most // stored * stored or most
    parts = [partial(_zarr_batches, members, names, slice(start, start + size)) for start in range(0, rows, size)]
    return Source(list(names), parts, rows=rows, named=isinstance(node, zarr.Group))


def _zarr_batches(
    members: dict[str, zarr.Array], names: dict[str, tuple[str, str]], rows: slice, columns: Sequence[str]
) -> Iterator[pa.Table]:
    loaded = {key: np.asarray(members[key][rows]) for key in {names[name][0] for name in columns}}
    size = batch_rows(len(names))
    for start in range(0, len(next(iter(loaded.values()))), size):
        batch: dict[str, pa.ChunkedArray] = {}
        for key, values in loaded.items():
            wanted = [name for name in columns if names[name][0] == key]
            batch.update(
                zip(wanted, to_table(values[start : start + size], [names[name][1] for name in wanted]).columns)
            )
        yield pa.table(batch)


def read_npy(files: list[str], reading: Reading) -> Source:
    with open_binary(files[0]) as file:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, by_column, dtype = read_header(file)
        except ValueError as error:
            raise InputError(f"{files[0]} is not a .npy file ({error}). Check --format.") from None
        start = file.tell()
    if dtype.hasobject:
        raise InputError(f"{files[0]} holds pickled objects, which are never loaded. Save it as numbers or Parquet.")
    names = column_names(shape, dtype)
    if file_size(files[0]) < start + int(np.prod(shape)) * dtype.itemsize:
        raise InputError(f"{files[0]} is cut short of its {shape[0]:,} rows. Copy it again.")
    size = batch_rows(len(names))
    spans = (range(first, min(first + size, shape[0])) for first in range(0, shape[0], size))
    parts = [partial(_npy_batches, files[0], start, shape, by_column, dtype, span) for span in spans]
    return Source(names, parts, rows=shape[0], files=files, named=bool(dtype.names))


def _npy_batches(
    url: str, start: int, shape: tuple[int, ...], by_column: bool, dtype: np.dtype, rows: range, columns: Sequence[str]
) -> Iterator[pa.Table]:
    width = shape[1] if len(shape) == 2 else 1
    with open_binary(url) as file:

        def values(first: int, count: int) -> np.ndarray:
            file.seek(start + first * dtype.itemsize)
            return np.frombuffer(file.read(count * dtype.itemsize), dtype)

        if by_column:
            array = np.column_stack([values(k * shape[0] + rows.start, len(rows)) for k in range(width)])
        else:
            array = values(rows.start * width, len(rows) * width).reshape(len(rows), *shape[1:])
    yield to_table(array, columns)

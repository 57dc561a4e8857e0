"""The step from NumPy and pandas values to Arrow, and .npy files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy

from ...errors import InputError
from ...settings import Reading
from .access import File, open_binary
from .arrow_types import plain_column
from .mixed import is_mixed, with_marks
from .source import Source, batch_rows, row_spans, unnamed

LISTS = list, tuple, np.ndarray


def column_names(shape: tuple[Any, ...], dtype: np.dtype) -> list[str]:
    if len(shape) not in (1, 2):
        raise InputError(
            f"The data has {len(shape)} dimensions (shape {shape}). Give a table of rows and columns, or a path."
        )
    return list(dtype.names) if dtype.names else unnamed(shape[1] if len(shape) == 2 else 1)


def to_table(array: np.ndarray, columns: Sequence[str]) -> pa.Table:
    if array.dtype.names:
        return table_of({name: array[name] for name in columns})
    by_column = array.reshape(len(array), -1).T.copy(order="C")
    return table_of({name: by_column[int(name[1:])] for name in columns})


def table_of(columns: dict[str, Any]) -> pa.Table:
    arrays = {name: to_arrow(values, name) for name, values in columns.items()}
    return with_marks(pa.table(arrays), [name for name, values in columns.items() if is_mixed(values, arrays[name])])


def to_arrow(values: Any, name: str) -> pa.Array:
    if np.ma.isMaskedArray(values):
        return pc.if_else(np.ma.getmaskarray(values), None, to_arrow(values.data, name))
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
    if values.dtype == object and any(map(_is_set, np.asarray(values)[:100])):
        # The order of a set differs from process to process.
        values = pd.Series([sorted(value, key=str) if _is_set(value) else value for value in values], dtype=object)
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        if any(isinstance(value, LISTS) for value in values):
            # Lists and arrays of several types. A lone value becomes an empty list, which is then refused by its row.
            with suppress(ValueError, TypeError), np.errstate(over="ignore"):
                return pa.array([_as_vector(value) for value in values], pa.large_list(pa.float32()))
        if (numbers := _long_numbers(values)) is not None:
            return numbers
        # Numbers mixed with text. As text they meet the same checks as a column in a file.
        return pa.array([None if pd.isna(value) is True else str(value) for value in values], pa.string())
    return plain_column(column, pa.field(name, column.type))


def _is_set(value: Any) -> bool:
    return isinstance(value, set | frozenset)


def _long_numbers(values: Any) -> pa.Array | None:
    """Numbers of which some are integers too long for Arrow to convert. None if there is anything but numbers."""
    numbers = [None if pd.isna(value) is True else value for value in values]
    present = [number for number in numbers if number is not None]
    if not all(isinstance(number, Integral | float) and not isinstance(number, bool) for number in present):
        return None
    if all(abs(number) < 10**38 and number % 1 == 0 for number in present):
        return pa.array([None if number is None else Decimal(int(number)) for number in numbers], pa.decimal128(38))
    if all(isinstance(number, Integral) for number in present):
        return None  # Only text holds every digit of these.
    return pa.array([None if number is None else float(str(number)) for number in numbers], pa.float64())


def _as_vector(value: Any) -> np.ndarray | None:
    if isinstance(value, LISTS):
        return np.asarray(value, np.float32).ravel()
    return None if pd.isna(value) is True else np.empty(0, np.float32)


def read_npy(files: list[File], reading: Reading) -> Source:
    with open_binary(files[0]) as file:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, by_column, dtype = read_header(file)
        except ValueError as error:
            raise InputError(f"{files[0].url} is not a .npy file ({error}). Check --format.") from None
        start = file.tell()
    if dtype.hasobject:
        raise InputError(
            f"{files[0].url} holds pickled objects, which are never loaded. Save it as numbers or Parquet."
        )
    names = column_names(shape, dtype)
    spans = row_spans(shape[0], batch_rows(len(names)))
    if files[0].size < start + int(np.prod(shape)) * dtype.itemsize:
        raise InputError(f"{files[0].url} is cut short of its {shape[0]:,} rows. Copy it again.")
    parts = [partial(_npy_batches, files[0], start, shape, by_column, dtype, span) for span in spans]
    return Source(names, parts, rows=shape[0], files=[files[0].url], named=bool(dtype.names))


def _npy_batches(
    file: File,
    start: int,
    shape: tuple[int, ...],
    by_column: bool,
    dtype: np.dtype,
    rows: slice,
    columns: Sequence[str],
) -> Iterator[pa.Table]:
    width = shape[1] if len(shape) == 2 else 1
    count = rows.stop - rows.start
    with open_binary(file, 1) as stream:

        def values(first: int, count: int) -> np.ndarray:
            stream.seek(start + first * dtype.itemsize)
            return np.frombuffer(stream.read(count * dtype.itemsize), dtype)

        if by_column:
            array = np.column_stack([values(k * shape[0] + rows.start, count) for k in range(width)])
        else:
            array = values(rows.start * width, count * width).reshape(count, *shape[1:])
    yield to_table(array, columns)

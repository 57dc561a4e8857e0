"""What every reader returns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ... import limits
from ...errors import InputError, Notice

BATCH_BYTES = 16 * 2**20
_BATCH_ROWS, _ROWS_MEASURED = 131_072, 32
MOST_NAMES = 1_100_000

Part = Callable[[Sequence[str]], Iterator[pa.Table]]


class Block(NamedTuple):
    """The columns of a sparse table that stay sparse. They are read as one column of sparse vectors."""

    name: str
    names: list[str] | None
    """Those of its columns. Without them, position k is the input's column x{k + first}."""
    first: int = 0
    without: tuple[int, ...] = ()
    """The positions that are emptied, because an option gave those columns another part."""


@dataclass
class Source:
    """A table in parts, each a function from column names to batches of rows, or a Dask value that gives one."""

    names: list[str]
    parts: list[Any]
    rows: int | None = None
    """Exact where the reader knows it. `estimated_rows` serves `plan` where it does not."""
    estimated_rows: int | None = None
    untyped: bool = False
    """Every value is text, and the values decide what a column is."""
    marks_missing: bool = False
    """The format has a special mark for a missing value, so NA is a value like any other."""
    nominal: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    label: str | None = None
    """The label, where the format says which column that is."""
    index: dict[str, str | None] = field(default_factory=dict)
    """Columns that hold a pandas index, with the name of each level."""
    widths: dict[str, int] = field(default_factory=dict)
    """The lengths of the vector columns, as far as the first rows or the file's description show them."""
    sparse: bool = False
    """The input leaves its zeros out, but is small, narrow or well filled, so the store holds them all."""
    block: Block | None = None
    files: list[str] = field(default_factory=list)
    """Every file that decides the rows."""
    named: bool = True
    notes: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def batch_rows(columns: int, bytes_per_value: int = 8) -> int:
    return max(16, min(_BATCH_ROWS, BATCH_BYTES // (bytes_per_value * max(columns, 1))))


def room_for_strings(columns: Iterable[Any]) -> int:
    """How many values of eight bytes a row's strings take, by a few rows from all over these arrays or series."""
    room = 0
    for column in columns:
        places = np.linspace(0, len(column) - 1, min(len(column), _ROWS_MEASURED)).astype(int)
        if isinstance(column, pa.Array | pa.ChunkedArray):
            cells = [column[place].as_py() for place in places.tolist()] if _holds_strings(column.type) else []
        else:
            cells = column.take(places) if column.dtype.kind in "OUT" else []
        room += sum(len(cell) for cell in cells if isinstance(cell, str)) // (8 * max(len(places), 1))
    return room


def _holds_strings(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def require_few_columns(count: int) -> None:
    if count > limits.COLUMNS:
        raise InputError(
            f"There are {count:,} feature columns or coordinates, and the limit is {limits.COLUMNS:,}. "
            "Choose some with --features, or reduce them first."
        )


def require_few_rows(count: int) -> None:
    if count > limits.ROWS:
        raise InputError(f"The data has {count:,} rows, and the limit is {limits.ROWS:,}. Analyse a sample.")


def row_spans(rows: int, size: int) -> list[slice]:
    require_few_rows(rows)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def unnamed(count: int) -> list[str]:
    # Options may choose a few columns of a wider table, but the names of all must fit in memory.
    if count > MOST_NAMES:
        raise InputError(f"The data has {count:,} columns, and the limit is {limits.COLUMNS:,}. Reduce them first.")
    return [f"x{position}" for position in range(count)]

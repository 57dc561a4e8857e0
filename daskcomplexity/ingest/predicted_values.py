"""Read a user's predictions of a quantity: one number for each row of the table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from ..engine.executor import Executor
from ..errors import InputError, quoted
from ..settings import Reading
from . import values
from .probabilities import COLUMN_NAMES, Share, cut_by_chunk, is_number, share_rows, value_columns
from .readers.source import Part, Source

_LARGEST = 1e150  # The square of anything larger is infinite.


def share_values(executor: Executor, source: Source, rows: int, most_tasks: int) -> tuple[list[Share], str]:
    """Each task's share of the source, and the column that holds the predictions."""
    columns = value_columns(source)
    if (width := sum(source.widths.get(name, 1) for name in columns)) != len(columns):
        raise InputError(f"The predictions have {width:,} numbers a row, and the label is a quantity. Give one a row.")
    shares, names = share_rows(executor, source, rows, most_tasks, is_number)
    if (found := shares[-1].rows.stop) != rows:
        raise InputError(f"There are {found:,} predictions for {rows:,} rows. Give one for each row, in order.")
    # pandas writes its index first, and without a name.
    named = {column: name for column, name in zip(columns, names or columns) if name not in ("", "Unnamed: 0")}
    chosen = list(named) if len(named) == 1 else [column for column in named if named[column].lower() in COLUMN_NAMES]
    if len(chosen) != 1:
        raise InputError(
            f"The predictions have the columns {quoted(named.values())}, and the label is a quantity. Keep the one "
            'that holds the predicted values, or name it "prediction".'
        )
    return shares, chosen[0]


def values_by_chunk(
    column: str, rows: range, parts: Sequence[Part], chunk_rows: int
) -> Iterator[tuple[int, slice, np.ndarray]]:
    """A chunk's number, some rows within it, and their predictions as float64. A row without one is NaN."""
    return cut_by_chunk(
        [column], lambda batch, row: _numbers(batch[column].combine_chunks(), row), rows, parts, chunk_rows
    )


def require_values_for_labelled(predicted: np.ndarray, given: np.ndarray, first_row: int) -> None:
    if (lacking := np.flatnonzero(np.isnan(predicted) & ~np.isnan(given))).size:
        raise InputError(f"Row {first_row + lacking[0]:,} has a label but no prediction. Predict every such row.")


def _numbers(column: pa.Array, first_row: int) -> np.ndarray:
    if (kind := values.kind_of(column, "predictions")) == "vector" and pa.types.is_nested(column.type):
        column = pa.array([cell[0] if cell and len(cell) == 1 else None for cell in column.to_pylist()], pa.float64())
        kind = "number"
    if kind in ("number", "empty"):
        numbers = values.typed_numbers(column) if kind == "number" else np.full(len(column), np.nan)
        is_bad = np.abs(numbers) > _LARGEST
    else:
        column = values.cells(values.printable(values.plain(column)))
        numbers = values.parse(column, "number", Reading())
        is_bad = column.is_valid().to_numpy(zero_copy_only=False) & ~(np.abs(numbers) <= _LARGEST)
    if is_bad.any():
        raise InputError(
            f"The predictions hold {column[int(is_bad.argmax())].as_py()!r} in row {first_row + is_bad.argmax():,}, "
            "and the label is a quantity. Give finite numbers in its units."
        )
    return numbers

"""Read a user's probabilities for sets of labels, which have a column for each label and need not sum to 1."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError, counted, quoted
from ..probabilities import ClassColumns, cut_by_chunk, in_class_order, matched_names, read_numbers, value_columns
from ..readers.source import Part, Source


def label_columns(source: Source, names: list[str] | None, labels: list[Any]) -> ClassColumns:
    """Named columns match labels by name, and others in the labels' order."""
    columns = value_columns(source)
    width = sum(source.widths.get(name, 1) for name in columns)
    if names is not None and width == len(columns) and names[0] in ("", "Unnamed: 0"):
        # pandas writes its index first.
        columns, names, width = columns[1:], names[1:], width - 1
    order: list[Any] = list(range(width))
    if names and width == len(columns) and names != list(map(str, order)):
        order = matched_names(names, labels)
    if len(order) != len(labels) or set(order) != set(range(len(labels))):
        raise InputError(
            f"The predictions have {counted(width, 'column')}{f' ({quoted(names)})' if names else ''}, and the sets "
            f"have {counted(len(labels), 'label')}: {quoted(labels)}. Give a column of probabilities for each label, "
            "under its name or in that order."
        )
    return ClassColumns(columns, order, len(labels))


def labels_by_chunk(
    columns: ClassColumns, rows: range, parts: Sequence[Part], chunk_rows: int
) -> Iterator[tuple[int, slice, np.ndarray]]:
    """A chunk's number, some rows within it, and their (rows, labels) probabilities. A row without any is NaN."""

    def convert(batch: pa.Table, row: int) -> np.ndarray:
        return in_class_order(read_numbers(batch, columns, row), columns, row)

    return cut_by_chunk(columns.names, convert, rows, parts, chunk_rows)

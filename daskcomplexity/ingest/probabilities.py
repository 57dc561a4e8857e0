"""Read a user's class probabilities, which have a row for each of the table's, and match their columns to classes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ..engine.executor import Executor, groups
from ..errors import InputError, counted, quoted
from ..settings import Reading
from . import vectors
from .conversion import Wanted
from .labels import as_stored
from .readers import open_source
from .readers.source import Part, Source

# Probabilities that were rounded to two decimals may miss a sum of 1 by this much, and by this for each class.
_SUM_TOLERANCE, _TOLERANCE_PER_CLASS, _MOST_TOLERANCE = 0.01, 0.005, 0.1
COLUMN_NAMES = ("prediction", "predictions", "predicted", "y_pred", "pred")
"""Among several columns, one of these holds predictions."""
_MISSING = ("", "nan", "na", "null")


class ClassColumns(NamedTuple):
    """Where each class's probability is. It is small to send to a task."""

    names: list[str]
    """The source's columns. One of them may hold a list for each row."""
    class_of: list[int]
    """For each value in a row, its class. Of two classes, one may be left out."""
    classes: int


class Share(NamedTuple):
    """The parts that one task reads, and the table's rows that they hold. A header is row −1."""

    rows: range
    parts: Sequence[Any]


def open_probabilities(data: Any) -> Source:
    """A file's first line is read as a row, since a header such as "0,1" looks like one."""
    try:
        return open_source(data, Reading(header=False))
    except InputError as error:
        raise InputError(f"The probabilities cannot be read. {error}") from None


def value_columns(source: Source) -> list[str]:
    return [name for name in source.names if name not in source.index]


def wanted_of(source: Source) -> Wanted:
    """For the fingerprint, and for a copy of Dask's parts."""
    return Wanted([], set(), value_columns(source), None, source.untyped, Reading())


def first_line(source: Source) -> list[str]:
    """The cells of a text file's first line."""
    batch = next(source.parts[0](value_columns(source)))
    return [(column[0].as_py() or "").strip() for column in batch.columns]


def require_row_for_row(found: int, rows: int) -> None:
    if found != rows:
        raise InputError(
            f"The probabilities have {counted(found, 'row')}, and the table has {rows:,}. Give a row for each of the "
            "table's, in its order, with a column for each class or a single one for a quantity."
        )


def share_out(executor: Executor, source: Source, rows: int, most_tasks: int) -> tuple[list[Share], list[str] | None]:
    """Each task's share of the source, and the columns' names if they have any."""
    shares, names = share_rows(executor, source, rows, most_tasks, _is_probability)
    require_row_for_row(shares[-1].rows.stop, rows)
    return shares, names


def share_rows(
    executor: Executor, source: Source, rows: int, most_tasks: int, is_value: Callable[[Any], bool]
) -> tuple[list[Share], list[str] | None]:
    """The same, with no check of their number. A first line is a header if it is one too many, or holds no values."""
    columns = value_columns(source)
    if source.parts and isinstance(source.parts[0], Delayed):
        # A Dask part is in memory as a whole, and so has a task to itself.
        by_task = [[part] for part in source.parts]
    else:
        by_task = [source.parts[run.start : run.stop] for run in groups(len(source.parts) or 1, most_tasks)]
    sizes = executor.run("probabilities.count", [(_count, columns[:1], *parts) for parts in by_task])
    names, first_row = columns if source.named else None, 0
    if source.untyped and not source.named and sum(sizes):
        line = first_line(source)
        if sum(sizes) == rows + 1 or not all(map(is_value, line)):
            names, first_row = line, -1
    edges = list(accumulate(sizes, initial=first_row))
    return [Share(range(start, stop), parts) for start, stop, parts in zip(edges, edges[1:], by_task)], names


def class_columns(source: Source, names: list[str] | None, classes: list[Any], lone_column: bool) -> ClassColumns:
    """Named columns match classes by name, and others in the classes' order.

    With `lone_column`, a single column whose name is no class holds the probability of the second of two.
    """
    columns = value_columns(source)
    width = sum(source.widths.get(name, 1) for name in columns)
    if width != len(columns):
        names = None
    elif names is not None and len(names) > 1 and names[0] in ("", "Unnamed: 0"):
        # pandas writes its index first.
        columns, names, width = columns[1:], names[1:], width - 1
    # A frame that was made from an array has its positions for names, and so has a file that was saved from it.
    positions = names == [str(position) for position in range(width)]
    matched = matched_names(names, classes) if names else []
    class_of = [code for code in matched if code is not None]
    one_of_two = width == 1 and len(classes) == 2 and not positions
    if len(set(class_of)) == width and (width == len(classes) or one_of_two):
        return ClassColumns(columns, class_of, len(classes))
    if width == 1 and len(classes) == 2 and lone_column:
        return ClassColumns(columns, [1], 2)
    if names and not positions:
        raise InputError(_mismatch(names, matched, classes))
    if width != len(classes):
        raise InputError(
            f"The probabilities have {counted(width, 'column')}, and the label has {len(classes):,} classes: "
            f"{quoted(classes)}. Give a column for each class, in that order, as predict_proba does."
        )
    return ClassColumns(columns, list(range(width)), width)


def by_chunk(
    columns: ClassColumns, rows: range, parts: Sequence[Part], chunk_rows: int
) -> Iterator[tuple[int, slice, np.ndarray]]:
    """A chunk's number, some rows within it, and their (rows, classes) probabilities. A row without any is NaN."""

    def convert(batch: pa.Table, row: int) -> np.ndarray:
        return _checked(read_numbers(batch, columns, row), columns, row)

    return cut_by_chunk(columns.names, convert, rows, parts, chunk_rows)


def cut_by_chunk(
    names: list[str],
    convert: Callable[[pa.Table, int], np.ndarray],
    rows: range,
    parts: Sequence[Part],
    chunk_rows: int,
) -> Iterator[tuple[int, slice, np.ndarray]]:
    """What convert(batch, its first row) makes of the named columns, cut at the edges of the table's chunks."""
    row = rows.start
    for batch in (batch for part in parts for batch in part(names)):
        if row < 0 < len(batch):
            batch, row = batch.slice(1), 0
        if row + len(batch) > rows.stop:
            break
        p = convert(batch, row)
        while len(p):
            chunk, start = divmod(row, chunk_rows)
            in_chunk, p = np.split(p, [chunk_rows - start])
            yield chunk, slice(start, start + len(in_chunk)), in_chunk
            row += len(in_chunk)
    else:
        if row == rows.stop:
            return
    raise InputError("The predictions changed in number while they were read. Save them to a file, and give that.")


def holds_fractions(column: str, part: Part) -> bool:
    """Whether a column begins with numbers between 0 and 1, as no classes do."""
    cells = next(part([column]), pa.table({column: []}))[column][:1000].to_pylist()
    return any(isinstance(cell, float | str) and _is_probability(cell) and 0 < _number(cell) < 1 for cell in cells)


def _count(columns: list[str], *parts: Part) -> int:
    return sum(len(batch) for part in parts for batch in part(columns))


def _number(cell: Any) -> float:
    return np.nan if cell is None or str(cell).strip().lower() in _MISSING else float(cell)


def is_number(cell: Any) -> bool:
    """Or a mark of a missing one."""
    try:
        _number(cell)
    except (TypeError, ValueError):
        return False
    return True


def _is_probability(cell: Any) -> bool:
    return is_number(cell) and not abs(_number(cell) - 0.5) > 0.5


def matched_names(names: list[str], classes: list[Any]) -> list[int | None]:
    """Each name's class, or None. Names may share a start, as "p_yes" and "p_no" do."""
    position = {label: code for code, label in enumerate(classes)}

    def without(prefix: int) -> list[int | None]:
        plain = [name[prefix:] if name[prefix:] in position else name[prefix:].removesuffix(".0") for name in names]
        return [position.get(label) for label in as_stored(plain, classes)]

    prefixes = [end + 1 for end, letter in enumerate(commonprefix(names)) if not letter.isalnum()]
    return min((without(prefix) for prefix in (0, *prefixes)), key=lambda matched: matched.count(None))


def _mismatch(names: list[str], matched: list[int | None], classes: list[Any]) -> str:
    faults = []
    if unknown := [name for name, code in zip(names, matched) if code is None]:
        faults.append(f"have columns that are no class: {quoted(unknown)}")
    if lacking := [classes[code] for code in sorted(set(range(len(classes))).difference(matched))]:
        faults.append(f"have no column for {quoted(lacking)}")
    return (
        f"The probabilities {', and '.join(faults) or f'name a class twice among {quoted(names)}'}. Name one column "
        f"after each of the classes {quoted(classes)}, or give an array with its columns in that order."
    )


def read_numbers(batch: pa.Table, columns: ClassColumns, first_row: int) -> np.ndarray:
    """(rows, values) float64, with NaN for what is missing."""
    if len(columns.names) < len(columns.class_of):
        return _from_lists(batch[columns.names[0]].combine_chunks(), len(columns.class_of), first_row)
    numbers = np.empty((len(batch), len(columns.names)))
    for position, name in enumerate(columns.names):
        try:
            numbers[:, position] = pc.cast(batch[name], pa.float64()).to_numpy()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = batch[name].to_pylist()
            if (bad := next((k for k, cell in enumerate(cells) if not _is_probability(cell)), None)) is not None:
                raise _not_a_probability(cells[bad], first_row + bad) from None
            numbers[:, position] = list(map(_number, cells))
    return numbers


def _from_lists(column: pa.Array, width: int, first_row: int) -> np.ndarray:
    lists = vectors.as_lists(column)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if (odd := np.flatnonzero((lengths != width) & (lengths > 0))).size:
        raise InputError(
            f"Row {first_row + odd[0]:,} has {lengths[odd[0]]:,} probabilities, and the label has {width:,} classes. "
            "Give one for each class."
        )
    numbers = np.full((len(lists), width), np.nan)
    numbers[lengths > 0] = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
    return numbers


def _not_a_probability(value: Any, row: int) -> InputError:
    return InputError(
        f"The probabilities hold {value!r} in row {row:,}. Give numbers from 0 to 1, as predict_proba does, and not "
        "classes, scores or logits."
    )


def in_class_order(numbers: np.ndarray, columns: ClassColumns, first_row: int) -> np.ndarray:
    """Each must be a probability, unless its whole row is missing."""
    missing = np.isnan(numbers)
    bad = (np.abs(numbers - 0.5) > 0.5 + 1e-6) | (missing & ~missing.all(axis=1, keepdims=True))
    if bad.any():
        row, position = np.argwhere(bad)[0]
        raise _not_a_probability(float(numbers[row, position]), first_row + row)
    p = np.empty((len(numbers), columns.classes))
    p[:, columns.class_of] = numbers.clip(0, 1)
    return p


def _checked(numbers: np.ndarray, columns: ClassColumns, first_row: int) -> np.ndarray:
    """In the classes' order, and scaled to sum to exactly 1."""
    p = in_class_order(numbers, columns, first_row)
    if len(columns.class_of) == 1:
        p[:, 1 - columns.class_of[0]] = 1 - p[:, columns.class_of[0]]
    sums = p.sum(axis=1, keepdims=True)
    tolerance = min(_SUM_TOLERANCE + _TOLERANCE_PER_CLASS * columns.classes, _MOST_TOLERANCE)
    if (off := np.flatnonzero(np.abs(sums - 1) > tolerance)).size:
        raise InputError(
            f"The probabilities of row {first_row + off[0]:,} sum to {sums[off[0], 0]:.3g}. Give a column for each "
            "class, so that each row sums to 1."
        )
    return p / sums


def require_for_labelled(p: np.ndarray, labelled: np.ndarray, first_row: int) -> None:
    if (lacking := np.flatnonzero(labelled & np.isnan(p[:, 0]))).size:
        raise InputError(f"Row {first_row + lacking[0]:,} has a label but no probabilities. Predict every such row.")

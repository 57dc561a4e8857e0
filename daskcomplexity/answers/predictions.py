"""A user's predicted classes or probabilities, read on the workers and set beside the rows that they belong to."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from .. import limits
from ..engine.executor import Executor, groups
from ..errors import InputError, quoted
from ..ingest import probabilities, values
from ..ingest.labels import as_stored, label_values
from ..ingest.readers import open_source
from ..ingest.readers.source import Part, Source
from ..settings import Reading
from ..storage.table import Table
from ..storage.target import NO_LABEL, Target
from ..storage.view import StoredRun

T = TypeVar("T")


class Batch(NamedTuple):
    """Predictions for some neighbouring rows of one chunk."""

    chunk: int
    within: slice
    codes: np.ndarray
    """Positions in the table's classes and then in `unknown`, and NO_LABEL where there is no prediction."""
    unknown: list[Any]
    """The predicted classes that the table lacks, as far as this task has met them."""
    p: np.ndarray | None = None
    """(rows, classes), where probabilities were given. `codes` then holds the likeliest classes."""


class _Column(NamedTuple):
    name: str
    untyped: bool


def over_predictions(
    executor: Executor, stored: StoredRun, y_pred: Any, function: Callable[[Iterator[Batch]], T]
) -> list[T]:
    """function(batches) in tasks that each take some predictions. A first pass finds each task's first row."""
    rows, source = stored.table.rows, open_source(y_pred, Reading(header=False))
    if _holds_probabilities(executor, source):
        return _raising(executor.run("evaluate", _probability_jobs(executor, stored, source, function)))
    may_have_header = source.untyped and not source.named
    sizes = None if may_have_header and source.names[1:] else _sizes(executor, stored, source, y_pred)
    # A lone column of text cannot show that it has a header, but the row count can.
    if sizes is None or (may_have_header and sum(sizes) > rows):
        source = open_source(y_pred, Reading(header=True))
        sizes = _sizes(executor, stored, source, y_pred)
    if sum(sizes) != rows:
        raise InputError(f"There are {sum(sizes):,} predictions for {rows:,} rows. Give one for each row, in order.")
    spans = [range(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes))]
    jobs = [
        (_apply, function, _batches, stored, _column(source), span, *parts)
        for span, parts in zip(spans, _parts_by_task(stored, source))
    ]
    return _raising(executor.run("evaluate", jobs))


def _raising(outcomes: list[Any]) -> list[Any]:
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            raise outcome
    return outcomes


def _holds_probabilities(executor: Executor, source: Source) -> bool:
    """Several columns do, unless one is named as the predictions. A single one does if it holds lists or fractions."""
    names = probabilities.value_columns(source)
    if len(names) > 1:
        if source.untyped and not source.named:
            names = probabilities.first_line(source)
        return not any(name.lower() in probabilities.COLUMN_NAMES for name in names)
    if source.widths or not source.parts:
        return bool(source.widths)
    return executor.run("evaluate.peek", [(probabilities.holds_fractions, names[0], source.parts[0])])[0]


def _probability_jobs(
    executor: Executor, stored: StoredRun, source: Source, function: Callable[[Iterator[Batch]], Any]
) -> list[tuple[Any, ...]]:
    shares, names = probabilities.share_out(executor, source, stored.table.rows, len(stored.table.chunks))
    try:
        columns = probabilities.class_columns(source, names, stored.target.classes, lone_column=True)
    except InputError as error:
        raise InputError(f'{error} For predicted classes, keep one column, or name it "prediction".') from None
    return [(_apply, function, _probability_batches, stored, columns, share.rows, *share.parts) for share in shares]


def _probability_batches(
    stored: StoredRun, columns: probabilities.ClassColumns, rows: range, parts: Sequence[Part]
) -> Iterator[Batch]:
    for chunk, within, p in probabilities.by_chunk(columns, rows, parts, stored.table.chunk_rows):
        yield Batch(chunk, within, np.where(np.isnan(p[:, 0]), NO_LABEL, p.argmax(axis=1)), [], p)


def _column(source: Source) -> _Column:
    names = [name for name in source.names if name not in source.index]
    chosen = names if len(names) == 1 else [name for name in names if name.lower() in probabilities.COLUMN_NAMES]
    if len(chosen) != 1:
        raise InputError(f'The predictions have the columns {quoted(names)}. Keep one, or name it "prediction".')
    return _Column(chosen[0], source.untyped)


def _parts_by_task(stored: StoredRun, source: Source) -> list[Sequence[Any]]:
    """The parts of each task. A Dask part is in memory as a whole, and so has a task to itself."""
    if not source.parts or isinstance(source.parts[0], Delayed):
        return [[part] for part in source.parts]
    return [source.parts[run.start : run.stop] for run in groups(len(source.parts), len(stored.table.chunks))]


def _sizes(executor: Executor, stored: StoredRun, source: Source, y_pred: Any) -> list[int]:
    column = _column(source)
    if isinstance(y_pred, da.Array) and source.rows is not None:
        return list(y_pred.chunks[0])
    return executor.run("evaluate.count", [(_count, column, *parts) for parts in _parts_by_task(stored, source)])


def _count(column: _Column, *parts: Part) -> int:
    return sum(len(batch) for part in parts for batch in part([column.name]))


def _apply(
    function: Callable[[Iterator[Batch]], T],
    read: Callable[..., Iterator[Batch]],
    stored: StoredRun,
    columns: Any,
    rows: range,
    *parts: Part,
) -> T | InputError:
    """Bad input is returned, so that Dask neither logs it nor tries again, and the earliest row is the one named."""
    try:
        return function(read(stored, columns, rows, parts))
    except InputError as error:
        return error


def _batches(stored: StoredRun, column: _Column, rows: range, parts: Sequence[Part]) -> Iterator[Batch]:
    table, target = stored.table, stored.target
    known, row = {label: code for code, label in enumerate(target.classes)}, rows.start
    changed = InputError("The predictions changed in number while they were read. Save them to a file, and give that.")
    for batch in (batch for part in parts for batch in part([column.name])):
        codes = _codes(batch[column.name].combine_chunks(), column.untyped, table, target, known)
        if row + len(codes) > rows.stop:
            raise changed
        unknown = list(known)[len(target.classes) :]
        while len(codes):
            chunk, start = divmod(row, table.chunk_rows)
            in_chunk, codes = np.split(codes, [table.chunk_rows - start])
            yield Batch(chunk, slice(start, start + len(in_chunk)), in_chunk, unknown)
            row += len(in_chunk)
    if row != rows.stop:
        raise changed


def _codes(column: pa.Array, untyped: bool, table: Table, target: Target, known: dict[Any, int]) -> np.ndarray:
    """Class codes. A class that the data lacks is added to `known`, with a code of its own."""
    encoded = pc.dictionary_encode(values.plain(values.as_text(column, Reading(na_values=()), untyped)))
    spellings, kind = encoded.dictionary.to_pylist(), values.kind_of(values.plain(column), "predictions")
    try:
        labels = spellings if isinstance(target.classes[0], str) else label_values("", spellings, {kind}, untyped)
    except InputError:
        raise InputError("The predictions are not whole numbers. Give classes, or each class's probability.") from None
    lookup = [known.setdefault(label, len(known)) for label in as_stored(labels, target.classes, table.keep_spellings)]
    if len(known) > len(target.classes) + limits.CLASSES:
        raise InputError("The predictions have too many distinct values. Give classes, or each class's probability.")
    return np.array([*lookup, NO_LABEL])[encoded.indices.fill_null(-1).to_numpy()]

"""Copy the source into the store's own chunks.

The rows are read once, into pieces. What each column is gets decided from all of them, so a type that changes late is
treated like one that changes early.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .. import limits
from ..engine.executor import Executor, groups
from ..engine.run import Run
from ..engine.step import Task
from ..errors import InputError, Notice, counted
from ..settings import Reading
from ..storage.store import Store
from ..storage.table import Table, load_levels, load_table
from ..storage.target import Target
from . import dates, kinds, vectors
from .chunks import SPELLINGS, read_with_text, write_chunk
from .conversion import LABEL
from .pieces import Pieces, inputs, write_pieces
from .readers.source import require_few_columns, require_few_rows
from .selection import Selection, require_same_length

_MOST_WARNINGS = 5


def ingest(
    executor: Executor, run: Run, selection: Selection, chunking: str, take_store: Callable[[], None]
) -> dict[str, int]:
    """Returns the number of missing values in each column that has any. The store is taken once the input is sound."""
    missing = executor.once(run.store, "ingest", lambda: _ingest(executor, run, selection, chunking, take_store))
    if load_table(run.store).chunks[1:]:
        executor.discard(run.store, *(f"ingest.source.{chunking}.{axis}" for axis in "xy"))
    return missing


def _ingest(executor: Executor, run: Run, selection: Selection, chunking: str, take_store: Callable[[], None]) -> Any:
    store, step = replace(run.store, taken=False), f"ingest.source.{chunking}"
    written = [write_pieces(executor, store, f"{step}.{axis}", *one) for axis, one in zip("xy", inputs(selection))]
    pieces, label_pieces = written[0], written[-1]
    require_same_length(pieces.rows, label_pieces.rows)
    if not pieces.rows:
        raise InputError("The data has no rows. Give a table with at least two.")
    require_few_rows(pieces.rows)

    reading = selection.reading
    features, warnings = _decide_features(run, selection, pieces)
    nominal = {f"f{k}": column for k, column in enumerate(features) if column["kind"] == "nominal"}
    names = {key: column["name"] for key, column in nominal.items()}
    found = _count_levels(executor, store, f"{step}.levels", pieces, names, reading) if nominal else {}
    levels = _extended(
        load_levels(run.reference) if run.scoring else [[]] * len(nominal), [found[key] for key in nominal]
    )
    for column, own in zip(nominal.values(), levels):
        column["levels"] = len(own)
        warnings += kinds.lookalikes(own, f'"{column["name"]}" values')
    if len(warnings) > _MOST_WARNINGS + 1:
        warnings[_MOST_WARNINGS:] = [
            Notice("more_columns", f"{len(warnings) - _MOST_WARNINGS:,} more columns are like these.")
        ]
    labels: dict[str, int] = {}
    if selection.label is not None:
        labels = _count_levels(executor, store, f"{step}.labels", label_pieces, {LABEL: selection.label_name}, reading)[
            LABEL
        ]
    classes, class_rows, codes = _decide_classes(run, selection, label_pieces, labels)
    warnings = [*kinds.lookalikes(classes, "labels"), *warnings, *selection.source.warnings]
    width = sum(column.get("width", 1) for column in features)
    require_few_columns(width)
    if selection.source.sparse:
        warnings.append(made_dense(pieces.rows, width))

    table = Table(
        rows=pieces.rows,
        chunk_rows=run.layout.chunk_rows(width, run.settings.scores_per_row),
        label=selection.label_name if selection.label is not None else load_table(run.reference).label,
        classes=classes,
        class_rows=class_rows,
        features=features,
        carried=[_carried_column(k, column, pieces) for k, column in enumerate(selection.carried)],
        left_out=selection.left_out,
        notes=selection.source.notes,
        warnings=[warning.text for warning in warnings],
        warning_codes=[warning.code for warning in warnings],
        group=selection.group,
    )
    take_store()
    store = run.store
    table.save(store, levels)
    Target(table.label, classes, class_rows).save(store, table.rows, table.chunk_rows)
    store.work.write_json(SPELLINGS, dict(zip(labels, codes.tolist())))
    spans = [(pieces.covering(table.span(chunk)), label_pieces.covering(table.span(chunk))) for chunk in table.chunks]
    jobs = [(selection.reading, chunk, *spans[chunk]) for chunk in table.chunks]
    return sum(map(Counter, executor.step(store, "ingest.chunks", write_chunk, jobs)), Counter())


def made_dense(rows: int, columns: int) -> Notice:
    return Notice(
        "sparse_input",
        f"The input is sparse, and is made dense: {counted(rows, 'row')} of {counted(columns, 'column')} are "
        f"{8 * rows * columns / 1e6:,.1f} MB before compression, and each zero costs time. If the columns are many, "
        "reduce them first, such as with scikit-learn's TruncatedSVD.",
    )


def _decide_features(run: Run, selection: Selection, pieces: Pieces) -> tuple[list[dict[str, Any]], list[Notice]]:
    source = selection.source
    declared = dict.fromkeys(source.numeric, "number") | dict.fromkeys(selection.nominal, "nominal")
    kinds.refuse_second_header(list(pieces.evidence.values()))
    features, warnings = [], []
    for k, name in enumerate(selection.features):
        stored: dict[str, Any] = (
            load_table(run.reference).features[k] if run.scoring else {"name": name, "kind": declared.get(name)}
        )
        seen, order = dates.settle(pieces.evidence[f"f{k}"], stored.get("order"))
        from_text = source.untyped or (source.dates_as_text and set(seen) == {"date"})
        kind, warning = kinds.feature_kind(name, seen, from_text, stored["kind"], selection.reading)
        features.append({"name": stored["name"], "kind": kind})
        if kind == "date" and order:
            features[-1]["order"] = order
        if kind == "vector":
            features[-1]["width"] = vectors.width_of(name, seen, stored.get("width"))
        warnings += [warning] if warning else []
    return features, warnings


def _extended(known: Sequence[Any], found: list[dict[str, int]]) -> list[list[str]]:
    """New levels follow the stored ones, so that a code means the same in scored rows as in the stored rows."""
    return [[*old, *sorted(set(new).difference(old))] for old, new in zip(known, found)]


def _decide_classes(
    run: Run, selection: Selection, pieces: Pieces, spellings: dict[str, int]
) -> tuple[list[Any], list[int], np.ndarray]:
    name, untyped = selection.label_name, (selection.labels or selection.source).untyped
    labels = kinds.label_values(
        name, list(spellings), set(pieces.evidence.get(LABEL, ())), untyped, selection.reading.decimal
    )
    stored = load_table(run.reference).classes if run.scoring else []
    labels = kinds.as_stored(labels, stored)
    classes = [*stored, *sorted(set(labels).difference(stored), key=lambda label: (isinstance(label, str), label))]
    if not run.scoring:
        kinds.check_classes(name, classes, sum(spellings.values()))
    position = {label: code for code, label in enumerate(classes)}
    codes = np.array([position[label] for label in labels], np.int32)
    return classes, np.bincount(codes, list(spellings.values()), len(classes)).astype(int).tolist(), codes


def _carried_column(number: int, column: dict[str, Any], pieces: Pieces) -> dict[str, Any]:
    types = list(pieces.evidence[f"c{number}"])
    array = "table/id" if column["role"] == "id" else f"table/index_{number}"
    return {"array": array, "name": column["name"], "role": column["role"], "type": "text" if types[1:] else types[0]}


def _count_levels(
    executor: Executor, store: Store, step: str, pieces: Pieces, names: dict[str, str], reading: Reading
) -> dict[str, Any]:
    hints = {key: kinds.level_hint(pieces.evidence[key]) for key in names}
    jobs = [([pieces.names[piece] for piece in group], names, hints, reading) for group in groups(len(pieces.names))]
    executor.step(store, step, _levels_in, jobs)
    totals: dict[str, Counter[str]] = {key: Counter() for key in names}
    for number in range(len(jobs)):
        for key, counts in store.work.read_json(f"{step}/{number}").items():
            totals[key].update(counts)
        _check_levels(totals, names, hints)
    return totals


def _levels_in(task: Task, pieces: list[str], names: dict[str, str], hints: dict[str, str], reading: Reading) -> None:
    totals: dict[str, Counter[str]] = {key: Counter() for key in names}
    for piece in pieces:
        batch = read_with_text(task.store, piece, list(names), reading)
        for key in names:
            if batch[key].null_count < len(batch):
                counts = pc.value_counts(batch[key].drop_null())
                totals[key].update(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist())))
        _check_levels(totals, names, hints)
    task.store.work.write_json(task.name, totals)


def _check_levels(totals: dict[str, Counter[str]], names: dict[str, str], hints: dict[str, str]) -> None:
    if LABEL in totals and len(totals[LABEL]) > limits.CLASSES:
        raise kinds.not_classes(names[LABEL], f"has more distinct values than the limit of {limits.CLASSES:,} classes")
    if sum(map(len, totals.values())) > limits.LEVELS:
        key = max(totals, key=lambda key: len(totals[key]))
        raise InputError(
            f'The nominal columns have over {counted(limits.LEVELS, "level")}, most of them in "{names[key]}". '
            + hints[key]
        )

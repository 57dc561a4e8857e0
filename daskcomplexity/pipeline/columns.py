"""Warnings about columns that cannot mean what we take them to, judged on the seeded sample."""

from collections.abc import Iterator

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..errors import Notice, quoted
from ..ingest.sketches import WORDS_OF_FREE_TEXT, word_count
from ..spaces.survey import load_sample, load_survey, sample_rate
from ..storage.table import MISSING_LEVEL, Rows, Table, load_levels, load_table, reference_rows
from ..storage.target import load_target
from .quantities import quantity_notices

_ROWS = 4000
_FEWEST_ROWS = 20


def check_columns(executor: Executor, run: Run) -> list[Notice]:
    return executor.step(run.store, "spaces.columns", _check, [(run,)])[0]


def _check(task: Task, run: Run) -> list[Notice]:
    table, target, found = load_table(task.store), load_target(task.store), load_survey(run)
    sample = load_sample(run, sample_rate(run.store, 1, _ROWS))
    if len(sample.row) < _FEWEST_ROWS:
        return []
    present = [*found.moments.present[: len(table.numeric)]]
    present += [found.moments.present[len(table.numeric) + span.start] for span in table.vector_spans]
    surveyed = reference_rows(task.store)
    present += [surveyed - rows[MISSING_LEVEL] for rows in found.level_rows]
    shares = {
        column["name"]: rows / surveyed for column, rows in zip(table.numeric + table.vectors + table.nominal, present)
    }
    return [
        *_unsuited_columns(run, table, sample),
        *_mostly_missing(shares),
        *(quantity_notices(target, sample) if task.store.header()["reading"].get("task", "auto") == "auto" else ()),
    ]


def _unsuited_columns(run: Run, table: Table, sample: Rows) -> Iterator[Notice]:
    nominal = list(zip(table.nominal, sample.nominal.T))
    texts = [
        column["name"]
        for (column, codes), levels in zip(nominal, load_levels(run.store))
        if _is_free_text(codes, levels)
    ]
    columns = [*zip(table.numeric, sample.numeric.T), *(pair for pair in nominal if pair[0]["name"] not in texts)]
    if texts:
        yield Notice(
            "free_text",
            f"Column {quoted(texts)} looks like free text, but is read as categories, so what the words say is lost. "
            "Name it with --text (text=), or leave it out with --drop.",
        )
    if ids := [column["name"] for column, values in columns if _is_row_id(table, column, values)]:
        yield Notice(
            "row_id",
            f"Column {quoted(ids)} looks like a row id, yet is used as a feature. Give it as --id, or --drop it. "
            "If its spelling matters, name it with --text.",
        )
    if copies := [column["name"] for column, values in columns if _copies(values, sample.label)]:
        yield Notice(
            "copies_label",
            f"Column {quoted(copies)} copies the label, so the problem looks easier than it is. "
            "Leave it out with --drop.",
        )


def _is_free_text(codes: np.ndarray, levels: np.ndarray) -> bool:
    """Mostly distinct values of several words."""
    present = codes[codes != MISSING_LEVEL]
    if len(present) < _FEWEST_ROWS or 2 * len(np.unique(present)) <= len(present):
        return False
    return bool(np.mean([word_count(text) for text in levels[present[:200] - 1]]) >= WORDS_OF_FREE_TEXT)


def _is_row_id(table: Table, column: dict[str, str | int], values: np.ndarray) -> bool:
    if column["kind"] == "nominal":
        return int(column["levels"]) > 0.9 * table.rows
    if column["kind"] != "number" or (values != np.rint(values)).any() or len(np.unique(values)) < len(values):
        return False
    return bool(np.ptp(values) < 2 * table.rows or (np.diff(values) > 0).all())


def _copies(values: np.ndarray, labels: np.ndarray) -> bool:
    distinct, codes = np.unique(values, return_inverse=True)
    classes = len(np.unique(labels))
    return 1 < classes == len(distinct) <= len(labels) // 2 and len(np.unique(labels * classes + codes)) == classes


def _mostly_missing(present: dict[str, float]) -> Iterator[Notice]:
    if names := sorted((name for name, share in present.items() if share < 0.5), key=present.__getitem__):
        at_most = "up to " if len(names) > 1 else ""
        yield Notice(
            "mostly_missing",
            f"Column {quoted(names)} is mostly missing ({at_most}{1 - present[names[0]]:.0%} of "
            "rows). Distances take a missing number as its column's mean, and a missing level as one more level, so "
            "those rows look alike. Check how it was read, or leave it out with --drop.",
        )

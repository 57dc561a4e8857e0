"""Each slice's figures, from one pass over all rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...storage.target import NO_LABEL
from ...storage.view import StoredRun
from ..sampling import chunk_groups
from .tree import Rule, Rules, fit_rules, in_words, slice_of

SURE = 0.9
_CLASSES_IN_MIX = 10
_COLUMNS = ["rule", "rows", "share", "ambiguity", "class_mix", "accuracy", "baseline_accuracy"]


class Slice(NamedTuple):
    """The rows that meet a rule. The figures that need labels are None where none of them has one."""

    rule: str
    rows: int
    share: float
    ambiguity: float
    """The mean over the rows that the rules were not fitted on."""
    class_mix: dict[Any, float]
    """The shares of its largest classes, largest first."""
    accuracy: float | None
    """The accuracy of `suggested`."""
    baseline_accuracy: float | None
    """The accuracy of always guessing the table's largest class."""
    class_rows: np.ndarray
    """(classes,)"""
    conditions: Rule


class Slicing(NamedTuple):
    slices: list[Slice]
    """Most ambiguous first."""
    note: str | None
    """Why there are no slices, if there are none."""
    sure_rows: int
    """The rows whose `confidence` is at least SURE."""
    sure_accuracy: float | None


class _Totals(NamedTuple):
    """Each array's first axis is the slices, and then the sure rows."""

    rows: np.ndarray
    right: np.ndarray
    held_out: np.ndarray
    ambiguity: np.ndarray
    class_rows: np.ndarray


def find_slices(executor: Executor, stored: StoredRun) -> Slicing:
    stored.require("model", "slices")
    stored.check_unchanged()
    target = stored.target
    table, fitted = stored.table, fit_rules(executor, stored)
    jobs = [(_totals_of, stored, fitted, group) for group in chunk_groups(stored, 10 * len(target.classes))]
    totals = _Totals(*(np.sum(parts, axis=0) for parts in zip(*executor.run("slices", jobs))))
    labelled, largest = totals.class_rows.sum(axis=1), int(np.argmax(target.class_rows))

    def share(count: int, k: int) -> float | None:
        return float(count / labelled[k]) if labelled[k] else None

    slices = []
    for k, (rule, class_rows) in enumerate(zip(fitted.rules, totals.class_rows)):
        order = np.argsort(-class_rows, kind="stable")[: min(_CLASSES_IN_MIX, np.count_nonzero(class_rows))]
        mix = {target.classes[code]: float(class_rows[code] / labelled[k]) for code in order}
        rows, ambiguity = int(totals.rows[k]), float(totals.ambiguity[k] / totals.held_out[k])
        accuracies = share(totals.right[k], k), share(class_rows[largest], k)
        slices.append(Slice(in_words(rule), rows, rows / table.rows, ambiguity, mix, *accuracies, class_rows, rule))
    slices.sort(key=lambda found: -found.ambiguity)
    return Slicing(slices, None if slices else why_none(stored), int(totals.rows[-1]), share(totals.right[-1], -1))


def slice_frame(slicing: Slicing) -> pd.DataFrame:
    frame = pd.DataFrame([found[: len(_COLUMNS)] for found in slicing.slices], columns=_COLUMNS)
    frame = frame.astype({"rows": int} | dict.fromkeys(("share", "ambiguity", "accuracy", "baseline_accuracy"), float))
    frame.attrs = {"note": slicing.note}
    return frame


def why_none(stored: StoredRun, unlike: str = "more or less ambiguous") -> str:
    if not stored.table.numeric and not stored.table.nominal:
        if stored.table.texts:
            return "Slices are rules over numbers and categories, and the table has none. Text makes no such rule."
        if stored.table.sparse:
            return "Slices are rules over plain columns, and the table has only sparse ones."
        return "The table has only vectors, whose coordinates make no rule that a person could read."
    if stored.table.rows < 100:
        return "There are too few rows to fit a rule on some and confirm it on others."
    return f"No short rule over the columns sets apart rows that are clearly {unlike} than the rest."


def _totals_of(stored: StoredRun, fitted: Rules, chunks: range) -> _Totals:
    count, classes = max(len(fitted.rules), 1) + 1, len(stored.target.classes)
    rows, right, held_out_rows = np.zeros((3, count), np.int64)
    totals = _Totals(rows, right, held_out_rows, np.zeros(count), np.zeros((count, classes), np.int64))
    for chunk in chunks:
        span = stored.table.span(chunk)
        label, suggested, confidence, ambiguity = (
            stored.read(name, span) for name in (stored.target.array, "suggested", "confidence", "ambiguity")
        )
        within = slice_of(fitted.rules, stored.rows(chunk)) if fitted.rules else np.zeros(len(label), np.int64)
        held_out = ~np.isin(np.arange(span.start, span.stop), fitted.fitted_rows) & ~np.isnan(ambiguity)
        labelled = label != NO_LABEL
        for k in range(count):
            member = within == k if k < count - 1 else confidence >= SURE
            totals.rows[k] += member.sum()
            totals.right[k] += (member & labelled & (suggested == label)).sum()
            totals.held_out[k] += (member & held_out).sum()
            totals.ambiguity[k] += ambiguity[member & held_out].sum(dtype=np.float64)
            totals.class_rows[k] += np.bincount(label[member & labelled], minlength=classes)
    return totals

"""A user's predictions of sets against our learner: overall, by label and by slice."""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...engine.reduction import Arrays, added
from ...errors import InputError, quoted
from ...ingest.label_sets.probabilities import label_columns, labels_by_chunk
from ...ingest.labels import as_stored
from ...ingest.probabilities import ClassColumns, open_probabilities, require_for_labelled, share_out
from ...ingest.readers.source import Part
from ...learning.folds import read_groups
from ...learning.label_sets.predictions import LABEL_P, read_label_p
from ...measures.model import tallies
from ...measures.model.batches import BATCHES, batch_of, jackknife_error
from ...measures.model.label_sets import figures
from ...measures.verdict import Verdict
from ...storage.label_sets import read_sets
from ...storage.target import NO_LABEL
from ...storage.view import StoredRun
from ..holdouts import Doubts
from ..slices.tree import Rule, slice_of
from .slices import SetSlicing, find_set_slices, match_counts, micro_f1

_SIDES = ("model", "learner")
_STANDARD_ERRORS, _LEAST_GAP = 3, 0.005
_MOST_RETURNED = 20_000
_OF_PROBABILITIES = ("auc", "auc_error", "average_precision", "baseline_average_precision")


def evaluate_sets(executor: Executor, stored: StoredRun, y_pred: Any, slicing: SetSlicing | None) -> dict[str, Any]:
    """docs/reference/evaluate.md describes the keys."""
    table, labels = stored.table, stored.target.labels[: stored.store.array(LABEL_P).shape[1]]
    source = open_probabilities(_as_matrix(y_pred, labels))
    # Each task returns a histogram for every label, so with many labels the tasks are few.
    shares, names = share_out(executor, source, table.rows, min(len(table.chunks), _MOST_RETURNED // 8 // len(labels)))
    slices = (slicing or find_set_slices(executor, stored)).slices
    tally = partial(_tally, stored, [part.conditions for part in slices], label_columns(source, names, labels))
    found = executor.run("evaluate", [(tally, share.rows, *share.parts) for share in shares])
    if refusal := next((part for part in found if isinstance(part, InputError)), None):
        raise refusal
    stored.check_unchanged()
    sums = reduce(added, filter(None, found))
    totals = {side: {key[1]: sums[key] for key in sums if key[0] == side} for side in _SIDES}
    ranks = bool(totals["model"]["fractions"])

    def shown(side: str, reached: dict[str, Any]) -> dict[str, Any]:
        """Answers of yes and no rank no rows."""
        return (
            reached if ranks or side == "learner" else reached | dict.fromkeys(reached.keys() & set(_OF_PROBABILITIES))
        )

    overall = {side: shown(side, figures.reached(totals[side], table.group is not None)) for side in _SIDES}
    lead = _lead(overall, totals, "auc" if ranks and overall["model"]["auc"] is not None else "micro_f1")
    return {
        "verdict": _standing(stored, overall, lead)._asdict(),
        "overall": overall["model"],
        "learner": overall["learner"],
        "lead": lead,
        "labels": [
            {"label": label, "rows": stored.target.label_rows[position]}
            | {side: shown(side, figures.predicted_figures(totals[side]["curves"][position])) for side in _SIDES}
            for position, label in enumerate(labels)
        ],
        "slices": [
            {"rule": part.rule, "rows": part.rows, "ambiguity": part.ambiguity}
            | {"micro_f1": micro_f1(totals["model"]["by_slice"][position]), "learner_micro_f1": part.micro_f1}
            for position, part in enumerate(slices)
        ],
    }


def _as_matrix(y_pred: Any, labels: list[Any]) -> Any:
    """Sets that are in memory as lists become a column for each label. Anything else is read as such columns."""
    if not isinstance(y_pred, list | tuple | pd.Series | np.ndarray) or getattr(y_pred, "ndim", 1) > 1:
        return y_pred
    rows = list(y_pred)
    if not rows or not all(isinstance(row, list | tuple | set | frozenset | np.ndarray) for row in rows):
        return y_pred
    if all(len(row) == len(labels) for row in rows) and not any(isinstance(item, str) for item in rows[0]):
        return y_pred
    items = list({item for row in rows for item in row})
    positions = {label: position for position, label in enumerate(labels)}
    position_of: dict[Any, Any] = {item: positions.get(label) for item, label in zip(items, as_stored(items, labels))}
    if unknown := sorted(str(item) for item, position in position_of.items() if position is None):
        raise InputError(
            f"The predictions hold labels that the table lacks: {quoted(unknown)}. It has {quoted(labels)}."
        )
    matrix = np.zeros((len(rows), len(labels)), np.uint8)
    for flags, row in zip(matrix, rows):
        flags[[position_of[item] for item in row]] = 1
    return matrix


def _tally(stored: StoredRun, rules: Sequence[Rule], columns: ClassColumns, rows: range, *parts: Part) -> Any:
    """Bad input is returned, so that Dask neither logs it nor tries again, and the earliest row is the one named."""
    store, shares, totals = stored.store, stored.target.label_shares[: columns.classes], None

    @lru_cache(maxsize=1)
    def read(chunk: int) -> tuple[np.ndarray, ...]:
        span, groups = stored.table.span(chunk), read_groups(store, chunk)
        in_slice = slice_of(rules, stored.rows(chunk)) if rules else np.zeros(span.stop - span.start, int)
        batch, members = batch_of(np.r_[span] if groups is None else groups), read_sets(store, span)[:, : len(shares)]
        return stored.labels(span) != NO_LABEL, read_label_p(store, span), members, batch, in_slice

    try:
        for chunk, within, p in labels_by_chunk(columns, rows, parts, stored.table.chunk_rows):
            labelled = read(chunk)[0][within]
            require_for_labelled(p, labelled, stored.table.span(chunk).start + within.start)
            ours, members, batch, in_slice = (values[within][labelled] for values in read(chunk)[1:])
            counts: dict[Any, Any] = {}
            for side, predicted in zip(_SIDES, (p[labelled], ours)):
                matches = match_counts(predicted, members)
                of_side = figures.tally(predicted, members, shares, batch) | {
                    "by_batch": _summed(matches, batch, BATCHES),
                    "by_slice": _summed(matches, in_slice, max(len(rules), 1)),
                    "fractions": np.count_nonzero(predicted % 1),
                }
                counts |= {(side, name): values for name, values in of_side.items()}
            totals = counts if totals is None else added(totals, counts)
    except InputError as error:
        return error
    return totals


def _summed(counts: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    return np.column_stack([np.bincount(places, column, size) for column in counts.T]).astype(np.int64)


def _lead(overall: dict[str, dict[str, Any]], totals: dict[str, Arrays], figure: str) -> dict[str, Any]:
    """The user's figure less ours. Both are taken on the same rows, which the jackknife allows for."""

    def gap(theirs: np.ndarray, ours: np.ndarray) -> float:
        first, second = (
            (tallies.auc(part).value if figure == "auc" else micro_f1(part)) or 0 for part in (theirs, ours)
        )
        return first - second

    by_batch = (totals[side]["curves_by_batch" if figure == "auc" else "by_batch"] for side in _SIDES)
    value = (overall["model"][figure] or 0) - (overall["learner"][figure] or 0)
    return {"figure": figure, "value": value, "error": jackknife_error(gap, *by_batch)}


def _standing(stored: StoredRun, overall: dict[str, dict[str, Any]], lead: dict[str, Any]) -> Verdict:
    theirs, ours = (overall[side][lead["figure"]] or 0 for side in _SIDES)
    name = "mean ROC AUC" if lead["figure"] == "auc" else "micro F1"
    other = "the probabilities that the run was given" if stored.settings.probabilities else "our quick model"
    opening = f"Your model's {name} is {theirs:.3f}, against {ours:.3f} for {other}."
    if abs(lead["value"]) <= max(_STANDARD_ERRORS * lead["error"], _LEAST_GAP):
        return Verdict("level", f"{opening} That is level, within luck.")
    if lead["value"] > 0:
        return Verdict("ahead", f"{opening} Yours is ahead, provided that it has not seen these rows' labels.")
    is_guessing = lead["figure"] == "auc" and theirs - 0.5 < _STANDARD_ERRORS * overall["model"]["auc_error"]
    if not is_guessing and (doubts := Doubts.of(stored.summary, stored.scored).unheeded):
        return Verdict("undecided", f"{opening} But ours may have an unfair lead. {doubts[0]['sentence']}")
    return Verdict("behind", f"{opening} Yours is behind, so the data is not all to blame.")

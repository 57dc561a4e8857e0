"""The slices of a table with sets of labels. They part the rows by `ambiguity`, as those of classes do."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...learning.label_sets.predictions import read_label_p
from ...storage.label_sets import read_sets
from ...storage.target import NO_LABEL
from ...storage.view import StoredRun
from ..sampling import chunk_groups
from ..slices.totals import why_none
from ..slices.tree import Rule, Rules, fit_rules, in_words, slice_of

_LABELS_IN_MIX = 10
_COLUMNS = ["rule", "rows", "share", "ambiguity", "label_shares", "micro_f1", "exact_match"]


class SetSlice(NamedTuple):
    """The rows that meet a rule. The figures that need labels are None where none of them has any."""

    rule: str
    rows: int
    share: float
    ambiguity: float
    """The mean over the rows that the rules were not fitted on."""
    label_shares: dict[Any, float]
    """The shares of its rows that have its commonest labels."""
    micro_f1: float | None
    exact_match: float | None
    conditions: Rule


class SetSlicing(NamedTuple):
    slices: list[SetSlice]
    """Most ambiguous first."""
    note: str | None
    """Why there are no slices, if there are none."""


def find_set_slices(executor: Executor, stored: StoredRun) -> SetSlicing:
    stored.require("model", "slices")
    stored.check_unchanged()
    fitted, labels = fit_rules(executor, stored), stored.target.labels
    if not fitted.rules:
        return SetSlicing([], why_none(stored))
    jobs = [(_totals_of, stored, fitted, group) for group in chunk_groups(stored, 10 * len(labels))]
    slices = []
    for rule, totals in zip(fitted.rules, np.sum(executor.run("slices", jobs), axis=0)):
        (rows, held_out, ambiguity, labelled, exact, *counts), sizes = totals[:8].tolist(), totals[8:]
        commonest = np.argsort(-sizes, kind="stable")[: min(_LABELS_IN_MIX, np.count_nonzero(sizes))]
        mix = {labels[label]: float(sizes[label] / labelled) for label in commonest}
        figures = mix, micro_f1(np.array(counts)), exact / labelled if labelled else None
        slices.append(
            SetSlice(in_words(rule), int(rows), rows / stored.table.rows, ambiguity / held_out, *figures, rule)
        )
    return SetSlicing(sorted(slices, key=lambda part: -part.ambiguity), None)


def set_slice_frame(slicing: SetSlicing) -> pd.DataFrame:
    frame = pd.DataFrame([found[: len(_COLUMNS)] for found in slicing.slices], columns=_COLUMNS)
    frame = frame.astype({"rows": int} | dict.fromkeys(("share", "ambiguity", "micro_f1", "exact_match"), float))
    frame.attrs = {"note": slicing.note}
    return frame


def match_counts(p: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(rows, 3): the labels that are predicted and there, those that are predicted, and those that are there."""
    predicted, known = p > 0.5, members[:, : p.shape[1]]
    return np.column_stack([(predicted & known).sum(axis=1), predicted.sum(axis=1), known.sum(axis=1)])


def micro_f1(counts: np.ndarray) -> float | None:
    """From the sum of `match_counts`."""
    return float(2 * counts[0] / counts[1:].sum()) if counts.any() else None


def _totals_of(stored: StoredRun, fitted: Rules, chunks: range) -> np.ndarray:
    """For each slice, eight sums and then the rows of each label."""
    totals = np.zeros((len(fitted.rules), 8 + len(stored.target.labels)))
    for chunk in chunks:
        span, within = stored.table.span(chunk), slice_of(fitted.rules, stored.rows(chunk))
        labelled, held_out = stored.labels(span) != NO_LABEL, ~np.isin(np.r_[span], fitted.fitted_rows)
        members = read_sets(stored.store, span) & labelled[:, None]
        counts = match_counts(read_label_p(stored.store, span), members) * labelled[:, None]
        exact = labelled & (counts.min(axis=1) == counts.max(axis=1))
        sums = np.column_stack(
            [np.ones(len(within)), held_out, held_out * stored.read("ambiguity", span), labelled, exact, counts]
        )
        for position, total in enumerate(totals):
            total += np.append(sums[within == position].sum(axis=0), members[within == position].sum(axis=0))
    return totals

"""The slices of a quantity, which part the rows by `spread`, and their figures in the label's units."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...storage.view import StoredRun
from ..sampling import draw_sample
from .totals import why_none
from .tree import Rule, Rules, grow_rules, in_words, slice_of

_COLUMNS = ["rule", "rows", "share", "spread", "median", "mae", "baseline_mae"]
# The tree asks for a difference of 0.05, which on this scale is a ratio of 1.22 between two spreads.
_LOG_SCALE = 1 / 4
# Below this share of the mean, one spread is as good as another.
_NEGLIGIBLE = 0.02


class ValueSlice(NamedTuple):
    """The rows that meet a rule. The figures that need labels are None where none of them has one."""

    rule: str
    rows: int
    share: float
    spread: float
    """The mean over the rows that the rules were not fitted on."""
    median: float | None
    """Of its values in the sample."""
    mae: float | None
    """The mean absolute error of `suggested`. It leaves out the suspects, as the next three do."""
    baseline_mae: float | None
    """That of always guessing the table's median."""
    own_median_mae: float | None
    """That of always guessing the slice's own."""
    labelled: int
    conditions: Rule


class ValueSlicing(NamedTuple):
    slices: list[ValueSlice]
    """Widest spread first."""
    note: str | None
    """Why there are no slices, if there are none."""


def find_value_slices(executor: Executor, stored: StoredRun) -> ValueSlicing:
    stored.require("model", "slices")
    stored.check_unchanged()
    values_array = str(stored.target.values)
    sample = draw_sample(executor, stored, ["spread", values_array], labelled=False)
    spread, values = sample.scores["spread"], sample.scores[values_array]
    floor = _NEGLIGIBLE * np.nansum(spread) / len(spread) or 1.0
    fitted = grow_rules(stored, sample.rows, _LOG_SCALE * np.log(np.maximum(spread, floor)))
    if not fitted.rules:
        return ValueSlicing([], why_none(stored, "easier or harder to predict"))
    medians = pd.Series(values).groupby(slice_of(fitted.rules, sample.rows)).median().reindex(range(len(fitted.rules)))
    total = partial(_totals_of, stored, fitted, medians.to_numpy())
    totals = np.sum(executor.run("slices", [(total, chunk) for chunk in stored.table.chunks]), axis=0)
    slices = []
    for rule, median, (rows, held_out, spreads, labelled, *errors) in zip(fitted.rules, medians, totals.tolist()):
        median, mae, baseline, own = (
            value if labelled and not np.isnan(value) else None
            for value in (median, *(error / max(labelled, 1) for error in errors))
        )
        size = int(rows), rows / stored.table.rows
        slices.append(
            ValueSlice(in_words(rule), *size, spreads / held_out, median, mae, baseline, own, int(labelled), rule)
        )
    return ValueSlicing(sorted(slices, key=lambda part: -part.spread), None)


def value_slice_frame(slicing: ValueSlicing) -> pd.DataFrame:
    frame = pd.DataFrame([found[: len(_COLUMNS)] for found in slicing.slices], columns=_COLUMNS)
    frame = frame.astype({"rows": int} | dict.fromkeys(_COLUMNS[2:], float))
    frame.attrs = {"note": slicing.note}
    return frame


def _totals_of(stored: StoredRun, fitted: Rules, medians: np.ndarray, chunk: int) -> np.ndarray:
    """(slices, 7): the rows, the held-out ones and their spread, and the labelled ones and three sums of errors."""
    span, within = stored.table.span(chunk), slice_of(fitted.rules, stored.rows(chunk))
    values, spread = stored.values(span), stored.read("spread", span)
    held_out, labelled = ~np.isin(np.r_[span], fitted.fitted_rows) & ~np.isnan(spread), ~np.isnan(values)
    # A single value in the wrong units would make its slice look hopeless.
    labelled &= ~stored.read("suspect", span)
    guesses = stored.read("suggested", span), stored.target.median, medians[within]
    errors = [np.where(labelled, np.abs(values - guess), 0) for guess in guesses]
    weights = [None, held_out, np.where(held_out, spread, 0), labelled, *errors]
    return np.column_stack([np.bincount(within, weight, len(fitted.rules)) for weight in weights])

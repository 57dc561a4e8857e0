"""Drift between columns: two that each look as they did, but no longer go together as they did.

A join on the wrong key does that, and so does a flipped sign in a symmetric column.
"""

from typing import Any, NamedTuple

import numpy as np

from ...storage.table import MISSING_LEVEL
from .changes import Change
from .evidence import Pair
from .levels import aligned_levels

MOST_COLUMNS = 1024
_FEWEST_ROWS = 30
# A correlation must move this far, and either change its sign or lose this share of its larger size.
_SMALLEST_MOVE, _SMALLEST_LOSS = 0.25, 0.4
_CLEAR = 0.1  # A correlation below this is called none.
_PARTNERS_TESTED = 3


class _Variable(NamedTuple):
    """A column as a number for each sampled row of each table, with NaN where it is missing."""

    column: str
    words: str
    before: np.ndarray
    after: np.ndarray


def correlation_changes(pair: Pair, columns: list[dict[str, Any]]) -> list[Change]:
    """A change for each of these columns whose correlation with another has flipped, vanished or appeared."""
    variables = [_variable(pair, column) for column in columns if column["kind"] != "vector"][:MOST_COLUMNS]
    if len(variables) < 2:
        return []
    before = _standardised(np.column_stack([variable.before for variable in variables]))
    after = _standardised(np.column_stack([variable.after for variable in variables]))
    was, now = _correlations(before), _correlations(after)
    move = np.abs(now - was)
    matters = move >= np.maximum(_SMALLEST_MOVE, _SMALLEST_LOSS * np.maximum(np.abs(was), np.abs(now)))
    np.fill_diagonal(matters, False)

    # Each pair counts as four tests, so that they add little to the risk of a false alarm.
    threshold = pair.split(2 * len(variables) * (len(variables) - 1)).threshold
    changes: dict[str, Change] = {}
    largest = np.argsort(-np.where(matters, move, 0), axis=1, kind="stable")[:, :_PARTNERS_TESTED]
    candidates = {(min(one, other), max(one, other)) for one, others in enumerate(largest) for other in others}
    for at in sorted((at for at in candidates if matters[at]), key=lambda at: (-move[at], at)):
        variance = sum(
            _variance_of_mean(values[:, at[0]] * values[:, at[1]], census.tally.keys if pair.grouped else None)
            for values, census in ((before, pair.before), (after, pair.after))
        )
        if move[at] ** 2 > 2 * threshold * variance:
            first, second = variables[at[0]], variables[at[1]]
            text = _describe(first, second, float(was[at]), float(now[at]))
            for one, other in ((first, second), (second, first)):
                figures = {"other": other.column, "before": float(was[at]), "after": float(now[at])}
                changes.setdefault(one.column, Change(one.column, "correlation", text, figures, float(move[at])))
    return list(changes.values())


def _variable(pair: Pair, column: dict[str, Any]) -> _Variable:
    """A number counts by its rank among the earlier values, and a nominal column by its commonest level."""
    name = column["name"]
    if column["kind"] == "nominal":
        levels = aligned_levels(pair, name)
        commonest = int(levels.before.argmax())
        before, after = (
            np.where(codes == MISSING_LEVEL, np.nan, codes == commonest)
            for codes in (levels.sampled_before, levels.sampled_after)
        )
        return _Variable(name, f'"{name}" (being "{levels.names[commonest]}")', before, after)
    before, after = pair.before.numbers(name), pair.after.numbers(name)
    distinct, rows = np.unique(before[~np.isnan(before)], return_counts=True)
    if len(distinct) > 1:
        ranks = np.cumsum(rows) - rows / 2
        return _Variable(name, f'"{name}"', np.interp(before, distinct, ranks), np.interp(after, distinct, ranks))
    return _Variable(name, f'"{name}"', np.full_like(before, np.nan), np.full_like(after, np.nan))


def _standardised(values: np.ndarray) -> np.ndarray:
    """A constant column becomes NaN, as it has no correlation."""
    present = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    centred = values - np.nansum(values, axis=0) / present
    spread = np.sqrt(np.nansum(centred**2, axis=0) / present)
    return centred / np.where(spread > 1e-9, spread, np.nan)


def _correlations(values: np.ndarray) -> np.ndarray:
    """(columns, columns) over the rows that have both values, and NaN where those are too few."""
    present, filled = (~np.isnan(values)).astype(np.float32), np.nan_to_num(values)
    rows = present.T @ present
    return np.clip(filled.T @ filled / np.where(rows >= _FEWEST_ROWS, rows, np.nan), -1, 1)


def _variance_of_mean(products: np.ndarray, groups: np.ndarray | None) -> float:
    """It assumes no distribution, so a correlation that rests on a few rows, or a few groups, is seen to be unsure."""
    known = ~np.isnan(products)
    deviations = (products[known] - products[known].mean()) / known.sum()
    if groups is None:
        return float(deviations @ deviations)
    by_group = np.bincount(np.unique(groups[known], return_inverse=True)[1], deviations)
    return float(by_group @ by_group) * len(by_group) / (len(by_group) - 4) if len(by_group) > 4 else np.inf


def _describe(first: _Variable, second: _Variable, was: float, now: float) -> str:
    if was * now < 0 and min(abs(was), abs(now)) >= _CLEAR:
        what = "now go together in the opposite way"
    elif abs(now) > abs(was):
        what = "now go together" if abs(was) < _CLEAR else "go together far more than they did"
    else:
        what = "no longer go together" if abs(now) < _CLEAR else "go together far less than they did"
    return (
        f"Columns {first.words} and {second.words} {what}: their rank correlation has gone from {was:z.2f} to "
        f"{now:z.2f}. Each alone looks as it did. Check how they were joined or computed."
    )

"""Drift in a quantity: in its values, and in how they fit the rows. Both are judged on the samples."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...engine.libraries import load_scikit_learn
from ...errors import amount
from .changes import Change, percent
from .evidence import Pair, Shares, marked
from .labels import forest_features
from .numbers import distribution_change, without_rounding

_TREES, _TRAINING_ROWS, _FEWEST_ROWS = 24, 4000, 20
_FAR_SHARES = (0.2, 0.02)  # Many rows may have slipped a little, or a few rows a long way.
# The steady columns must predict the earlier values nearly as well as all columns do. Otherwise a column that has
# changed may be what moved the values.
_MOST_LOST = 1.1


def quantity_changes(pair: Pair, steady: list[dict[str, Any]], seed: int) -> tuple[list[Change], str | None]:
    """The changes, and the reason if the values' fit to the rows could not be checked."""
    before, after = pair.before.values, without_rounding(pair.after.values, pair.before.values)
    name, is_constant = pair.after.target.name, np.nanmin(after, initial=np.inf) == np.nanmax(after, initial=-np.inf)
    moved = distribution_change(pair, None, f'The label "{name}"', before, after, is_constant)
    changes = [moved] if moved else []
    if not steady:
        return changes, "no column other than a date is as it was"
    if min(np.count_nonzero(~np.isnan(values)) for values in (before, after)) < _FEWEST_ROWS:
        return changes, "there are too few labelled rows"
    scale = _RankScale(before)
    ranks = [scale.ranks(values) for values in (before, after)]
    expected = _expected_ranks(pair, forest_features(pair, steady), ranks, seed)
    if np.isnan(expected[0]).all() or np.isnan(expected[1]).all():
        return changes, "there are too few labelled rows"
    if _rests_on_other_columns(pair, steady, ranks[0], expected[0], seed):
        return changes, "columns that the values go with have changed"
    misfit = _misfit(pair, scale, (before, after), ranks, expected)
    return [*changes, misfit] if misfit else changes, None


class _RankScale:
    """A value's place among the earlier ones, from 0 to 1. On it a heavy tail counts no more than any other part."""

    def __init__(self, values: np.ndarray) -> None:
        self.distinct, rows = np.unique(values[~np.isnan(values)], return_counts=True)
        self.places = (np.cumsum(rows) - rows / 2) / rows.sum()

    def ranks(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), np.nan, np.interp(values, self.distinct, self.places))

    def values(self, ranks: np.ndarray) -> np.ndarray:
        return np.interp(ranks, self.places, self.distinct)


def _expected_ranks(pair: Pair, features: list[np.ndarray], ranks: list[np.ndarray], seed: int) -> list[np.ndarray]:
    """(sampled rows,) for each table, from a forest that saw the earlier one's other half. NaN for a row left out."""
    load_scikit_learn()
    from sklearn.ensemble import RandomForestRegressor

    halves, random = pair.halves(), np.random.default_rng(seed)
    expected = [np.full(len(side), np.nan) for side in ranks]
    # All of a wide table's columns at every split would take minutes.
    tried = min(features[0].shape[1], max(16, int(features[0].shape[1] ** 0.5)))
    for half in (True, False):
        rows = random.permutation(np.flatnonzero((halves[0] == half) & ~np.isnan(ranks[0])))[:_TRAINING_ROWS]
        if not len(rows):
            continue
        forest = RandomForestRegressor(_TREES, min_samples_leaf=3, max_features=tried, random_state=seed)
        forest.fit(features[0][rows], ranks[0][rows])
        for values, side, in_half, found in zip(features, ranks, halves, expected):
            if len(held_out := np.flatnonzero((in_half != half) & ~np.isnan(side))):
                found[held_out] = forest.predict(values[held_out])
    return expected


def _rests_on_other_columns(
    pair: Pair, steady: list[dict[str, Any]], ranks: np.ndarray, expected: np.ndarray, seed: int
) -> bool:
    columns = [column for column in pair.before.table.features if column["kind"] != "date"]
    if len(columns) == len(steady):
        return False
    alone = replace(pair, after=pair.before)
    best = _expected_ranks(pair, forest_features(alone, columns)[:1], [ranks], seed)[0]
    return bool(np.nanmean(np.abs(ranks - expected)) > _MOST_LOST * np.nanmean(np.abs(ranks - best)))


def _misfit(
    pair: Pair, scale: _RankScale, values: tuple[np.ndarray, ...], ranks: list[np.ndarray], expected: list[np.ndarray]
) -> Change | None:
    """Do more values lie on one side of what the rows suggest, or more of them far from it?"""
    pair, name = pair.split(1 + len(_FAR_SHARES)), pair.after.target.name
    gaps = [side - guess for side, guess in zip(ranks, expected)]
    errors = [side - scale.values(guess) for side, guess in zip(values, expected)]

    def changed(hits: list[np.ndarray]) -> Shares | None:
        marks = [marked(hit, ~np.isnan(gap)) for hit, gap in zip(hits, gaps)]
        shares = Shares.of(*marks)
        return shares if pair.differs(shares) and pair.holds_for_groups(*marks) else None

    opening, cure = f'The values of "{name}" no longer fit the rows:', "Check how they were made."
    was, now = (float(np.nanmean(np.abs(side))) for side in errors)
    offset = float(np.nanmedian(errors[1]) - np.nanmedian(errors[0]))
    figures = {"before": was, "after": now, "offset": offset}
    above = changed([gap > np.nanmedian(gaps[0]) for gap in gaps])
    if above is not None and offset and (offset > 0) == (above.now > above.was):
        text = (
            f"they are typically {amount(abs(offset))} {'higher' if offset > 0 else 'lower'} than for like rows before."
        )
        return Change(None, "labels", f"{opening} {text} {cure}", figures, above.effect)
    for share in _FAR_SHARES:
        far = changed([np.abs(gap) > np.nanquantile(np.abs(gaps[0]), 1 - share) for gap in gaps])
        if far is not None and far.now > far.was:
            text = (
                f"{percent(far.now)} of them are far from what a small model of the earlier rows expects, against "
                f"{percent(far.was)} before. On average it is off by {amount(now)}, against {amount(was)}."
            )
            return Change(None, "labels", f"{opening} {text} {cure}", figures, far.effect)
    return None

"""A small regression tree on `ambiguity`, grown best split first. Its leaves are the slices.

It is written out because a rule must read well: a split can be a band of a number, a run of hours that passes
midnight, or a few named levels, and it stays only if held-out rows confirm it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...storage.table import Rows
from ...storage.view import StoredRun
from ..sampling import column_importance, draw_sample
from .columns import Column, DatePart, NominalColumn, candidate_columns

_MOST_SLICES, _MOST_CONDITIONS, _MOST_NAMED_LEVELS, _MOST_COLUMNS = 8, 3, 6, 64
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.01
_LEAST_DIFFERENCE, _STANDARD_ERRORS, _STANDARD_ERRORS_OF_SECOND_EDGE = 0.05, 3, 2
_LEAST_GAIN = 0.015  # As a share of the greatest gain. Smaller gains mostly fit the learner's noise.
# Readers care most about the most and the least ambiguous slice, so their splits' gains count this many times.
_EXTREME_SLICE_WEIGHT = 4
_TRIES = 4
# In a near tie the plainer split wins: two parts before three, and an hour or weekday, which new rows have too.
_THREE_PARTS, _DATE_PART = 0.8, 1.25

Rule = dict[Column, np.ndarray]
"""The bins of each column that a row must be in."""


class Rules(NamedTuple):
    rules: list[Rule]
    """Every row meets exactly one. Empty where no split was confirmed."""
    fitted_rows: np.ndarray
    """The row numbers that chose the splits. All other rows are held out."""


class _Split(NamedTuple):
    gain: float
    column: Column
    parts: np.ndarray
    """(bins,) the part that each bin goes to."""


class _Leaf(NamedTuple):
    rule: Rule
    ambiguity: float
    split: _Split | None


def fit_rules(executor: Executor, stored: StoredRun) -> Rules:
    sample = draw_sample(executor, stored, ["ambiguity"], labelled=False)
    return grow_rules(stored, sample.rows, sample.scores["ambiguity"])


def grow_rules(stored: StoredRun, rows: Rows, scores: np.ndarray) -> Rules:
    """From sampled rows in random order, and a score on the scale of `ambiguity`, which is NaN where unknown."""
    known = ~np.isnan(scores)
    rows, ambiguity = rows.take(known), scores[known].astype(np.float64)
    fitting = np.arange(len(ambiguity)) < len(ambiguity) // 2
    columns = candidate_columns(stored, rows.take(fitting), column_importance(stored), _MOST_COLUMNS)
    grower = _Grower({column: column.bins(rows) for column in columns}, ambiguity, fitting)
    return Rules([leaf.rule for leaf in grower.grow() if leaf.rule] if fitting.any() else [], rows.row[fitting])


def slice_of(rules: Sequence[Rule], rows: Rows) -> np.ndarray:
    """(rows,) the position of the rule that each row meets."""
    bins = {column: column.bins(rows) for column in {column for rule in rules for column in rule}}
    found = np.zeros(len(rows.row), np.int64)
    for position, rule in enumerate(rules):
        found[_meets(rule, bins, len(found))] = position
    return found


def in_words(rule: Rule) -> str:
    return " and ".join(column.words(flags) for column, flags in rule.items())


def _meets(rule: Rule, bins: dict[Column, np.ndarray], rows: int) -> np.ndarray:
    return np.logical_and.reduce([np.ones(rows, bool), *(flags[bins[column]] for column, flags in rule.items())])


def _children(rule: Rule, split: _Split) -> list[Rule]:
    before = rule.get(split.column, True)
    return [rule | {split.column: before & (split.parts == part)} for part in range(split.parts.max() + 1)]


class _Grower:
    def __init__(self, bins: dict[Column, np.ndarray], ambiguity: np.ndarray, fitting: np.ndarray) -> None:
        self.bins, self.ambiguity, self.fitting = bins, ambiguity, fitting
        self.fewest = max(_FEWEST_ROWS, int(_LEAST_SHARE * fitting.sum()))

    def grow(self) -> list[_Leaf]:
        leaves, greatest = [self._leaf({}, _MOST_SLICES)], 0.0
        while True:
            gains = np.array([leaf.split.gain if leaf.split else 0 for leaf in leaves])
            gains[gains < _LEAST_GAIN * greatest] = 0
            if not gains.any():
                return leaves
            greatest, means = max(greatest, gains.max()), [leaf.ambiguity for leaf in leaves]
            gains[[np.argmin(means), np.argmax(means)]] *= _EXTREME_SLICE_WEIGHT
            rule, _, split = leaves.pop(int(gains.argmax()))
            assert split is not None
            children = _children(rule, split)
            room = _MOST_SLICES - len(leaves) - len(children) + 1
            for k, leaf in enumerate(leaves):
                if leaf.split and leaf.split.parts.max() >= room:
                    leaves[k] = self._leaf(leaf.rule, room)
            leaves += [self._leaf(child, room) for child in children]

    def _leaf(self, rule: Rule, most_parts: int) -> _Leaf:
        inside = _meets(rule, self.bins, len(self.fitting))
        fit, held_out = np.flatnonzero(inside & self.fitting), np.flatnonzero(inside & ~self.fitting)
        can_split = most_parts > 1 and len(fit) >= 2 * self.fewest
        split = self._best_split(rule, fit, held_out, most_parts) if can_split else None
        return _Leaf(rule, float(self.ambiguity[fit].mean()), split)

    def _best_split(self, rule: Rule, fit: np.ndarray, held_out: np.ndarray, most_parts: int) -> _Split | None:
        centred, splits = self.ambiguity[fit] - self.ambiguity[fit].mean(), []
        for column in self.bins if len(rule) < _MOST_CONDITIONS else rule:
            sizes, sums = (np.bincount(self.bins[column][fit], weights, column.size) for weights in (None, centred))
            for parts in _proposals(column, sizes, sums, self.fewest):
                rows, totals = np.bincount(parts, sizes), np.bincount(parts, sums)
                if 1 < len(rows) <= most_parts and rows.min() >= self.fewest:
                    worth = (_THREE_PARTS if rows[2:].size else 1) * (_DATE_PART if isinstance(column, DatePart) else 1)
                    splits.append(_Split(float((totals**2 / rows).sum() * worth), column, parts))
        splits.sort(key=lambda split: -split.gain)
        return next((split for split in splits[:_TRIES] if self._confirmed(split, fit, held_out)), None)

    def _confirmed(self, split: _Split, fit: np.ndarray, held_out: np.ndarray) -> bool:
        """Whether held-out rows set each part apart from the next, in the same direction, clearly and significantly."""
        (fitted, _), (means, variances) = (self._means(split, rows) for rows in (fit, held_out))
        gaps, errors = np.diff(means) * np.sign(np.diff(fitted)), np.sqrt(variances[1:] + variances[:-1])
        # One edge shows that the column matters, so a band's other edge needs less evidence.
        clear = gaps >= np.maximum(_STANDARD_ERRORS_OF_SECOND_EDGE * errors, _LEAST_DIFFERENCE)
        return bool(clear.all() and (gaps >= _STANDARD_ERRORS * errors).any())

    def _means(self, split: _Split, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each part's mean ambiguity and that mean's variance, which is infinite for a part of few rows."""
        parts, values = split.parts[self.bins[split.column][rows]], self.ambiguity[rows]
        sizes, sums, squares = (
            np.bincount(parts, weights, split.parts.max() + 1) for weights in (None, values, values**2)
        )
        few, sizes = sizes < _FEWEST_ROWS // 2, np.maximum(sizes, 1)
        means = sums / sizes
        return means, np.where(few, np.inf, np.maximum(squares / sizes - means**2, 0) / sizes)


def _proposals(column: Column, sizes: np.ndarray, sums: np.ndarray, fewest: int) -> Iterator[np.ndarray]:
    """The column's best splits of each shape, from the rows and the centred ambiguity in each bin."""
    yield (np.arange(column.size) == column.size - 1).astype(np.int64)
    if isinstance(column, NominalColumn):
        yield from _level_proposals(sizes, sums)
        return
    for parts in _range_proposals(sizes[:-1], sums[:-1], fewest, isinstance(column, DatePart)):
        means = np.bincount(parts, sums[:-1]) / np.maximum(np.bincount(parts, sizes[:-1]), 1)
        # Missing values join the part that they are most like.
        yield np.append(parts, np.abs(means - sums[-1] / max(sizes[-1], 1)).argmin())


def _level_proposals(sizes: np.ndarray, sums: np.ndarray) -> Iterator[np.ndarray]:
    """The few levels that stand out most, upwards or downwards, against all others."""
    named = np.flatnonzero((sizes >= _FEWEST_ROWS) & (np.arange(len(sizes)) != len(sizes) - 2))
    for weight in (sizes[named], np.sqrt(sizes[named])):
        order = named[np.argsort(sums[named] / weight, kind="stable")]
        for ranked in (order, order[::-1]):
            for count in range(1, min(_MOST_NAMED_LEVELS, len(ranked)) + 1):
                yield np.isin(np.arange(len(sizes)), ranked[:count]).astype(np.int64)


def _range_proposals(sizes: np.ndarray, sums: np.ndarray, fewest: int, cyclic: bool) -> Iterator[np.ndarray]:
    """The best run of bins against the rest. On a line, that is also the best single cut, and a band has two sides."""
    rows, totals, bins = np.append(0, np.cumsum(sizes)), np.append(0, np.cumsum(sums)), np.arange(len(sizes))

    def gain(size: np.ndarray, total: np.ndarray) -> np.ndarray:
        return np.where(size >= fewest, total**2 / np.maximum(size, 1), -np.inf)

    # Entry [start, stop] is for the bins from start up to stop.
    inner_rows, inner_totals = rows - rows[:, None], totals - totals[:, None]
    below, above = gain(rows, totals), gain(rows[-1] - rows, totals[-1] - totals)
    outer = gain(rows[-1] - inner_rows, totals[-1] - inner_totals) if cyclic else below[:, None] + above
    bands = gain(inner_rows, inner_totals) + outer
    if np.isfinite(bands.max()):
        start, stop = np.unravel_index(bands.argmax(), bands.shape)
        yield ((bins >= start).astype(np.int64) + (bins >= stop)) % (2 if cyclic else 3)
    if not cyclic and np.isfinite((below + above).max()):
        yield (bins >= (below + above).argmax()).astype(np.int64)

"""Find the columns whose repeated values may stand for people, shops or other entities.

Such a column shows itself without a model: rows of one value share their label more often than rows of neighbouring
values do. A smooth column has no such excess, and would lose nothing if its values were held out.
"""

from typing import NamedTuple

import numpy as np

from ...storage.table import MISSING_LEVEL, Table
from ..folds import group_keys
from .findings import Holdout
from .sample import HoldoutSample

_MOST_TRIED, _LEAST_PART_OF_STRONGEST = 3, 0.25
_FEWEST_VALUES, _FEWEST_PURE_VALUES = 30, 10
# A value that more rows share, such as a zero, is no entity.
_LARGEST_ENTITY = 0.2
_LEAST_SHARE_REPEATED = 0.2
_PURE = 0.9
_ERRORS_BY_ROW, _ERRORS_BY_VALUE = 3, 2.5
# A fifth of the model's skill cannot rest on a column whose values explain less than this part of what it explains.
_LEAST_PART_EXPLAINED, _LEAST_EXCESS = 0.15, 0.02


class _Clustering(NamedTuple):
    """Shares of the label's variance, as Cohen's kappa measures it."""

    excess: float
    """What the column's values explain over all rows, beyond what their neighbours do."""
    purity: float
    """What they explain among rows that share a value."""


def entity_holdouts(table: Table, sample: HoldoutSample, explained: float, seed: int) -> list[Holdout]:
    """`explained` is the share of the baseline's loss that the quick model removes."""
    shuffled = sample.take(np.random.default_rng(seed).permutation(len(sample.keys)))
    found = []
    for column in (*table.numeric, *table.nominal):
        name, nominal = column["name"], column["kind"] == "nominal"
        if column["kind"] == "date" or name == table.time:
            continue
        values = entity_values(shuffled.column(table, name), nominal, seed)
        clustering = _clustering(values, shuffled.rows.label, shuffled.keys)
        if clustering and clustering.excess > max(_LEAST_PART_EXPLAINED * explained, _LEAST_EXCESS):
            # Shops and airports are usually known in use. Levels that each hold a single label are not of that kind.
            found.append((clustering.excess, Holdout("new", [name], not nominal or clustering.purity > _PURE)))
    # A column that explains far less than another is seldom more than a faint trace of the same entities.
    least = _LEAST_PART_OF_STRONGEST * max((excess for excess, holdout in found if holdout.decides), default=0)
    return [holdout for excess, holdout in sorted(found, key=lambda pair: -pair[0])[:_MOST_TRIED] if excess >= least]


def entity_values(values: np.ndarray, nominal: bool, seed: int) -> np.ndarray:
    """(rows,) int64 ranks of the values, in a random order for levels. Missing and very common values are −1."""
    present = values != MISSING_LEVEL if nominal else ~np.isnan(values)
    ordered = group_keys(values[present], seed) if nominal else values[present]
    _, ranks, sizes = np.unique(ordered, return_inverse=True, return_counts=True)
    found = np.full(len(values), -1)
    found[present] = np.where(sizes[ranks] > _LARGEST_ENTITY * len(values), -1, ranks)
    return found


def _clustering(values: np.ndarray, labels: np.ndarray, keys: np.ndarray) -> _Clustering | None:
    """Pair each row with one of its value and with one of the next value. None unless the first agree more often."""
    order = np.flatnonzero(values >= 0)
    order = order[np.argsort(values[order], kind="stable")]
    _, starts, value, sizes = np.unique(values[order], return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < _FEWEST_PURE_VALUES:
        return None
    place: np.ndarray = np.arange(len(order)) - starts[value]
    following = (value + 1) % len(sizes)
    same = order[starts[value] + (place + 1) % sizes[value]]
    neighbour = order[starts[following] + place % sizes[following]]
    # Copies and groups share a fold already, so only pairs across them can flatter the model.
    paired = keys[order] != keys[same]
    by_chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    if paired.sum() < _LEAST_SHARE_REPEATED * len(values) or by_chance == 1:
        return None
    agrees = (labels[order] == labels[same])[paired]
    gain = agrees.astype(float) - (labels[order] == labels[neighbour])[paired]
    purity = (agrees.mean() - by_chance) / (1 - by_chance)
    # The rows of one value share their neighbours, and so their luck.
    by_value = np.bincount(value[paired], gain - gain.mean())
    if gain.sum() <= max(_ERRORS_BY_ROW * gain.std() * np.sqrt(len(gain)), _ERRORS_BY_VALUE * np.linalg.norm(by_value)):
        return None
    if len(sizes) < _FEWEST_VALUES and purity <= _PURE:
        return None
    return _Clustering(gain.sum() / len(values) / (1 - by_chance), purity)

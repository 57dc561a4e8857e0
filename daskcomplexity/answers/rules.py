"""Rules that say where the hard rows are, in the user's columns and units.

A shallow tree is fitted on half of a seeded sample. Its nodes are the candidates, and the other half measures them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine.executor import Executor
from ..errors import InputError
from ..ingest import dates
from ..storage.table import Rows, load_levels
from ..storage.view import StoredRun
from .sampling import Sample, draw_sample, paper_scores

COLUMNS = ["rule", "rows", "precision", "recall", "lift"]
SCATTERED = "The hard rows are scattered: no short rule over the columns finds them."
_DEPTH, _MOST_RULES, _LEVELS_NAMED = 3, 4, 12
_FEWEST_ROWS = 5
_LEAST_RECALL = 0.1
_NOISE_RATIO = 0.85


class _Condition(NamedTuple):
    """A numeric column is above `cut` or not. A nominal one has a level in `cut`, a flag for each code."""

    column: int
    cut: Any
    above: bool

    def holds(self, rows: Rows) -> np.ndarray:
        if self.column >= rows.numeric.shape[1]:
            return self.cut[rows.nominal[:, self.column - rows.numeric.shape[1]]]
        values = rows.numeric[:, self.column]
        return values > self.cut if self.above else values <= self.cut


def find_rules(executor: Executor, stored: StoredRun, sample: Sample | None = None) -> pd.DataFrame:
    """Best first. The frame's `attrs` say what counts as `hard`, and give a `note` where there is no rule."""
    if "variation" not in stored.settings.measures:
        stored.require("mrca", "hard region to describe")
    if not stored.target.labelled:
        raise InputError("No row has a label, so none is known to be hard. slices() needs no labels.")
    sample = sample or draw_sample(executor, stored, paper_scores(stored))
    hard, meaning = _hard_rows(stored, sample)
    noise = stored.summary.get("verdict", {}).get("word") in ("noise", "inverted")
    frame = pd.DataFrame([] if noise else list(_good_rules(stored, sample.rows, hard)), columns=COLUMNS)
    note = "There is no hard region to describe." if not hard.any() else SCATTERED
    frame.attrs = {"hard": meaning, "note": note if frame.empty else None}
    return frame


def _hard_rows(stored: StoredRun, sample: Sample) -> tuple[np.ndarray, str]:
    if "region" not in sample.scores:
        variation = sample.scores["variation"]
        return variation > np.quantile(variation, 0.9), "the tenth of rows with the highest variation"
    # k-means can cut one noisy pocket into several regions.
    regions = stored.summary["regions"]
    hard = [region for region in regions[1:] if region is regions[-1] or region.get("mri_ratio", 0) >= _NOISE_RATIO]
    names = " and ".join(region["name"] for region in hard) or "hard"
    in_hard_region = np.isin(sample.scores["region"], [region["region"] for region in hard])
    return in_hard_region, f"the rows of the {names} {'regions' if len(hard) > 1 else 'region'}"


def _good_rules(stored: StoredRun, rows: Rows, hard: np.ndarray) -> Iterator[list[Any]]:
    half = len(hard) // 2
    fit, test, fit_hard, test_hard = rows.take(slice(half)), rows.take(slice(half, None)), hard[:half], hard[half:]
    if min(fit_hard.sum(), test_hard.sum()) < _FEWEST_ROWS or not (stored.table.numeric or stored.table.nominal):
        return
    candidates = [(conditions, _matches(conditions, fit)) for conditions in _tree_nodes(stored, fit, fit_hard)]

    def merit(candidate: tuple[list[_Condition], np.ndarray]) -> float:
        """Half the F-score, with a small price on each condition so that a simpler rule wins a near tie."""
        conditions, covered = candidate
        return (covered & fit_hard).sum() / (covered.sum() + fit_hard.sum()) * 0.95 ** len(conditions)

    candidates.sort(key=merit, reverse=True)
    taken, found, base = np.zeros(half, bool), 0, test_hard.mean()
    for conditions, covered in candidates:
        if found == _MOST_RULES or (covered & taken).any() or not _is_good(covered, fit_hard):
            continue
        matched = _matches(conditions, test)
        if _is_good(matched, test_hard):
            taken, found, precision = taken | covered, found + 1, test_hard[matched].mean()
            text = " and ".join(_words(stored, condition) for condition in conditions)
            size = round(matched.mean() * stored.summary["labelled_rows"])
            yield [text, size, precision, matched[test_hard].mean(), precision / base]


def _is_good(matched: np.ndarray, hard: np.ndarray) -> bool:
    """It finds a fair share of the hard rows, at twice their usual odds or more, and not by luck."""
    base, size, hits = hard.mean(), matched.sum(), (matched & hard).sum()
    beyond_luck = hits - base * size > 3 * math.sqrt(size * base * (1 - base))
    return bool(
        beyond_luck and hits >= max(_FEWEST_ROWS, _LEAST_RECALL * hard.sum()) and hits / size >= 2 * base / (1 + base)
    )


def _matches(conditions: list[_Condition], rows: Rows) -> np.ndarray:
    return np.logical_and.reduce([condition.holds(rows) for condition in conditions])


def _tree_nodes(stored: StoredRun, rows: Rows, hard: np.ndarray) -> Iterator[list[_Condition]]:
    from sklearn.tree import DecisionTreeClassifier

    # Numbers go in as ranks, since a tree works in float32. A level goes in as its share of hard rows.
    distinct = [np.unique(values[~np.isnan(values)]) for values in rows.numeric.T]
    columns = [
        np.where(np.isnan(values), len(levels) // 2, np.searchsorted(levels, values))
        for levels, values in zip(distinct, rows.numeric.T)
    ]
    shares = []
    for levels, codes in zip(load_levels(stored.store), rows.nominal.T):
        hits, seen = (np.bincount(codes, weights, len(levels) + 1) for weights in (hard, None))
        shares.append(np.where(seen >= 2 * _FEWEST_ROWS, hits / np.maximum(seen, 1), 0).astype(np.float32))
        columns.append(shares[-1][codes])
    model = DecisionTreeClassifier(
        max_depth=_DEPTH, min_samples_leaf=max(_FEWEST_ROWS, len(hard) // 200), random_state=0
    )
    tree = model.fit(np.column_stack(columns), hard).tree_

    waiting: list[tuple[int, list[_Condition]]] = [(0, [])]
    while waiting:
        node, path = waiting.pop()
        if path:
            yield path
        if tree.children_left[node] < 0:
            continue
        column, threshold = int(tree.feature[node]), tree.threshold[node]
        for child, above in ((tree.children_left[node], False), (tree.children_right[node], True)):
            if column < len(distinct):
                new = _Condition(column, _round_cut(distinct[column], int(threshold)), above)
            else:
                flags = (shares[column - len(distinct)] > threshold) == above
                new = _Condition(
                    column, np.logical_and.reduce([flags, *(old.cut for old in path if old.column == column)]), True
                )
            waiting.append((child, [*(old for old in path if (old.column, old.above) != (column, new.above)), new]))


def _round_cut(distinct: np.ndarray, last_below: int) -> float:
    """The shortest decimal that moves the cut past no more than 0.2% of the distinct values."""
    slack = len(distinct) // 500
    low, high = distinct[max(last_below - slack, 0)], distinct[min(last_below + 1 + slack, len(distinct) - 1)]
    middle = distinct[last_below : last_below + 2].mean()
    rounded = [0.0, *(float(f"{value:.{digits}e}") for digits in range(16) for value in (middle, low))]
    return next((value for value in rounded if low <= value < high), float(low))


def _words(stored: StoredRun, condition: _Condition) -> str:
    table = stored.table
    column = [*table.numeric, *table.nominal][condition.column]
    if column["kind"] == "nominal":
        levels = np.array(["(missing)", *load_levels(stored.store)[condition.column - len(table.numeric)]], object)
        exists = np.arange(len(levels)) > (-1 if column["name"] in stored.summary["reading"]["missing"] else 0)
        inside, outside = levels[condition.cut & exists], levels[~condition.cut & exists]
        word, named = ("in", inside) if len(inside) <= max(len(outside), 4) else ("not in", outside)
        more = f", and {len(named) - _LEVELS_NAMED:,} more" if len(named) > _LEVELS_NAMED else ""
        return f"{column['name']} {word} {{{', '.join(named[:_LEVELS_NAMED])}{more}}}"
    if column["kind"] == "boolean":
        return f"{column['name']} is {str(condition.above).lower()}"
    cut = f"{condition.cut:.15g}"
    if column["kind"] == "date":
        cut = pd.Timestamp(dates.from_seconds(np.array([condition.cut]))[0]).isoformat(" ")
    return f"{column['name']} {'>' if condition.above else '<='} {cut}"

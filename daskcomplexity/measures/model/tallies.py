"""What the quick model reaches over all labelled rows, from counts that merge."""

from typing import NamedTuple

import numpy as np

from ...engine.reduction import Arrays
from ...learning.predictions import Probabilities
from ...storage.target import NO_LABEL

MOST_PAIRS = 100_000
PARTS = 2**30
_MOST_CURVES, _BINS = 128, 1024
_FINEST, _WIDEST = 0.05, 25


class Estimate(NamedTuple):
    """A figure and its standard error, or None for both where there are no rows to take it from."""

    value: float | None = None
    error: float | None = None


def tally(found: Probabilities, labels: np.ndarray, shares: np.ndarray, classes: int) -> Arrays:
    """`shares` are those of the learner's classes. Under `score`, the table's `classes` may be more."""
    labelled = labels != NO_LABEL
    found, labels = found.take(labelled), labels[labelled].astype(np.int64)
    right = found.classes[:, 0] == labels
    pairs, pair_rows = np.unique((labels * classes + found.classes[:, 0])[~right], return_counts=True)
    known = ~np.isnan(found.label_p)
    return {
        "right": np.bincount(labels[right], minlength=classes),
        "curves": score_counts(found.take(known), labels[known], shares),
        "pairs": pairs,
        "pair_rows": pair_rows,
    }


def merge(first: Arrays, second: Arrays) -> Arrays:
    """Counts add up. Of very many confused pairs, the most frequent so far are kept."""
    pairs, where = np.unique(np.append(first["pairs"], second["pairs"]), return_inverse=True)
    rows = np.bincount(where, np.append(first["pair_rows"], second["pair_rows"]), len(pairs)).astype(np.int64)
    kept = np.argsort(-rows, kind="stable")[:MOST_PAIRS]
    sums = {name: first[name] + second[name] for name in first if name not in ("pairs", "pair_rows")}
    return {**sums, "pairs": pairs[kept], "pair_rows": rows[kept]}


def exact_sum(chances: np.ndarray) -> np.ndarray:
    """Their sum in whole parts of 1 / PARTS, which does not depend on how the rows are chunked. NaN counts as 0."""
    return np.rint(np.nan_to_num(chances) * PARTS).astype(np.int64).sum()


def confused_pairs(totals: Arrays) -> np.ndarray:
    """(pairs, 3): a class, another that was suggested for its rows, and for how many. The most rows come first."""
    order = np.lexsort((totals["pairs"], -totals["pair_rows"]))[:MOST_PAIRS]
    return np.column_stack([*np.divmod(totals["pairs"], len(totals["right"])), totals["pair_rows"]])[order]


def accuracy(by_class: np.ndarray) -> Estimate:
    """From (2, classes): the rows that are predicted rightly, and all rows. So are the next two."""
    return _mean_share(*by_class.sum(axis=1, keepdims=True))


def balanced_accuracy(by_class: np.ndarray) -> Estimate:
    return _mean_share(*by_class)


def class_share(code: int, by_class: np.ndarray) -> Estimate:
    return _mean_share(by_class[1, [code]], by_class[1].sum(keepdims=True))


def _mean_share(hits: np.ndarray, rows: np.ndarray) -> Estimate:
    """The mean of hits / rows over the entries that have rows."""
    hits, rows = hits[rows > 0], rows[rows > 0]
    if not len(rows):
        return Estimate()
    share = hits / rows
    return Estimate(float(share.mean()), float(np.sqrt((share * (1 - share) / rows).sum()) / len(rows)))


def auc(curves: np.ndarray) -> Estimate:
    """The mean ROC AUC of each class against the rest, with DeLong's error. Rows in one bin count as ties."""
    curves = curves[curves.sum(axis=2).all(axis=1)]
    if not len(curves):
        return Estimate()
    rows = curves.sum(axis=2)
    spread = curves / rows[:, :, None]
    below = np.cumsum(spread, axis=2) - spread / 2
    # For a row in each bin, the share of the other side's rows with which it is ordered rightly.
    ordered = np.stack([1 - below[:, 1], below[:, 0]], axis=1)
    areas = (spread[:, 1] * ordered[:, 1]).sum(axis=1)
    variances = (spread * (ordered - areas[:, None, None]) ** 2).sum(axis=2) / rows
    return Estimate(float(areas.mean()), float(np.sqrt(variances.sum()) / len(areas)))


def score_counts(
    found: Probabilities, labels: np.ndarray, shares: np.ndarray, most_curves: int = _MOST_CURVES
) -> np.ndarray:
    """(curves, 2, bins): histograms of a class's log odds ratio, among its negative and its positive rows.

    A class that is not among a row's likeliest is in the lowest bin. Beyond `most_curves`, classes share curves.
    """
    count, classes, p = min(len(shares), most_curves), found.classes, found.p
    rows, places = np.nonzero(classes >= 0)
    named, odds = classes[rows, places], p[rows, places].clip(1e-9, 1 - 1e-7).astype(np.float64)
    log_ratio = np.log(odds / (1 - odds) * ((1 - shares) / shares)[named])
    position = np.arcsinh(log_ratio / _FINEST) / np.arcsinh(_WIDEST / _FINEST)
    bins = ((position + 1) * _BINS / 2).astype(np.int64).clip(1, _BINS - 1)
    cells = (named % count * 2 + (named == labels[rows])) * _BINS + bins
    curves = np.bincount(cells, minlength=count * 2 * _BINS).reshape(count, 2, _BINS)
    positives = np.bincount(labels % count, minlength=count)
    negatives = len(labels) * np.bincount(np.arange(len(shares)) % count) - positives
    curves[:, :, 0] = np.column_stack([negatives, positives]) - curves.sum(axis=2)
    # Two classes have one curve between them.
    return curves[1:] if count == 2 else curves

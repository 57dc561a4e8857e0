"""For each class, a histogram of its probability among the rows that have it as their label, and among the others.

They are all that the estimate of label noise needs. Their sums are whole numbers, so they merge in any order.
"""

from functools import reduce

import numpy as np

from ...engine.reduction import Arrays
from ...learning.predictions import Probabilities

BINS, _EVEN_LOG_ODDS, _WIDEST_LOG_ODDS = 768, 4.0, 40.0
# Beyond so many, class c is counted in histogram c % MOST_HISTOGRAMS, and shares a noise rate with the others there.
MOST_HISTOGRAMS = 256
# A row's weight is counted in parts of this size.
UNITS_PER_ROW = 1024
_MOST_CELLS = 200_000


def bins_of(probabilities: Probabilities) -> np.ndarray:
    """(rows, k) the bin of each probability. Bins are even in the log odds near 0, and wider far from it."""
    p = probabilities.p.astype(np.float64)
    rest = 1 - p
    # A probability near 1 has lost its last digits, which the other classes' probabilities still hold.
    rest[:, 0] = np.maximum(rest[:, 0] - 1e-6, reduce(np.add, p.T[1:]))
    return bin_of_log_odds(np.log(np.maximum(p, 1e-30) / np.maximum(rest, 1e-30)))


def central_log_odds() -> np.ndarray:
    """(bins,) the log odds in the middle of each."""
    positions = (2 * np.arange(BINS) + 1) / BINS - 1
    return _EVEN_LOG_ODDS * np.sinh(positions * np.arcsinh(_WIDEST_LOG_ODDS / _EVEN_LOG_ODDS))


def bin_of_log_odds(log_odds: np.ndarray) -> np.ndarray:
    position = np.arcsinh(log_odds / _EVEN_LOG_ODDS) / np.arcsinh(_WIDEST_LOG_ODDS / _EVEN_LOG_ODDS)
    return ((position + 1) * BINS / 2).astype(np.int64).clip(0, BINS - 1)


def count(probabilities: Probabilities, labels: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> Arrays:
    """Count some rows whose labels are among the model's classes, which have these `shares`.

    by_bin     (2, histograms, bins): the rows with another label, and with the class's own. A row counts for each of
               its likeliest classes
    by_label   (classes,): the rows of each label
    cells      (bin × classes + class) × classes + label, for the combinations that occur, in ascending order
    by_cell    the rows in each of those
    """
    classes, histograms = len(shares), min(len(shares), MOST_HISTOGRAMS)
    units = np.ceil(weights * UNITS_PER_ROW)
    rows, places = np.nonzero(probabilities.classes >= 0)
    likely, p = probabilities.classes[rows, places].astype(np.int64), probabilities.p[rows, places]
    bins, agrees = bins_of(probabilities)[rows, places], likely == labels[rows]
    positions = (agrees * histograms + likely % histograms) * BINS + bins
    by_bin = np.bincount(positions, units[rows], 2 * histograms * BINS)
    # A row shows where a class's mistakes go only if it looks more like that class than the average row does.
    telling = ~agrees & (p > shares[likely])
    cells = (bins * classes + likely) * classes + labels[rows]
    return {
        "by_bin": by_bin.astype(np.int64).reshape(2, histograms, BINS),
        "by_label": np.bincount(labels, units, classes).astype(np.int64),
        **_highest_cells(cells[telling], units[rows][telling]),
    }


def merge(first: Arrays, second: Arrays) -> Arrays:
    cells = _highest_cells(*(np.append(first[name], second[name]) for name in ("cells", "by_cell")))
    return {name: first[name] + second[name] for name in first if name not in cells} | cells


def divided(counts: Arrays, divisor: float) -> Arrays:
    """The counts with each row's weight divided so."""
    return counts | {name: counts[name] / divisor for name in ("by_bin", "by_label", "by_cell")}


def from_top(by_bin: np.ndarray) -> np.ndarray:
    """The rows in each bin and in all higher ones."""
    return np.cumsum(by_bin[..., ::-1], axis=-1)[..., ::-1]


def _highest_cells(cells: np.ndarray, units: np.ndarray) -> Arrays:
    """Of very many cells, those of the highest bins are kept. That gives the same cells in any order of merging."""
    distinct, position = np.unique(cells, return_inverse=True)
    sums = np.bincount(position, units, len(distinct)).astype(np.int64)
    return {"cells": distinct[-_MOST_CELLS:], "by_cell": sums[-_MOST_CELLS:]}

"""Standard errors that count groups. Groups are hashed into batches, and the jackknife leaves each out in turn."""

from collections.abc import Callable

import numpy as np

from ...engine.reduction import Arrays
from ...learning.predictions import Probabilities
from ...storage import ranks
from . import tallies

BATCHES = 32
# Many classes share these, which keeps the counts small and changes an error little.
_CURVES = 4
_PURPOSE = 96


def batch_of(groups: np.ndarray) -> np.ndarray:
    """From whole numbers that are equal within a group."""
    return (ranks.bits(groups, 0, _PURPOSE) % np.uint64(BATCHES)).astype(np.int64)


def curves_by_batch(found: Probabilities, labels: np.ndarray, batch: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(batches, curves, 2, bins), each as `tallies.score_counts` gives it."""
    masks = (batch == number for number in range(BATCHES))
    return np.array([tallies.score_counts(found.take(rows), labels[rows], shares, _CURVES) for rows in masks], np.int32)


def rows_by_batch(found: Probabilities, labels: np.ndarray, batch: np.ndarray, classes: int) -> np.ndarray:
    """(batches, 2, classes): each class's rows that are predicted rightly, and all of its rows."""
    cells, right = batch * classes + labels, found.classes[:, 0] == labels
    counts = [np.bincount(cells[rows], minlength=BATCHES * classes) for rows in (right, slice(None))]
    return np.stack(counts).reshape(2, BATCHES, classes).swapaxes(0, 1).astype(np.int32)


def tally(found: Probabilities, labels: np.ndarray, batch: np.ndarray, shares: np.ndarray, classes: int) -> Arrays:
    """Of labelled rows. Under `score`, the table's `classes` may be more than the model's `shares`."""
    known = ~np.isnan(found.label_p)
    return {
        "rows_by_batch": rows_by_batch(found, labels, batch, classes),
        "curves_by_batch": curves_by_batch(found.take(known), labels[known], batch[known], shares),
    }


def jackknife_error(figure: Callable[..., float | None], *by_batch: np.ndarray) -> float:
    """The standard error of figure(*counts), from counts that have the batch as their first axis."""
    used = np.flatnonzero(by_batch[0].reshape(BATCHES, -1).any(axis=1))
    totals = [counts.sum(axis=0) for counts in by_batch]
    without = [figure(*(total - counts[batch] for total, counts in zip(totals, by_batch))) for batch in used]
    known = [value for value in without if value is not None]
    return float(np.sqrt((len(known) - 1) * np.var(known))) if known else 0.0


def design_effect(rows_by_batch: np.ndarray) -> float:
    """How many rows are worth one independent row, going by how the model's errors cluster in groups."""
    by_rows = tallies.accuracy(rows_by_batch.sum(axis=0)).error
    by_groups = jackknife_error(lambda counts: tallies.accuracy(counts).value, rows_by_batch)
    return max(by_groups / by_rows, 1) ** 2 if by_rows else 1.0

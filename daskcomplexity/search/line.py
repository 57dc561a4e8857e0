"""Count two classes on a line exactly, by sorting and with no pairs.

A sphere on a line is an interval, so its count is the difference of two ranks among the sorted references. Ranks add
up over blocks. A block is read only if an end of some interval falls into it, and otherwise counts whole or not at all.
So a block of queries reads about two blocks for each end, however long the table is.
"""

import numpy as np

from ..jit import jit
from .pages import References

CLASSES = 2
# Counting a row takes about as long as so many pairs do.
PAIRS_PER_ROW = 1500


def count_on_line(references: References, points: np.ndarray, labels: np.ndarray, shells: int) -> np.ndarray:
    """(rows, 2, shells) for the (rows,) points: all references in each shell, then those with the row's label.

    A pair's shell is its float32 difference rounded down, which is what the kernels' root of a square comes to.
    """
    (rung,), order = references.rungs, np.argsort(points)
    queries, radii = points[order], np.arange(1, shells + 1, dtype=np.float32)
    # A sphere holds the references whose difference from the query is below its upper end, less those below its lower.
    ends, signs = np.concatenate([radii, np.nextafter(-radii, 0)]), np.repeat([1, -1], shells).astype(np.int32)
    spheres = np.zeros((CLASSES, shells, len(queries)), np.int32)
    low, high = rung.boxes[:, :, 0].T
    all_below = high[:, None] - queries[:1].min(initial=np.inf) < ends
    some_below = low[:, None] - queries[-1:].max(initial=-np.inf) < ends
    whole = (rung.class_rows.T @ (all_below * signs)).reshape(CLASSES, 2, shells).sum(axis=1)
    spheres += whole[:, :, None].astype(np.int32)
    for block in np.flatnonzero((some_below & ~all_below).any(axis=1)):
        leaves = np.concatenate(list(references.leaves(rung, np.arange(len(low)) == block)))
        for label in range(CLASSES):
            values = np.sort(leaves[:, 0][leaves[:, 1] == label])
            for end in np.flatnonzero(some_below[block] & ~all_below[block]):
                _add_ranks(queries, values, ends[end], signs[end], spheres[label, end % shells])
    counts = np.empty((len(queries), 2, shells), np.uint32)
    _fill_counts(spheres, order, labels, counts)
    return counts


@jit
def _add_ranks(queries: np.ndarray, values: np.ndarray, end: float, sign: int, totals: np.ndarray) -> None:
    """Add sign × the number of sorted values with value − query < end, for each sorted query.

    Rounding keeps order, so that number only grows from one query to the next.
    """
    rank, last = np.uintp(0), np.uintp(len(values))
    for row in range(len(queries)):
        query = queries[row]
        # The rank mostly moves by none or a few, and so few steps cost less than a branch that guesses wrong.
        if rank + np.uintp(2) <= last:
            rank += np.uintp(values[rank] - query < end) + np.uintp(values[rank + np.uintp(1)] - query < end)
        while rank < last and values[rank] - query < end:
            rank += np.uintp(1)
        totals[row] += sign * np.int32(rank)


@jit
def _fill_counts(spheres: np.ndarray, order: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> None:
    """From each class's spheres, in sorted order, to shells in the rows' order. A new row may have another label."""
    for at in range(len(order)):
        row, inside, classmates_inside = order[at], 0, 0
        for shell in range(spheres.shape[1]):
            total = spheres[0, shell, at] + spheres[1, shell, at]
            classmates = spheres[labels[row], shell, at] if labels[row] < CLASSES else 0
            counts[row, 0, shell], counts[row, 1, shell] = total - inside, classmates - classmates_inside
            inside, classmates_inside = total, classmates

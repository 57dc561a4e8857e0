"""Order rows so that runs of them are compact boxes.

The ladder's pilot also uses this order, so a change to it can change which rungs a run chooses.
"""

import numpy as np

from ...jit import inline, jit

_ROWS_JUDGED = 64


@jit
def widest_column(points: np.ndarray, rows: np.ndarray, numeric: int, mismatch: float) -> int:
    """The column that adds most to the distances among these rows, judged on a few of them."""
    stride = len(rows) // _ROWS_JUDGED or 1
    widest, widest_spread = 0, -1.0
    for column in range(points.shape[1]):
        origin = previous = points[rows[0], column]
        total = squares = 0.0
        seen = changes = 0
        for at in range(0, len(rows), stride):
            value = points[rows[at], column]
            offset = np.float64(value - origin)
            total += offset
            squares += offset * offset
            changes += value != previous
            previous = value
            seen += 1
        spread = squares - total * total / seen if column < numeric else 0.5 * mismatch * changes
        if spread > widest_spread:
            widest, widest_spread = column, spread
    return widest


@inline
def _move_forward(keys: np.ndarray, rows: np.ndarray, start: int, stop: int, pivot: float, ties: bool) -> int:
    """Move the keys below the pivot (or equal, with `ties`) to the front, with no branch to mispredict."""
    front = np.uintp(start)
    for at in range(np.uintp(start), np.uintp(stop)):
        key, row = keys[at], rows[at]
        keys[at], rows[at] = keys[front], rows[front]
        keys[front], rows[front] = key, row
        front += np.uintp((key < pivot) | (ties & (key == pivot)))
    return np.intp(front)  # type: ignore[return-value]


def kd_order(points: np.ndarray, numeric: int, mismatch: float, leaf: int) -> np.ndarray:
    """An order of the finite `points` (rows × columns) in which every aligned run of leaf · 2**k rows is one box."""
    rows = np.arange(len(points))
    arrange(np.ascontiguousarray(points), numeric, mismatch, leaf, rows, np.empty(len(points), np.float32))
    return rows


@jit
def arrange(points: np.ndarray, numeric: int, mismatch: float, leaf: int, rows: np.ndarray, keys: np.ndarray) -> None:
    """Put `rows` in kd order, halving each run by a quickselect on its widest column. `keys` is scratch."""
    count, size = len(rows), leaf
    while size < count:
        size *= 2
    while size > leaf:
        for first in range(0, count - size // 2, size):
            start, cut, stop = first, first + size // 2, first + size if first + size < count else count
            column = widest_column(points, rows[start:stop], numeric, mismatch)
            for at in range(start, stop):
                keys[at] = points[rows[at], column]
            state = 1
            while start < cut < stop:
                state = (state * 48271) % 2147483647
                one, other, third = keys[start], keys[start + state % (stop - start)], keys[(start + stop) // 2]
                low, high = (one, other) if one < other else (other, one)
                pivot = low if third < low else high if third > high else third
                below = _move_forward(keys, rows, start, stop, pivot, np.bool_(False))
                if cut <= below:
                    stop = below
                elif below > start:
                    start = below
                else:  # The pivot is the smallest key, so its ties are in place.
                    start = _move_forward(keys, rows, start, stop, pivot, np.bool_(True))
        size //= 2

"""Order rows so that runs of them are compact boxes.

The ladder's pilot also uses this order, so a change to it can change which rungs a run chooses.
"""

import numpy as np

from ...jit import inline, jit

_ROWS_JUDGED = 64


@jit
def widest_column(points: np.ndarray, rows: np.ndarray, numeric: int, mismatch: float) -> int:
    """The column that adds most to the distances among these rows, judged on a few of them."""
    stride = max(1, len(rows) // _ROWS_JUDGED)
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


@inline
def _select(keys: np.ndarray, rows: np.ndarray, start: int, stop: int, cut: int) -> None:
    """Rearrange so that no key before `cut` is larger than one from `cut` on."""
    state = 1
    while start < cut < stop:
        state = (state * 48271) % 2147483647
        first, second, third = keys[start], keys[start + state % (stop - start)], keys[(start + stop) // 2]
        pivot = max(min(first, second), min(max(first, second), third))
        below = _move_forward(keys, rows, start, stop, pivot, False)
        if cut <= below:
            stop = below
        elif below > start:
            start = below
        else:  # The pivot is the smallest key, so its ties are in place.
            start = _move_forward(keys, rows, start, stop, pivot, True)


@jit
def kd_order(points: np.ndarray, numeric: int, mismatch: float, leaf: int) -> np.ndarray:
    """An order of the finite `points` (rows × columns) in which every aligned run of leaf · 2**k rows is one box."""
    count = len(points)
    rows = np.arange(count)
    keys = np.empty(count, np.float32)
    size = leaf
    while size < count:
        size *= 2
    while size > leaf:
        for start in range(0, count - size // 2, size):
            stop = min(start + size, count)
            column = widest_column(points, rows[start:stop], numeric, mismatch)
            for at in range(start, stop):
                keys[at] = points[rows[at], column]
            _select(keys, rows, start, stop, start + size // 2)
        size //= 2
    return rows

"""Of the rows in the leaves that a walk has found, pick those that the tile may reach. Lanes are references here.

A sieve lists the flat positions of the rows that pass in `picked`, and returns how many they are. It may pass a row
that is out of reach, but drops none that is within it.
"""

import numpy as np

from ...jit import inline
from .boxes import AHEAD
from .lanes import (
    EIGHT,
    LANES,
    broadcast,
    extent,
    floats,
    fma,
    lane_numbers,
    larger,
    load,
    pack_less,
    prefetch,
    smaller,
    store,
    where_equal,
    words,
)

# The default probe space. Given as a constant, it lets the compiler unroll the loops over columns.
USUAL_COLUMNS = 5
_MARGIN = 2.0**-14


@inline
def fit_box(tile: np.ndarray, box: np.ndarray) -> None:
    """Write the least and the greatest value of each line of the tile."""
    for line in range(len(tile)):
        box[2 * line], box[2 * line + 1] = extent(load(tile, line * LANES))


@inline
def by_box(
    box: np.ndarray, leaves: np.ndarray, found: np.ndarray, numeric: int, mismatch: float, picked: np.ndarray
) -> int:
    """Pass the rows within the longest reach of the tile's box, which is safe as `walk` is."""
    columns = leaves.shape[1] - 1
    count, step, reach = 0, floats(mismatch), broadcast(box, 2 * (columns + 1), 1)
    for leaf in found:
        at = leaf * (columns + 1) * LANES
        total = load(leaves, at) * floats(0)  # NaN for padding, which so never passes.
        for column in range(numeric):
            value = load(leaves, at + column * LANES)
            gap = value - larger(smaller(value, broadcast(box, 2 * column, 1)), broadcast(box, 2 * column, 0))
            total = fma(gap, gap, total)
        for column in range(numeric, columns):
            value = load(leaves, at + column * LANES)
            nearest = larger(smaller(value, broadcast(box, 2 * column, 1)), broadcast(box, 2 * column, 0))
            total = where_equal(value, nearest, total, total + step)
        positions, kept = pack_less(total, reach, lane_numbers() + words(at))
        store(picked, count, positions)
        count += kept
    return count


@inline
def by_rows(tile: np.ndarray, leaves: np.ndarray, found: np.ndarray, terms: np.ndarray, picked: np.ndarray) -> int:
    """For five numeric columns: pass the rows in reach of one of the tile's own rows, often a third of the box's.

    With the origin at the tile's first row, r is in reach of q where |r|² < reach² − |q|² + 2 q·r, which takes half
    the operations of a distance. In reach, |r| < |q| + reach. So rounding, here and in the distance itself, moves the
    two sides by under 2⁻¹⁷ of reach² + |q|², and the margin is eight times that.
    """
    length, reach = floats(0), load(tile, (USUAL_COLUMNS + 1) * LANES)
    for column in range(USUAL_COLUMNS):
        query = load(tile, column * LANES) - broadcast(tile, column * LANES, 0)
        store(terms, column * LANES, query + query)
        length = fma(query, query, length)
    store(terms, USUAL_COLUMNS * LANES, fma(reach + length, floats(_MARGIN), reach - length))
    count = 0
    for number in range(len(found)):
        if number + AHEAD < len(found):
            for line in range(USUAL_COLUMNS + 1):
                prefetch(leaves, (found[np.uintp(number + AHEAD)] * (USUAL_COLUMNS + 1) + line) * LANES)
        at, best = found[number] * (USUAL_COLUMNS + 1) * LANES, floats(-np.inf)
        for first in range(0, LANES, 8):
            totals, length = broadcast(terms, USUAL_COLUMNS * LANES + first, EIGHT), floats(0)
            for column in range(USUAL_COLUMNS):
                value = load(leaves, at + column * LANES) - broadcast(tile, column * LANES, 0)
                totals = fma(value, broadcast(terms, column * LANES + first, EIGHT), totals)
                length = fma(value, value, length)
            a, b, c, d, e, f, g, h = totals
            best = larger(larger(larger(larger(a, b), larger(c, d)), larger(larger(e, f), larger(g, h))), best)
        positions, kept = pack_less(length, best, lane_numbers() + words(at))
        store(picked, count, positions)
        count += kept
    return count

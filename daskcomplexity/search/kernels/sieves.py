"""Of the rows in the boxes that a walk has found, pick those that the tile may reach. Lanes are references here.

`found` has their numbers in the tree's heap, in which the first leaf is `first`. A sieve fills a line of `passed` for
each leaf, with the leaf's flat position and a bit for each row that passes, and returns the number of lines. It may
pass a row that is out of reach, but drops none that is within it.
"""

import numpy as np

from ...jit import inline
from .lanes import (
    LANES,
    Vector,
    bits_equal,
    bits_less,
    broadcast,
    floats,
    fma,
    larger,
    list_bits,
    load,
    lowest_bit,
    minus,
    prefetch,
    smaller,
    store,
    where_equal,
)
from .tree import USUAL_COLUMNS, USUAL_LINES

# Leaves outgrow the cache, so loops ask for the one that they will need this many turns later.
_AHEAD = 4
_MARGIN = 2.0**-14


@inline
def by_box(
    box: np.ndarray,
    leaves: np.ndarray,
    found: np.ndarray,
    first: int,
    numeric: int,
    mismatch: float,
    passed: np.ndarray,
) -> int:
    """Pass the rows within the longest reach of the tile's box, which is safe as `walk` is."""
    columns, size, last = leaves.shape[1] - 1, leaves.shape[1] * LANES, len(found) - 1
    step, reach = floats(mismatch), broadcast(box, 2 * (columns + 1), 1)
    for number in range(0, len(found), 4):
        four = (
            (found[number] - first) * size,
            (found[min(number + 1, last)] - first) * size,
            (found[min(number + 2, last)] - first) * size,
            (found[min(number + 3, last)] - first) * size,
        )
        totals = load(leaves, four) * floats(0)  # NaN for padding, which so never passes.
        for column in range(numeric):
            line = column * LANES
            values = load(leaves, (four[0] + line, four[1] + line, four[2] + line, four[3] + line))
            nearest = larger(smaller(values, broadcast(box, 2 * column, 1)), broadcast(box, 2 * column, 0))
            gaps = minus(values, nearest)
            totals = fma(gaps, gaps, totals)
        for column in range(numeric, columns):
            line = column * LANES
            values = load(leaves, (four[0] + line, four[1] + line, four[2] + line, four[3] + line))
            nearest = larger(smaller(values, broadcast(box, 2 * column, 1)), broadcast(box, 2 * column, 0))
            totals = where_equal(values, nearest, totals, totals + step)
        bits = bits_less(totals, reach)
        for member in range(4):
            passed[number + member, 0], passed[number + member, 1] = four[member], bits[member]
    return len(found)


@inline
def by_rows(
    tile: np.ndarray,
    leaves: np.ndarray,
    found: np.ndarray,
    first: int,
    reaching: np.ndarray,
    terms: np.ndarray,
    passed: np.ndarray,
) -> int:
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
    size = (USUAL_COLUMNS + 1) * LANES
    for number in range(len(found)):
        if number + _AHEAD < len(found):
            for line in range(USUAL_COLUMNS + 1):
                prefetch(leaves, (found[np.uintp(number + _AHEAD)] - first) * size + line * LANES)
        at, best, length = (found[number] - first) * size, floats(-np.inf), floats(0)
        lines = at, at + LANES, at + 2 * LANES, at + 3 * LANES, at + 4 * LANES
        values = minus(load(leaves, lines), broadcast(tile, 0, USUAL_LINES))
        for column in range(USUAL_COLUMNS):
            length = fma(values[column], values[column], length)
        # Only the lanes that reach the leaf's box can reach its rows, and those are about a third.
        lanes = np.intp(reaching[found[number]])
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            total = broadcast(terms, lane, USUAL_COLUMNS * LANES)
            for column in range(USUAL_COLUMNS):
                total = fma(values[column], broadcast(terms, lane, column * LANES), total)
            best = larger(total, best)
        passed[number, 0], passed[number, 1] = at, bits_less(length, best)
    return len(found)


@inline
def pass_all(leaves: np.ndarray, first: int, passed: np.ndarray) -> int:
    """Pass every row of as many leaves from the `first` on as there is room for."""
    count = min(len(leaves) - first, len(passed))
    for number in range(count):
        at = (first + number) * leaves.shape[1] * LANES
        labels = load(leaves, at + (leaves.shape[1] - 1) * LANES)
        passed[number, 0], passed[number, 1] = at, bits_equal(labels, labels)
    return count


@inline
def list_by_label(leaves: np.ndarray, passed: np.ndarray, label: Vector, picked: np.ndarray) -> tuple[int, int]:
    """List the flat positions of the passed rows with that label in picked[0], and of the others in picked[1].

    Returns how many each are. Listing has a loop of its own, for the reason that `walk` gives.
    """
    for number in range(len(passed)):
        passed[number, 2] = bits_equal(load(leaves, passed[number, 0] + (leaves.shape[1] - 1) * LANES), label)
    alike, others = 0, picked.shape[1]
    for number in range(len(passed)):
        at, bits, has_label = passed[number, 0], passed[number, 1], passed[number, 2]
        same, different = bits & has_label, bits & ~has_label
        alike = list_bits(picked, list_bits(picked, alike, same & 255, at), same >> 8, at + 8)
        others = list_bits(picked, list_bits(picked, others, different & 255, at), different >> 8, at + 8)
    return alike, others - picked.shape[1]

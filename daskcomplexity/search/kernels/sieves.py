"""Of the rows in the boxes that a walk has found, pick those that the tile may reach. Lanes are references here.

A sieve fills a line of `passed` for each leaf, with the leaf's flat position and a bit for each row that passes, and
returns the number of lines. It may pass a row that is out of reach, but drops none that is within it.
"""

import numpy as np

from ...jit import inline
from .boxes import AHEAD, LANE_BITS
from .lanes import (
    LANES,
    Vector,
    bits_equal,
    bits_less,
    broadcast,
    extent,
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

# Testing a box against every row of a tile costs as much as `by_box` does for a leaf, so that sieve takes larger boxes.
LEAVES_IN_BOX = 4
# The default probe space. Given as a constant, it lets the compiler unroll the loops over columns.
USUAL_COLUMNS = 5
_MARGIN = 2.0**-14
_LINES = tuple(range(0, USUAL_COLUMNS * LANES, LANES))
# Where a tile's diagonal is longer than this share of its reach, `by_rows` saves more pairs than it costs.
_LOOSE_BOX = 0.7


@inline
def fit_box(tile: np.ndarray, box: np.ndarray) -> None:
    """Write the least and the greatest value of each line of the tile."""
    for line in range(len(tile)):
        box[2 * line], box[2 * line + 1] = extent(load(tile, line * LANES))


@inline
def is_loose(box: np.ndarray) -> bool:
    """For five numeric columns: whether `by_box` would pass many rows that are out of reach."""
    diagonal = 0.0
    for column in range(USUAL_COLUMNS):
        diagonal += (box[2 * column + 1] - box[2 * column]) ** 2
    return diagonal > _LOOSE_BOX**2 * box[-1]  # type: ignore[no-any-return]


@inline
def by_box(
    box: np.ndarray, leaves: np.ndarray, found: np.ndarray, numeric: int, mismatch: float, passed: np.ndarray
) -> int:
    """Pass the rows within the longest reach of the tile's box, which is safe as `walk` is."""
    columns, size = leaves.shape[1] - 1, leaves.shape[1] * LANES
    count, last = 0, (len(leaves) - 1) * size
    step, reach = floats(mismatch), broadcast(box, 2 * (columns + 1), 1)
    for number in range(len(found)):
        at = (found[number] >> LANES) * LEAVES_IN_BOX * size
        ahead = (found[number + (number + 1 < len(found))] >> LANES) * LEAVES_IN_BOX * size
        four = at, min(at + size, last), min(at + 2 * size, last), min(at + 3 * size, last)
        totals = load(leaves, four) * floats(0)  # NaN for padding, which so never passes.
        for column in range(numeric):
            line = column * LANES
            prefetch(leaves, ahead + line)
            prefetch(leaves, ahead + line + size)
            prefetch(leaves, ahead + line + 2 * size)
            prefetch(leaves, ahead + line + 3 * size)
            values = load(leaves, (four[0] + line, four[1] + line, four[2] + line, four[3] + line))
            nearest = larger(smaller(values, broadcast(box, 2 * column, 1)), broadcast(box, 2 * column, 0))
            gaps = minus(values, nearest)
            totals = fma(gaps, gaps, totals)
        for column in range(numeric, columns):
            line = column * LANES
            values = load(leaves, (four[0] + line, four[1] + line, four[2] + line, four[3] + line))
            nearest = larger(smaller(values, broadcast(box, 2 * column, 1)), broadcast(box, 2 * column, 0))
            totals = where_equal(values, nearest, totals, totals + step)
        for bits in bits_less(totals, reach):
            passed[np.uintp(count), 0], passed[np.uintp(count), 1] = at, bits
            count += at <= last
            at += size
    return count


@inline
def by_rows(tile: np.ndarray, leaves: np.ndarray, found: np.ndarray, terms: np.ndarray, passed: np.ndarray) -> int:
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
        if number + AHEAD < len(found):
            for line in range(USUAL_COLUMNS + 1):
                prefetch(leaves, (found[np.uintp(number + AHEAD)] >> LANES) * size + line * LANES)
        at, best, length = (found[number] >> LANES) * size, floats(-np.inf), floats(0)
        lines = at, at + LANES, at + 2 * LANES, at + 3 * LANES, at + 4 * LANES
        values = minus(load(leaves, lines), broadcast(tile, 0, _LINES))
        for column in range(USUAL_COLUMNS):
            length = fma(values[column], values[column], length)
        # Only the lanes that reach the leaf's box can reach its rows, and those are about a third.
        lanes = found[number] & LANE_BITS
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

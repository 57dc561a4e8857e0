"""Sum one-hot words with carry-save adders: a histogram of 32 shells in two operations a word.

A tally is a stack of vectors. Plane p holds bit p of all 32 counts of each lane. Above the planes wait carries that
have no partner yet, as in a binary counter of the eights added. Each window of 32 shells has two tallies: one of all
references, and one of those with the lane's label.
"""

import numpy as np

from ...jit import inline
from .boxes import aligned
from .lanes import (
    LANES,
    Vector,
    Vectors,
    broadcast,
    extent,
    floats,
    lane_numbers,
    larger,
    load,
    one_hot,
    round_down,
    smaller,
    store,
    where_equal,
    words,
)

WINDOW = 32
_WAITING = 32 * LANES
_TALLY = 2 * _WAITING

Tallies = tuple[np.ndarray, np.ndarray]


def empty_tallies(shells: int) -> Tallies:
    """The planes of all tallies, and how many times each window has had eight references added."""
    windows = -(-shells // WINDOW)
    planes = aligned((2 * windows * _TALLY,), np.uint32)
    planes[:] = 0
    return planes, np.zeros(windows, np.int64)


def empty_counts(rows: int, shells: int) -> np.ndarray:
    """rows × 2 × shells (padded to whole vectors): all references per shell, then those with the row's label."""
    return np.zeros((rows, 2, -(-shells // LANES) * LANES), np.uint32)


@inline
def _add(planes: np.ndarray, at: int, first: Vector, second: Vector) -> Vector:
    """Add two words to the plane at that position, and return the carry."""
    plane = load(planes, at)
    total = (plane ^ first) ^ second
    store(planes, at, total)
    # The carry shares no term with the sum, so each becomes one three-input instruction where the CPU has those.
    return (first & second) | ((first | second) & (total ^ words(0xFFFFFFFF)))


@inline
def _add_words(planes: np.ndarray, at: int, bits: Vectors, earlier: int) -> None:
    """Add eight words to the tally at that position, which has had `earlier` such eights."""
    low = _add(planes, at + LANES, _add(planes, at, bits[0], bits[1]), _add(planes, at, bits[2], bits[3]))
    high = _add(planes, at + LANES, _add(planes, at, bits[4], bits[5]), _add(planes, at, bits[6], bits[7]))
    carry = _add(planes, at + 2 * LANES, low, high)
    at += 3 * LANES
    while earlier & 1:
        carry = _add(planes, at, load(planes, at + _WAITING), carry)
        at += LANES
        earlier >>= 1
    store(planes, at + _WAITING, carry)


@inline
def add_eight(tallies: Tallies, distances: Vectors, label: Vector, labels: Vectors) -> None:
    """Add eight references, given their distances and labels. One whose distance is NaN is left out."""
    planes, eights = tallies
    last, first, stop = len(eights) * WINDOW, np.intp(0), np.intp(1)
    shells = round_down(smaller(distances, floats(last)))
    if len(eights) > 1:
        nearest, farthest = floats(last), floats(0)
        for distance in distances:
            nearest, farthest = smaller(distance, nearest), larger(distance, farthest)
        first = np.intp(extent(nearest)[0]) // WINDOW
        stop = np.intp(extent(smaller(farthest, floats(last - 1)))[1]) // WINDOW + 1
    for window in range(first, stop):
        bits, earlier = one_hot(shells - words(window * WINDOW)), eights[window]
        same = where_equal(label, labels, bits, words(0))
        _add_words(planes, 2 * window * _TALLY, bits, earlier)
        _add_words(planes, (2 * window + 1) * _TALLY, same, earlier)
        eights[window] = earlier + 1


@inline
def read_out(tallies: Tallies, rows: np.ndarray, reach: np.ndarray, counts: np.ndarray) -> None:
    """Add each lane's first reach[row] shells to the counts of its row, and clear the tallies."""
    planes, eights = tallies
    for tally in range(2 * len(eights)):
        window, bottom = tally >> 1, tally * _TALLY
        waiting, carry, top = eights[window], words(0), bottom + 3 * LANES
        if not waiting:
            continue
        while waiting:
            carry = _add(planes, top, load(planes, top + _WAITING) if waiting & 1 else words(0), carry)
            waiting >>= 1
            top += LANES
        store(planes, top, carry)
        for lane in range(len(rows)):
            left = reach[rows[lane]] - window * WINDOW
            target = (2 * rows[lane] + (tally & 1)) * counts.shape[2] + window * WINDOW
            wanted = words((1 << left) - 1 if 0 < left < WINDOW else -1)
            for first in range(0, left if left < WINDOW else WINDOW, LANES):
                bits, total = lane_numbers() + words(first), words(0)
                bit_wanted = (wanted >> bits) & words(1)
                for plane in range(top, bottom - 1, -LANES):
                    total = total + total + ((broadcast(planes, plane, lane) >> bits) & bit_wanted)
                store(counts, target + first, load(counts, target + first) + total)
        for plane in range(bottom, top + 1, LANES):
            store(planes, plane, words(0))
        if tally & 1:
            eights[window] = 0

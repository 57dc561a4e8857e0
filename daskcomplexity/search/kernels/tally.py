"""Sum one-hot words with carry-save adders: a histogram of 32 shells in two operations a word.

A tally is a stack of vectors. Plane p holds bit p of all 32 counts of each lane. Above the planes wait carries that
have no partner yet, as in a binary counter of the eights added.

A tally costs a third of a pair, so most references enter only one. Each window of 32 shells has three:

    LIKE_FIRST   the references with the label of the tile's first lane
    OTHERS       all other references
    CLASSMATES   those of the others that have the lane's label. It is kept only for a `mixed` tile, because with two
                 labels in all, or one in the tile, it would tell nothing new
"""

import numpy as np

from ...jit import inline
from .boxes import aligned
from .lanes import (
    EIGHT,
    LANES,
    Vector,
    Vectors,
    bit_at,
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
LIKE_FIRST, OTHERS, CLASSMATES = range(3)
_KINDS = 3
_EIGHT_VECTORS = tuple(range(0, 8 * LANES, LANES))

Tallies = tuple[np.ndarray, np.ndarray]


def empty_tallies(shells: int) -> Tallies:
    """The planes of all tallies, and how many times each has had eight references added."""
    windows = shells // WINDOW + 1  # The last bit of the last window takes the pairs beyond.
    planes = aligned((_KINDS * windows * _TALLY,), np.uint32)
    planes[:] = 0
    return planes, np.zeros(_KINDS * windows, np.int64)


def empty_counts(rows: int, shells: int) -> np.ndarray:
    """rows × 2 × shells (padded to whole vectors): all references per shell, then those with the row's label."""
    return np.zeros((rows, 2, -(-shells // LANES) * LANES), np.uint32)


@inline
def _add(planes: np.ndarray, at: int, first: Vector, second: Vector) -> Vector:
    """Add two words to the plane at that position, and return the carry."""
    plane = load(planes, at)
    odd = first ^ second
    store(planes, at, plane ^ odd)
    return (first & second) | (odd & plane)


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
def add_all(
    tallies: Tallies, kind: int, mixed: bool, distances: np.ndarray, count: int, label: Vector, labels: np.ndarray
) -> None:
    """Add so many references to a kind of tally, given a vector of distances for each. NaN leaves one out.

    With `mixed`, those whose `labels` equal a lane's `label` are also added to its classmates. `distances` is filled up
    to a multiple of eight vectors.
    """
    planes, eights = tallies
    last = len(eights) // _KINDS * WINDOW - 1
    for spare in range(count, count + (-count & 7)):
        store(distances, spare * LANES, floats(np.nan))
    if last < WINDOW and not mixed:
        for start in range(0, count, 8):
            shells = round_down(smaller(load(distances[start * LANES :], _EIGHT_VECTORS), floats(last)))
            _add_words(planes, kind * _TALLY, bit_at(shells), eights[kind])
            eights[kind] += 1
        return
    for start in range(0, count, 8):
        eight = smaller(load(distances[start * LANES :], _EIGHT_VECTORS), floats(last))
        shells, first, stop = round_down(eight), np.intp(0), np.intp(1)
        if last >= WINDOW:
            nearest, farthest = floats(last), floats(0)
            for distance in eight:
                nearest, farthest = smaller(distance, nearest), larger(distance, farthest)
            first, stop = np.intp(extent(nearest)[0]) // WINDOW, np.intp(extent(farthest)[1]) // WINDOW + 1
        for window in range(first, stop):
            bits, tally = one_hot(shells - words(window * WINDOW)), _KINDS * window + kind
            _add_words(planes, tally * _TALLY, bits, eights[tally])
            eights[tally] += 1
            if mixed:
                same = where_equal(label, broadcast(labels, start, EIGHT), bits, words(0))
                tally = _KINDS * window + CLASSMATES
                _add_words(planes, tally * _TALLY, same, eights[tally])
                eights[tally] += 1


@inline
def read_out(
    tallies: Tallies, like_first: int, mixed: bool, rows: np.ndarray, reach: np.ndarray, counts: np.ndarray
) -> None:
    """Add each lane's first reach[row] shells to the counts of its row, and clear the tallies.

    `like_first` has a bit for each lane whose classmates are in the tally of that name.
    """
    planes, eights = tallies
    for tally in range(len(eights)):
        window, kind, bottom = tally // _KINDS, tally % _KINDS, tally * _TALLY
        waiting, carry, top = eights[tally], words(0), bottom + 3 * LANES
        if not waiting:
            continue
        while waiting:
            carry = _add(planes, top, load(planes, top + _WAITING) if waiting & 1 else words(0), carry)
            waiting >>= 1
            top += LANES
        store(planes, top, carry)
        for lane in range(len(rows)):
            left = reach[rows[lane]] - window * WINDOW
            target = 2 * rows[lane] * counts.shape[2] + window * WINDOW
            wanted = words((1 << left) - 1 if 0 < left < WINDOW else -1)
            classmates = LIKE_FIRST if like_first >> lane & 1 else CLASSMATES if mixed else OTHERS
            for first in range(0, left if left < WINDOW else WINDOW, LANES):
                bits, total = lane_numbers() + words(first), words(0)
                bit_wanted = (wanted >> bits) & words(1)
                for plane in range(top, bottom - 1, -LANES):
                    total = total + total + ((broadcast(planes, plane, lane) >> bits) & bit_wanted)
                if kind != CLASSMATES:
                    store(counts, target + first, load(counts, target + first) + total)
                if kind == classmates:
                    at = target + counts.shape[2] + first
                    store(counts, at, load(counts, at) + total)
        for plane in range(bottom, top + 1, LANES):
            store(planes, plane, words(0))
        eights[tally] = 0

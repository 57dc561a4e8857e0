"""Sum one-hot words with carry-save adders: a histogram of 32 shells in two operations a word.

A tally is a stack of vectors. Plane p holds bit p of all 32 counts of each lane. Above the planes wait carries that
have no partner yet, as in a binary counter of the leaves added.
"""

import numpy as np

from ...jit import inline
from .lanes import LANES, Vector, broadcast, lane_numbers, load, store, words

WINDOW = 32
PLANES = 32
TALLY = 2 * PLANES * LANES
_WAITING = PLANES * LANES


@inline
def _add(tallies: np.ndarray, at: int, first: Vector, second: Vector) -> Vector:
    """Add two words to the plane at that position, and return the carry."""
    plane = load(tallies, at)
    total = (plane ^ first) ^ second
    store(tallies, at, total)
    # The carry shares no term with the sum, so each becomes one three-input instruction where the CPU has those.
    return (first & second) | ((first | second) & (total ^ words(0xFFFFFFFF)))


@inline
def add_eight(tallies: np.ndarray, at: int, eight: tuple[Vector, ...]) -> Vector:
    """Add eight words, and return the carry of weight 8."""
    low = _add(tallies, at + LANES, _add(tallies, at, eight[0], eight[1]), _add(tallies, at, eight[2], eight[3]))
    high = _add(tallies, at + LANES, _add(tallies, at, eight[4], eight[5]), _add(tallies, at, eight[6], eight[7]))
    return _add(tallies, at + 2 * LANES, low, high)


@inline
def add_carry(tallies: np.ndarray, at: int, carry: Vector, earlier: int) -> None:
    """Add a carry of weight 8 to a tally that has had `earlier` of them."""
    at += 3 * LANES
    while earlier & 1:
        carry = _add(tallies, at, load(tallies, at + _WAITING), carry)
        at += LANES
        earlier >>= 1
    store(tallies, at + _WAITING, carry)


@inline
def read_out(tallies: np.ndarray, at: int, carries: int) -> int:
    """Fold the waiting carries into the planes. Returns the number of planes in use."""
    plane, carry = 3, words(0)
    while carries:
        waiting = load(tallies, at + plane * LANES + _WAITING) if carries & 1 else words(0)
        carry = _add(tallies, at + plane * LANES, waiting, carry)
        carries >>= 1
        plane += 1
    store(tallies, at + plane * LANES, carry)
    return plane + 1


@inline
def add_lane(tallies: np.ndarray, at: int, planes: int, shells: int, counts: np.ndarray, target: int) -> None:
    """Add the first `shells` counts of the lane at that position to counts.flat[target:]."""
    wanted = words((1 << min(shells, WINDOW)) - 1)
    for first in range(0, min(shells, WINDOW), LANES):
        bits = lane_numbers() + words(first)
        bit_wanted = (wanted >> bits) & words(1)
        total = words(0)
        for plane in range(planes - 1, -1, -1):
            total = total + total + ((broadcast(tallies, at + plane * LANES) >> bits) & bit_wanted)
        store(counts, target + first, load(counts, target + first) + total)


@inline
def clear(tallies: np.ndarray, at: int, planes: int) -> None:
    for plane in range(planes):
        store(tallies, at + plane * LANES, words(0))

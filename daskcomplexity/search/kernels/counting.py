"""The inner loops: distances from a tile to the references that it may reach, tallied by shell."""

from typing import NamedTuple

import numpy as np

from ...jit import inline, jit
from .boxes import aligned, fit_box, to_tiles
from .lanes import (
    EIGHT,
    LANES,
    Vectors,
    any_less,
    bits_equal,
    broadcast,
    floats,
    fma,
    load,
    positions,
    prefetch,
    sqrt,
    store,
    value_at,
    where_equal,
    words,
)
from .ordering import kd_order
from .sieves import by_box, by_rows, list_by_label, pass_all
from .tally import OTHERS, Tallies, add_all, empty_tallies, read_out
from .tree import ALL_LANES, USUAL_COLUMNS, Trail, first_box, is_loose, room_to_walk, walk

# So many leaves are still in the cache when the rows that were picked from them are measured.
_LEAVES_AT_ONCE = 128
# The distances to so many references fill a quarter of the nearest cache.
_MEASURED_AT_ONCE = 128
_ZEROS = np.zeros(4, np.float32)
_FOUR = EIGHT[:4]

Scratch = tuple[np.ndarray, np.ndarray]


class Queries(NamedTuple):
    """The rows to count for, in tiles. `reach` is indexed by row, as the counts are, and is in shells."""

    tiles: np.ndarray
    rows: np.ndarray
    reach: np.ndarray

    @classmethod
    def with_reach(
        cls, points: np.ndarray, labels: np.ndarray, reach: np.ndarray, metric: tuple[int, float] | None = None
    ) -> "Queries":
        """Those of the (rows, columns) points whose reach is not 0. Counting is fastest if they are in kd order.

        Leaving rows out shifts all later tiles off their boxes. Given the `metric`, the rest is then ordered again.
        """
        rows = np.flatnonzero(reach)
        if metric and len(rows) < len(reach):
            rows = rows[kd_order(points[rows], *metric, LANES)]
        return cls(to_tiles(points, labels, reach, rows), rows, reach)


def count_directly(
    queries: Queries, leaves: np.ndarray, tree: np.ndarray | None, numeric: int, mismatch: float, counts: np.ndarray
) -> int:
    """Add the references in `leaves` to the first reach[row] shells of counts[row], which comes from `empty_counts`.

    Without a tree, nothing is pruned. Returns the number of pairs evaluated.
    """
    columns, most = leaves.shape[1] - 1, _LEAVES_AT_ONCE
    if tree is None:
        tree = np.empty((0, 2, columns, LANES), np.float32)
    box, terms = np.empty(2 * (columns + 2), np.float32), aligned((USUAL_COLUMNS + 1, LANES), np.float32)
    lists = np.empty((most, 3), np.intp), np.empty((2, (most + 1) * LANES), np.uint32)
    tallying = room_to_measure(), empty_tallies(queries.reach.max(initial=1))
    return _count(*queries, leaves, tree, numeric, mismatch, room_to_walk(tree), box, terms, *lists, *tallying, counts)


def room_to_measure() -> Scratch:
    """For `add_picked`: the distances to some references, and their labels."""
    return aligned((_MEASURED_AT_ONCE * LANES,), np.float32), np.zeros(_MEASURED_AT_ONCE, np.float32)


@inline
def _distances(
    tile: np.ndarray, references: np.ndarray, stride: int, four: tuple[int, ...], numeric: int, mismatch: float
) -> Vectors:
    """From the tile to four references. This sum, in this order, defines the counts.

    Four sums stay in AVX2's registers, where eight would not, and each query column is loaded once for them.
    """
    columns, step, totals = len(tile) - 2, floats(mismatch), broadcast(_ZEROS, 0, _FOUR)
    if columns == numeric == USUAL_COLUMNS and stride == LANES:
        for column in range(USUAL_COLUMNS):
            gaps = load(tile, column * LANES) - broadcast(references, column * LANES, four)
            totals = fma(gaps, gaps, totals)
    else:
        for column in range(numeric):
            gaps = load(tile, column * LANES) - broadcast(references, column * stride, four)
            totals = fma(gaps, gaps, totals)
        for column in range(numeric, columns):
            codes = broadcast(references, column * stride, four)
            totals = where_equal(load(tile, column * LANES), codes, totals, totals + step)
    return sqrt(totals)


@inline
def add_picked(
    tile: np.ndarray,
    references: np.ndarray,
    stride: int,
    picked: np.ndarray,
    count: int,
    numeric: int,
    mismatch: float,
    kind: int,
    mixed: bool,
    scratch: Scratch,
    tallies: Tallies,
) -> None:
    """Add the first `count` of the picked references to a kind of tally.

    `picked` holds the flat positions of the references' first columns, and `stride` is the step to the next column.
    Distances have a loop of their own, so that the slow roots of some overlap with the sums of the next.
    """
    (distances, labels), label_line = scratch, len(tile) - 2
    store(picked, count, words(0))
    for start in range(0, count, _MEASURED_AT_ONCE):
        size = min(count - start, _MEASURED_AT_ONCE)
        for at in range(0, size, 4):
            four = _distances(tile, references, stride, positions(picked, start + at, _FOUR), numeric, mismatch)
            for member in range(4):
                store(distances, (at + member) * LANES, four[member])
        for at in range(size if mixed else 0):
            labels[at] = value_at(references, picked[np.uintp(start + at)] + label_line * stride)
        add_all(tallies, kind, mixed, distances, size, load(tile, label_line * LANES), labels)


@inline
def _has_two_labels(leaves: np.ndarray, line: int) -> bool:
    for leaf in range(len(leaves)):
        if any_less(floats(1), load(leaves, (leaf * leaves.shape[1] + line) * LANES)):
            return False
    return True


@jit
def _count(
    tiles: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    leaves: np.ndarray,
    tree: np.ndarray,
    numeric: int,
    mismatch: float,
    trail: Trail,
    box: np.ndarray,
    terms: np.ndarray,
    passed: np.ndarray,
    picked: np.ndarray,
    scratch: Scratch,
    tallies: Tallies,
    counts: np.ndarray,
) -> int:
    """With an empty tree, every row of the leaves serves every tile."""
    # The stride is typed as any other number, so that numba does not compile each step again for a literal.
    columns, pairs, stride = tiles.shape[1] - 2, 0, np.intp(LANES)
    (found, reaching), first_leaf = trail, first_box(len(tree))
    two_labels = _has_two_labels(leaves, columns) and _has_two_labels(tiles, columns)
    for number in range(len(tiles)):
        tile, start, stop = tiles[number], 0, len(leaves)
        for row in rows[number * LANES : (number + 1) * LANES]:
            for at in range(0, 2 * counts.shape[2], LANES):
                prefetch(counts, 2 * row * counts.shape[2] + at)
        first_label = broadcast(tile, columns * LANES, 0)
        like_first = bits_equal(load(tile, columns * LANES), first_label)
        mixed, loose = not two_labels and like_first != ALL_LANES, False
        if len(tree):
            fit_box(tile, box)
            loose = is_loose(box, numeric, mismatch)
            start, stop = walk(tile, box, loose, tree, numeric, mismatch, trail)
        for first in range(start, stop, len(passed)):
            some = found[first:stop][: len(passed)]
            if not len(tree):
                sieved = pass_all(leaves, first, passed)
            elif loose and columns == numeric == USUAL_COLUMNS:
                sieved = by_rows(tile, leaves, some, first_leaf, reaching, terms, passed)
            else:
                sieved = by_box(box, leaves, some, first_leaf, numeric, mismatch, passed)
            alike, others = list_by_label(leaves, passed[:sieved], first_label, picked)
            for kind in range(len(picked)):
                count, both = others if kind == OTHERS else alike, mixed and kind == OTHERS
                add_picked(tile, leaves, stride, picked[kind], count, numeric, mismatch, kind, both, scratch, tallies)
                pairs += count * LANES
        read_out(tallies, like_first, mixed, rows[number * LANES : (number + 1) * LANES], reach, counts)
    return pairs

"""The inner loops: distances from a tile to the references that it may reach, tallied by shell."""

from typing import NamedTuple

import numpy as np

from ...jit import inline, jit
from .boxes import aligned, room_to_walk, to_tiles, walk
from .lanes import EIGHT, LANES, Vectors, broadcast, floats, fma, load, positions, sqrt, store, where_equal, words
from .sieves import USUAL_COLUMNS, by_box, by_rows, fit_box
from .tally import Tallies, add_eight, empty_tallies, read_out

# So many leaves are still in the cache when the rows that were picked from them are measured.
_LEAVES_AT_ONCE = 128
# Sums start from a run of these, so that those of spare references are NaN.
_STARTS = np.repeat(np.array([0, np.nan], np.float32), 8)
_FOUR = EIGHT[:4]


class Queries(NamedTuple):
    """The rows to count for, in tiles. `reach` is indexed by row, as the counts are, and is in shells."""

    tiles: np.ndarray
    rows: np.ndarray
    reach: np.ndarray

    @classmethod
    def with_reach(cls, points: np.ndarray, labels: np.ndarray, reach: np.ndarray) -> "Queries":
        """Those of the (rows, columns) points whose reach is not 0. Counting is fastest if they are in kd order."""
        rows = np.flatnonzero(reach)
        return cls(to_tiles(points, labels, reach, rows), rows, reach)


def count_directly(
    queries: Queries, leaves: np.ndarray, tree: np.ndarray | None, numeric: int, mismatch: float, counts: np.ndarray
) -> int:
    """Add the references in `leaves` to the first reach[row] shells of counts[row], which comes from `empty_counts`.

    Without a tree, nothing is pruned. Returns the number of pairs evaluated.
    """
    columns, picked, kept = leaves.shape[1] - 1, np.empty((len(leaves) + 1) * LANES, np.uint32), 0
    if tree is None:
        leaf, lane = np.nonzero(~np.isnan(leaves[:, -1]))
        tree, kept = np.empty((0, 2, columns), np.float32), len(leaf)
        picked[:kept] = leaf * (columns + 1) * LANES + lane
    scratch = room_to_walk(tree), aligned(((columns + 2) * LANES,), np.float32), picked
    tallies = empty_tallies(queries.reach.max(initial=1))
    return _count(*queries, leaves, tree, numeric, mismatch, *scratch, kept, tallies, counts)


@inline
def _distances(
    tile: np.ndarray,
    references: np.ndarray,
    stride: int,
    four: tuple[int, ...],
    start: int,
    numeric: int,
    mismatch: float,
) -> Vectors:
    """From the tile to four references. This sum, in this order, defines the counts.

    Four sums stay in AVX2's registers, where eight would not, and each query column is loaded once for them.
    """
    columns, step, totals = len(tile) - 2, floats(mismatch), broadcast(_STARTS, start, _FOUR)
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
    tallies: Tallies,
) -> None:
    """Tally the first `count` of the picked references.

    `picked` holds the flat positions of the references' first columns, and `stride` is the step to the next column.
    """
    label_line = len(tile) - 2
    store(picked, count, words(0))
    for first in range(0, count, 8):
        spare = first + 8 - count if first + 8 > count else 0
        a, b, c, d = _distances(tile, references, stride, positions(picked, first, _FOUR), spare, numeric, mismatch)
        e, f, g, h = _distances(
            tile, references, stride, positions(picked, first + 4, _FOUR), spare + 4, numeric, mismatch
        )
        labels = broadcast(references, label_line * stride, positions(picked, first, EIGHT))
        add_eight(tallies, (a, b, c, d, e, f, g, h), load(tile, label_line * LANES), labels)


@jit
def _count(
    tiles: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    leaves: np.ndarray,
    tree: np.ndarray,
    numeric: int,
    mismatch: float,
    found: np.ndarray,
    for_sieve: np.ndarray,
    picked: np.ndarray,
    kept: int,
    tallies: Tallies,
    counts: np.ndarray,
) -> int:
    """With an empty tree, the first `kept` of `picked` serve every tile."""
    columns, pairs = tiles.shape[1] - 2, 0
    # Typed as any other number, so that numba does not compile each step again for a literal.
    usual, stride = np.intp(USUAL_COLUMNS), np.intp(LANES)
    unrolled = columns == numeric == usual
    for number in range(len(tiles)):
        tile, start, stop = tiles[number], 0, 1
        if len(tree) and unrolled:
            start, stop = walk(tile, tree, usual, usual, mismatch, found)
        elif len(tree):
            start, stop = walk(tile, tree, columns, numeric, mismatch, found)
            fit_box(tile, for_sieve)
        for first in range(start, stop, _LEAVES_AT_ONCE):
            some = found[first:stop][:_LEAVES_AT_ONCE]
            if len(tree) and unrolled:
                kept = by_rows(tile, leaves, some, for_sieve, picked)
            elif len(tree):
                kept = by_box(for_sieve, leaves, some, numeric, mismatch, picked)
            add_picked(tile, leaves, stride, picked, kept, numeric, mismatch, tallies)
            pairs += kept * LANES
        read_out(tallies, rows[number * LANES : (number + 1) * LANES], reach, counts)
    return pairs

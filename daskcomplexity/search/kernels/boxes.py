"""Leaves of reference rows, the tree of boxes over them, and the walk that prunes it.

A leaf is (columns + 1) × 16 floats: a column's values side by side, then the label codes. NaN pads the last one.
A box is 2 × columns: its lower and upper corner. A tree is a heap of boxes, with the root at 1.
A tile is laid out as a leaf is, with one more line at the end: each row's squared reach.
"""

import math

import numpy as np

from ...jit import inline, jit
from .lanes import LANES, bits_less, broadcast, extent, floats, fma, larger, load, prefetch, smaller, where_equal

# Trees and leaves outgrow the cache, so loops ask for what they will need this many turns later.
AHEAD = 4
_CACHE_LINE = 64
# A walk lists a box as its number, shifted left, and a bit for each lane that reaches it.
LANE_BITS = 2**LANES - 1


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array of four-byte values, in which no vector straddles two cache lines."""
    space = np.empty(math.prod(shape) + LANES, dtype)  # type: ignore[var-annotated]
    return space[-space.ctypes.data % _CACHE_LINE // 4 :][: len(space) - LANES].reshape(shape)


def to_leaves(points: np.ndarray, labels: np.ndarray, multiple: int = LANES) -> np.ndarray:
    """Pack ordered rows into leaves, padded to a multiple of that many rows."""
    padded = np.full((-(-len(points) // multiple) * multiple, points.shape[1] + 1), np.nan, np.float32)
    padded[: len(points), :-1] = points
    padded[: len(points), -1] = labels
    return np.ascontiguousarray(padded.reshape(-1, LANES, padded.shape[1]).transpose(0, 2, 1))


def to_tiles(points: np.ndarray, labels: np.ndarray, reach: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(tiles, columns + 2, 16) for those rows of the queries. Spare lanes repeat the last row, and reach nothing."""
    lanes = np.append(rows, np.repeat(rows[-1:], -len(rows) % LANES)).reshape(-1, LANES)
    tiles = aligned((len(lanes), points.shape[1] + 2, LANES), np.float32)
    tiles[:, :-2], tiles[:, -2] = points.take(lanes, axis=0).transpose(0, 2, 1), labels[lanes]
    tiles[:, -1] = reach[lanes] ** 2 * (np.arange(lanes.size) < len(rows)).reshape(lanes.shape)
    return tiles


def leaf_boxes(leaves: np.ndarray) -> np.ndarray:
    """Each leaf's box. That of an empty leaf is inside out, and so infinitely far from everything."""
    boxes = np.empty((len(leaves), 2, leaves.shape[1] - 1), np.float32)
    _fill_boxes(leaves, boxes)
    return boxes


@jit
def _fill_boxes(leaves: np.ndarray, boxes: np.ndarray) -> None:
    for leaf in range(len(leaves)):
        for column in range(boxes.shape[2]):
            low, high = extent(load(leaves, (leaf * leaves.shape[1] + column) * LANES))
            boxes[leaf, 0, column], boxes[leaf, 1, column] = low, high


def box_tree(boxes: np.ndarray) -> np.ndarray:
    """The tree whose bottom level is these (boxes, 2, columns), and then empty ones up to a power of two."""
    first = 1 << max(len(boxes) - 1, 1).bit_length()
    tree = np.empty((2 * first, 2, boxes.shape[2]), np.float32)
    tree[first : first + len(boxes)] = boxes
    tree[first + len(boxes) :] = np.array([[np.inf], [-np.inf]], np.float32).repeat(boxes.shape[2], axis=1)
    _fill_tree(tree)
    return tree


@jit
def _fill_tree(tree: np.ndarray) -> None:
    for node in range(len(tree) // 2 - 1, 0, -1):
        for column in range(tree.shape[2]):
            left, right = tree[2 * node, 0, column], tree[2 * node + 1, 0, column]
            tree[node, 0, column] = left if left < right else right
            left, right = tree[2 * node, 1, column], tree[2 * node + 1, 1, column]
            tree[node, 1, column] = left if left > right else right


def room_to_walk(tree: np.ndarray) -> np.ndarray:
    """The `found` that `walk` needs: two lists of boxes, one for a level and one for the next."""
    return np.empty(len(tree) + 2 + AHEAD, np.intp)


@inline
def walk(
    tile: np.ndarray, tree: np.ndarray, level: int, numeric: int, mismatch: float, found: np.ndarray
) -> tuple[int, int]:
    """Find the boxes in reach of any lane, at the level that has so many. Returns where they start and stop in `found`.

    Dropping a box is safe: its distance is summed by the same operations, in the same order, as a pair's, from gaps no
    larger than the pair's, and rounding keeps order. So no row in it can come out nearer than the box does.
    """
    half, columns = len(tree) // 2, tree.shape[2]
    reach, zero, step = load(tile, (columns + 1) * LANES), floats(0), floats(mismatch)
    lows, highs = (0 * columns, 2 * columns), (columns, 3 * columns)
    source, target, count, first = 0, half + 1, 1, 1
    found[0] = LANE_BITS
    while first < level and count:
        first *= 2
        kept = 0
        for at in range(count):
            child = 2 * (found[np.uintp(source + at)] >> LANES)
            ahead = (first + 2 * (found[np.uintp(source + at + AHEAD)] >> LANES)) * 2 * columns
            prefetch(tree, ahead)
            prefetch(tree, ahead + 4 * columns - 1)
            box, totals = (first + child) * 2 * columns, (zero, zero)
            for column in range(numeric):
                query, low = load(tile, column * LANES), broadcast(tree, box + column, lows)
                gaps = query - larger(smaller(query, broadcast(tree, box + column, highs)), low)
                totals = fma(gaps, gaps, totals)
            for column in range(numeric, columns):
                query, low = load(tile, column * LANES), broadcast(tree, box + column, lows)
                nearest = larger(smaller(query, broadcast(tree, box + column, highs)), low)
                totals = where_equal(query, nearest, totals, totals + step)
            left, right = bits_less(totals, reach)
            found[np.uintp(target + 2 * at)] = child << LANES | left
            found[np.uintp(target + 2 * at + 1)] = (child + 1) << LANES | right
        # Always write, and advance only on a hit: a branch would be a coin toss. It is a loop of its own, because
        # many CPUs hold back every load until they know where the writes before it go.
        for at in range(2 * count):
            child = found[np.uintp(target + at)]
            found[np.uintp(target + kept)] = child
            kept += child & LANE_BITS != 0
        source, target, count = target, source, kept
    return source, source + count


def boxes_in_reach(tiles: np.ndarray, tree: np.ndarray, numeric: int, mismatch: float) -> np.ndarray:
    """Flag each bottom box of the tree that comes nearer to a row of the tiles than that row's reach."""
    flags = np.zeros(len(tree) // 2, np.bool_)
    _flag_boxes(tiles, tree.copy(), numeric, mismatch, room_to_walk(tree), flags)
    return flags


@jit
def _flag_boxes(
    tiles: np.ndarray, tree: np.ndarray, numeric: int, mismatch: float, found: np.ndarray, flags: np.ndarray
) -> None:
    for tile in range(len(tiles)):
        start, stop = walk(tiles[tile], tree, len(flags), numeric, mismatch, found)
        for at in range(start, stop):
            flags[found[at] >> LANES] = True
            # Move a flagged box infinitely far, and its parent once both children are, so that later tiles skip it.
            node = len(flags) + (found[at] >> LANES)
            tree[node, 0, 0] = np.inf
            while node > 1 and tree[node ^ 1, 0, 0] == np.inf:
                node >>= 1
                tree[node, 0, 0] = np.inf

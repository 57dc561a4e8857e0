"""The tree of boxes, and the walk that prunes it.

A node has sixteen children, whose boxes lie in its lanes: a line for each column's lower ends, then one for each
column's upper ends. The tree is a heap of nodes with the root at 0, so the children of n begin at 16 n + 1. The boxes
that it was built from are the children of its last level, which is cut off where they end.
"""

import numpy as np

from ...jit import inline, jit
from .boxes import aligned, fit_box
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
    set_bits,
    smaller,
    store,
    where_equal,
    where_less,
    words,
)

# The default probe space. Given as a constant, it lets the compiler unroll the loops over columns.
USUAL_COLUMNS = 5
USUAL_LINES = tuple(range(0, USUAL_COLUMNS * LANES, LANES))
ALL_LANES = 2**LANES - 1
# Where a tile's diagonal is longer than this share of its reach, testing each of its rows saves more than it costs.
_LOOSE_BOX = 0.8

Trail = tuple[np.ndarray, np.ndarray]


@inline
def first_box(nodes: int) -> int:
    """The number in the heap of the first box below a tree of so many nodes."""
    first = 1
    while first < nodes:
        first = LANES * first + 1
    return first


def box_tree(boxes: np.ndarray) -> np.ndarray:
    """The tree over these (boxes, 2, columns). A missing child is inside out, as an empty box is."""
    last_level, above = max(1, -(-len(boxes) // LANES)), 0
    while (LANES - 1) * above + 1 < last_level:
        above = LANES * above + 1
    tree = aligned((above + last_level, 2, boxes.shape[2], LANES), np.float32)
    tree[:, 0], tree[:, 1] = np.inf, -np.inf
    _fill_tree(np.ascontiguousarray(boxes), above, tree)
    return tree


@jit
def _fill_tree(boxes: np.ndarray, above: int, tree: np.ndarray) -> None:
    columns = boxes.shape[2]
    for box in range(len(boxes)):
        for corner in range(2):
            for column in range(columns):
                tree[above + box // LANES, corner, column, box % LANES] = boxes[box, corner, column]
    for node in range(len(tree) - 1, 0, -1):
        parent, lane = divmod(node - 1, LANES)
        for column in range(columns):
            tree[parent, 0, column, lane] = extent(load(tree, (2 * node * columns + column) * LANES))[0]
            tree[parent, 1, column, lane] = extent(load(tree, ((2 * node + 1) * columns + column) * LANES))[1]


def room_to_walk(tree: np.ndarray) -> Trail:
    """The numbers in the heap that a walk has reached, and by such a number the tile's lanes that reach it."""
    found, lanes = np.zeros((2, (len(tree) + 2) * LANES), np.uint32)
    return found, lanes


@inline
def is_loose(box: np.ndarray, numeric: int, mismatch: float) -> bool:
    """Whether many rows would be within reach of a tile's box, and of none of its rows."""
    diagonal = 0.0
    for column in range(len(box) // 2 - 2):
        side = box[2 * column + 1] - box[2 * column]
        diagonal += side * side if column < numeric else mismatch * (side > 0)
    return diagonal > _LOOSE_BOX**2 * box[-1]  # type: ignore[no-any-return]


@inline
def _near_box(box: np.ndarray, tree: np.ndarray, node: int, numeric: int, mismatch: float) -> int:
    """A bit for each child within the longest reach of the tile's box."""
    columns, zero = tree.shape[2], floats(0)
    at = 2 * node * columns * LANES
    totals = load(tree, at) * zero  # NaN for a missing child, which is so never near.
    for column in range(columns):
        below = broadcast(box, 2 * column, 0) - load(tree, at + (columns + column) * LANES)
        gaps = larger(larger(load(tree, at + column * LANES) - broadcast(box, 2 * column, 1), below), zero)
        if column < numeric:
            totals = fma(gaps, gaps, totals)
        else:
            totals = where_equal(gaps, zero, totals, totals + floats(mismatch))
    return bits_less(totals, broadcast(box, 2 * (columns + 1), 1))  # type: ignore[no-any-return]


@inline
def _near_rows(tile: np.ndarray, lanes: int, tree: np.ndarray, node: int, numeric: int, mismatch: float) -> Vector:
    """For each child, a bit for each of those lanes of the tile that reaches it."""
    columns, reaching = tree.shape[2], words(0)
    at = 2 * node * columns * LANES
    start, reach = load(tree, at) * floats(0), (columns + 1) * LANES
    if columns == numeric == USUAL_COLUMNS:
        lows, highs = load(tree[node, 0], USUAL_LINES), load(tree[node, 1], USUAL_LINES)
        while lanes:
            lane, totals = lowest_bit(lanes), start
            query = broadcast(tile, lane, USUAL_LINES)
            for gaps in minus(query, larger(smaller(query, highs), lows)):
                totals = fma(gaps, gaps, totals)
            reaching = where_less(totals, broadcast(tile, lane, reach), reaching | words(lanes & -lanes), reaching)
            lanes &= lanes - 1
    while lanes:
        lane, totals = lowest_bit(lanes), start
        for column in range(columns):
            value, low = broadcast(tile, lane, column * LANES), load(tree, at + column * LANES)
            gap = value - larger(smaller(value, load(tree, at + (columns + column) * LANES)), low)
            if column < numeric:
                totals = fma(gap, gap, totals)
            else:
                totals = where_equal(gap, floats(0), totals, totals + floats(mismatch))
        reaching = where_less(totals, broadcast(tile, lane, reach), reaching | words(lanes & -lanes), reaching)
        lanes &= lanes - 1
    return reaching


@inline
def walk(
    tile: np.ndarray, box: np.ndarray, loose: bool, tree: np.ndarray, numeric: int, mismatch: float, trail: Trail
) -> tuple[int, int]:
    """Find the boxes in reach of a tile's `box`, or of its rows if it is `loose`. Returns their span in the trail.

    Dropping a box is safe: its distance is summed by the same operations, in the same order, as a pair's, from gaps no
    larger than the pair's, and rounding keeps order. So no row in it can come out nearer than the box does.
    """
    found, lanes = trail
    found[0], lanes[0], at, count = 0, ALL_LANES, 0, 1
    while at < count and found[at] < len(tree):
        node = np.intp(found[at])
        first = LANES * node + 1
        if loose:
            reaching = _near_rows(tile, np.intp(lanes[node]), tree, node, numeric, mismatch)
            store(lanes, first, reaching)
            near = set_bits(reaching)
        else:
            near = _near_box(box, tree, node, numeric, mismatch)
        count = list_bits(found, list_bits(found, count, near & 255, first), near >> 8, first + 8)
        at += 1
    return at, count


def boxes_in_reach(tiles: np.ndarray, boxes: np.ndarray, numeric: int, mismatch: float) -> np.ndarray:
    """Flag each of the (boxes, 2, columns) that comes nearer to a row of the tiles than that row's reach."""
    flags, tree, box = np.zeros(len(boxes), np.bool_), box_tree(boxes), np.empty(2 * tiles.shape[1], np.float32)
    _flag_boxes(tiles, tree, numeric, mismatch, box, room_to_walk(tree), flags)
    return flags


@jit
def _flag_boxes(
    tiles: np.ndarray, tree: np.ndarray, numeric: int, mismatch: float, box: np.ndarray, trail: Trail, flags: np.ndarray
) -> None:
    first, loose = first_box(len(tree)), np.bool_(True)
    for tile in range(len(tiles)):
        fit_box(tiles[tile], box)
        # The tile's box rules out most of what is still unflagged, at a fraction of the cost.
        start, stop = walk(tiles[tile], box, ~loose, tree, numeric, mismatch, trail)
        if start < stop:
            start, stop = walk(tiles[tile], box, loose, tree, numeric, mismatch, trail)
        for child in trail[0][start:stop]:
            flags[child - first], node, emptied = True, np.intp(child), True
            # Remove a flagged box, and its parent once that has no children left, so that later tiles skip them.
            while node and emptied:
                node, lane = divmod(node - 1, LANES)
                tree[node, 0, 0, lane] = np.inf
                emptied = bits_equal(load(tree[node], 0), floats(np.inf)) == ALL_LANES

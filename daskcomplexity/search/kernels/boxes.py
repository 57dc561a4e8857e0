"""Leaves of reference rows, the tree of boxes over them, and the walk that prunes it.

A leaf is (columns + 1) × 16 floats: a column's values side by side, then the label codes. NaN pads the last one.
A box is 2 × columns: its lower and upper corner. A tree is a heap of boxes, with the root at 1.
"""

import numpy as np

from ...jit import inline, jit
from .lanes import (
    LANES,
    Vector,
    any_less,
    broadcast,
    floats,
    fma,
    lane_numbers,
    larger,
    load,
    pack_less,
    smaller,
    store,
    where_equal,
    words,
)


def to_leaves(points: np.ndarray, labels: np.ndarray, multiple: int = LANES) -> np.ndarray:
    """Pack ordered rows into leaves, padded to a multiple of that many rows."""
    padded = np.full((-(-len(points) // multiple) * multiple, points.shape[1] + 1), np.nan, np.float32)
    padded[: len(points), :-1] = points
    padded[: len(points), -1] = labels
    return np.ascontiguousarray(padded.reshape(-1, LANES, padded.shape[1]).transpose(0, 2, 1))


@jit
def leaf_boxes(leaves: np.ndarray) -> np.ndarray:
    """Each leaf's box. That of an empty leaf is inside out, and so infinitely far from everything."""
    boxes = np.empty((len(leaves), 2, leaves.shape[1] - 1), np.float32)
    for leaf in range(len(leaves)):
        for column in range(boxes.shape[2]):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for lane in range(LANES):
                value = leaves[leaf, column, lane]
                low = value if value < low else low
                high = value if value > high else high
            boxes[leaf, 0, column] = low
            boxes[leaf, 1, column] = high
    return boxes


@jit
def box_tree(boxes: np.ndarray) -> np.ndarray:
    first = 2
    while first < len(boxes):
        first *= 2
    tree = np.empty((2 * first, 2, boxes.shape[2]), np.float32)
    for node in range(2 * first - 1, 0, -1):
        for column in range(boxes.shape[2]):
            if node < first:
                low = min(tree[2 * node, 0, column], tree[2 * node + 1, 0, column])
                high = max(tree[2 * node, 1, column], tree[2 * node + 1, 1, column])
            elif node - first < len(boxes):
                low, high = boxes[node - first, 0, column], boxes[node - first, 1, column]
            else:
                low, high = np.float32(np.inf), np.float32(-np.inf)
            tree[node, 0, column], tree[node, 1, column] = low, high
    return tree


@inline
def fill_tile(tile: np.ndarray, points: np.ndarray, reach: np.ndarray, rows: np.ndarray, first: int) -> None:
    """Lay out rows[first : first + 16] as a leaf is, with squared reach last. Spare lanes reach nothing."""
    columns = points.shape[1]
    for lane in range(LANES):
        row = rows[min(first + lane, len(rows) - 1)]
        for column in range(columns):
            tile[column, lane] = points[row, column]
        tile[columns, lane] = reach[row] ** 2 if first + lane < len(rows) else 0


@inline
def _gap(query: Vector, tree: np.ndarray, at: int, columns: int) -> Vector:
    """How far each lane lies outside a box, in one column."""
    return query - larger(smaller(query, broadcast(tree, at + columns)), broadcast(tree, at))


@inline
def walk(
    tile: np.ndarray, tree: np.ndarray, columns: int, numeric: int, mismatch: float, found: np.ndarray
) -> tuple[int, int]:
    """Find the bottom boxes in reach of any lane. Returns where they start in `found`, and how many they are.

    Dropping a box is safe: its distance is summed by the same operations, in the same order, as a pair's, from gaps no
    larger than the pair's, and rounding keeps order. So no row in it can come out nearer than the box does.
    """
    half = len(tree) // 2
    reach, zero, step = load(tile, columns * LANES), floats(0), floats(mismatch)
    source, target, count, first = 0, half + 1, 1, 1
    found[0] = 0
    while first < half and count:
        first *= 2
        kept = 0
        for at in range(count):
            child = 2 * found[np.uintp(source + at)]
            box = (first + child) * 2 * columns
            left = right = zero
            for column in range(numeric):
                query = load(tile, column * LANES)
                gap = _gap(query, tree, box + column, columns)
                left = fma(gap, gap, left)
                gap = _gap(query, tree, box + 2 * columns + column, columns)
                right = fma(gap, gap, right)
            for column in range(numeric, columns):
                query = load(tile, column * LANES)
                left = where_equal(_gap(query, tree, box + column, columns), zero, left, left + step)
                right = where_equal(_gap(query, tree, box + 2 * columns + column, columns), zero, right, right + step)
            # Always write, and advance only on a hit: a branch here would be a coin toss.
            found[np.uintp(target + kept)] = child
            kept += any_less(left, reach)
            found[np.uintp(target + kept)] = child + 1
            kept += any_less(right, reach)
        source, target, count = target, source, kept
    return source, count


@inline
def sieve(
    tile: np.ndarray,
    leaves: np.ndarray,
    found: np.ndarray,
    columns: int,
    numeric: int,
    mismatch: float,
    box: np.ndarray,
    picked: np.ndarray,
) -> int:
    """List the flat positions of the rows of the found leaves that are in reach of the tile's box, and count them.

    Lanes are references here. Using only the first `columns` gives a smaller distance, which is safe as in `walk`.
    """
    reach = np.float32(0)
    for lane in range(LANES):
        reach = max(reach, tile[leaves.shape[1] - 1, lane])
    for column in range(columns):
        box[0, column] = box[1, column] = tile[column, 0]
        for lane in range(1, LANES):
            box[0, column], box[1, column] = (
                min(box[0, column], tile[column, lane]),
                max(box[1, column], tile[column, lane]),
            )
    count, zero, step = 0, floats(0), floats(mismatch)
    for leaf in found:
        at, total = leaf * leaves.shape[1] * LANES, zero
        for column in range(min(numeric, columns)):
            gap = _gap(load(leaves, at + column * LANES), box, column, box.shape[1])
            total = fma(gap, gap, total)
        for column in range(numeric, columns):
            total = where_equal(
                _gap(load(leaves, at + column * LANES), box, column, box.shape[1]), zero, total, total + step
            )
        positions, kept = pack_less(total, floats(reach), lane_numbers() + words(at))
        store(picked, count, positions)
        count += kept
    store(picked, count, words(0))
    return count


@jit
def boxes_in_reach(
    points: np.ndarray, reach: np.ndarray, rows: np.ndarray, tree: np.ndarray, numeric: int, mismatch: float
) -> np.ndarray:
    """Flag each bottom box of the tree that comes nearer to one of `rows` than that row's reach."""
    tile = np.empty((points.shape[1] + 1, LANES), np.float32)
    found = np.empty(len(tree) + 2, np.int32)
    flags = np.zeros(len(tree) // 2, np.bool_)
    for first in range(0, len(rows), LANES):
        fill_tile(tile, points, reach, rows, first)
        start, count = walk(tile, tree, points.shape[1], numeric, mismatch, found)
        for at in range(start, start + count):
            flags[found[at]] = True
    return flags

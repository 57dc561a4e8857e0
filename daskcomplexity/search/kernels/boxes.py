"""Leaves of reference rows, tiles of queries, and the boxes around them.

A leaf is (columns + 1) × 16 floats: a column's values side by side, then the label codes. NaN pads the last one.
A box is 2 × columns: its lower and upper corner.
A tile is laid out as a leaf is, with one more line at the end: each row's squared reach.
"""

import math

import numpy as np

from ...jit import inline, jit
from .lanes import LANES, extent, load

_CACHE_LINE = 64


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


@inline
def fit_box(tile: np.ndarray, box: np.ndarray) -> None:
    """Write the least and the greatest value of each line of the tile, side by side."""
    for line in range(len(tile)):
        box[2 * line], box[2 * line + 1] = extent(load(tile, line * LANES))

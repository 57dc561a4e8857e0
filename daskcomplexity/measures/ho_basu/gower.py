"""Gower's distance, a few rows at a time, and the minimum spanning tree under it.

Coordinates are (columns, rows): numbers in units of their range, and levels as whole numbers. Either way a column adds
the difference, capped at 1. Distances are rounded to whole multiples of 1 / UNIT, so that those which differ only by
rounding count as equal. Of rows that are equally near, the earliest is the nearest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...jit import inline, jit

UNIT = 2.0**44
_POINTS_AT_ONCE = 32


class Nearest(NamedTuple):
    """For each row: its nearest classmate and rival, their distances (infinite if none), and its parent in the tree."""

    classmate: np.ndarray
    to_classmate: np.ndarray
    rival: np.ndarray
    to_rival: np.ndarray
    parent: np.ndarray


def distance_blocks(points: np.ndarray, coordinates: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields a slice of the (columns, points) points, and their (points, rows) distances, which the next overwrites."""
    distances = np.empty((_POINTS_AT_ONCE, coordinates.shape[1]))
    for start in range(0, points.shape[1], _POINTS_AT_ONCE):
        block = np.ascontiguousarray(points[:, start : start + _POINTS_AT_ONCE].T)
        _block(block, coordinates, distances)
        yield slice(start, start + len(block)), distances[: len(block)]


@jit
def _block(points: np.ndarray, coordinates: np.ndarray, out: np.ndarray) -> None:
    columns, rows = coordinates.shape
    tile = min(max(2**15 // columns, 128), 1024)  # Rows that stay in cache while every point meets them.
    for start in range(0, rows, tile):
        for point in range(len(points)):
            _distances(points[point], coordinates, start, out[point, start : start + tile])


@inline
def _distances(point: np.ndarray, coordinates: np.ndarray, start: int, out: np.ndarray) -> None:
    """Fill `out` with the distances to the rows from `start` on."""
    columns, count = len(point), len(out)
    for row in range(count):
        out[row] = 0
    # Four columns at a time, which saves three quarters of the writes.
    for column in range(0, columns - 3, 4):
        a, b = coordinates[column, start:], coordinates[column + 1, start:]
        c, d = coordinates[column + 2, start:], coordinates[column + 3, start:]
        pa, pb, pc, pd = point[column], point[column + 1], point[column + 2], point[column + 3]
        for row in range(count):
            out[row] += (_difference(a[row], pa) + _difference(b[row], pb)) + (
                _difference(c[row], pc) + _difference(d[row], pd)
            )
    for column in range(columns - columns % 4, columns):
        a, pa = coordinates[column, start:], point[column]
        for row in range(count):
            out[row] += _difference(a[row], pa)
    for row in range(count):
        out[row] = np.rint(out[row] * (UNIT / columns))


@inline
def _difference(first: float, second: float) -> float:
    difference = abs(first - second)
    return difference if difference < 1.0 else 1.0


def nearest_rows(coordinates: np.ndarray, label: np.ndarray) -> Nearest:
    rows = len(label)
    nearest, distance, parent = np.zeros((2, rows), np.int64), np.full((2, rows), np.inf), np.zeros(rows, np.int64)
    _grow_tree(coordinates.copy(), label.astype(np.int64), nearest, distance, parent)
    return Nearest(nearest[0], distance[0], nearest[1], distance[1], parent)


@jit
def _grow_tree(
    coordinates: np.ndarray, label: np.ndarray, nearest: np.ndarray, distance: np.ndarray, parent: np.ndarray
) -> None:
    """Prim's algorithm from row 0. It meets each pair of rows once, and notes the nearest ones on the way.

    `nearest` and `distance` are (2, rows), for classmates and rivals. Rows outside the tree are kept at the front of
    `coordinates`. Equal edges are taken in the order of their rows' numbers, which makes the tree unique.
    """
    rows = len(label)
    outside, to_tree, found = np.arange(rows), np.full(rows, np.inf), np.empty(rows)
    # No row at a greater distance is of interest to the row at this place.
    reach = np.full(rows, np.inf)
    point, joining = np.empty(len(coordinates)), 0
    for count in range(rows - 1, 0, -1):
        row = outside[joining]
        for column in range(len(point)):
            point[column] = coordinates[column, joining]
            coordinates[column, joining] = coordinates[column, count]
        outside[joining], to_tree[joining], reach[joining] = outside[count], to_tree[count], reach[count]
        for start in range(0, count, 2048):
            _distances(point, coordinates, start, found[start : min(start + 2048, count)])
        row_reach, shortest, first_edge = np.inf, np.inf, 0
        for place in range(count):
            gap = found[place]
            if gap <= reach[place] or gap <= row_reach:
                other = outside[place]
                kind = int(label[other] != label[row])
                _keep_nearer(nearest[kind], distance[kind], row, other, gap)
                _keep_nearer(nearest[kind], distance[kind], other, row, gap)
                row_reach = max(distance[0, row], distance[1, row])
                reach[place] = max(distance[0, other], distance[1, other])
                if gap < to_tree[place] or (gap == to_tree[place] and row < parent[other]):
                    to_tree[place], parent[other] = gap, row
            if to_tree[place] <= shortest:
                other = outside[place]
                edge = min(other, parent[other]) * rows + max(other, parent[other])
                if to_tree[place] < shortest or edge < first_edge:
                    shortest, first_edge, joining = to_tree[place], edge, place


@inline
def _keep_nearer(nearest: np.ndarray, distance: np.ndarray, row: int, other: int, gap: float) -> None:
    if gap < distance[row] or (gap == distance[row] and other < nearest[row]):
        nearest[row], distance[row] = other, gap

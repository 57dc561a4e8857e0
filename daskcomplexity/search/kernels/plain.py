"""Count all pairs of a small table with the least code to compile. Distances have the bits that counting.py gives."""

import numpy as np

from ...jit import jit
from .counting import Queries
from .lanes import LANES, broadcast, floats, fma, load, sqrt, store, where_equal


def count_plainly(queries: Queries, leaves: np.ndarray, numeric: int, mismatch: float, counts: np.ndarray) -> int:
    """As `count_directly` without a tree."""
    references = leaves.transpose(0, 2, 1).reshape(-1, leaves.shape[1])
    references = references[~np.isnan(references[:, -1])]
    count_all(*queries, references, numeric, mismatch, np.empty(LANES, np.float32), counts)
    return len(queries.tiles) * LANES * len(references)


@jit
def count_all(
    tiles: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    references: np.ndarray,
    numeric: int,
    mismatch: float,
    distances: np.ndarray,
    counts: np.ndarray,
) -> None:
    columns = references.shape[1] - 1
    for tile in range(len(tiles)):
        lanes = len(rows) - tile * LANES if (tile + 1) * LANES > len(rows) else LANES
        for other in range(len(references)):
            total = floats(0)
            for column in range(columns):
                ours = load(tiles, (tile * (columns + 2) + column) * LANES)
                theirs = broadcast(references, other * (columns + 1), column)
                if column < numeric:
                    total = fma(ours - theirs, ours - theirs, total)
                else:
                    total = where_equal(ours, theirs, total, total + floats(mismatch))
            store(distances, 0, sqrt(total))
            for lane in range(lanes):
                row = rows[tile * LANES + lane]
                if distances[lane] < reach[row]:
                    shell = np.intp(distances[lane])
                    counts[row, 0, shell] += 1
                    counts[row, 1, shell] += tiles[tile, columns, lane] == references[other, columns]

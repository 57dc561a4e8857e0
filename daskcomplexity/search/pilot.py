"""Estimate what each rung costs by climbing the ladder with a few rows.

The choice of rungs changes results. So the constants here belong to the method, and none comes from the block layout,
the vector width or a timing.
"""

import numpy as np

from ..settings import Settings
from ..storage import ranks
from . import ladder
from .geometry import Geometry
from .kernels.boxes import leaf_boxes, to_leaves
from .kernels.counting import Queries, count_directly
from .kernels.ordering import kd_order
from .kernels.settling import unsettled_shells
from .kernels.tally import empty_counts
from .kernels.tree import box_tree

_QUERIES = 128
_BOX_ROWS = 32


def pilot_costs(settings: Settings, geometry: Geometry, rungs: int, row: np.ndarray, points: np.ndarray) -> list[float]:
    """Pairs a row for each of the first few rungs, from the (rows,) numbers and (rows, columns) points in them."""
    rank, metric = ranks.rank(row, settings.random_state), geometry.metric
    rung_of, chosen = ladder.rung_of(rank, geometry.rates), np.argsort(rank)[:_QUERIES]
    queries, labels = points[chosen], np.zeros(len(chosen), np.int32)
    reach, counts = np.full(len(chosen), geometry.shells, np.int32), empty_counts(len(chosen), geometry.shells)

    measured = []
    for rung in range(rungs):
        references = points[rung_of == rung]
        references = references[kd_order(references, *metric, _BOX_ROWS)]
        measured.append(_rows_in_reach(queries, reach, references, *metric))
        leaves = to_leaves(references, np.zeros(len(references)))
        count_directly(
            Queries.with_reach(queries, labels, reach), leaves, box_tree(leaf_boxes(leaves)), *metric, counts
        )
        reach = unsettled_shells(counts, rung_of[chosen] <= rung, settings.min_neighbors, reach)
    return measured


def _rows_in_reach(queries: np.ndarray, reach: np.ndarray, ordered: np.ndarray, numeric: int, mismatch: float) -> float:
    """The mean number of references in the boxes that a query's reach touches."""
    if not len(ordered):
        return 0.0
    starts = np.arange(0, len(ordered), _BOX_ROWS)
    low, high = np.minimum.reduceat(ordered, starts).T.copy(), np.maximum.reduceat(ordered, starts).T.copy()
    sizes, total = np.diff(starts, append=len(ordered)), 0
    for query, radius in zip(queries[:, :, None], reach):
        gap = np.maximum(np.maximum(low - query, query - high), 0).astype(np.float64)
        total += sizes[(gap[:numeric] ** 2).sum(axis=0) + mismatch * (gap[numeric:] > 0).sum(axis=0) < radius**2].sum()
    return float(total / len(queries))

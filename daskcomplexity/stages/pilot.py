"""Estimate what each rung costs by climbing the ladder with a few rows.

The choice of rungs changes results. So the constants here belong to the method, and none comes from the block layout,
the vector width or a timing.
"""

import numpy as np

from ..kernels.boxes import box_tree, leaf_boxes, to_leaves
from ..kernels.counting import count_shells, empty_counts
from ..kernels.ordering import kd_order
from ..kernels.settling import settle
from ..measures import ladder, ranks
from ..storage.table import load_table
from .run import Run
from .space import Space
from .spaces import load_sample, sample_rate

_QUERIES = 128
_BOX_ROWS = 32


def pilot_costs(run: Run, space: Space) -> list[float]:
    """Pairs a row for each of the space's rungs."""
    table, rates = load_table(run.store), space.rates
    within = [rate for rate in rates if rate <= sample_rate(table, space.transform.columns)]
    if len(within) < 2:
        return ladder.rung_costs(table.labelled, rates, [])
    sample = load_sample(run, within[-1])
    rank = ranks.rank(sample.row, run.settings.random_state)
    points, rung_of = space.points(run, sample), ladder.rung_of(rank, rates)
    chosen = np.argsort(rank)[:_QUERIES]
    queries, labels, rows = points[chosen], sample.label[chosen], np.arange(len(chosen))
    reach, counts = np.full(len(rows), space.shells, np.int32), empty_counts(len(rows), space.shells)

    measured = []
    for rung in range(len(within)):
        references = points[rung_of == rung]
        references = references[kd_order(references, *space.metric, _BOX_ROWS)]
        measured.append(_rows_in_reach(queries, reach, references, *space.metric))
        leaves = to_leaves(references, np.zeros(len(references)))
        count_shells(queries, labels, reach, rows, leaves, box_tree(leaf_boxes(leaves)), *space.metric, True, counts)
        settle(counts, rung_of[chosen], rung, run.settings.min_neighbors, reach, np.empty(counts.shape[::2], np.uint8))
    return ladder.rung_costs(table.labelled, rates, measured)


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

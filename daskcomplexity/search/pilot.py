"""Estimate what each rung costs by climbing the ladder with a few rows.

The choice of rungs changes results. So the constants here belong to the method, and none comes from the block layout,
the vector width or a timing.
"""

import numpy as np

from ..engine.executor import Executor, Task, groups
from ..engine.run import PROBE, Run
from ..spaces.space import Space, Transform, load_transform
from ..spaces.survey import load_sample, rate_that_fits, rows_below, sample_rate
from ..storage import ranks
from ..storage.table import load_table
from . import ladder
from .kernels.boxes import box_tree, leaf_boxes, to_leaves
from .kernels.counting import count_shells, empty_counts
from .kernels.ordering import kd_order
from .kernels.settling import settle

_QUERIES = 128
_BOX_ROWS = 32
_DRAWN = "radii.pilot"


def draw_for_pilot(executor: Executor, run: Run) -> None:
    """Of a wide table, the common sample holds too few rows to show a trend. The narrow probe space can hold more."""
    table, transform = load_table(run.store), load_transform(run.store, PROBE)
    within, drawn = _piloted_rates(run, transform)
    if drawn:
        executor.step(run.store, _DRAWN, _draw, [(run, within[-1], group) for group in groups(len(table.chunks))])


def _piloted_rates(run: Run, transform: Transform) -> tuple[list[float], bool]:
    """The rungs that the pilot can hold, and whether they need a sample of their own."""
    table = load_table(run.store)
    rates = ladder.full_ladder(table.labelled, run.settings.method)
    common = [rate for rate in rates if rate <= sample_rate(table, transform.columns)]
    own = [rate for rate in rates if rate <= rate_that_fits(table, transform.columns)]
    return (own, True) if transform.name == PROBE and len(own) > max(len(common), 1) else (common, False)


def _draw(task: Task, run: Run, rate: float, chunks: range) -> None:
    transform, row, coordinates = load_transform(task.store, PROBE), [], []
    for rows in rows_below(task.store, chunks, rate, run.settings.random_state):
        row.append(rows.row)
        coordinates.append(transform(run, rows))
    task.store.work.write_arrays(task.name, {"row": np.concatenate(row), "coordinates": np.concatenate(coordinates)})


def _pilot_sample(run: Run, space: Space, rate: float, drawn: bool) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers and points."""
    if not drawn:
        sample = load_sample(run, rate)
        return sample.row, space.points(run, sample)
    parts = list(run.store.work.read_step(_DRAWN, len(groups(len(load_table(run.store).chunks)))))
    row, coordinates = (np.concatenate([part[name] for part in parts]) for name in ("row", "coordinates"))
    return row, space.in_shells(coordinates)


def pilot_costs(run: Run, space: Space) -> list[float]:
    """Pairs a row for each of the space's rungs."""
    table, rates = load_table(run.store), space.rates
    within, drawn = _piloted_rates(run, space.transform)
    if len(within) < 2:
        return ladder.rung_costs(table.labelled, rates, [])
    row, points = _pilot_sample(run, space, within[-1], drawn)
    rank = ranks.rank(row, run.settings.random_state)
    rung_of, chosen = ladder.rung_of(rank, rates), np.argsort(rank)[:_QUERIES]
    queries, labels, rows = points[chosen], np.zeros(len(chosen), np.int32), np.arange(len(chosen))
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

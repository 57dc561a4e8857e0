"""Choose how far the search for nearest rows goes, from the exact nearest rows of the pilot."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import load_target
from ..costs import search_seconds
from ..distance import Points
from ..exact import NO_ROW, Best, Comparison, Seeker
from .pages import SKETCH_PAGES, CellIndex, CellQueries
from .probing import Prober
from .shortlist import shortlists

RECALL = 0.97
_STANDARD_ERRORS = 2.5
# A shortlist loses a few rows too, so the cells must then hold this much more of the true nearest.
_RECALL_FOR_SHORTLISTS = 0.005
_LISTED_PER_NEAREST = 16
_FEWEST_TELLING = 50
_USUAL_CELLS = 0.99  # A quantile of the cells' sizes.
_FIRST_BUDGET_TRIED = 2**14
_ROWS_PER_RANGE, _MOST_RANGES, _ROWS_PER_PRODUCT = 2**15, 64, 1024
_NEVER = 2**62
_TRUTH, _TUNE = "nearest.truth", "nearest.pilot"


class Budget(NamedTuple):
    """The `rows` in the cells that a row visits, the length of its `shortlist` or else 0, and the number of `cells`."""

    rows: int
    shortlist: int
    cells: int


class _Pilot(NamedTuple):
    queries: CellQueries
    positions: np.ndarray
    """(rows, n_nearest): where the true nearest lie in the pages."""
    real: np.ndarray
    """The same shape: false where the table has too few rows."""


def tune_recall(executor: Executor, run: Run, seeker: Seeker, index: CellIndex) -> Budget:
    ranges = int(np.clip(load_target(run.reference).labelled // _ROWS_PER_RANGE, 1, _MOST_RANGES))
    truth = executor.submit(run.store, _TRUTH, _find_truth, [(seeker, index, part, ranges) for part in range(ranges)])
    return executor.step(run.store, _TUNE, _tune, [(run, index, ranges)], [truth])[0]


def pilot_recalls(store: Store, rows: np.ndarray, best: Best) -> list[float]:
    """For those of the rows that are in the pilot. A row as near as the true last one counts as found."""
    truth = store.work.read_arrays(f"{_TUNE}/0")
    _, in_pilot, here = np.intersect1d(truth["row"], rows, return_indices=True)
    true_gaps = truth["gap"][in_pilot]
    return (best.gap[here, : true_gaps.shape[1]] <= true_gaps[:, -1:]).mean(axis=1).tolist()


def mean_and_error(recalls: np.ndarray) -> tuple[float, float]:
    return float(recalls.mean()), float(recalls.std() / np.sqrt(len(recalls)))


def as_points(records: np.ndarray) -> Points:
    return Points(*(records[name].copy() for name in Points._fields))


def _find_truth(task: Task, seeker: Seeker, index: CellIndex, part: int, parts: int) -> None:
    """Writes the pilot's exact nearest rows in a range of the pages, with their positions in the place of labels."""
    pilot, catalogue = index.queries.pilot(task.store).records, index.references.catalogue(task.store)
    ranges = np.array_split(catalogue, parts)
    lines, position = ranges[part], sum(int(earlier["rows"].sum()) for earlier in ranges[:part])
    comparison = Comparison(seeker, as_points(pilot))
    for batch in np.split(lines, np.flatnonzero(np.diff(np.cumsum(lines["rows"]) // _ROWS_PER_PRODUCT)) + 1):
        if len(batch):
            points = as_points(np.concatenate(list(index.references.read(task.store, batch))).view(pilot.dtype))
            positions = np.arange(position, position := position + len(points.row), dtype=np.int32)
            comparison.meet(np.arange(len(pilot)), points._replace(label=positions))
    task.store.work.write_arrays(task.name, comparison.best._asdict())


def _tune(task: Task, run: Run, index: CellIndex, ranges: int) -> Budget:
    """The cheapest search with which the pilot's recall is safely above RECALL. Writes the pilot's exact nearest.

    Rows among their own copies find them for nothing. They are left out, or they would hide the others' misses.
    """
    work, k = task.store.work, run.settings.n_nearest
    truth = reduce(Best.merged, (Best(**arrays) for arrays in work.read_step(_TRUTH, ranges)))
    queries, prober = index.queries.pilot(task.store), Prober(task.store, index.references)
    work.write_arrays(task.name, {"row": queries.records["row"], "gap": truth.gap[:, :k]})
    # A row's list must at least be filled, by rows other than itself.
    telling, fewest, cells = truth.gap[:, k - 1] > 0, truth.gap.shape[1] + 1, len(prober.sizes)
    if np.count_nonzero(telling) < _FEWEST_TELLING:
        return Budget(max(int(prober.positions[-1]), fewest), 0, cells)

    pilot = _Pilot(queries.take(telling), truth.label[telling, :k], truth.row[telling, :k] != NO_ROW)
    # A border between cells may cut a set of copies, too rarely for the pilot to see. So all visit three cells.
    least_rows = max(fewest, 2 * int(np.quantile(prober.sizes, _USUAL_CELLS)))
    rows = max(_least_budget(prober, pilot, RECALL), least_rows)
    if len(index.references.catalogue(task.store, SKETCH_PAGES)):
        more_rows, width = (
            max(_least_budget(prober, pilot, RECALL + _RECALL_FOR_SHORTLISTS), least_rows),
            load_table(run.store).width,
        )
        length = max(_least_length(prober, pilot, more_rows, _LISTED_PER_NEAREST * fewest), fewest)
        if search_seconds(1, width, more_rows, length) < search_seconds(1, width, rows):
            return Budget(more_rows, length, cells)
    return Budget(rows, 0, cells)


def _least_budget(prober: Prober, pilot: _Pilot, recall: float) -> int:
    tried, true_cells = _FIRST_BUDGET_TRIED, prober.cells_at(pilot.positions)
    while True:
        needed = np.full(true_cells.shape, _NEVER)
        for visits in prober.visits(pilot.queries, tried):
            for place, cells in enumerate(true_cells.T):
                found = cells[visits.queries] == visits.cells
                needed[visits.queries[found], place] = prober.rows_before(visits)[found] + 1
        if (budget := _least_enough(needed, pilot.real, recall)) < _NEVER:
            return budget
        tried *= 8


def _least_length(prober: Prober, pilot: _Pilot, budget: int, longest: int) -> int:
    needed = np.full(pilot.positions.shape, _NEVER)
    for visits in prober.visits(pilot.queries, budget):
        for row, listed in enumerate(shortlists(prober, pilot.queries, visits, longest), visits.first):
            place, rank = np.nonzero(pilot.positions[row, :, None] == listed)
            needed[row, place] = rank + 1
    return _least_enough(needed, pilot.real, RECALL)


def _least_enough(needed: np.ndarray, real: np.ndarray, recall: float) -> int:
    """Given the effort that finding each true nearest row takes, the least that is safely enough for the recall."""
    for effort in np.unique(np.quantile(needed[real], np.linspace(recall, 1, 121), method="higher")).tolist():
        reached, error = mean_and_error(((needed <= effort) & real).sum(axis=1) / real.sum(axis=1))
        if reached - _STANDARD_ERRORS * error >= recall:
            break
    return int(effort)

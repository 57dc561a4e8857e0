"""Choose the budget for counting in cells.

The pilot's rows are counted against every page. Each count is filed under the least of a series of budgets with which
the row would visit that page. Running sums then give the estimates at every budget, and the last gives exact counts.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import pack, unpack
from ...engine.step import Task
from ...storage.target import load_target
from ..check import Tuning, least_effort
from ..geometry import Search, load_geometry
from ..shells import Counts
from .counting import RANK_BINS, Estimator, PageCounter, rank_bins, with_misses
from .pages import CellIndex, CellQueries
from .probing import Prober

_LEAST_PER_NEIGHBOR = 8
_BUDGET_GROWTH = 1.3
_PILOT_PARTS, _MOST_RANGES, _ROWS_PER_RANGE = 4, 16, 2**18
# The nearest rows are so seldom missed that the pilot may show no miss. Each rank bin starts from a share of the odds
# in the next, which counts as so many misses.
_SHARE_OF_NEXT, _PRIOR_MISSES = 0.75, 1.0


class CellTuning(NamedTuple):
    tuning: Tuning
    odds: list[float]
    """The neighbours that are missed for each one found, by rank bin."""
    references: int
    """The distinct rows in all cells."""


def tune_cells(executor: Executor, run: Run, search: Search, index: CellIndex) -> CellTuning:
    ranges = int(np.clip(load_target(run.reference).labelled // _ROWS_PER_RANGE, 1, _MOST_RANGES))
    jobs = [(run, index, part, number, ranges) for part in range(_PILOT_PARTS) for number in range(ranges)]
    counted = executor.submit(run.store, _counting_step(index), _count_pilot, jobs)
    return executor.step(run.store, f"check.cells.{search.name}", _tune, [(run, search, index, ranges)], [counted])[0]


def _counting_step(index: CellIndex) -> str:
    return f"check.pages.{index.references.cargo.name}"


def _budgets(run: Run, references: int) -> list[int]:
    """The last visits every cell."""
    budgets = [_LEAST_PER_NEIGHBOR * run.settings.min_neighbors]
    while budgets[-1] < references:
        # Far budgets are seldom chosen, and wider steps there keep the counts small.
        budgets.append(int(budgets[-1] * (_BUDGET_GROWTH if len(budgets) < 20 else 2)) + 1)
    return budgets


def _pilot_part(run: Run, index: CellIndex, part: int) -> CellQueries:
    return index.queries.pilot(run.store).take(np.arange(part, len(index.queries.pilot(run.store).homes), _PILOT_PARTS))


def _count_pilot(task: Task, run: Run, index: CellIndex, part: int, number: int, ranges: int) -> None:
    """Writes the (rows, budgets, shells + 1, 2) counts of a part of the pilot, among one range of the pages."""
    pilot, prober = _pilot_part(run, index, part), Prober(run.store, index.references)
    budgets, rows = _budgets(run, prober.sizes.sum()), np.arange(len(pilot.homes))
    lines = np.array_split(prober.catalogue, ranges)[number]
    levels = np.zeros((len(prober.sizes), len(rows)), np.uint8)
    for visits in prober.visits(pilot, budgets[-1]):
        levels[visits.cells, visits.queries] = np.searchsorted(budgets, prober.rows_before(visits), side="right")

    geometry = load_geometry(run.store, index.references.cargo.name)
    counter = PageCounter(geometry, pilot.records, len(rows) * len(budgets))
    for cell, page in zip(lines["cell"], index.references.read(run.store, lines)):
        counter.meet(rows, rows * len(budgets) + levels[cell], page)
    task.store.work.write(task.name, [pack(counter.counts.ravel())])


def _tune(task: Task, run: Run, search: Search, index: CellIndex, ranges: int) -> CellTuning:
    references = int(index.references.catalogue(run.store)["rows"].sum())
    budgets, shells = _budgets(run, references), load_geometry(run.store, search.name).shells
    records = np.concatenate([_pilot_part(run, index, part).records for part in range(_PILOT_PARTS)])

    def part_counts(part: int) -> np.ndarray:
        names = (f"{_counting_step(index)}/{part * ranges + number}" for number in range(ranges))
        return np.asarray(sum(unpack(task.store.work.read(name), np.dtype(np.int64)) for name in names))

    near = np.concatenate([part_counts(part) for part in range(_PILOT_PARTS)]).reshape(-1, len(budgets), shells + 1, 2)
    np.cumsum(near, axis=1, out=near)
    estimator = Estimator(run, index.references)
    sampled = estimator.count_sample(records)
    exact, odds = estimator.estimate(records, near[:, -1], sampled)[0], {}

    def trials() -> Iterator[tuple[int, Counts]]:
        for level, budget in enumerate(budgets):
            counts, unseen = estimator.estimate(records, near[:, level], sampled)
            odds[budget] = _odds_of_a_miss(counts.neighbors, exact.neighbors, unseen)
            yield budget, with_misses(counts, unseen, odds[budget])

    tuning = least_effort(run, search.tolerance, exact, trials())
    return CellTuning(tuning, odds[tuning.effort].tolist(), references)


def _odds_of_a_miss(found: np.ndarray, exact: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    bins = rank_bins(exact)[unseen]
    missed, seen = (np.bincount(bins, values[unseen], RANK_BINS) for values in (exact - found, found))
    odds, prior = np.zeros(RANK_BINS), 1.0
    for rank_bin in reversed(range(RANK_BINS)):
        odds[rank_bin] = (missed[rank_bin] + _PRIOR_MISSES) / (seen[rank_bin] + _PRIOR_MISSES / prior)
        prior = _SHARE_OF_NEXT * odds[rank_bin] if seen[rank_bin] else prior
    return odds

"""For the measures that count neighbours in shells: the counts as a need, and the way back to the input's order."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, Sent, arrivals, deliver, send
from ..engine.step import Task
from ..errors import Notice
from ..search.blocks import OrderedBlock
from ..search.calibration import Calibration, calibrate, inherit
from ..search.cells.counting import CellSlice
from ..search.check import Tuning
from ..search.costs import CountingCost
from ..search.count import Cost, CountedSlice, block_counts
from ..search.geometry import Search, load_geometry
from ..search.shells import Counts
from ..search.start import CellCounting, LadderCounting, count_against_stored, count_within
from ..spaces.loading import load_space
from ..spaces.space import Fitted
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from .base import Findings
from .sampling import CountingFindings, SamplingFindings

Formula = Callable[[Run, Counts], dict[str, np.ndarray]]


class Neighbors(NamedTuple):
    """A search whose counting has begun. `fitted` is None under `score`, which takes the stored space."""

    search: Search
    fitted: Fitted | None
    calibration: Calibration
    counting: LadderCounting | CellCounting


@dataclass(frozen=True)
class CountsIn:
    """The need for each row's counts among the other rows of its table."""

    search: Search

    def __call__(self, executor: Executor, run: Run) -> Neighbors:
        search, name = self.search, self.search.name
        with executor.stage("spaces", f"{name} space"):
            fitted = executor.once(run.store, f"spaces.{name}", lambda: search.fit_space(executor, run, name), Fitted)
        with executor.stage("radii", f"{name} space"):
            calibration = calibrate(executor, run, search, load_space(run.store, name))
        return Neighbors(search, fitted, calibration, count_within(executor, run, search, calibration))


@dataclass(frozen=True)
class CountsAgainstStored:
    """The need for each new row's counts among the stored rows, in the stored run's space."""

    search: Search

    def __call__(self, executor: Executor, run: Run) -> Neighbors:
        with executor.stage("spaces", f"{self.search.name} space"):
            calibration = inherit(executor, run, self.search)
        return Neighbors(self.search, None, calibration, count_against_stored(executor, run, self.search, calibration))


class Delivery(NamedTuple):
    """A chunk's values, on their way back from the blocks."""

    route: Route
    parcel: Parcel

    def receive(self, store: Store, span: slice) -> dict[str, np.ndarray]:
        """An array for each field. A row without a label has NaN, or counts of 0."""
        kinds = {name: self.route.dtype[name] for name in (self.route.dtype.names or ())[2:]}
        arrays = {
            name: np.full((span.stop - span.start, *kind.shape), 0 if kind.shape else np.nan, kind.base)
            for name, kind in kinds.items()
        }
        for records in arrivals(store, self.route, self.parcel):
            for name, values in arrays.items():
                values[records["row"] - span.start] = records[name]
        return arrays


class _Recipe(NamedTuple):
    """What a task does with its rows' counts."""

    search: Search
    formula: Formula
    route: Route
    tuning: Tuning | None


class _Applied(NamedTuple):
    sent: Sent
    shell_totals: np.ndarray
    checked: list[list[float]]
    """For each row of the pilot: its number, its score and its stated error."""
    cost: Cost


def apply_formula(
    executor: Executor, run: Run, neighbors: Neighbors, formula: Formula, fields: np.dtype
) -> tuple[list[Delivery], Findings[CountingFindings]]:
    """Apply a formula to every row's counts, and send the `fields` that it gives to the row's chunk.

    Returns each chunk's delivery, and what there is to say about the counting.
    """
    search, counting, store, layout = neighbors.search, neighbors.counting, run.store, run.layout
    record = np.dtype([("to", "i4"), ("row", "i4"), *fields.descr])
    route = Route(record, len(load_table(store).chunks), layout.fan_out, layout.block_rows(1, record.itemsize // 8))
    recipe = _Recipe(search, formula, route, counting.tuning)
    with executor.stage("count", f"{search.name} space"):
        if isinstance(counting, CellCounting):
            step, applied = _count_in_cells(executor, run, recipe, counting)
        else:
            step, applied = _count_on_ladder(executor, run, recipe, counting)
    cost = Cost(*map(sum, zip(*(task.cost for task in applied))))
    pairs, on_line = neighbors.calibration.pairs, load_geometry(store, search.name).on_line
    executor.costs[search.name] = CountingCost(cost, pairs, search.most_ladder_pairs, counting.near_rows, on_line)
    parcels = deliver(executor, store, route, step, [task.sent for task in applied])
    _store_shells(run, search, sum((task.shell_totals for task in applied), np.zeros((3, 1))))
    return [Delivery(route, parcel) for parcel in parcels], _describe(run, neighbors, applied)


def _count_on_ladder(
    executor: Executor, run: Run, recipe: _Recipe, ladder: LadderCounting
) -> tuple[str, list[_Applied]]:
    name, jobs = recipe.search.name, [(run, recipe, *block) for block in ladder.counting.blocks]
    step = executor.submit(run.store, f"measures.{name}", _apply_to_block, jobs, priority=recipe.search.priority)
    applied = executor.outcomes(step)
    if recipe.route.destinations > 1:
        executor.discard(run.store, f"index.order.{name}", f"count.{name}")
    return step.name, applied


def _count_in_cells(executor: Executor, run: Run, recipe: _Recipe, cells: CellCounting) -> tuple[str, list[_Applied]]:
    name, jobs = recipe.search.name, [(run, recipe, part) for part in cells.slices]
    step = executor.submit(run.store, f"count.{name}", _apply_to_slice, jobs, priority=recipe.search.priority)
    applied = executor.outcomes(step)
    cells.cell_index.discard(executor, run.store, [part.block for part in cells.slices])
    return step.name, applied


def _apply_to_block(
    task: Task, run: Run, recipe: _Recipe, block: list[OrderedBlock], slices: list[CountedSlice]
) -> _Applied:
    applied = _apply(task, run, recipe, block[0].rows, block_counts(run, recipe.search.name, block[0], slices))
    return applied._replace(cost=Cost(*map(sum, zip(*(part.cost for part in slices)))))


def _apply_to_slice(task: Task, run: Run, recipe: _Recipe, part: CellSlice) -> _Applied:
    pairs: list[int] = []
    began = time.perf_counter()
    applied = _apply(task, run, recipe, part.rows, part.counts(run, pairs))
    return applied._replace(cost=Cost(sum(pairs), seconds=time.perf_counter() - began))


def _apply(task: Task, run: Run, recipe: _Recipe, rows: int, slabs: Iterable[Counts]) -> _Applied:
    search, formula, route, tuning = recipe
    records, filled, checked = np.zeros(rows, route.dtype), 0, []
    totals = np.zeros((3, load_geometry(task.store, search.name).shells))
    for counts in slabs:
        if tuning:
            counts = counts.with_variance_times(tuning.variance_factor)
            if len(in_pilot := np.flatnonzero(np.isin(counts.row, tuning.rows))):
                pilot = counts.take(in_pilot)
                checked += np.column_stack([pilot.row, *search.tolerance.evaluate(run, pilot)]).tolist()
        slab, filled = slice(filled, filled + len(counts.row)), filled + len(counts.row)
        totals += _shell_totals(counts)
        for field, values in {"row": counts.row, **formula(run, counts)}.items():
            records[field][slab] = values
    records["to"] = records["row"] // load_table(task.store).chunk_rows
    return _Applied(send(task, route, records), totals, checked, Cost())


def _shell_totals(counts: Counts) -> np.ndarray:
    """(3, shells), summed over rows: neighbours, the share of rivals, and rows for which the shell is not empty."""
    ones, neighbors = np.ones(len(counts.row)), counts.neighbors
    return np.stack([ones @ neighbors, ones @ (counts.rivals / np.maximum(neighbors, 1)), ones @ (neighbors > 0)])


def _store_shells(run: Run, search: Search, totals: np.ndarray) -> None:
    geometry, rows = load_geometry(run.store, search.name), max(load_target(run.store).labelled, 1)
    neighbors, rival_shares, filled = np.broadcast_to(totals, (3, geometry.shells))
    last = int(np.flatnonzero(filled).max(initial=0)) + 1 if search.reaches_all else geometry.shells
    radius = geometry.step * np.arange(1, geometry.shells + 1)
    rival_share = np.where(filled > 0, rival_shares / np.maximum(filled, 1), np.nan)
    statistics = np.column_stack([radius, neighbors / rows, rival_share, 1 - filled / rows])
    run.store.write_attributes("shells", {})
    run.store.put(f"shells/{search.name}", statistics[:last], f"{search.name}_shell", "statistic")


def _describe(run: Run, neighbors: Neighbors, applied: list[_Applied]) -> Findings[CountingFindings]:
    search, tuning = neighbors.search, neighbors.counting.tuning
    geometry, checked = load_geometry(run.store, search.name), [row for task in applied for row in task.checked]
    sampling: SamplingFindings = {
        "method": "exact",
        "search": "line" if geometry.on_line else "all pairs",
        "rungs": len(geometry.rates),
        "reference_share": geometry.rates[-1],
        "near_rows": None,
        "min_neighbors": None,
        "check": tuning.findings(search.tolerance.score, checked) if tuning else None,
        "dimensions": geometry.space.columns,
        "shell_width": geometry.step,
    }
    if isinstance(neighbors.counting, CellCounting):
        sampling |= {"method": "sampled", "search": "cells", "rungs": 0, "near_rows": neighbors.counting.near_rows}
    elif geometry.rates != [1.0]:
        enough = tuning.effort if tuning else run.settings.min_neighbors
        sampling |= {"method": "sampled", "search": "ladder", "min_neighbors": enough}

    notices = [*(neighbors.fitted.notices if neighbors.fitted else ()), *neighbors.calibration.notices]
    if geometry.rates[-1] < 1 and applied:
        text = (
            f"The stored run compared rows with only {geometry.rates[-1]:.2%} of the table in the {search.name} space, "
            f"and new rows are scored the same way, so each row's {search.tolerance.score} may be far off. Analyse the "
            "stored rows again with overwrite=True (--overwrite), and score against that."
        )
        notices.append(Notice("old_sampling", text))
    return Findings({"sampling": {search.name: sampling}}, notices)

"""For the measures that count neighbours in shells: the counts as a need, and the way back to the input's order."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, Sent, arrivals, deliver, send
from ..engine.step import Task
from ..errors import Notice
from ..jit import jit
from ..search.blocks import OrderedBlock
from ..search.calibration import Calibration, calibrate, inherit
from ..search.cells.counting import CellSlice
from ..search.check import Tuning, is_in_pilot
from ..search.costs import CountingCost
from ..search.count import LadderSlice
from ..search.geometry import Search, load_geometry
from ..search.shells import Cost, Counted, Counts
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
    """A search that is ready to count. `fitted` is None under `score`, which takes the stored space."""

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


@contextmanager
def formula_applied(
    executor: Executor, run: Run, neighbors: Neighbors, formula: Formula, fields: np.dtype
) -> Iterator[tuple[list[Delivery], Findings[CountingFindings]]]:
    """Apply a formula to every row's counts, and send the `fields` that it gives to the row's chunk.

    Yields each chunk's delivery, and what there is to say about the counting. The shells' statistics are stored
    meanwhile, and the deliveries are discarded afterwards.
    """
    search, counting, store, layout = neighbors.search, neighbors.counting, run.store, run.layout
    record = np.dtype([("to", "i4"), ("row", "i4"), *fields.descr])
    route = Route(record, len(load_table(store).chunks), layout.fan_out, layout.block_rows(1, record.itemsize // 8))
    recipe, step = _Recipe(search, formula, route, counting.tuning), f"count.{search.name}"
    with executor.stage("count", f"{search.name} space"):
        if isinstance(counting, CellCounting):
            applied = _count_in_cells(executor, run, step, recipe, counting)
        else:
            applied = _count_on_ladder(executor, run, step, recipe, counting)
    cost = Cost(*map(sum, zip(*(task.cost for task in applied))))
    pairs, on_line = neighbors.calibration.pairs, load_geometry(store, search.name).on_line
    executor.costs[search.name] = CountingCost(cost, pairs, search.most_ladder_pairs, counting.near_rows, on_line)
    parcels = deliver(executor, store, route, step, [task.sent for task in applied])
    totals = sum((task.shell_totals for task in applied), np.zeros((3, 1)))
    storing = executor.submit(store, f"measures.shells.{search.name}", _store_shells, [(run, search, totals)])
    yield [Delivery(route, parcel) for parcel in parcels], _describe(run, neighbors, applied)
    executor.outcomes(storing)
    if parcels[1:]:
        executor.discard(store, parcels[0].step)


def _count_on_ladder(
    executor: Executor, run: Run, step: str, recipe: _Recipe, ladder: LadderCounting
) -> list[_Applied]:
    jobs, index = [(run, recipe, *part) for part in ladder.slices], ladder.ladder_index
    applied = executor.outcomes(executor.submit(run.store, step, _on_ladder, jobs, index.pages, recipe.search.priority))
    if recipe.route.destinations > 1:
        executor.discard(run.store, index.blocks.name)
    return applied


def _count_in_cells(executor: Executor, run: Run, step: str, recipe: _Recipe, cells: CellCounting) -> list[_Applied]:
    jobs = [(run, recipe, part) for part in cells.slices]
    applied = executor.outcomes(executor.submit(run.store, step, _in_cells, jobs, priority=recipe.search.priority))
    cells.cell_index.discard(executor, run.store, [part.block for part in cells.slices])
    return applied


def _on_ladder(task: Task, run: Run, recipe: _Recipe, part: LadderSlice, block: list[OrderedBlock]) -> _Applied:
    return _apply(task, run, recipe, part.counted(run, block[0]))


def _in_cells(task: Task, run: Run, recipe: _Recipe, part: CellSlice) -> _Applied:
    return _apply(task, run, recipe, part.counted(run))


def _apply(task: Task, run: Run, recipe: _Recipe, counted: Counted) -> _Applied:
    (search, formula, route, tuning), began = recipe, time.perf_counter()
    records, filled, checked = np.zeros(counted.rows, route.dtype), 0, []
    shells = load_geometry(task.store, search.name).shells
    totals = np.zeros((3, shells))
    for counts in counted.slabs:
        if tuning:
            counts = counts.with_variance_times(tuning.variance_factor)
            if len(in_pilot := np.flatnonzero(is_in_pilot(run, counts.row, shells))):
                pilot = counts.take(in_pilot)
                checked += np.column_stack([pilot.row, *search.tolerance.evaluate(run, pilot)]).tolist()
        slab, filled = slice(filled, filled + len(counts.row)), filled + len(counts.row)
        totals += _shell_totals(counts)
        for field, values in {"row": counts.row, **formula(run, counts)}.items():
            records[field][slab] = values
    records["to"] = records["row"] // load_table(task.store).chunk_rows
    sent, seconds = send(task, route, records), counted.cost.seconds + time.perf_counter() - began
    return _Applied(sent, totals, checked, counted.cost._replace(seconds=seconds))


def _shell_totals(counts: Counts) -> np.ndarray:
    """(3, shells), summed over rows: neighbours, the share of rivals, and rows for which the shell is not empty."""
    totals = np.zeros((3, counts.neighbors.shape[1]))
    _add_to_shell_totals(counts.neighbors, counts.rivals, *totals)
    return totals


@jit
def _add_to_shell_totals(
    neighbors: np.ndarray, rivals: np.ndarray, rows: np.ndarray, rival_shares: np.ndarray, filled: np.ndarray
) -> None:
    for row in range(len(neighbors)):
        for shell in range(len(rows)):
            rows[shell] += neighbors[row, shell]
            rival_shares[shell] += rivals[row, shell] / max(neighbors[row, shell], 1.0)
            filled[shell] += neighbors[row, shell] > 0


def _store_shells(task: Task, run: Run, search: Search, totals: np.ndarray) -> None:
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

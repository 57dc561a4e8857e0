"""For the measures that count neighbours in shells: the counts as a need, and the way back to the input's order."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, Sent, arrivals, deliver, send
from ..engine.step import Task
from ..errors import Notice
from ..search.calibration import Calibration, calibrate, inherit
from ..search.count import Cost, CountedSlice, Counting, Counts, OrderedBlock, block_counts, start_counting
from ..search.geometry import Search, load_geometry
from ..search.index import Index, build_index, index_against_stored
from ..spaces.loading import load_space
from ..spaces.space import Fitted
from ..storage.store import Store
from ..storage.table import load_table
from .base import Findings, Summary

Formula = Callable[[Run, Counts], dict[str, np.ndarray]]


class Neighbors(NamedTuple):
    """A search whose counting has begun. `fitted` is None under `score`, which takes the stored space."""

    search: Search
    fitted: Fitted | None
    calibration: Calibration
    counting: Counting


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
        with executor.stage("index", f"{name} space"):
            index = build_index(executor, run, name)
        return Neighbors(search, fitted, calibration, _start(executor, run, search, calibration, index))


@dataclass(frozen=True)
class CountsAgainstStored:
    """The need for each new row's counts among the stored rows, in the stored run's space."""

    search: Search

    def __call__(self, executor: Executor, run: Run) -> Neighbors:
        search, name = self.search, self.search.name
        with executor.stage("spaces", f"{name} space"):
            calibration = inherit(executor, run, search)
        with executor.stage("index", f"{name} space"):
            index = index_against_stored(executor, run, name)
        return Neighbors(search, None, calibration, _start(executor, run, search, calibration, index))


def _start(executor: Executor, run: Run, search: Search, calibration: Calibration, index: Index) -> Counting:
    geometry, rows = load_geometry(run.store, search.name), load_table(run.store).labelled
    pairs = sum(calibration.pairs[: len(geometry.rates)])
    executor.tracker.expect({f"count.{search.name}": 1e-9 * rows * pairs * (geometry.space.columns + 10) / 15})
    return start_counting(executor, run, search, index, pairs)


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


class _Applied(NamedTuple):
    sent: Sent
    shell_totals: np.ndarray


def apply_formula(
    executor: Executor, run: Run, neighbors: Neighbors, formula: Formula, fields: np.dtype, bias: str
) -> tuple[list[Delivery], Findings[Summary]]:
    """Apply a formula to every row's counts, and send the `fields` that it gives to the row's chunk.

    Returns each chunk's delivery, and what there is to say about the counting. `bias` is what a short ladder does.
    """
    name, store, layout = neighbors.search.name, run.store, run.layout
    record = np.dtype([("to", "i4"), ("row", "i4"), *fields.descr])
    route = Route(record, len(load_table(store).chunks), layout.fan_out, layout.block_rows(1, record.itemsize // 8))
    jobs = [(run, name, formula, route, *block) for block in neighbors.counting.blocks]
    applying = executor.submit(store, f"measures.{name}", _apply, jobs, priority=neighbors.search.priority)
    with executor.stage("count", f"{name} space"):
        slices = executor.outcomes(neighbors.counting.slices)
    applied = executor.outcomes(applying)
    if route.destinations > 1:
        executor.discard(store, f"index.order.{name}", f"count.{name}")
    executor.costs[name] = Cost(*map(sum, zip(*(part.cost for part in slices)))), neighbors.calibration.pairs
    parcels = deliver(executor, store, route, applying.name, [block.sent for block in applied])
    _store_shells(run, neighbors.search, sum((block.shell_totals for block in applied), np.zeros((3, 1))))
    return [Delivery(route, parcel) for parcel in parcels], _describe(run, neighbors, slices, bias)


def _apply(
    task: Task,
    run: Run,
    name: str,
    formula: Formula,
    route: Route,
    block: list[OrderedBlock],
    slices: list[CountedSlice],
) -> _Applied:
    records, filled = np.zeros(block[0].rows, route.dtype), 0
    totals = np.zeros((3, load_geometry(task.store, name).shells))
    for counts in block_counts(run, name, block[0], slices):
        slab, filled = slice(filled, filled + len(counts.row)), filled + len(counts.row)
        totals += _shell_totals(counts)
        for field, values in {"row": counts.row, **formula(run, counts)}.items():
            records[field][slab] = values
    records["to"] = records["row"] // load_table(task.store).chunk_rows
    return _Applied(send(task, route, records), totals)


def _shell_totals(counts: Counts) -> np.ndarray:
    """(3, shells), summed over rows: neighbours, the share of rivals, and rows for which the shell is not empty."""
    ones, neighbors = np.ones(len(counts.row)), counts.neighbors
    return np.stack([ones @ neighbors, ones @ (counts.rivals / np.maximum(neighbors, 1)), ones @ (neighbors > 0)])


def _store_shells(run: Run, search: Search, totals: np.ndarray) -> None:
    geometry, rows = load_geometry(run.store, search.name), max(load_table(run.store).labelled, 1)
    neighbors, rival_shares, filled = np.broadcast_to(totals, (3, geometry.shells))
    last = int(np.flatnonzero(filled).max(initial=0)) + 1 if search.reaches_all else geometry.shells
    radius = geometry.step * np.arange(1, geometry.shells + 1)
    rival_share = np.where(filled > 0, rival_shares / np.maximum(filled, 1), np.nan)
    statistics = np.column_stack([radius, neighbors / rows, rival_share, 1 - filled / rows])
    run.store.write_attributes("shells", {})
    run.store.put(f"shells/{search.name}", statistics[:last], f"{search.name}_shell", "statistic")


def _describe(run: Run, neighbors: Neighbors, slices: list[CountedSlice], bias: str) -> Findings[Summary]:
    name, geometry = neighbors.search.name, load_geometry(run.store, neighbors.search.name)
    share = slices[0].rung_rows[-1] / load_table(run.reference).labelled if slices else geometry.rates[-1]
    sampling = {
        "method": "exact" if geometry.rates == [1.0] else "sampled",
        "rungs": len(geometry.rates),
        "reference_share": share,
        "dimensions": geometry.space.columns,
        "shell_width": geometry.step,
    }
    notices = [*(neighbors.fitted.notices if neighbors.fitted else ()), *neighbors.calibration.notices]
    if share < 1 and slices:
        enough = math.ceil(max(neighbors.calibration.pairs) / 1000) * 1000
        text = (
            f"The ladder in the {name} space was cut short at {share:.2%} of the rows, so {bias}, which mri_error does "
            f"not cover. Raise max_rung_pairs {f'to {enough}' if neighbors.fitted else 'in the stored run'}, "
            "or use method exact."
        )
        notices.append(Notice("short_ladder", text))
    return Findings({"sampling": {name: sampling}}, notices)

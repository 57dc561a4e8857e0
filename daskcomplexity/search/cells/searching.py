"""Keep each row's nearest rows among the cells that it visits, with a budget that gives the pilot the recall."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, arrivals, deliver, send
from ...engine.step import Task
from ...storage.layout import BLOCK_BYTES
from ...storage.store import Store
from ...storage.table import Rows, load_table
from ...storage.target import NO_LABEL, load_target
from ..distance import Points
from ..exact import NO_ROW, Best, Comparison, Seeker
from .pages import Block, Cargo, CellIndex, Queries, index_against_cells, index_in_cells
from .probing import Prober
from .sharing import view_for_nearest
from .views import DistanceView

RECALL = 0.97
_STANDARD_ERRORS = 2.5
_PILOT_ROWS, _FEWEST_TELLING = 400, 50
_FIRST_BUDGET_TRIED = 2**14
_ROWS_PER_RANGE, _MOST_RANGES, _ROWS_PER_PRODUCT = 2**15, 64, 1024
_PAIRS_PER_TASK, _FEWEST_QUERIES = 2**29, 1024
_TRUTH, _TUNE, _SEARCH = "nearest.truth", "nearest.pilot", "nearest.search"


class Effort(NamedTuple):
    """How a search went: the share of the true nearest that `recall_rows` rows found, and the rows that a row met."""

    recall: float
    recall_error: float
    recall_rows: int
    cells: int
    rows_compared: float


class Delivery(NamedTuple):
    """A chunk's nearest rows, on their way back from the blocks."""

    route: Route
    parcel: Parcel
    first_row: int

    def best(self, store: Store) -> Best:
        best = Best.empty(self.parcel.rows, self.route.dtype["gap"].shape[0])
        for records in arrivals(store, self.route, self.parcel):
            for name, values in best._asdict().items():
                values[records["query"] - self.first_row] = records[name]
        return best


@dataclass(frozen=True, eq=False)
class RowCargo(Cargo):
    """Rows as `Points`. Pages leave out those that are no one's nearest: rows without a label, and spare copies."""

    seeker: Seeker
    name: str = "nearest"

    def fields(self, run: Run) -> list[tuple[str, str, tuple[int, ...]]]:
        table = load_table(run.reference)
        numeric, nominal = len(table.numeric), len(table.nominal)
        widths = (
            ("numeric", "f8", numeric),
            ("nominal", "i4", nominal),
            ("vectors", "f4", table.width - numeric - nominal),
        )
        single = [("label", "i4", ()), ("row", "i8", ()), ("shrink", "f8", ())]
        return [*single, *((name, kind, (width,)) for name, kind, width in widths)]

    def values(self, run: Run, source: Store, rows: Rows) -> dict[str, np.ndarray]:
        return self.seeker.distance.points(rows)._asdict()

    def pages(self, run: Run, records: np.ndarray, cell: np.ndarray) -> Iterator[tuple[int, int, bytes]]:
        searched = records["label"] != NO_LABEL
        cells, starts = np.unique(cell[searched], return_index=True)
        for number, members in zip(cells, np.split(np.flatnonzero(searched), starts[1:])):
            page = np.take(records, members)
            if (spare := self.seeker.spare_copies(Points(*(page[name] for name in Points._fields)))).any():
                page = page[~spare]
            yield number, len(page), page.tobytes()

    def pilot_rates(self, run: Run, block: Block, rows: np.ndarray) -> np.ndarray | float:
        """One row stands for a set of copies, or a crowd would leave no room for other rows."""
        return np.isin(rows, block.partition.distinct(run.store, block.number)) * _PILOT_ROWS / block.distinct_in_all


class _Budget(NamedTuple):
    rows: int
    cells: int


class _Searched(NamedTuple):
    sent: Sent
    pairs: int
    recalls: list[float]


def search_cells(executor: Executor, run: Run, seeker: Seeker) -> tuple[list[Delivery], Effort]:
    store, table, cargo = run.store, load_table(run.store), RowCargo(seeker)
    with executor.stage("cells", "nearest"):
        if seeker.same_table:
            index, blocks = index_in_cells(executor, run, view_for_nearest(executor, run, seeker), cargo)
        else:
            index, blocks = index_against_cells(executor, run, DistanceView.of(seeker), cargo)
    with executor.stage("nearest", "pilot"):
        ranges = int(np.clip(load_target(run.reference).labelled // _ROWS_PER_RANGE, 1, _MOST_RANGES))
        truth = executor.submit(store, _TRUTH, _find_truth, [(seeker, index, part, ranges) for part in range(ranges)])
        (budget,) = executor.step(store, _TUNE, _tune, [(run, index, ranges)], [truth])
    executor.tracker.expect({_SEARCH: table.rows * budget.rows * (2 + table.width / 14) * 1e-9})

    fields = [(name, values.dtype, (seeker.k,)) for name, values in Best.empty(0, 0)._asdict().items()]
    record = np.dtype([("to", "i4"), ("query", "i4"), *fields])
    route = Route(record, len(table.chunks), run.layout.fan_out, table.chunk_rows)
    task_rows = min(BLOCK_BYTES // (8 * record.itemsize), max(_PAIRS_PER_TASK // budget.rows, _FEWEST_QUERIES))
    cuts = [(block, -(-block.parcel.rows // task_rows)) for block in blocks]
    jobs = [
        (run, seeker, index, budget.rows, route, block, part, parts) for block, parts in cuts for part in range(parts)
    ]
    with executor.stage("nearest", "search"):
        searched = executor.step(store, _SEARCH, _search, jobs)
    index.discard(executor, store, blocks)
    parcels = deliver(executor, store, route, _SEARCH, [task.sent for task in searched])
    recalls = np.sort([recall for task in searched for recall in task.recalls])
    compared = sum(task.pairs for task in searched) / table.rows
    effort = Effort(*_mean_and_error(recalls), len(recalls), budget.cells, compared)
    return [Delivery(route, parcel, table.span(chunk).start) for chunk, parcel in enumerate(parcels)], effort


def searching_bytes(rows: int, columns: int, k: int) -> int:
    """The most that a task holds: a block three times over as it is sorted, its nearest rows, centres and visits."""
    block = min(BLOCK_BYTES // 2, rows * (12 * columns + 64))
    return 3 * block + min(BLOCK_BYTES // 4, 32 * k * rows) + min(BLOCK_BYTES // 2, 500 * rows)


def _as_points(records: np.ndarray) -> Points:
    return Points(*(records[name].copy() for name in Points._fields))


def _find_truth(task: Task, seeker: Seeker, index: CellIndex, part: int, parts: int) -> None:
    """Writes the pilot's exact nearest rows in a range of the pages, with their cells in the place of labels."""
    pilot = index.queries.pilot(task.store).records
    lines = np.array_split(index.references.catalogue(task.store), parts)[part]
    comparison = Comparison(seeker, _as_points(pilot))
    for batch in np.split(lines, np.flatnonzero(np.diff(np.cumsum(lines["rows"]) // _ROWS_PER_PRODUCT)) + 1):
        if len(batch):
            points = _as_points(np.concatenate(list(index.references.read(task.store, batch))).view(pilot.dtype))
            cells = np.repeat(batch["cell"], batch["rows"]).astype(np.int32)
            comparison.meet(np.arange(len(pilot)), points._replace(label=cells))
    task.store.work.write_arrays(task.name, comparison.best._asdict())


def _tune(task: Task, run: Run, index: CellIndex, ranges: int) -> _Budget:
    """The least budget with which the pilot's recall is safely above RECALL. Writes the pilot's exact nearest.

    Rows among their own copies find them for nothing. They are left out, or a crowd would hide the others' misses.
    """
    work, k = task.store.work, run.settings.n_nearest
    truth = reduce(Best.merged, (Best(**arrays) for arrays in work.read_step(_TRUTH, ranges)))
    pilot, prober = index.queries.pilot(task.store), Prober(task.store, index.references)
    work.write_arrays(task.name, {"row": pilot.records["row"], "gap": truth.gap[:, :k]})
    telling, everything = truth.gap[:, k - 1] > 0, int(prober.sizes.sum())
    budget = everything
    if np.count_nonzero(telling) >= _FEWEST_TELLING:
        budget = _least_budget(prober, pilot.take(telling), truth.label[telling, :k], truth.row[telling, :k] != NO_ROW)
    # A list must at least be filled.
    return _Budget(max(budget, truth.gap.shape[1] + 1), len(prober.sizes))


def _least_budget(prober: Prober, pilot: Queries, true_cells: np.ndarray, real: np.ndarray) -> int:
    tried, everything = _FIRST_BUDGET_TRIED, int(prober.sizes.sum())
    while True:
        needed = np.full(true_cells.shape, everything)
        for visits in prober.visits(pilot, tried):
            visit, place = np.nonzero(true_cells[visits.queries] == visits.cells[:, None])
            needed[visits.queries[visit], place] = prober.rows_before(visits)[visit] + 1
        for budget in np.unique(np.quantile(needed[real], np.linspace(RECALL, 1, 61), method="higher")).tolist():
            recall, error = _mean_and_error(((needed <= budget) & real).sum(axis=1) / real.sum(axis=1))
            if recall - _STANDARD_ERRORS * error >= RECALL and (budget <= tried or tried >= everything):
                return int(budget)
        tried *= 8


def _search(
    task: Task,
    run: Run,
    seeker: Seeker,
    index: CellIndex,
    budget: int,
    route: Route,
    block: Block,
    part: int,
    parts: int,
) -> _Searched:
    queries, prober = block.queries(task.store, part, parts), Prober(task.store, index.references)
    comparison = Comparison(seeker, _as_points(queries.records))

    def visit(cells: np.ndarray, visitors: np.ndarray) -> None:
        for which, page in prober.pages(cells, visitors):
            comparison.meet(which, _as_points(page.view(block.route.dtype)))

    for visits in prober.visits(queries, budget):
        # The nearest cell comes first. It rules most later pairs out at once, and ends the search in a crowd of copies.
        visitors, is_first = visits.queries, prober.rows_before(visits) == 0
        visit(visits.cells[is_first], visitors[is_first])
        later = ~is_first & (comparison.best.gap[visitors, -1] > 0)
        visit(visits.cells[later], visitors[later])

    rows, records = comparison.queries.row, np.empty(len(queries.homes), route.dtype)
    records["to"], records["query"] = rows // load_table(run.store).chunk_rows, rows
    for name, values in comparison.best._asdict().items():
        records[name] = values
    return _Searched(send(task, route, records), comparison.pairs, _recalls(task.store, rows, comparison.best))


def _recalls(store: Store, rows: np.ndarray, best: Best) -> list[float]:
    """For those of the rows that are in the pilot. A row as near as the true last one counts as found."""
    truth = store.work.read_arrays(f"{_TUNE}/0")
    _, in_pilot, here = np.intersect1d(truth["row"], rows, return_indices=True)
    true_gaps = truth["gap"][in_pilot]
    return (best.gap[here, : true_gaps.shape[1]] <= true_gaps[:, -1:]).mean(axis=1).tolist()


def _mean_and_error(recalls: np.ndarray) -> tuple[float, float]:
    return float(recalls.mean()), float(recalls.std() / np.sqrt(len(recalls)))

"""Keep each row's nearest rows among the cells that it visits, with a budget that gives the pilot the recall."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, arrivals, deliver, send
from ...engine.step import Task
from ...storage.layout import BLOCK_BYTES
from ...storage.store import Store
from ...storage.table import Rows, load_table
from ...storage.target import NO_LABEL
from ..costs import NEAREST_PILOT_ROWS, nearest_step_seconds, search_seconds
from ..distance import Points
from ..exact import Best, Comparison, Seeker
from .centres import WIDEST_SKETCH
from .pages import (
    ROW_PAGES,
    SKETCH_PAGES,
    Block,
    Cargo,
    CellIndex,
    CellQueries,
    Page,
    index_against_cells,
    index_in_cells,
)
from .probing import Prober, Visits
from .recall import Budget, as_points, mean_and_error, pilot_recalls, tune_recall
from .sharing import view_for_nearest
from .shortlist import NO_POSITION, shortlists, sketch_page
from .views import DistanceView

_PAIRS_PER_TASK, _LISTED_PER_TASK, _FEWEST_QUERIES = 2**29, 2**20, 1024
_SEARCH = "nearest.search"


class Effort(NamedTuple):
    """How a search went: the share of the true nearest that `recall_rows` rows found, and the rows that a row met."""

    recall: float
    recall_error: float
    recall_rows: int
    cells: int
    rows_compared: float


class NearestDelivery(NamedTuple):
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

    def pages(self, run: Run, block: CellQueries) -> Iterator[Page]:
        searched = np.flatnonzero(block.records["label"] != NO_LABEL)
        cells, starts = np.unique(block.homes[searched], return_index=True)
        for cell, members in zip(cells, np.split(searched, starts[1:])):
            page = np.take(block.records, members)
            if (spare := self.seeker.spare_copies(Points(*(page[name] for name in Points._fields)))).any():
                page, members = page[~spare], members[~spare]
            yield Page(ROW_PAGES, cell, len(page), page.tobytes())
            if page["numeric"].shape[1] + page["vectors"].shape[1] > WIDEST_SKETCH:
                yield Page(SKETCH_PAGES, cell, len(page), sketch_page(block.sketches.take(members)))

    def pilot_rates(self, run: Run, block: Block, rows: np.ndarray) -> np.ndarray | float:
        """One row stands for a set of copies, or a crowd would leave no room for other rows."""
        return (
            np.isin(rows, block.partition.distinct(run.store, block.number))
            * NEAREST_PILOT_ROWS
            / block.distinct_in_all
        )


class _Searched(NamedTuple):
    sent: Sent
    pairs: int
    recalls: list[float]


def search_cells(executor: Executor, run: Run, seeker: Seeker) -> tuple[list[NearestDelivery], Effort]:
    store, table, cargo = run.store, load_table(run.store), RowCargo(seeker)
    view = view_for_nearest(executor, run, seeker) if seeker.same_table else DistanceView.of(seeker)
    executor.tracker.expect(nearest_step_seconds(view.name, load_table(run.reference).rows, table.width))
    with executor.stage("cells", "nearest"):
        index, blocks = (index_in_cells if seeker.same_table else index_against_cells)(executor, run, view, cargo)
    with executor.stage("nearest", "pilot"):
        budget = tune_recall(executor, run, seeker, index)
    executor.tracker.expect({_SEARCH: search_seconds(table.rows, table.width, budget.rows, budget.shortlist)})

    fields = [(name, values.dtype, (seeker.k,)) for name, values in Best.empty(0, 0)._asdict().items()]
    record = np.dtype([("to", "i4"), ("query", "i4"), *fields])
    route = Route(record, len(table.chunks), run.layout.fan_out, table.chunk_rows)
    fitting = min(BLOCK_BYTES // (8 * record.itemsize), _LISTED_PER_TASK // max(budget.shortlist, 1))
    task_rows = min(fitting, max(_PAIRS_PER_TASK // budget.rows, _FEWEST_QUERIES))
    cuts = [(block, -(-block.parcel.rows // task_rows)) for block in blocks]
    jobs = [(run, seeker, index, budget, route, block, part, parts) for block, parts in cuts for part in range(parts)]
    with executor.stage("nearest", "search"):
        searched = executor.step(store, _SEARCH, _search, jobs)
    index.discard(executor, store, blocks)
    parcels = deliver(executor, store, route, _SEARCH, [task.sent for task in searched])
    recalls = np.sort([recall for task in searched for recall in task.recalls])
    compared = sum(task.pairs for task in searched) / table.rows
    effort = Effort(*mean_and_error(recalls), len(recalls), budget.cells, compared)
    return [NearestDelivery(route, parcel, table.span(chunk).start) for chunk, parcel in enumerate(parcels)], effort


def searching_bytes(rows: int, columns: int, k: int) -> int:
    """The most that a task holds: a block three times over as it is sorted, its nearest rows, centres and visits."""
    block = min(BLOCK_BYTES // 2, rows * (12 * columns + 64))
    return 3 * block + min(BLOCK_BYTES // 4, 32 * k * rows) + min(BLOCK_BYTES // 2, 500 * rows)


def _search(
    task: Task,
    run: Run,
    seeker: Seeker,
    index: CellIndex,
    budget: Budget,
    route: Route,
    block: Block,
    part: int,
    parts: int,
) -> _Searched:
    queries, prober = block.queries(task.store, part, parts), Prober(task.store, index.references)
    comparison = Comparison(seeker, as_points(queries.records))

    for visits in prober.visits(queries, budget.rows):
        if budget.shortlist:
            _compare_shortlists(
                comparison, prober, block, visits, shortlists(prober, queries, visits, budget.shortlist)
            )
        else:
            _compare_cells(comparison, prober, block, visits)

    rows, records = comparison.queries.row, np.empty(len(queries.homes), route.dtype)
    records["to"], records["query"] = rows // load_table(run.store).chunk_rows, rows
    for name, values in comparison.best._asdict().items():
        records[name] = values
    return _Searched(send(task, route, records), comparison.pairs, pilot_recalls(task.store, rows, comparison.best))


def _compare_cells(comparison: Comparison, prober: Prober, block: Block, visits: Visits) -> None:
    """The nearest cell comes first. It rules most later pairs out at once, and ends the search in a crowd of copies."""

    def visit(chosen: np.ndarray) -> None:
        for _, visitors, page in prober.pages(visits.cells[chosen], visits.queries[chosen]):
            comparison.meet(visitors, as_points(page.view(block.route.dtype)))

    is_first = prober.rows_before(visits) == 0
    visit(is_first)
    visit(~is_first & (comparison.best.gap[visits.queries, -1] > 0))


def _compare_shortlists(
    comparison: Comparison, prober: Prober, block: Block, visits: Visits, positions: np.ndarray
) -> None:
    comparison.pairs += int(prober.sizes[visits.cells].sum())
    listed = positions != NO_POSITION
    queries, positions = visits.first + np.nonzero(listed)[0], positions[listed]
    cells = prober.cells_at(positions)
    for cell, entries, page in prober.pages(cells, np.arange(len(cells))):
        places = positions[entries] - prober.positions[cell]
        comparison.meet_listed(queries[entries], as_points(page.view(block.route.dtype)), places)

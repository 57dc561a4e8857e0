"""Move a space's rows into query blocks, and each rung's rows into reference blocks."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, joined, reduced, start_reduction
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ..engine.step import Step, Task
from ..spaces.survey import rate_that_fits, rows_below
from ..storage import ranks
from ..storage.layout import halvings
from ..storage.store import Store
from ..storage.table import load_table, read_rows
from ..storage.target import load_target
from . import ladder
from .check import PILOT, pilot_rate
from .geometry import Geometry, load_geometry
from .pages import Catalogue, PagedBlock, write_catalogue, write_pages
from .splits import Splits, fit_splits


class Index(NamedTuple):
    """The query blocks, and the reference blocks, which are ready once the steps in `pages` are done."""

    route: Route
    queries: list[Parcel]
    catalogue: Catalogue
    pages: list[Step[int]]
    same_table: bool
    """Whether the queries are the references."""
    pilot: Parcel
    """The few queries by which sampled counts are checked."""

    @staticmethod
    def record(geometry: Geometry) -> np.dtype:
        return np.dtype([("to", "i4"), ("row", "i4"), ("label", "i4"), ("point", "f4", (geometry.space.columns,))])


class _Move(NamedTuple):
    """Where the rows of `source` go: any query blocks, then 2**rung_depths[k] for each rung k, then the pilot."""

    name: str
    source: Store
    depth: int
    query_blocks: int
    rung_depths: list[int]

    @property
    def rung_starts(self) -> np.ndarray:
        return self.query_blocks + np.cumsum([0] + [2**depth for depth in self.rung_depths])

    def step(self, purpose: str) -> str:
        return f"index.{purpose}.{self.name}" + ("" if self.query_blocks else "-stored")


def build_index(executor: Executor, run: Run, name: str) -> Index:
    """The run's rows, as both queries and references."""
    return _move(executor, run, run.store, name, queries=True, references=True)


def index_against_stored(executor: Executor, run: Run, name: str) -> Index:
    """The run's rows as queries. The references are the stored run's, which are paged again if it has not kept them."""
    catalogue = Catalogue.kept_in(run.reference, name)
    pages: list[Step[int]] = []
    if catalogue is None:
        stored = _move(executor, run, run.reference, name, queries=False, references=True)
        catalogue, pages = stored.catalogue, stored.pages
    new = _move(executor, run, run.store, name, queries=True, references=False)
    return new._replace(catalogue=catalogue, pages=pages)


def _move(executor: Executor, run: Run, source: Store, name: str, queries: bool, references: bool) -> Index:
    target = load_target(source)
    table, geometry, store = load_table(source), load_geometry(run.store, name), run.store
    shape = geometry.space.columns, geometry.shells
    depth, block_rows = run.layout.depth(target.labelled, *shape), run.layout.block_rows(*shape)
    # A coarse rung fits one block, which every task needs and each worker keeps.
    shares = np.diff([0.0, *(geometry.rates if references else [])])
    rung_depths = [halvings(target.labelled * share, block_rows) for share in shares]
    move = _Move(name, source, depth, 2**depth if queries else 0, rung_depths)
    route = Route(Index.record(geometry), int(move.rung_starts[-1]) + 1, run.layout.fan_out, block_rows)

    splits = []
    if depth:
        sample = start_reduction(
            executor, store, move.step("sample"), len(table.chunks), Reduction(partial(_draw, run, move), joined)
        )
        splits = [executor.submit(store, move.step("splits"), _fit_splits, [(move,)], after=[sample])]
    jobs = [(run, move, route, chunk) for chunk in table.chunks]
    sent = executor.step(store, move.step("scatter"), _scatter, jobs, after=splits)
    parcels, catalogue, pages = deliver(executor, store, route, move.step("scatter"), sent), Catalogue(store, name), []
    if references:
        loads = [(run, name, route, parcel) for parcel in parcels[move.query_blocks : -1]]
        blocks = executor.submit(store, catalogue.blocks_step, _page, loads)
        listing = move.rung_starts - move.query_blocks, run.layout.page_rows(shape[0]), blocks.part(range(len(loads)))
        pages = [executor.submit(store, catalogue.step, write_catalogue, [listing])]
    query_blocks = [parcel for parcel in parcels[: move.query_blocks] if parcel.rows]
    return Index(route, query_blocks, catalogue, pages, queries and references, parcels[-1])


def _draw(run: Run, move: _Move, chunk: int) -> Iterator[Arrays]:
    geometry = load_geometry(run.store, move.name)
    rate = rate_that_fits(move.source, geometry.space.columns, min(2**18, 1024 * 2**move.depth))
    yield {"points": geometry.points(run, move.source, rows_below(move.source, chunk, rate, run.settings.random_state))}


def _fit_splits(task: Task, move: _Move) -> None:
    points, metric = reduced(task.store, move.step("sample"))["points"], load_geometry(task.store, move.name).metric
    task.store.work.write_arrays(task.name, fit_splits(points, move.depth, *metric)._asdict())


def _scatter(task: Task, run: Run, move: _Move, route: Route, chunk: int) -> Sent:
    geometry, seed = load_geometry(run.store, move.name), run.settings.random_state
    rows = read_rows(move.source, chunk).labelled()
    records, points = np.empty(len(rows.row), route.dtype), geometry.points(run, move.source, rows)
    records["row"], records["label"], records["point"] = rows.row, rows.label, points
    block = np.zeros(len(points), np.int64)
    if move.depth:
        splits = Splits(**task.store.work.read_arrays(f"{move.step('splits')}/0"))
        block = splits.blocks(points, ranks.bits(rows.row, seed, ranks.BLOCKS))

    rung = ladder.rung_of(ranks.rank(rows.row, seed), geometry.rates)
    as_query = np.arange(len(block) if move.query_blocks else 0)
    as_reference = np.flatnonzero(rung < len(move.rung_depths))
    rung = rung[as_reference]
    # Blocks are numbered along the tree, so a shift gives the block at the rung's depth.
    within = block[as_reference] >> (move.depth - np.array(move.rung_depths, np.int64)[rung])
    in_pilot = as_query[:0]
    if move.query_blocks and len(geometry.rates) > 1:
        in_pilot = np.flatnonzero(ranks.rank(rows.row, seed, PILOT) < pilot_rate(run, geometry.shells))
    records = np.take(records, np.concatenate([as_query, as_reference, in_pilot]))
    to_pilot = np.full(len(in_pilot), route.destinations - 1)
    records["to"] = np.concatenate([block[as_query], move.rung_starts[rung] + within, to_pilot])
    return send(task, route, records)


def _page(task: Task, run: Run, name: str, route: Route, parcel: Parcel) -> PagedBlock:
    geometry, records = load_geometry(run.store, name), receive(task.store, route, parcel)
    page_rows = run.layout.page_rows(geometry.space.columns)
    return write_pages(task, np.ascontiguousarray(records["point"]), records["label"], geometry.metric, page_rows)

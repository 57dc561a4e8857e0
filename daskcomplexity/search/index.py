"""Move a space's rows into blocks, order those, and gather each rung's rows into reference blocks."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, joined, reduced, start_reduction
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, Sent, deliver, send
from ..engine.step import Step, Task
from ..spaces.survey import load_sample, rate_that_fits, rows_below, sample_rate
from ..storage import ranks
from ..storage.layout import Layout, halvings
from ..storage.store import Store
from ..storage.table import load_table, read_rows
from ..storage.target import load_target
from .blocks import OrderedBlock, Roles, is_small, order_block, point_record, read_rung, slices_for
from .geometry import Search, load_geometry
from .kernels.lanes import LANES
from .kernels.ordering import kd_order
from .pages import Catalogue, PagedBlock, write_catalogue, write_pages
from .splits import Splits, fit_splits


class Index(NamedTuple):
    """The query blocks, and the reference blocks, which are ready once the steps in `pages` are done."""

    blocks: Step[OrderedBlock]
    slices: list[int]
    """How many each query block has."""
    catalogue: Catalogue
    pages: list[Step[int]]
    same_table: bool
    """Whether the queries are the references."""


class _Move(NamedTuple):
    """The rows of `source` go to 2**depth blocks."""

    name: str
    source: Store
    depth: int
    roles: Roles
    priority: int

    def step(self, purpose: str) -> str:
        return f"index.{purpose}.{self.name}" + ("" if self.roles.queries else "-stored")


def build_index(executor: Executor, run: Run, search: Search, pairs_per_row: float) -> Index:
    """The run's rows, as both queries and references."""
    return _move(executor, run, run.store, search, Roles(queries=True, references=True), pairs_per_row)


def index_against_stored(executor: Executor, run: Run, search: Search, pairs_per_row: float) -> Index:
    """The run's rows as queries. The references are the stored run's, which are paged again if it has not kept them."""
    catalogue = Catalogue.kept_in(run.reference, search.name)
    pages: list[Step[int]] = []
    if catalogue is None:
        stored = _move(executor, run, run.reference, search, Roles(queries=False, references=True), 0)
        catalogue, pages = stored.catalogue, stored.pages
    new = _move(executor, run, run.store, search, Roles(queries=True, references=False), pairs_per_row)
    return new._replace(catalogue=catalogue, pages=pages)


def _move(executor: Executor, run: Run, source: Store, search: Search, roles: Roles, pairs_per_row: float) -> Index:
    name, geometry, store = search.name, load_geometry(run.store, search.name), run.store
    # Rungs are drawn within blocks. Those are then part of the method, and no test's layout may change them.
    layout = Layout() if roles.references and len(geometry.rates) > 1 else run.layout
    depth = layout.depth(load_target(source).labelled, geometry.space.columns, geometry.shells)
    move = _Move(name, source, depth, roles, search.priority)
    route, parcels = _scatter_rows(executor, run, move)
    filled = [block for block, parcel in enumerate(parcels) if parcel.rows]
    slices = [0] * len(filled)
    if roles.queries:
        slices = slices_for(geometry, [parcels[block].rows for block in filled], pairs_per_row)
    jobs = [(run, name, route, parcels[block], roles, count) for block, count in zip(filled, slices)]
    ordered = executor.submit(store, move.step("order"), order_block, jobs, priority=move.priority)
    pages = [_page_rungs(executor, run, move, ordered, np.array(filled))] if roles.references else []
    if load_table(source).chunks[1:]:
        executor.discard(store, parcels[0].step, after=[ordered])
    return Index(ordered, slices, Catalogue(store, name), pages, all(roles))


def _scatter_rows(executor: Executor, run: Run, move: _Move) -> tuple[Route, list[Parcel]]:
    geometry, store, chunks = load_geometry(run.store, move.name), run.store, load_table(move.source).chunks
    block_rows = run.layout.block_rows(geometry.space.columns, geometry.shells)
    route, splits = Route(point_record(geometry, "to"), 2**move.depth, run.layout.fan_out, block_rows), []
    if move.depth:
        drawn = []
        if not _survey_will_do(run, move):
            reduction = Reduction(partial(_draw, run, move), joined)
            drawn = [start_reduction(executor, store, move.step("sample"), len(chunks), reduction)]
        splits = [executor.submit(store, move.step("splits"), _fit_splits, [(run, move)], after=drawn)]
    sent = executor.step(store, move.step("scatter"), _scatter, [(run, move, route, chunk) for chunk in chunks], splits)
    return route, deliver(executor, store, route, move.step("scatter"), sent)


def _page_rungs(
    executor: Executor, run: Run, move: _Move, ordered: Step[OrderedBlock], filled: np.ndarray
) -> Step[int]:
    """`filled` is the place in the tree of each ordered block."""
    geometry, rows = load_geometry(run.store, move.name), load_target(move.source).labelled
    block_rows, jobs, rung_starts = run.layout.block_rows(geometry.space.columns, geometry.shells), [], [0]
    for rung, share in enumerate(np.diff([0.0, *geometry.rates])):
        # A coarse rung fits one block, which every task needs and each worker keeps.
        depth = min(halvings(rows * share, block_rows), move.depth)
        # Blocks are numbered along the tree, so those of one branch are consecutive.
        starts = np.searchsorted(filled, np.arange(2**depth + 1) << (move.depth - depth)).tolist()
        jobs += [(run, move.name, rung, ordered.part(range(*span))) for span in zip(starts, starts[1:])]
        rung_starts.append(len(jobs))
    catalogue = Catalogue(run.store, move.name)
    blocks = executor.submit(run.store, catalogue.blocks_step, _page, jobs)
    listing = np.array(rung_starts), run.layout.page_rows(geometry.space.columns), blocks.part(range(len(jobs)))
    return executor.submit(run.store, catalogue.step, write_catalogue, [listing])


def _rate_for_splits(run: Run, move: _Move) -> float:
    columns = load_geometry(run.store, move.name).space.columns
    return rate_that_fits(move.source, columns, min(2**18, 1024 * 2**move.depth))


def _survey_will_do(run: Run, move: _Move) -> bool:
    """Whether the survey's sample holds the rows that the splits are fitted on, which spares a pass over the table."""
    space = load_geometry(run.store, move.name).space
    if not all(move.roles) or space.by_chunk:
        return False
    return _rate_for_splits(run, move) <= sample_rate(run.store, space.columns)


def _draw(run: Run, move: _Move, chunk: int) -> Iterator[Arrays]:
    rows = rows_below(move.source, chunk, _rate_for_splits(run, move), run.settings.random_state)
    yield {"points": load_geometry(run.store, move.name).points(run, move.source, rows)}


def _fit_splits(task: Task, run: Run, move: _Move) -> None:
    geometry = load_geometry(task.store, move.name)
    if _survey_will_do(run, move):
        points = geometry.points(run, move.source, load_sample(run, _rate_for_splits(run, move)))
    else:
        points = reduced(task.store, move.step("sample"))["points"]
    task.store.work.write_arrays(task.name, fit_splits(points, move.depth, *geometry.metric)._asdict())


def _scatter(task: Task, run: Run, move: _Move, route: Route, chunk: int) -> Sent:
    geometry, seed = load_geometry(run.store, move.name), run.settings.random_state
    rows = read_rows(move.source, chunk).labelled()
    records, points = np.empty(len(rows.row), route.dtype), geometry.points(run, move.source, rows)
    records["row"], records["label"], records["point"] = rows.row, rows.label, points
    records["to"] = 0
    if move.depth:
        splits = Splits(**task.store.work.read_arrays(f"{move.step('splits')}/0"))
        records["to"] = splits.blocks(points, ranks.bits(rows.row, seed, ranks.BLOCKS))
    return send(task, route, records)


def _page(task: Task, run: Run, name: str, rung: int, blocks: list[OrderedBlock]) -> PagedBlock:
    geometry = load_geometry(run.store, name)
    records = read_rung(task.store, geometry, blocks, rung)
    if not is_small(run, geometry):
        records = np.take(records, kd_order(records["point"], *geometry.metric, LANES))
    return write_pages(task, records["point"], records["label"], run.layout.page_rows(geometry.space.columns))

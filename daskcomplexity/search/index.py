"""Move a space's rows into query blocks, and each rung's rows into reference blocks."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.executor import Executor, Task, groups
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, deliver, receive, send
from ..spaces.space import Space, load_space
from ..spaces.survey import rate_that_fits, rows_below
from ..storage import ranks
from ..storage.layout import halvings
from ..storage.store import Store
from ..storage.table import load_table, read_rows
from . import ladder
from .pages import Catalogue, write_catalogue, write_pages
from .splits import Splits, fit_splits


class Index(NamedTuple):
    route: Route
    queries: list[Parcel]
    catalogue: Catalogue


class _Targets(NamedTuple):
    """Where a table's rows go: query blocks first, if wanted, then 2**rung_depths[k] blocks for each rung k."""

    depth: int
    queries: int
    rung_depths: list[int]

    @property
    def rung_starts(self) -> np.ndarray:
        return self.queries + np.cumsum([0] + [2**depth for depth in self.rung_depths])


def build_index(executor: Executor, run: Run, name: str) -> Index:
    if not run.scoring:
        return _move(executor, run, run.store, name, queries=True, references=True)
    catalogue = Catalogue.kept_in(run.reference, name)
    catalogue = catalogue or _move(executor, run, run.reference, name, queries=False, references=True).catalogue
    return _move(executor, run, run.store, name, queries=True, references=False)._replace(catalogue=catalogue)


def targets_for(run: Run, space: Space, rows: int, queries: bool, references: bool) -> tuple[_Targets, Route]:
    columns = space.transform.columns
    depth, block_rows = run.layout.depth(rows, columns, space.shells), run.layout.block_rows(columns, space.shells)
    # A coarse rung fits one block, which every task needs and each worker keeps.
    rung_depths = [halvings(rows * share, block_rows) for share in np.diff([0.0, *space.rates])] if references else []
    targets = _Targets(depth, 2**depth * queries, rung_depths)
    record = np.dtype([("to", "i4"), ("row", "i4"), ("label", "i4"), ("point", "f4", (columns,))])
    return targets, Route(record, int(targets.rung_starts[-1]), run.layout.fan_out, block_rows)


def _move(executor: Executor, run: Run, source: Store, name: str, queries: bool, references: bool) -> Index:
    table, space = load_table(source), load_space(run.store, name)
    targets, route = targets_for(run, space, table.labelled, queries, references)
    suffix = name if queries else f"{name}-stored"

    splits = f"index.splits.{suffix}"
    drawn = groups(len(table.chunks)) if targets.depth else []
    executor.step(run.store, f"{splits}.sample", _draw_sample, [(run, source, name, targets, group) for group in drawn])
    executor.step(run.store, splits, _fit, [(run, name, targets.depth, len(drawn))])

    step = f"index.scatter.{suffix}"
    jobs = [(run, source, name, targets, route, splits, chunk) for chunk in table.chunks]
    parcels = deliver(executor, run.store, route, step, executor.step(run.store, step, _scatter, jobs))
    catalogue = Catalogue(run.store, name)
    if references:
        jobs_for_pages = [(run, name, route, parcel) for parcel in parcels[targets.queries :]]
        blocks = executor.step(run.store, catalogue.blocks_step, _page, jobs_for_pages)
        page_rows, starts = run.layout.page_rows(space.transform.columns), targets.rung_starts - targets.queries
        executor.once(run.store, catalogue.step, lambda: write_catalogue(catalogue, blocks, starts, page_rows))
    return Index(route, [parcel for parcel in parcels[: targets.queries] if parcel.rows], catalogue)


def _draw_sample(task: Task, run: Run, source: Store, name: str, targets: _Targets, chunks: range) -> None:
    space = load_space(run.store, name)
    rate = rate_that_fits(load_table(source), space.transform.columns, min(2**18, 1024 * 2**targets.depth))
    parts = [space.points(run, rows) for rows in rows_below(source, chunks, rate, run.settings.random_state)]
    task.store.work.write_arrays(task.name, {"points": np.concatenate(parts)})


def _fit(task: Task, run: Run, name: str, depth: int, parts: int) -> None:
    space, step = load_space(run.store, name), task.name.partition("/")[0]
    sample = [arrays["points"] for arrays in task.store.work.read_step(f"{step}.sample", parts)]
    points = np.concatenate([np.empty((0, space.transform.columns), np.float32), *sample])
    task.store.work.write_arrays(task.name, fit_splits(points, depth, *space.metric)._asdict())


def _scatter(
    task: Task, run: Run, source: Store, name: str, targets: _Targets, route: Route, splits: str, chunk: int
) -> Any:
    space, seed = load_space(run.store, name), run.settings.random_state
    rows = read_rows(source, chunk).labelled()
    records = np.empty(len(rows.row), route.dtype)
    points = space.points(run, rows)
    records["row"], records["label"], records["point"] = rows.row, rows.label, points
    block = Splits(**task.store.work.read_arrays(f"{splits}/0")).blocks(
        points, ranks.bits(rows.row, seed, ranks.BLOCKS)
    )

    rung = ladder.rung_of(ranks.rank(rows.row, seed), space.rates)
    as_query = np.arange(len(block) if targets.queries else 0)
    as_reference = np.flatnonzero(rung < len(targets.rung_depths))
    rung = rung[as_reference]
    # Blocks are numbered along the tree, so a shift gives the block at a rung's own depth.
    within = block[as_reference] >> (targets.depth - np.array(targets.rung_depths, np.int64)[rung])
    records = np.take(records, np.concatenate([as_query, as_reference]))
    records["to"] = np.concatenate([block[as_query], targets.rung_starts[rung] + within])
    return send(task, route, records)


def _page(task: Task, run: Run, name: str, route: Route, parcel: Parcel) -> dict[str, Any]:
    space, records = load_space(run.store, name), receive(task.store, route, parcel)
    page_rows = run.layout.page_rows(space.transform.columns)
    return write_pages(task, np.ascontiguousarray(records["point"]), records["label"], space.metric, page_rows)

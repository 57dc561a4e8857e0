"""Search the cells for every row, and measure the recall on the pilot's rows."""

from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, arrivals, deliver, send
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import load_table
from ..distance import Points
from ..exact import NO_ROW, Best, Seeker
from .blocks import Blocks, sort_into_blocks
from .centres import Cells, fit_cells, load_pilot
from .probing import Prober, Reach, mean_and_error, tune

# A task's rows may meet this many average cells' worth of rows in their own cells.
_FAIR_CELLS = 8
_FEWEST_QUERIES = 64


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


class _Share(NamedTuple):
    """Every `parts`-th row of a block, from its row number `part`."""

    block: int
    part: int
    parts: int


class _Searched(NamedTuple):
    sent: Sent
    pairs: int
    recalls: list[float]


def search_cells(executor: Executor, run: Run, seeker: Seeker) -> tuple[list[Delivery], Effort]:
    store, table = run.store, load_table(run.store)
    with executor.stage("nearest", "cells"):
        cells = fit_cells(executor, run, seeker)
    with executor.stage("nearest", "blocks"):
        reference = sort_into_blocks(executor, run, seeker, run.reference, cells)
        queries = reference if seeker.same_table else sort_into_blocks(executor, run, seeker, store, cells)
    with executor.stage("nearest", "pilot"):
        (reach,) = executor.step(store, "nearest.pilot", _tune, [(run, seeker)])

    fields = [(name, values.dtype, (seeker.k,)) for name, values in Best.empty(0, 0)._asdict().items()]
    route = Route(
        np.dtype([("to", "i4"), ("query", "i4"), *fields]), len(table.chunks), run.layout.fan_out, table.chunk_rows
    )
    jobs = [(run, seeker, reach, route, share) for share in _shares(queries.catalogue(), reference.catalogue(), cells)]
    with executor.stage("nearest", "search"):
        searched = executor.step(store, "nearest.search", _search, jobs)
    executor.discard(store, *{queries.step("pages"): 0, reference.step("pages"): 0})
    parcels = deliver(executor, store, route, "nearest.search", [task.sent for task in searched])
    recalls = np.sort([recall for task in searched for recall in task.recalls])
    effort = Effort(*mean_and_error(recalls), len(recalls), cells, sum(task.pairs for task in searched) / table.rows)
    return [Delivery(route, parcel, table.span(chunk).start) for chunk, parcel in enumerate(parcels)], effort


def _truth(run: Run) -> Best:
    return Best(*(values[:, : run.settings.n_nearest] for values in Blocks(run.store, run.reference).truth()))


def _tune(task: Task, run: Run, seeker: Seeker) -> Reach:
    cells, pilot = Cells.load(run, seeker), load_pilot(task.store)
    return tune(Prober(cells, Blocks(run.store, run.reference), pilot, cells.homes(pilot)), _truth(run))


def _shares(queries: np.ndarray, references: np.ndarray, cells: int) -> list[_Share]:
    """A task for each block, or several for a block whose rows lie in a huge cell. The arguments are catalogues."""
    sizes = np.bincount(references["cell"], references["rows"] * references["searched"], cells)
    rows, pairs = (np.bincount(queries["block"], queries["rows"] * each) for each in (1, sizes[queries["cell"]]))
    fair = rows.max() * _FAIR_CELLS * references["rows"].sum() / cells
    parts = np.minimum(pairs // fair + 1, np.ceil(rows / _FEWEST_QUERIES)).astype(int).tolist()
    return [_Share(block, part, count) for block, count in enumerate(parts) for part in range(count)]


def _read_share(blocks: Blocks, share: _Share) -> tuple[Points, np.ndarray]:
    """The rows, and their cells."""
    pages = blocks.catalogue()
    pages = pages[pages["block"] == share.block]
    which, starts = slice(share.part, None, share.parts), np.cumsum(pages["rows"]) - pages["rows"]
    parts = [
        page.take(slice((share.part - start) % share.parts, None, share.parts))
        for start, page in zip(starts.tolist(), blocks.read(pages))
    ]
    return Points(*map(np.concatenate, zip(*parts))), np.repeat(pages["cell"], pages["rows"])[which]


def _search(task: Task, run: Run, seeker: Seeker, reach: Reach, route: Route, share: _Share) -> _Searched:
    queries, homes = _read_share(Blocks(run.store, run.store), share)
    prober = Prober(Cells.load(run, seeker), Blocks(run.store, run.reference), queries, homes)
    prober.widen(reach)
    records = np.empty(len(homes), route.dtype)
    records["to"], records["query"] = queries.row // load_table(run.store).chunk_rows, queries.row
    for name, values in prober.best._asdict().items():
        records[name] = values
    _, in_pilot, here = np.intersect1d(load_pilot(task.store).row, queries.row, return_indices=True)
    pairs = zip(_truth(run).row[in_pilot], prober.best.row[here, : run.settings.n_nearest])
    recalls = [float(np.isin(true[true != NO_ROW], found).mean()) for true, found in pairs]
    return _Searched(send(task, route, records), prober.pairs, recalls)

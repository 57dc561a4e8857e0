"""Sort rows by cell into blocks of one size. A block's object holds a page for each cell, which can be read alone."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor, groups
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage import ranks
from ...storage.layout import BLOCK_BYTES, CHUNK_BYTES
from ...storage.store import Store
from ...storage.table import NO_LABEL, Table, load_table
from ..distance import Points
from ..exact import Best, Seeker
from ..pages import BATCH_BYTES
from .centres import BLOCKS, Cells, load_pilot

_FEWEST_BLOCKS, _SMALLEST_SPLIT = 8, 16_384
# `searched` is 0 for a page of rows that are no one's nearest: new rows, rows without a label, and spare copies.
_PAGE = np.dtype([(name, "i8") for name in ("cell", "searched", "rows", "block", "start", "stop")])


class Blocks(NamedTuple):
    """The rows of `source`, in the working area of the run's `store`."""

    store: Store
    source: Store

    def step(self, purpose: str) -> str:
        return f"nearest.{purpose}" + ("" if self.source == self.store else "-stored")

    def catalogue(self) -> np.ndarray:
        """A record for each page, by block and then by cell."""
        return self.store.work.read_arrays(f"{self.step('catalogue')}/0")["pages"]

    def truth(self) -> Best:
        """The pilot's exact nearest rows in `source`, with their cells in the place of labels."""
        arrays = self.store.work.read_arrays(f"{self.step('census')}/0")
        return Best(*(arrays[name] for name in Best._fields))

    def read(self, pages: np.ndarray) -> Iterator[Points]:
        record, step = _record(load_table(self.source)), self.step("pages")
        batch = np.cumsum(pages["stop"] - pages["start"]) // BATCH_BYTES
        for part in np.split(pages, np.flatnonzero(np.diff(batch)) + 1):
            spans = [(f"{step}/{block}", start, stop) for *_, block, start, stop in part.tolist()]
            for segment in self.store.work.read_segments(spans):
                yield _as_points(np.frombuffer(segment, record))


def sort_into_blocks(executor: Executor, run: Run, seeker: Seeker, source: Store, cells: int) -> Blocks:
    store, table, blocks = run.store, load_table(source), Blocks(run.store, source)
    record, chunk_groups = _record(table), groups(len(table.chunks))
    # A searching task holds a block's rows, their nearest, and a bit for each row and cell.
    fitting = min(BLOCK_BYTES // 2 // (record.itemsize + 32 * seeker.k), 8 * CHUNK_BYTES // cells)
    block_rows = min(run.layout.most_rows, fitting, max(_SMALLEST_SPLIT, -(-table.rows // _FEWEST_BLOCKS)))
    route = Route(record, -(-table.rows // block_rows), run.layout.fan_out, block_rows)

    assigning = executor.submit(
        store, blocks.step("assign"), _assign, [(run, seeker, blocks, chunks) for chunks in chunk_groups]
    )
    census = executor.submit(
        store, blocks.step("census"), _take_census, [(blocks, len(chunk_groups))], after=[assigning]
    )
    jobs = [(run, seeker, blocks, route, task, chunk) for task, chunks in enumerate(chunk_groups) for chunk in chunks]
    sent = executor.step(store, blocks.step("scatter"), _scatter, jobs, after=[census])
    parcels = deliver(executor, store, route, blocks.step("scatter"), sent)
    jobs_of_blocks = [(seeker, source == run.reference, route, *job) for job in enumerate(parcels)]
    paging = executor.submit(store, blocks.step("pages"), _write_pages, jobs_of_blocks)
    executor.step(store, blocks.step("catalogue"), _write_catalogue, [(paging.part(range(len(parcels))),)])
    executor.discard(store, parcels[0].step)
    return blocks


def searching_bytes(rows: int, columns: int, k: int) -> int:
    """The most that a task holds: a block twice over as it is read or sorted, the centres and their bits, and pages."""
    block = min(BLOCK_BYTES // 2, rows * (8 * columns + 32 * k))
    return 2 * block + min(2 * CHUNK_BYTES, math.isqrt(rows) * (4 * columns + rows // 64)) + 4 * BATCH_BYTES


def _record(table: Table) -> np.dtype:
    coordinates = table.width - len(table.numeric) - len(table.nominal)
    values = (
        ("numeric", "f8", len(table.numeric)),
        ("nominal", "i4", len(table.nominal)),
        ("vectors", "f4", coordinates),
    )
    whole = [("to", "i4"), ("cell", "i4"), ("label", "i4"), ("row", "i8"), ("shrink", "f8")]
    return np.dtype([*whole, *((name, kind, (width,)) for name, kind, width in values)])


def _as_points(records: np.ndarray) -> Points:
    return Points(*(records[name].copy() for name in Points._fields))


def _assign(task: Task, run: Run, seeker: Seeker, blocks: Blocks, chunks: range) -> None:
    """Writes each chunk's cells, the rows in each cell, and the pilot's exact nearest among these chunks."""
    cells = Cells.load(run, seeker)
    counts = np.zeros(len(cells.centres), np.int64)

    def searched() -> Iterator[Points]:
        for chunk in chunks:
            points = seeker.points(blocks.source, chunk)
            homes, labelled = cells.homes(points), points.label != NO_LABEL
            task.store.work.write_arrays(f"{task.name}-{chunk}", {"homes": homes})
            counts[:] += np.bincount(homes, minlength=len(counts))
            if blocks.source == run.reference:
                yield points._replace(label=homes).take(slice(None) if labelled.all() else labelled)

    truth = seeker.among(load_pilot(task.store), searched())
    task.store.work.write_arrays(task.name, {"counts": counts, **truth._asdict()})


def _take_census(task: Task, blocks: Blocks, tasks: int) -> None:
    def merged(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        left, right = (Best(*(arrays[name] for name in Best._fields)) for arrays in (first, second))
        return {"counts": first["counts"] + second["counts"], **left.merged(right)._asdict()}

    task.store.work.write_arrays(task.name, reduce(merged, task.store.work.read_step(blocks.step("assign"), tasks)))


def _scatter(task: Task, run: Run, seeker: Seeker, blocks: Blocks, route: Route, assigner: int, chunk: int) -> Sent:
    points, work = seeker.points(blocks.source, chunk), task.store.work
    homes = work.read_arrays(f"{blocks.step('assign')}/{assigner}-{chunk}")["homes"]
    counts = work.read_arrays(f"{blocks.step('census')}/0")["counts"]
    # Cells are laid end to end, with each row at a random place in its cell, so a huge cell fills many blocks.
    within = (counts[homes] * ranks.rank(points.row, run.settings.random_state, BLOCKS)).astype(np.int64)
    records = np.empty(len(homes), route.dtype)
    records["to"], records["cell"] = ((np.cumsum(counts) - counts)[homes] + within) // route.rows, homes
    for name, values in points._asdict().items():
        records[name] = values
    return send(task, route, records)


def _write_pages(task: Task, seeker: Seeker, reference: bool, route: Route, block: int, parcel: Parcel) -> np.ndarray:
    """Returns the block's lines of the catalogue, as plain numbers."""
    records = receive(task.store, route, parcel)
    order, listed, segments = np.lexsort((records["row"], records["cell"])), [], []
    for members in np.split(order, np.flatnonzero(np.diff(records["cell"][order])) + 1):
        page = np.take(records, members)
        searched = (page["label"] != NO_LABEL) & reference
        fields = Points(*(page[name] for name in Points._fields))
        searched[searched] = ~seeker.spare_copies(fields if searched.all() else fields.take(searched))
        for flag in np.unique(searched):
            segments.append((page if searched.all() else np.compress(searched == flag, page)).tobytes())
            listed.append((page["cell"][0], flag, (searched == flag).sum(), block))
    edges = np.cumsum([0, *task.store.work.write(task.name, segments)])
    return np.column_stack([np.reshape(listed, (-1, 4)), edges[:-1], edges[1:]]).astype(np.int64)


def _write_catalogue(task: Task, blocks: list[np.ndarray]) -> None:
    lines = np.concatenate([block.ravel() for block in blocks]).astype(np.int64)
    task.store.work.write_arrays(task.name, {"pages": lines.view(_PAGE)})

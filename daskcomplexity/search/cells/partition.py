"""Give every row a cell, in two levels of k-means.

Groups of a few thousand rows come from a sample. A group that would not fit a task, such as a crowd of copies, is cut
at random into parts. Rows move to blocks of whole parts, and there each part is cut into cells. Labels play no part.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor, groups
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage import ranks
from ...storage.layout import BLOCK_BYTES, CHUNK_BYTES
from ...storage.store import Store
from ...storage.table import load_table, read_rows
from ...storage.target import load_target
from .centres import ALL_SLOTS, FINE_SLOTS, WIDEST_SKETCH, Centres, Sketcher, Sketches, distinct_rows, numeric_means
from .views import Coordinates, View

CELL_ROWS = 192
_CELLS_IN_A_GROUP, _MOST_GROUPS = 20, 2048
_SAMPLED_PER_GROUP, _FEWEST_SAMPLED = 32, 2048
_GROUP_ITERATIONS, _CELL_ITERATIONS = 6, 3
_LARGEST_PART = 32_768
_BLOCKS_WANTED, _SMALLEST_BLOCK = 32, 16_384
_SAMPLE, _PARTS = 40, 42  # The purposes of seeded draws.


class CellSizes(NamedTuple):
    """In rows, but for the number of `groups`. Only `block` depends on the layout."""

    cell: int
    groups: int
    sample: int
    part: int
    block: int


class Partitioned(NamedTuple):
    first_cells: list[int]
    """The first cell of each block, and their end."""
    distinct_rows: int


@dataclass(frozen=True)
class Partition:
    """The rows of `source` in cells. Calling it does the work."""

    view: View
    source: Store
    is_reference: bool
    """New rows are sketched as the reference's are, so its partition must be made first."""

    def step(self, purpose: str) -> str:
        return f"cells.{purpose}.{self.view.name}" + ("" if self.is_reference else "-new")

    def __call__(self, executor: Executor, run: Run) -> Partitioned:
        store, chunks, sizes = run.store, load_table(self.source).chunks, self.sizes(run)
        batches = groups(len(chunks))
        drawn = executor.submit(store, self.step("draw"), _draw, [(run, self, batch) for batch in batches])
        ((blocks, width, nominal),) = executor.step(
            store, self.step("groups"), _fit_groups, [(run, self, len(batches))], [drawn]
        )
        fields = [(name, "i4") for name in ("to", "row", "group", "part")]
        record = np.dtype([*fields, ("numeric", "f4", (width,)), ("codes", "i4", (nominal,))])
        route = Route(record, blocks, run.layout.fan_out, sizes.block)
        sent = executor.step(store, self.step("assign"), _assign, [(run, self, route, chunk) for chunk in chunks])
        executor.step(store, self.step("blocks"), _keep_blocks, [(self, batch) for batch in batches])
        parcels = deliver(executor, store, route, self.step("assign"), sent)
        fitted = executor.step(store, self.step("fit"), _fit_cells, [(run, self, route, parcel) for parcel in parcels])
        executor.discard(store, self.step("draw"), parcels[0].step)
        executor.step(store, self.step("centres"), _gather_centres, [(self, blocks)])
        cells, distinct = zip(*fitted)
        return Partitioned(np.cumsum([0, *cells]).tolist(), sum(distinct))

    def sizes(self, run: Run) -> CellSizes:
        table, width = load_table(self.source), self.view.width
        # Only rows with a label are searched, so cells grow where those are few.
        cell = min(CELL_ROWS, math.isqrt(table.rows)) * table.rows // (load_target(self.source).labelled or table.rows)
        # A task holds all centres. Past some tens of millions of rows, cells grow so that these fit.
        slots = min(sum(min(column["levels"] + 1, FINE_SLOTS) for column in table.nominal), 2 * ALL_SLOTS)
        cell = max(cell, table.rows * (4 * min(width, WIDEST_SKETCH) + slots + 32) // CHUNK_BYTES)

        row_bytes = 4 * max(table.width + len(table.numeric), width) + 4 * min(width, WIDEST_SKETCH) + 64
        fitting = max(BLOCK_BYTES // 2 // row_bytes, 1)
        part, sample = min(_LARGEST_PART, fitting), 2 * CHUNK_BYTES // (4 * (width + len(table.nominal)))
        count = min(-(-table.rows // min(_CELLS_IN_A_GROUP * cell, -(-part // 2))), _MOST_GROUPS, max(sample // 16, 1))
        block = min(run.layout.most_rows, fitting, max(_SMALLEST_BLOCK, table.rows // _BLOCKS_WANTED))
        return CellSizes(cell, count, min(sample, max(_SAMPLED_PER_GROUP * count, _FEWEST_SAMPLED)), part, block)

    def sketcher(self, store: Store) -> Sketcher:
        reference = Partition(self.view, self.source, True)
        return Sketcher(**store.work.read_arrays(f"{reference.step('groups')}/0-sketcher"))

    def group_centres(self, store: Store) -> Centres:
        return _centres(store.work.read_arrays(f"{self.step('groups')}/0"))

    def cell_centres(self, store: Store) -> tuple[Centres, np.ndarray]:
        """With the first cell of each group, and their end."""
        arrays = store.work.read_arrays(f"{self.step('centres')}/0")
        return _centres(arrays), arrays["group_starts"]

    def blocks_of(self, store: Store, chunk: int) -> np.ndarray:
        """(rows,) the block of each of a chunk's rows."""
        batch = next(k for k, batch in enumerate(groups(len(load_table(self.source).chunks))) if chunk in batch)
        return store.work.read_arrays(f"{self.step('blocks')}/{batch}-{chunk}")["block"]

    def members(self, store: Store, block: int) -> tuple[np.ndarray, np.ndarray, Sketches]:
        """A block's rows, their cells counted from the block's first, and their sketches, by cell and then by row."""
        arrays = store.work.read_arrays(f"{self.step('fit')}/{block}")
        return arrays["row"], arrays["cell"], Sketches(arrays["numeric"], arrays["codes"])

    def distinct(self, store: Store, block: int) -> np.ndarray:
        """One of a block's rows for each set of equal sketches in a part."""
        return store.work.read_arrays(f"{self.step('fit')}/{block}-centres")["distinct"]


def _centres(arrays: dict[str, np.ndarray]) -> Centres:
    return Centres(arrays["numeric"], arrays["costs"], float(arrays["cost_unit"]))


def _draw(task: Task, run: Run, partition: Partition, chunks: range) -> None:
    rate, parts = partition.sizes(run).sample / load_table(partition.source).rows, []
    for chunk in chunks:
        rows = read_rows(partition.source, chunk)
        rank = ranks.rank(rows.row, run.settings.random_state, _SAMPLE)
        parts.append((rank[rank < rate], *partition.view.coordinates(run, partition.source, rows.take(rank < rate))))
    task.store.work.write_arrays(task.name, dict(zip(("rank", *Coordinates._fields), map(np.concatenate, zip(*parts)))))


def _fit_groups(task: Task, run: Run, partition: Partition, batches: int) -> list[int]:
    """Returns the number of blocks, and the numeric and nominal columns of a sketch."""
    work, sizes = task.store.work, partition.sizes(run)
    drawn = list(work.read_step(partition.step("draw"), batches))
    shuffled = np.argsort(np.concatenate([arrays["rank"] for arrays in drawn]), kind="stable")
    coordinates = Coordinates(
        *(np.concatenate([arrays.pop(name) for arrays in drawn])[shuffled] for name in Coordinates._fields)
    )
    if partition.is_reference:
        work.write_arrays(f"{task.name}-sketcher", Sketcher.fit(coordinates)._asdict())
    sketcher = partition.sketcher(task.store)
    sample = sketcher(coordinates)
    distinct = sample.take(distinct_rows(*sample)[0])
    clusters = sketcher.k_means(distinct, sizes.groups, _GROUP_ITERATIONS)
    centres = sketcher.means(distinct, _chained(sketcher, distinct, clusters)[clusters])

    sampled = np.bincount(sketcher.nearest(sample, centres), minlength=clusters.max() + 1)
    rows = sampled * load_table(partition.source).rows / len(shuffled)
    parts = (rows // sizes.part).astype(np.int64) + 1
    part_rows = np.repeat(rows / parts, parts)
    block = np.unique((np.cumsum(part_rows) - part_rows / 2) // sizes.block, return_inverse=True)[1]
    work.write_arrays(task.name, {**centres._asdict(), "parts": parts, "block": block})
    return [int(block[-1]) + 1, sample.numeric.shape[1], sample.codes.shape[1]]


def _chained(sketcher: Sketcher, sample: Sketches, clusters: np.ndarray) -> np.ndarray:
    """New numbers, by which each cluster follows a near one. A block's rows then visit much the same cells."""
    one_of_each = sample.take(np.unique(clusters, return_index=True)[1])
    distances = sketcher.distances(one_of_each, sketcher.means(sample, clusters))
    order, left = [0], np.arange(1, len(distances))
    while len(left):
        order.append(int(left[distances[order[-1], left].argmin()]))
        left = left[left != order[-1]]
    return np.argsort(order)


def _assign(task: Task, run: Run, partition: Partition, route: Route, chunk: int) -> Sent:
    rows, sketcher = read_rows(partition.source, chunk), partition.sketcher(task.store)
    fitted = task.store.work.read_arrays(f"{partition.step('groups')}/0")
    sketches = sketcher(partition.view.coordinates(run, partition.source, rows))
    group, parts = sketcher.nearest(sketches, _centres(fitted)), fitted["parts"]
    within = (parts[group] * ranks.rank(rows.row, run.settings.random_state, _PARTS)).astype(np.int64)

    records = np.empty(len(group), route.dtype)
    records["row"], records["group"], records["part"] = rows.row, group, (np.cumsum(parts) - parts)[group] + within
    records["to"], records["numeric"], records["codes"] = fitted["block"][records["part"]], *sketches
    task.store.work.write_arrays(f"{task.name}-blocks", {"block": records["to"]})
    return send(task, route, records)


def _keep_blocks(task: Task, partition: Partition, chunks: range) -> None:
    """Each row's block outlives the sketches that were sent with it."""
    for chunk in chunks:
        blocks = task.store.work.read_arrays(f"{partition.step('assign')}/{chunk}-blocks")
        task.store.work.write_arrays(f"{task.name}-{chunk}", blocks)


def _fit_cells(task: Task, run: Run, partition: Partition, route: Route, parcel: Parcel) -> list[int]:
    """Writes the block's members, and apart from them its centres. Returns its numbers of cells and distinct rows."""
    records, sketcher = receive(task.store, route, parcel), partition.sketcher(task.store)
    shuffled = np.lexsort((ranks.bits(records["row"], run.settings.random_state, _SAMPLE), records["part"]))
    cell, cell_rows = np.empty(len(records), np.int32), partition.sizes(run).cell
    numeric = [np.empty((0, *route.dtype["numeric"].shape), np.float32)]
    costs = [np.empty((0, sketcher.fine.sizes.sum()), np.uint8)]
    group: list[int] = []
    is_first = np.zeros(len(records), bool)
    for members in np.split(shuffled, np.unique(records["part"][shuffled], return_index=True)[1])[1:]:
        sketches = Sketches(records["numeric"][members], records["codes"][members])
        first, places = distinct_rows(*sketches)
        distinct = sketches.take(first)
        clusters = sketcher.k_means(distinct, max(1, round(len(first) / cell_rows)), _CELL_ITERATIONS)
        cell[members], is_first[members[first]] = len(group) + clusters[places], True
        numeric.append(numeric_means(distinct.numeric, clusters))
        costs.append(sketcher.rarity(distinct.codes, clusters))
        group += [records["group"][members[0]]] * len(costs[-1])

    order = np.lexsort((records["row"], cell))
    listing = {name: records[name][order] for name in ("row", "numeric", "codes")}
    task.store.work.write_arrays(task.name, {**listing, "cell": cell[order]})
    centres = {"numeric": np.concatenate(numeric), "costs": np.concatenate(costs), "group": np.array(group, np.int32)}
    task.store.work.write_arrays(f"{task.name}-centres", {**centres, "distinct": records["row"][is_first]})
    return [len(group), int(is_first.sum())]


def _gather_centres(task: Task, partition: Partition, blocks: int) -> None:
    work = task.store.work
    parts = [work.read_arrays(f"{partition.step('fit')}/{block}-centres") for block in range(blocks)]
    numeric, costs, group = (np.concatenate([part[name] for part in parts]) for name in ("numeric", "costs", "group"))
    centres = Centres.pack(numeric, costs, float(partition.sketcher(task.store).mismatch))
    work.write_arrays(
        task.name, {**centres._asdict(), "group_starts": np.searchsorted(group, np.arange(group[-1] + 2))}
    )

"""Count each query block's neighbours and rivals, rung by rung.

A block's distinct rows are put in kd order once, and cut into slices by their cost. Each slice is a task. Counts are
whole numbers, so the cut changes no result.
"""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, pack, receive, unpack
from ..engine.step import Part, Step, Task
from ..storage import ranks
from ..storage.layout import slabs
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from . import ladder
from .geometry import Geometry, Search, load_geometry
from .index import Index
from .kernels.boxes import boxes_in_reach
from .kernels.counting import Queries, count_directly
from .kernels.lanes import LANES
from .kernels.ordering import kd_order
from .kernels.products import count_by_products, products_pay, products_pay_for
from .kernels.settling import scale_up, settle
from .kernels.tally import empty_counts
from .pages import Catalogue, References, load_references
from .shells import Counts

# Work is measured in pairs of rows of five columns, each of which takes about a nanosecond.
_LEAST_WORK, _MOST_WORK = 2e8, 3e10
_SLICES_WANTED = 128
# Reading a reference costs as much as its products with a hundred rows, so slices that take products are longer.
_FEWEST_ROWS, _FEWEST_FOR_PRODUCTS = 64, 2048
_ROW = np.dtype([("row", "i4"), ("label", "i4"), ("distinct", "i4")])


class Cost(NamedTuple):
    pairs: int = 0
    bytes_read: int = 0
    kernel_seconds: float = 0
    reading_seconds: float = 0
    seconds: float = 0


class OrderedBlock(NamedTuple):
    """A block's object: a segment for each slice of its distinct rows, and then one that lists all its rows."""

    task: str
    edges: list[int]
    rows: int
    same_table: bool
    """Whether its rows are among the references."""

    def read(self, store: Store, segment: int) -> bytes:
        return store.work.read_segments([(self.task, self.edges[segment], self.edges[segment + 1])])[0]


class CountedSlice(NamedTuple):
    task: str
    rung_rows: list[int]
    """The references up to each rung."""
    cost: Cost


class Counting(NamedTuple):
    """The step that counts, and for each block the tasks whose outcomes `block_counts` needs."""

    slices: Step[CountedSlice]
    blocks: list[tuple[Part[OrderedBlock], Part[CountedSlice]]]


def start_counting(
    executor: Executor, run: Run, search: Search, index: Index, pairs_per_row: float, enough: int
) -> Counting:
    """A shell is settled once its sphere holds `enough` sampled rows."""
    name, space = search.name, load_geometry(run.store, search.name).space
    work = np.array([parcel.rows for parcel in index.queries]) * pairs_per_row * (space.columns + 10) / 15
    per_slice = np.clip(work.sum() / _SLICES_WANTED, _LEAST_WORK, _MOST_WORK)
    fewest = _FEWEST_FOR_PRODUCTS if products_pay(space.numeric, space.columns) else _FEWEST_ROWS
    slices = [
        max(1, min(math.ceil(block_work / per_slice), parcel.rows // fewest))
        for block_work, parcel in zip(work, index.queries)
    ]

    jobs = [(run, name, index.route, parcel, count, index.same_table) for parcel, count in zip(index.queries, slices)]
    ordered = executor.submit(run.store, f"index.order.{name}", _order_block, jobs)
    if load_table(run.store).chunks[1:] and index.queries:
        executor.discard(run.store, index.queries[0].step, after=[ordered, *index.pages])
    cuts = [(block, number) for block, count in enumerate(slices) for number in range(count)]
    tasks = [(run, search, index.catalogue, ordered.part([block]), number, enough) for block, number in cuts]
    counted = executor.submit(run.store, f"count.{name}", _count_slice, tasks, index.pages, search.priority)
    starts = np.cumsum([0, *slices]).tolist()
    blocks = [(ordered.part([k]), counted.part(range(starts[k], starts[k + 1]))) for k in range(len(slices))]
    return Counting(counted, blocks)


def block_counts(run: Run, name: str, ordered: OrderedBlock, slices: list[CountedSlice]) -> Iterator[Counts]:
    """The counts of a block's rows, a few rows at a time."""
    geometry, work = load_geometry(run.store, name), run.store.work
    rows = unpack(ordered.read(run.store, len(slices)), _ROW)
    record = _counts_record(geometry)
    found = np.concatenate([unpack(work.read(part.task), record) for part in slices])
    entry_rung = entry_rungs(run, geometry, rows["row"], ordered.same_table)
    others = load_target(run.reference).labelled - int(ordered.same_table)
    for slab in slabs(len(rows), geometry.shells):
        records = np.take(found, rows["distinct"][slab])
        counts, settled_at = np.ascontiguousarray(records["counts"]), records["settled_at"][:, : geometry.shells].copy()
        estimates = scale_up(counts, entry_rung[slab], settled_at, np.array(slices[0].rung_rows), others)
        yield Counts(rows["row"][slab], rows["label"][slab], *estimates, others, geometry.rates == [1.0])


def entry_rungs(run: Run, geometry: Geometry, row: np.ndarray, same_table: bool) -> np.ndarray:
    """The first rung that holds each row. Rows of another table are in none."""
    if not same_table:
        return np.full(len(row), len(geometry.rates), np.int32)
    return ladder.rung_of(ranks.rank(row, run.settings.random_state), geometry.rates)


def _counts_record(geometry: Geometry) -> np.dtype:
    whole_words = -(-geometry.shells // 4) * 4
    return np.dtype([("counts", "u4", (2, geometry.shells)), ("settled_at", "u1", (whole_words,))])


def _order_block(
    task: Task, run: Run, name: str, route: Route, parcel: Parcel, slices: int, same_table: bool
) -> OrderedBlock:
    geometry, queries = load_geometry(run.store, name), receive(task.store, route, parcel)
    distinct, places = _distinct(queries, entry_rungs(run, geometry, queries["row"], same_table), geometry)
    rows = np.empty(len(queries), _ROW)
    rows["row"], rows["label"], rows["distinct"] = queries["row"], queries["label"], places
    tiles = -(-len(distinct) // LANES)
    parts = np.split(distinct, [tiles * number // slices * LANES for number in range(1, slices)])
    sizes = task.store.work.write(task.name, [*(pack(np.take(queries, part)) for part in parts), pack(rows)])
    return OrderedBlock(task.name, np.cumsum([0, *sizes]).tolist(), len(rows), same_table)


def _distinct(queries: np.ndarray, entry_rung: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of rows that must get the same counts, in kd order, and each row's place among those."""
    keys = np.column_stack([queries["point"].view(np.int32), queries["label"], entry_rung.astype(np.int32)])
    # Sorting by a hash brings equal rows together. Where two hashes collide, a row may just be counted twice.
    factors = np.random.default_rng(0).integers(2**63, size=keys.shape[1]) | 1
    positions = 2 ** len(keys).bit_length() - 1
    ranked = np.sort(np.einsum("ij,j->i", keys, factors) & ~positions | np.arange(len(keys))) & positions
    keys = keys.take(ranked, axis=0)
    starts = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
    order = kd_order(queries["point"][ranked[starts]], *geometry.metric, LANES)
    places = np.empty(len(queries), np.intp)
    places[ranked] = np.argsort(order)[np.cumsum(starts) - 1]
    return ranked[starts][order], places


def _count_slice(
    task: Task, run: Run, search: Search, catalogue: Catalogue, block: list[OrderedBlock], number: int, enough: int
) -> CountedSlice:
    began = time.perf_counter()
    geometry, references = load_geometry(run.store, search.name), load_references(catalogue)
    queries = unpack(block[0].read(task.store, number), Index.record(geometry))
    entry_rung = entry_rungs(run, geometry, queries["row"], block[0].same_table)
    counts, settled_at, cost = _climb(search, geometry, references, queries, entry_rung, enough)
    found = np.zeros(len(queries), _counts_record(geometry))
    found["counts"], found["settled_at"][:, : geometry.shells] = counts[:, :, : geometry.shells], settled_at
    task.store.work.write(task.name, [pack(found)])
    rung_rows = np.cumsum([rung.rows for rung in references.rungs]).tolist()
    return CountedSlice(task.name, rung_rows, cost._replace(seconds=time.perf_counter() - began))


def _climb(
    search: Search, geometry: Geometry, references: References, queries: np.ndarray, entry_rung: np.ndarray, enough: int
) -> tuple[np.ndarray, np.ndarray, Cost]:
    """Sampled counts per shell, and the rung at which each shell was settled. Unsettled ones end at the last."""
    points, labels = queries["point"].copy(), queries["label"].copy()
    shells = geometry.shells
    reach, counts = np.full(len(points), shells, np.int32), empty_counts(len(points), shells)
    settled_at = np.full((len(points), shells), len(references.rungs) - 1, np.uint8)
    traffic: list[int] = []
    pairs, in_kernel, began = 0, 0.0, time.perf_counter()

    def near(tree: np.ndarray) -> np.ndarray:
        nonlocal in_kernel
        start = time.perf_counter()
        flags = boxes_in_reach(unsettled.tiles, tree, *geometry.metric)
        in_kernel += time.perf_counter() - start
        return flags

    for number, rung in enumerate(references.rungs):
        unsettled = Queries.with_reach(points, labels, reach)
        if not len(unsettled.rows):
            break
        # Shells that reach every row leave nothing to prune until some are settled.
        prune = number > 0 or not search.reaches_all
        for leaves, tree in references.batches(rung, near if prune else None, traffic):
            start = time.perf_counter()
            if products_pay_for(unsettled, leaves, tree, *geometry.metric):
                pairs += count_by_products(unsettled, leaves, *geometry.metric, counts)
            else:
                pairs += count_directly(unsettled, leaves, tree, *geometry.metric, counts)
            in_kernel += time.perf_counter() - start
        settle(counts, entry_rung, number, enough, reach, settled_at)
    return counts, settled_at, Cost(pairs, sum(traffic), in_kernel, time.perf_counter() - began - in_kernel)

"""Count each query block's neighbours and rivals, rung by rung. Each slice of a block's distinct rows is a task."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import pack, unpack
from ..engine.step import Part, Step, Task
from ..storage.layout import slabs
from ..storage.target import load_target
from .blocks import OrderedBlock, is_small
from .geometry import Geometry, Search, load_geometry
from .index import Index
from .kernels.boxes import boxes_in_reach
from .kernels.counting import Queries, count_directly
from .kernels.plain import count_plainly
from .kernels.products import count_by_products, products_pay_for
from .kernels.settling import scale_up, settle, without_itself
from .kernels.tally import empty_counts
from .line import count_on_line
from .pages import Catalogue, References, load_references
from .shells import Counts


class Cost(NamedTuple):
    pairs: int = 0
    bytes_read: int = 0
    kernel_seconds: float = 0
    reading_seconds: float = 0
    seconds: float = 0


class CountedSlice(NamedTuple):
    task: str
    rung_rows: list[int]
    """The references up to each rung."""
    cost: Cost


class Counting(NamedTuple):
    """The step that counts, and for each block the tasks whose outcomes `block_counts` needs."""

    slices: Step[CountedSlice]
    blocks: list[tuple[Part[OrderedBlock], Part[CountedSlice]]]


def start_counting(executor: Executor, run: Run, search: Search, index: Index, enough: int) -> Counting:
    """A shell is settled once its sphere holds `enough` sampled rows."""
    cuts = [(block, number) for block, count in enumerate(index.slices) for number in range(count)]
    tasks = [(run, search, index.catalogue, index.blocks.part([block]), number, enough) for block, number in cuts]
    counted = executor.submit(run.store, f"count.{search.name}", _count_slice, tasks, index.pages, search.priority)
    starts = np.cumsum([0, *index.slices]).tolist()
    blocks = [(index.blocks.part([k]), counted.part(range(*span))) for k, span in enumerate(zip(starts, starts[1:]))]
    return Counting(counted, blocks)


def block_counts(run: Run, name: str, ordered: OrderedBlock, slices: list[CountedSlice]) -> Iterator[Counts]:
    """The counts of a block's rows, a few rows at a time."""
    geometry, rows = load_geometry(run.store, name), ordered.read_rows(run.store)
    found = np.concatenate([unpack(run.store.work.read(part.task), np.dtype(np.uint32)) for part in slices])
    found, sizes = found.view(_counts_record(geometry)), np.array(slices[0].rung_rows)
    others, exact = load_target(run.reference).labelled - int(ordered.same_table), geometry.rates == [1.0]
    for slab in slabs(len(rows), geometry.shells):
        records = np.take(found, rows["distinct"][slab])
        if exact:
            estimates = without_itself(records["counts"], ordered.same_table)
        else:
            settled_at = records["settled_at"][:, : geometry.shells].copy()
            estimates = scale_up(records["counts"].copy(), rows["rung"][slab].copy(), settled_at, sizes, others)
        yield Counts(rows["row"][slab], rows["label"][slab], *estimates, others, exact)


def _counts_record(geometry: Geometry) -> np.dtype:
    whole_words = 0 if geometry.rates == [1.0] else -(-geometry.shells // 4) * 4
    return np.dtype([("counts", "u4", (2, geometry.shells)), ("settled_at", "u1", (whole_words,))])


def _count_slice(
    task: Task, run: Run, search: Search, catalogue: Catalogue, block: list[OrderedBlock], number: int, enough: int
) -> CountedSlice:
    began = time.perf_counter()
    geometry, references = load_geometry(run.store, search.name), load_references(catalogue)
    queries, small = block[0].read_slice(task.store, geometry, number), is_small(run, geometry)
    found = np.zeros(len(queries), _counts_record(geometry))
    if geometry.on_line and not small:
        points, labels, cost = queries["point"][:, 0], queries["label"].copy(), Cost()
        found["counts"] = count_on_line(references, points, labels, geometry.shells)
    else:
        counts, settled_at, cost = _climb(search, geometry, references, queries, enough, small)
        found["counts"] = counts[:, :, : geometry.shells]
        if geometry.rates != [1.0]:
            found["settled_at"][:, : geometry.shells] = settled_at
    task.store.work.write(task.name, [pack(found)])
    rung_rows = np.cumsum([rung.rows for rung in references.rungs]).tolist()
    return CountedSlice(task.name, rung_rows, cost._replace(seconds=time.perf_counter() - began))


def _climb(
    search: Search, geometry: Geometry, references: References, queries: np.ndarray, enough: int, small: bool
) -> tuple[np.ndarray, np.ndarray, Cost]:
    """Sampled counts per shell, and the rung at which each shell was settled. Unsettled ones end at the last."""
    points, labels, entry_rung = queries["point"].copy(), queries["label"].copy(), queries["rung"].copy()
    shells, last = geometry.shells, len(references.rungs) - 1
    reach, counts = np.full(len(points), shells, np.int32), empty_counts(len(points), shells)
    settled_at = np.full((len(points), shells), last, np.uint8)
    traffic: list[int] = []
    pairs, in_kernel, began = 0, 0.0, time.perf_counter()

    def near(tree: np.ndarray) -> np.ndarray:
        nonlocal in_kernel
        start = time.perf_counter()
        flags = boxes_in_reach(unsettled.tiles, tree, *geometry.metric)
        in_kernel += time.perf_counter() - start
        return flags

    for number, rung in enumerate(references.rungs):
        unsettled = Queries.with_reach(points, labels, reach, geometry.metric)
        if not len(unsettled.rows):
            break
        # Shells that reach every row leave nothing to prune until some are settled.
        prune = not small and (number > 0 or not search.reaches_all)
        for leaves, tree in references.batches(rung, near if prune else None, traffic):
            start = time.perf_counter()
            if small:
                pairs += count_plainly(unsettled, leaves, *geometry.metric, counts)
            elif products_pay_for(unsettled, leaves, tree, *geometry.metric):
                pairs += count_by_products(unsettled, leaves, *geometry.metric, counts)
            else:
                pairs += count_directly(unsettled, leaves, tree, *geometry.metric, counts)
            in_kernel += time.perf_counter() - start
        if number < last:
            settle(counts, entry_rung, number, enough, reach, settled_at)
    return counts, settled_at, Cost(pairs, sum(traffic), in_kernel, time.perf_counter() - began - in_kernel)

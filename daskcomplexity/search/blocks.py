"""Put a block's rows in kd order, give each its rung, and cut them into slices for counting.

A block's object has two segments for each slice: its distinct rows, and their copies. Then comes one with its rows of
the pilot, and one with its rows of each rung.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, pack, receive, unpack
from ..engine.step import Task
from ..storage import ranks
from ..storage.store import Store
from ..storage.target import load_target
from . import ladder
from .check import is_in_pilot
from .geometry import Geometry, load_geometry
from .kernels.lanes import LANES
from .kernels.ordering import kd_order
from .kernels.products import products_pay

# Work is measured in pairs of rows of five columns, each of which takes about a nanosecond.
_LEAST_WORK, _MOST_WORK = 2e8, 3e10
# Each slice reads its own pages and sends a segment to every chunk, so more of them cost more requests.
_SLICES_WANTED = 100
# Reading a reference costs as much as its products with a hundred rows, so slices that take products are longer.
_FEWEST_ROWS, _FEWEST_FOR_PRODUCTS = 64, 2048
_SMALL_ROWS = 2048
# Fewer rows of a class than this are too far apart for their order to matter.
_FEWEST_TO_ORDER = 32
_SEGMENTS_AT_ONCE = 64
_COPY = np.dtype([("row", "i4"), ("of", "i4")])


class Roles(NamedTuple):
    """What a table's rows are in a search. In `analyze` they are both."""

    queries: bool
    references: bool


class OrderedBlock(NamedTuple):
    task: str
    edges: list[int]
    slices: int
    same_table: bool
    """Whether its rows are among the references."""

    def read_slice(self, store: Store, geometry: Geometry, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Its distinct rows. Then each other `row`, with the place among those of the one that it is a copy `of`."""
        distinct, copies = store.work.read_segments([self._span(2 * number), self._span(2 * number + 1)])
        return unpack(distinct, point_record(geometry)), unpack(copies, _COPY)

    def _span(self, segment: int) -> tuple[str, int, int]:
        return self.task, self.edges[segment], self.edges[segment + 1]


def point_record(geometry: Geometry, first_field: str = "rung") -> np.dtype:
    """`rung` is the first that holds the row, or the number of rungs if none does."""
    return np.dtype([(first_field, "i4"), ("row", "i4"), ("label", "i4"), ("point", "f4", (geometry.space.columns,))])


def read_pilot(store: Store, geometry: Geometry, blocks: Sequence[OrderedBlock]) -> np.ndarray:
    return _read(store, [block._span(2 * block.slices) for block in blocks], point_record(geometry))


def read_rung(store: Store, geometry: Geometry, blocks: Sequence[OrderedBlock], rung: int) -> np.ndarray:
    return _read(store, [block._span(2 * block.slices + 1 + rung) for block in blocks], point_record(geometry))


def _read(store: Store, spans: list[tuple[str, int, int]], record: np.dtype) -> np.ndarray:
    parts = [np.empty(0, np.uint32)]
    for first in range(0, len(spans), _SEGMENTS_AT_ONCE):
        segments = store.work.read_segments(spans[first : first + _SEGMENTS_AT_ONCE])
        parts += [unpack(segment, np.dtype(np.uint32)) for segment in segments]
    return np.concatenate(parts).view(record)


def is_small(run: Run, geometry: Geometry) -> bool:
    """Whether comparing all pairs plainly takes far less time than compiling the faster ways would."""
    rows = max(load_target(run.store).labelled, load_target(run.reference).labelled)
    space = geometry.space
    return rows <= min(_SMALL_ROWS, run.layout.most_rows) and not products_pay(space.numeric, space.columns)


def slices_for(geometry: Geometry, block_rows: list[int], pairs_per_row: float) -> list[int]:
    """How many tasks count each block. Counts are whole numbers, so the cut changes no result."""
    space = geometry.space
    work = np.array(block_rows) * pairs_per_row * (space.columns + 10) / 15
    per_slice = np.clip(work.sum() / _SLICES_WANTED, _LEAST_WORK, _MOST_WORK)
    fewest = _FEWEST_FOR_PRODUCTS if products_pay(space.numeric, space.columns) else _FEWEST_ROWS
    return [max(1, min(int(cost / per_slice), rows // fewest)) for cost, rows in zip(work, block_rows)]


def order_block(
    task: Task, run: Run, name: str, route: Route, parcel: Parcel, roles: Roles, slices: int
) -> OrderedBlock:
    geometry = load_geometry(run.store, name)
    records = receive(task.store, route, parcel).view(point_record(geometry))
    records["rung"] = _rungs(run, geometry, records) if roles.references else len(geometry.rates)
    segments = _for_counting(run, geometry, records, slices) if roles.queries else [b""]
    for rung in range(len(geometry.rates) if roles.references else 0):
        segments.append(pack(np.compress(records["rung"] == rung, records)))
    sizes = task.store.work.write(task.name, segments)
    return OrderedBlock(task.name, np.cumsum([0, *sizes]).tolist(), slices, all(roles))


def _rungs(run: Run, geometry: Geometry, records: np.ndarray) -> np.ndarray:
    seed = run.settings.random_state
    if not geometry.stratified or len(geometry.rates) == 1:
        return ladder.rung_of(ranks.rank(records["row"], seed), geometry.rates)
    order = np.argsort(records["label"].astype(np.int64) << 32 | records["row"])
    for members in np.split(order, np.flatnonzero(np.diff(records["label"][order])) + 1):
        if len(members) >= _FEWEST_TO_ORDER:
            members[:] = members[kd_order(records["point"][members], *geometry.metric, ladder.GROWTH)]
    rungs = np.empty(len(records), np.int32)
    rungs[order] = ladder.stratified_rungs(records["row"][order], len(geometry.rates), seed)
    return rungs


def _for_counting(run: Run, geometry: Geometry, records: np.ndarray, slices: int) -> list[bytes]:
    """The two segments of each slice, and that of the pilot."""
    distinct, copies = _distinct(records, geometry, in_kd_order=not is_small(run, geometry))
    tiles, segments = -(-len(distinct) // LANES), []
    for start, stop in pairwise(tiles * number // slices * LANES for number in range(slices + 1)):
        in_slice = copies[(start <= copies["of"]) & (copies["of"] < stop)]
        in_slice["of"] -= start
        segments += [pack(np.take(records, distinct[start:stop])), pack(in_slice)]
    in_pilot = is_in_pilot(run, records["row"], geometry.shells)
    return [*segments, pack(records[in_pilot]) if len(geometry.rates) > 1 else b""]


def _distinct(records: np.ndarray, geometry: Geometry, in_kd_order: bool) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of rows that must get the same counts, and the others as copies of those."""
    keys = np.column_stack([records["point"].view(np.int32), records["label"], records["rung"]])
    # Sorting by a hash brings equal rows together. Where two hashes collide, a row may just be counted twice.
    factors = np.random.default_rng(0).integers(2**63, size=keys.shape[1]) | 1
    positions = 2 ** len(keys).bit_length() - 1
    hashes = np.sort(np.einsum("ij,j->i", keys, factors) & ~positions | np.arange(len(keys)))
    ranked, starts = hashes & positions, np.append(True, np.diff(hashes & ~positions) != 0)
    alike = np.flatnonzero(~starts)
    starts[alike] = (keys[ranked[alike]] != keys[ranked[alike - 1]]).any(axis=1)
    distinct = ranked[starts]
    order = kd_order(records["point"][distinct], *geometry.metric, LANES) if in_kd_order else np.arange(len(distinct))
    place_of, repeats = np.empty(len(order), np.intp), np.flatnonzero(~starts)
    place_of[order] = np.arange(len(order))
    copies = np.empty(len(repeats), _COPY)
    copies["row"], copies["of"] = records["row"][ranked[repeats]], place_of[repeats - np.arange(len(repeats)) - 1]
    return distinct[order], copies

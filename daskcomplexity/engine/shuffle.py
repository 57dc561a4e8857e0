"""Move records to numbered destinations through the store, so that a worker's death costs only its own tasks.

A task writes one object: its records, sorted into at most `fan_out` buckets, each a segment. Where a bucket spans
several destinations, relay tasks sort it further. Objects and segments so grow in step with the number of blocks.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numcodecs import blosc

from ..storage.store import Store
from .executor import Executor
from .step import Task

_SEGMENTS_AT_ONCE = 32


class Route(NamedTuple):
    """Records have a field `to`. `rows` is how many a relay task may hold."""

    dtype: np.dtype
    destinations: int
    fan_out: int
    rows: int

    @property
    def spans(self) -> list[int]:
        """How many destinations a bucket spans, at each level."""
        levels = 1
        while self.fan_out**levels < self.destinations:
            levels += 1
        radix = next(radix for radix in range(1, self.fan_out + 1) if radix**levels >= self.destinations)
        return [radix**level for level in reversed(range(levels))]


class Parcel(NamedTuple):
    """The segments for one task: rows of (task, start, stop, records) in the objects of a step."""

    step: str
    segments: np.ndarray

    @property
    def rows(self) -> int:
        return int(self.segments[:, 3].sum())

    def loads(self, most_rows: int) -> list["Parcel"]:
        """Cut it by its records, not by its senders, so that sorted input cannot make one task large."""
        if not len(self.segments):
            return []
        load = (np.cumsum(self.segments[:, 3]) - self.segments[:, 3]) // most_rows
        return [Parcel(self.step, part) for part in np.split(self.segments, np.flatnonzero(np.diff(load)) + 1)]


class Sent(NamedTuple):
    """What a task's object holds: its buckets, and the bytes and records of each."""

    buckets: list[int]
    sizes: list[int]
    rows: list[int]


def send(task: Task, route: Route, records: np.ndarray, level: int = 0) -> Sent:
    """Write the task's records. What it returns is for `deliver`."""
    bucket = records["to"] // route.spans[level]
    # A bucket's number within one object fits 16 bits, for which NumPy's stable sort is a radix sort.
    order = np.argsort((bucket - bucket.min(initial=route.destinations)).astype(np.uint16), kind="stable")
    buckets, starts, rows = np.unique(bucket[order], return_index=True, return_counts=True)
    segments = (pack(np.take(records, order[start : start + count])) for start, count in zip(starts, rows))
    return Sent(buckets.tolist(), task.store.work.write(task.name, segments), rows.tolist())


def deliver(executor: Executor, store: Store, route: Route, step: str, sent: Sequence[Sent]) -> list[Parcel]:
    """The parcel of each destination, from what `send` returned in each task of a step.

    Only the objects of the parcels' own step are left, for the caller to discard.
    """
    first_step = step
    for level, span in enumerate(route.spans[:-1]):
        by_bucket = _by_bucket(sent, -(-route.destinations // span))
        loads = [load for segments in by_bucket for load in Parcel(step, segments).loads(route.rows)]
        used, step = step, f"{first_step}.relay{level + 1}"
        sent = executor.step(store, step, _relay, [(route, load, level + 1) for load in loads])
        with executor.working():
            executor.discard(store, used)
    return [Parcel(step, segments) for segments in _by_bucket(sent, route.destinations)]


def arrivals(store: Store, route: Route, parcel: Parcel) -> Iterator[np.ndarray]:
    spans = [(f"{parcel.step}/{sender}", start, stop) for sender, start, stop, _ in parcel.segments.tolist()]
    for first in range(0, len(spans), _SEGMENTS_AT_ONCE):
        for segment in store.work.read_segments(spans[first : first + _SEGMENTS_AT_ONCE]):
            yield unpack(segment, route.dtype)


def receive(store: Store, route: Route, parcel: Parcel) -> np.ndarray:
    records, filled = np.empty(parcel.rows, route.dtype), 0
    opaque = np.dtype((np.void, route.dtype.itemsize))  # Copied whole, not field by field.
    for part in arrivals(store, route, parcel):
        records.view(opaque)[filled : filled + len(part)] = part.view(opaque)
        filled += len(part)
    return records


def pack(records: np.ndarray) -> bytes:
    """Compress records whose size is a multiple of four bytes."""
    return blosc.compress(records.view(np.uint32), b"lz4", 3, blosc.SHUFFLE) if len(records) else b""


def unpack(segment: bytes | np.ndarray, record: np.dtype) -> np.ndarray:
    return np.frombuffer(blosc.decompress(segment) if len(segment) else b"", record)


def _relay(task: Task, route: Route, parcel: Parcel, level: int) -> Sent:
    return send(task, route, receive(task.store, route, parcel), level)


def _by_bucket(sent: Sequence[Sent], count: int) -> list[np.ndarray]:
    tables = [np.empty((0, 5), np.int64)]
    for sender, (buckets, sizes, rows) in enumerate(sent):
        stops = np.cumsum(sizes)
        tables.append(
            np.column_stack([buckets, np.full(len(rows), sender), stops - sizes, stops, rows]).astype(np.int64)
        )
    table = np.concatenate(tables)
    table = table[np.argsort(table[:, 0], kind="stable")]
    return np.split(table[:, 1:], np.searchsorted(table[:, 0], np.arange(1, count)))

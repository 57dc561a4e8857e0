"""The links that lists of ten neighbours leave out, out of core.

The rows in question are sorted along one direction into blocks, and covered by balls there. Only blocks whose balls
overlap in that direction are compared.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...engine.components import Senders, link_route, send_links
from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...search.distance import Distance, Points
from ...storage import ranks
from ...storage.store import Store
from ...storage.table import Table, load_table, read_rows
from .balls import Balls, coordinates, cover, links_between, sorting_keys

_SAMPLED_PER_BLOCK = 32
_SAMPLE = 48  # The purpose of a seeded hash.


class Crowd(NamedTuple):
    """Some of a table's rows, of which two are linked if their gap is within the limits of both."""

    name: str
    rows_by_chunk: list[int]
    limits: Callable[[Store, int], np.ndarray]
    """(rows of a chunk,) gaps, and NaN for a row that is not among them."""


class _Covered(NamedTuple):
    """A block's links, and the range of keys that its balls reach."""

    sent: Sent
    low: float
    high: float


def link_crowd(executor: Executor, run: Run, distance: Distance, crowd: Crowd) -> Senders:
    """Send links that connect all of its rows that are near each other."""
    store, table, rows = run.store, load_table(run.store), sum(crowd.rows_by_chunk)
    if rows < 2:
        return {}
    chunks, limits = np.flatnonzero(crowd.rows_by_chunk).tolist(), crowd.limits
    cuts = np.empty(0, complex)
    if rows > table.chunk_rows:
        jobs = [(distance, limits, _SAMPLED_PER_BLOCK / table.chunk_rows, chunk) for chunk in chunks]
        sample = np.sort(_places(*np.hstack(executor.step(store, f"{crowd.name}.sample", _sample, jobs))))
        cuts = sample[_SAMPLED_PER_BLOCK::_SAMPLED_PER_BLOCK]

    out, links = (
        Route(_record(table), len(cuts) + 1, run.layout.fan_out, table.chunk_rows),
        link_route(table, run.layout),
    )
    sorting, covering, joining = (f"{crowd.name}.{step}" for step in ("sort", "cover", "join"))
    sent = executor.step(store, sorting, _sort, [(distance, limits, out, cuts, chunk) for chunk in chunks])
    parcels = [parcel for parcel in deliver(executor, store, out, sorting, sent) if parcel.rows]
    blocks = executor.step(store, covering, _cover, [(distance, out, links, parcel) for parcel in parcels])
    low, high = np.array([(block.low, block.high) for block in blocks]).T
    pairs = [
        (distance, links, f"{covering}/{first}-1", f"{covering}/{second}-1")
        for first in range(len(blocks))
        for second in first + np.flatnonzero(low[first:] <= high[first])
    ]
    joined = executor.step(store, joining, _join, pairs)
    with executor.working():
        executor.discard(store, parcels[0].step)
    return {covering: [block.sent for block in blocks], joining: joined}


def _record(table: Table) -> np.dtype:
    numeric, nominal = len(table.numeric), len(table.nominal)
    values = ("numeric", "f8", (numeric,)), ("nominal", "i4", (nominal,))
    single = ("to", "i4"), ("label", "i4"), ("row", "i8"), ("limit", "f8"), ("shrink", "f8")
    return np.dtype([*single, *values, ("vectors", "f4", (table.width - numeric - nominal,))])


def _places(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """NumPy orders complex numbers by their real part and then their imaginary part. So equal keys can be cut apart."""
    return keys + 1j * rows


def _sample(
    task: Task, distance: Distance, limits: Callable[[Store, int], np.ndarray], rate: float, chunk: int
) -> np.ndarray:
    """(2, sampled rows): keys and row numbers."""
    rows = read_rows(task.store, chunk)
    rows = rows.take(~np.isnan(limits(task.store, chunk)) & (ranks.rank(rows.row, 0, _SAMPLE) < rate))
    return np.stack([sorting_keys(coordinates(distance, distance.points(rows))), rows.row])


def _sort(
    task: Task,
    distance: Distance,
    limits: Callable[[Store, int], np.ndarray],
    route: Route,
    cuts: np.ndarray,
    chunk: int,
) -> Sent:
    limit = limits(task.store, chunk)
    points = distance.points(read_rows(task.store, chunk).take(~np.isnan(limit)))
    records = np.empty(len(points.row), route.dtype)
    for name, values in points._asdict().items():
        records[name] = values
    records["limit"] = limit[~np.isnan(limit)]
    records["to"] = np.searchsorted(cuts, _places(sorting_keys(coordinates(distance, points)), points.row))
    return send(task, route, records)


def _cover(task: Task, distance: Distance, route: Route, links: Route, parcel: Parcel) -> _Covered:
    records = receive(task.store, route, parcel)
    balls = cover(distance, Points(*(records[name] for name in Points._fields)), records["limit"])
    arrays = balls._asdict()
    task.store.work.write_arrays(f"{task.name}-1", arrays.pop("points")._asdict() | arrays)
    low, high = (balls.key - balls.reach).min(), (balls.key + balls.reach).max()
    return _Covered(send_links(task, links, *balls.links()), float(low), float(high))


def _load_balls(store: Store, name: str) -> Balls:
    arrays = store.work.read_arrays(name)
    return Balls(Points(*(arrays.pop(field) for field in Points._fields)), **arrays)


def _join(task: Task, distance: Distance, links: Route, first: str, second: str) -> Sent:
    balls = _load_balls(task.store, first)
    others = balls if second == first else _load_balls(task.store, second)
    return send_links(task, links, *links_between(distance, balls, others))

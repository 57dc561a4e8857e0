"""Move all labelled rows to numbered destinations, where a task can learn from them a batch at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, Sent, arrivals, deliver, send
from ..engine.step import Task
from ..storage.hashes import row_hashes
from ..storage.store import Store
from ..storage.table import Rows, load_table, read_rows
from ..storage.target import NO_LABEL
from .folds import FoldPlan, read_groups

Destination = Callable[[Store, Rows], np.ndarray]
"""Each row's destination. It must be the same for copies, and must not depend on the label."""


class RowSupply(NamedTuple):
    """Rows to learn from, with the keys of their folds."""

    read: Callable[[Store, int], tuple[Rows, np.ndarray]]
    """A chunk's rows and keys."""
    plan: FoldPlan
    may_cross: bool
    """Copies can lie in different folds, and must then not train each other's learners."""
    codes: Callable[[Store], np.ndarray] | None = None
    """Where the rows' labels are not classes: (labels, codes) floats to total them by, of mean square length 1."""

    @classmethod
    def of(cls, plan: FoldPlan) -> "RowSupply":
        return cls(partial(labelled_rows, plan), plan, plan.drops_crossing_copies)


class MovedRows(NamedTuple):
    """The rows at one destination."""

    route: Route
    parcel: Parcel

    def batches(self, store: Store) -> Iterator[tuple[Rows, np.ndarray]]:
        """The rows and their fold keys, in parts that are each no larger than a chunk or a relay's load."""
        for records in arrivals(store, self.route, self.parcel):
            yield Rows(*(records[name] for name in Rows._fields)), records["key"]

    def hashes_in_folds(self, store: Store, plan: FoldPlan) -> list[np.ndarray]:
        """For each fold, the hashes of its distinct rows here. Their copies may not train that fold."""
        found = [np.empty(0, np.uint64)] * plan.count
        for rows, keys in self.batches(store):
            hashes, folds = row_hashes(rows), plan.fold_of(keys)
            found = [np.union1d(known, hashes[folds == fold]) for fold, known in enumerate(found)]
        return found


def labelled_rows(plan: FoldPlan, store: Store, chunk: int) -> tuple[Rows, np.ndarray]:
    """A chunk's labelled rows, and their fold keys."""
    rows = read_rows(store, chunk)
    return rows.labelled(), plan.keys(rows, read_groups(store, chunk))[rows.label != NO_LABEL]


def move_rows(
    executor: Executor, run: Run, step: str, source: RowSupply, destination: Destination, count: int
) -> list[MovedRows]:
    """The caller discards the step of the deliveries' parcels once it has used them."""
    store, table = run.store, load_table(run.store)
    coordinates = table.width - len(table.numeric) - len(table.nominal)
    record = np.dtype(
        [
            ("to", "u4"),
            ("label", "i4"),
            ("row", "i8"),
            ("key", "u8"),
            ("numeric", "f8", (len(table.numeric),)),
            ("nominal", "i4", (len(table.nominal),)),
            ("vectors", "f4", (coordinates,)),
        ]
    )
    route = Route(record, count, run.layout.fan_out, table.chunk_rows)
    sent = executor.step(store, step, _send, [(route, source, destination, chunk) for chunk in table.chunks])
    return [MovedRows(route, parcel) for parcel in deliver(executor, store, route, step, sent)]


def spread_evenly(count: int, store: Store, rows: Rows) -> np.ndarray:
    """A `Destination`, once `count` is bound."""
    return (row_hashes(rows) % np.uint64(count)).astype(np.int64)


def _send(task: Task, route: Route, source: RowSupply, destination: Destination, chunk: int) -> Sent:
    rows, keys = source.read(task.store, chunk)
    records = np.empty(len(keys), route.dtype)
    for name, values in {"to": destination(task.store, rows), "key": keys, **rows._asdict()}.items():
        records[name] = values
    return send(task, route, records)

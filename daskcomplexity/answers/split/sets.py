"""The sets of rows that must stay on one side: families and groups, joined wherever they share a row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...engine.components import ALONE, Components, find_components, link_route, send_links
from ...engine.executor import Executor
from ...engine.shuffle import Parcel, Route, Sent, arrivals, deliver, receive, send
from ...engine.step import Task
from ...storage import ranks
from ...storage.layout import Layout
from ...storage.store import Store
from ...storage.target import NO_LABEL
from ...storage.view import StoredRun
from ..families import read_families
from .plan import Plan

_GROUP = np.dtype([("to", "i4"), ("row", "i4"), ("key", "u8")])
# The rows of one set and one class that a chunk holds. A set is known by its first row.
_PART = np.dtype([("to", "i4"), ("chunk", "i4"), ("set", "i4"), ("label", "i4"), ("rows", "i8"), ("time", "f8")])
_PARTS, _SETS = "split.parts", "split.sets"


class Sets(NamedTuple):
    """They are in the scratch store. `joined` is None where the sets are the families."""

    stored: StoredRun
    scratch: Store
    joined: Components | None
    route: Route

    def of_rows(self, chunk: int) -> np.ndarray:
        """(rows,) the first row of each row's set."""
        span = self.stored.table.span(chunk)
        if self.joined is None:
            return read_families(self.stored, span)[0]
        first = self.joined.first_rows(self.scratch, chunk)
        return np.where(first == ALONE, np.r_[span], first)

    def beginning_in(self, chunk: int) -> dict[str, np.ndarray]:
        """(rows,) each: the `rows`, earliest `time` and `rarest` class of the set that begins at each row.

        Where none does, `rows` is 0. A set without any time is at −∞.
        """
        return self.scratch.work.read_arrays(f"{_SETS}/{chunk}")


def class_sizes(stored: StoredRun) -> np.ndarray:
    """(classes + 1,) with the rows that have no label as a last class."""
    return np.array([*stored.target.class_rows, stored.table.rows - stored.target.labelled])


def find_sets(executor: Executor, stored: StoredRun, scratch: Store, plan: Plan) -> tuple[Sets, list[Parcel], int]:
    """The sets, the parts of those that begin in each chunk, and the rows of the largest."""
    table, layout = stored.table, Layout.configured()
    joined = _join_groups(executor, stored, scratch, plan, layout) if plan.groups else None
    sets = Sets(stored, scratch, joined, Route(_PART, len(table.chunks), layout.fan_out, 4 * layout.most_rows))
    sent = executor.step(scratch, _PARTS, _send_parts, [(sets, plan, chunk) for chunk in table.chunks])
    parcels = deliver(executor, scratch, sets.route, _PARTS, sent)
    return sets, parcels, max(executor.step(scratch, _SETS, _total, [(sets, *job) for job in enumerate(parcels)]))


def _join_groups(executor: Executor, stored: StoredRun, scratch: Store, plan: Plan, layout: Layout) -> Components:
    chunks, links = stored.table.chunks, link_route(stored.table, layout)
    route = Route(_GROUP, len(chunks), layout.fan_out, links.rows)
    listing, within, between = "split.groups", "split.within", "split.between"
    sent = executor.step(scratch, listing, _list_groups, [(stored, plan, route, chunk) for chunk in chunks])
    parcels = deliver(executor, scratch, route, listing, sent)
    senders = {
        within: executor.step(scratch, within, _link_within, [(stored, plan, links, chunk) for chunk in chunks]),
        between: executor.step(scratch, between, _link_between, [(route, links, parcel) for parcel in parcels]),
    }
    return find_components(executor, scratch, "split", links, senders)


def _group_keys(stored: StoredRun, plan: Plan, chunk: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a value in each group column in turn, and a hash of that column and value."""
    span, rows, keys = stored.table.span(chunk), [], []
    for number, column in enumerate(plan.groups):
        values, present = column.read(stored, span)
        rows.append(np.r_[span][present])
        keys.append(ranks.bits(pd.util.hash_array(values[present], categorize=False), 0, number))
    return np.concatenate(rows), np.concatenate(keys)


def _first_of_equals(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first][inverse]


def _list_groups(task: Task, stored: StoredRun, plan: Plan, route: Route, chunk: int) -> Sent:
    """One row stands for its group in a chunk, so a huge group makes no large task."""
    rows, keys = _group_keys(stored, plan, chunk)
    keys, first = np.unique(keys, return_index=True)
    records = np.empty(len(keys), _GROUP)
    records["to"], records["row"], records["key"] = keys % np.uint64(route.destinations), rows[first], keys
    return send(task, route, records)


def _link_within(task: Task, stored: StoredRun, plan: Plan, links: Route, chunk: int) -> Sent:
    span, (rows, keys) = stored.table.span(chunk), _group_keys(stored, plan, chunk)
    first = np.r_[read_families(stored, span)[0], _first_of_equals(rows, keys)]
    return send_links(task, links, np.r_[span, rows], first)


def _link_between(task: Task, route: Route, links: Route, parcel: Parcel) -> Sent:
    groups = receive(task.store, route, parcel)
    return send_links(task, links, groups["row"], _first_of_equals(groups["row"], groups["key"]))


def _send_parts(task: Task, sets: Sets, plan: Plan, chunk: int) -> Sent:
    stored, span = sets.stored, sets.stored.table.span(chunk)
    labels, classes = stored.labels(span), len(stored.target.classes) + 1
    keys = sets.of_rows(chunk).astype(np.int64) * classes + np.where(labels == NO_LABEL, classes - 1, labels)
    keys, part, rows = np.unique(keys, return_inverse=True, return_counts=True)
    parts, earliest = np.empty(len(keys), _PART), np.full(len(keys), np.nan)
    np.fmin.at(earliest, part, plan.times(stored, span))
    parts["set"], parts["label"] = np.divmod(keys, classes)
    parts["to"], parts["chunk"] = parts["set"] // stored.table.chunk_rows, chunk
    parts["rows"], parts["time"] = rows, earliest
    return send(task, sets.route, parts)


def parts_in(sets: Sets, chunk: int, parcel: Parcel) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Parts of the sets that begin in a chunk, a few at a time, and the place in the chunk where each begins."""
    for parts in arrivals(sets.scratch, sets.route, parcel):
        yield parts, parts["set"] - sets.stored.table.span(chunk).start


def _total(task: Task, sets: Sets, chunk: int, parcel: Parcel) -> int:
    span, by_size = sets.stored.table.span(chunk), np.argsort(class_sizes(sets.stored), kind="stable")
    count, rarity = span.stop - span.start, np.argsort(by_size)
    rows, earliest, rarest = np.zeros(count, np.int64), np.full(count, np.nan), np.full(count, len(by_size) - 1)
    for parts, places in parts_in(sets, chunk, parcel):
        np.add.at(rows, places, parts["rows"])
        np.fmin.at(earliest, places, parts["time"])
        np.minimum.at(rarest, places, rarity[parts["label"]])
    earliest[np.isnan(earliest)] = -np.inf
    task.store.work.write_arrays(task.name, {"rows": rows, "time": earliest, "rarest": by_size[rarest]})
    return int(rows.max())

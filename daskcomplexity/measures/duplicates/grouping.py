"""Find the groups of identical rows, out of core.

Each chunk sends one entry for each digest and label that it holds, however many rows share them, so millions of copies
of one row make no large task. Entries meet in buckets by digest, and those with a copy are answered.
"""

from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage.table import NO_LABEL, load_table, read_rows
from .digests import digests, runs_of

GROUP = "duplicates"
NONE = -1
_LARGEST = 5
_LABELS_NAMED = 5
_CHUNKS_PER_BUCKET = 2

# `row` is the first of the entry's `rows`, and `stored` is 1 for rows of the run that is scored against.
_ENTRY = np.dtype([("to", "i4"), ("row", "i4"), ("rows", "i4"), ("label", "i4"), ("stored", "i4"), ("digest", "u8", 2)])
# The arrays in the store's group, and what they hold for a row without a copy.
_OWN = {"first_row": np.int32(NONE), "group_rows": np.int32(1), "conflicting": np.False_}
_SCORED = {"reference_row": np.int32(NONE), "reference_conflict": np.False_}
_ANSWER = np.dtype([(name, "i4") for name in ("to", "row", *_OWN, *_SCORED)])


class Tally(NamedTuple):
    """The counts of summary["duplicates"]. Groups are of the run's own rows, under `score` too."""

    groups: int
    rows: int
    conflicting_groups: int
    conflicting_rows: int
    unavoidable_errors: int
    rows_in_reference: int
    reference_conflicts: int


class Group(NamedTuple):
    """A group's first row, its size, and its commonest labels as (position in the classes, rows)."""

    row: int
    rows: int
    labels: list[tuple[int, int]]


class _Matched(NamedTuple):
    sent: Sent
    tally: Tally
    largest: list[Group]


def find_groups(executor: Executor, run: Run) -> tuple[Tally, list[Group]]:
    """Fill the store's group of arrays. Returns the counts, and the largest groups."""
    store, table, layout = run.store, load_table(run.store), run.layout
    sources = [store, run.reference] if run.scoring else [store]
    bucket_rows = _CHUNKS_PER_BUCKET * layout.most_rows
    buckets = -(-sum(load_table(source).rows for source in sources) // bucket_rows)
    out = Route(_ENTRY, buckets, layout.fan_out, bucket_rows)
    back = Route(_ANSWER, len(table.chunks), layout.fan_out, bucket_rows)

    jobs = [(run, out, source != store, chunk) for source in sources for chunk in load_table(source).chunks]
    parcels = deliver(executor, store, out, "duplicates.digest", executor.step(store, "duplicates.digest", _list, jobs))
    matched = executor.step(store, "duplicates.match", _match, [(out, back, parcel) for parcel in parcels])
    answers = deliver(executor, store, back, "duplicates.match", [own.sent for own in matched])
    fills = _OWN | _SCORED if run.scoring else _OWN
    store.write_attributes(GROUP, {})
    store.create_all({f"{GROUP}/{name}": table.array_of(fill.dtype) for name, fill in fills.items()})
    executor.step(store, "duplicates.write", _write, [(back, fills, *job) for job in enumerate(answers)])
    if answers[1:]:
        executor.discard(store, parcels[0].step, answers[0].step)

    largest = sorted((group for own in matched for group in own.largest), key=lambda group: (-group.rows, group.row))
    return Tally(*map(sum, zip(*(own.tally for own in matched)))), largest[:_LARGEST]


def _list(task: Task, run: Run, route: Route, stored: bool, chunk: int) -> Sent:
    rows = read_rows(run.reference if stored else run.store, chunk)
    digest = digests(rows)
    order, _, begins = runs_of(digest, rows.label)
    first, sizes = order[begins], np.diff(np.r_[np.flatnonzero(begins), len(order)])
    entries = np.empty(len(first), _ENTRY)
    entries["row"], entries["rows"], entries["label"] = rows.row[first], sizes, rows.label[first]
    entries["stored"], entries["digest"] = stored, digest[first]
    entries["to"] = digest[first, 1] % np.uint64(route.destinations)
    if not stored:
        # The rows that an earlier row of the chunk stands for, and that row.
        followers = {"follower": order[~begins], "leader": np.repeat(first, sizes)[~begins]}
        task.store.work.write_arrays(f"{task.name}-1", {name: own.astype(np.int32) for name, own in followers.items()})
    return send(task, route, entries)


def _match(task: Task, out: Route, back: Route, parcel: Parcel) -> _Matched:
    entries = receive(task.store, out, parcel)
    order, new_group, new_label = runs_of(entries["digest"], entries["label"])
    copied = ~(new_group & np.r_[new_group[1:], True][: len(order)]) | (entries["rows"][order] > 1)
    entries, new_group, new_label = entries[order[copied]], new_group[copied], new_label[copied]
    stored, group = entries["stored"] == 1, np.cumsum(new_group) - 1

    # A part is the rows of one group that have one label.
    part, part_group, part_label = np.cumsum(new_label) - 1, group[new_label], entries["label"][new_label]
    own_rows, stored_rows = (_per(np.add, new_label, entries["rows"] * side) for side in (~stored, stored))
    labelled, first_part = part_label != NO_LABEL, new_group[new_label]
    size = _per(np.add, first_part, own_rows)
    errors = _per(np.add, first_part, own_rows * labelled) - _per(np.maximum, first_part, own_rows * labelled)
    stored_labels = _per(np.add, first_part, stored_rows * labelled)
    contradicted = labelled & (stored_rows == 0) & (stored_labels[part_group] > 0)
    # Read as unsigned, NONE is above every row.
    first_own, first_stored = (
        _per(np.minimum, new_group, np.where(side, entries["row"], NONE).astype(np.uint32)).astype(np.int32)
        for side in (~stored, stored)
    )

    answers = np.empty(len(entries), _ANSWER)
    answers["to"], answers["row"] = entries["row"] // load_table(task.store).chunk_rows, entries["row"]
    answers["first_row"], answers["group_rows"] = first_own[group], size[group]
    answers["conflicting"], answers["reference_row"] = errors[group] > 0, first_stored[group]
    answers["reference_conflict"] = contradicted[part]

    def described(number: int) -> Group:
        parts = np.flatnonzero((part_group == number) & labelled & (own_rows > 0))
        parts = parts[np.argsort(-own_rows[parts], kind="stable")[:_LABELS_NAMED]]
        labels = list(zip(part_label[parts].tolist(), own_rows[parts].tolist()))
        return Group(int(first_own[number]), int(size[number]), labels)

    several, conflicting = size > 1, errors > 0
    counted = several, size[several], conflicting, size[conflicting], errors, size[first_stored != NONE]
    tally = Tally(*(int(values.sum()) for values in (*counted, own_rows[contradicted])))
    largest = [described(number) for number in np.lexsort((first_own, -size))[:_LARGEST] if several[number]]
    return _Matched(send(task, back, answers[~stored]), tally, largest)


def _per(operation: np.ufunc, begins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Reduce each run of values, where `begins` flags the first of each run."""
    return operation.reduceat(values, np.flatnonzero(begins))


def _write(task: Task, route: Route, fills: dict[str, np.generic], chunk: int, parcel: Parcel) -> None:
    span, answers = load_table(task.store).span(chunk), receive(task.store, route, parcel)
    within, arrays = task.store.work.read_arrays(f"duplicates.digest/{chunk}-1"), {}
    for name, fill in fills.items():
        values = arrays[f"{GROUP}/{name}"] = np.full(span.stop - span.start, fill)
        values[answers["row"] - span.start] = answers[name]
        values[within["follower"]] = values[within["leader"]]
    task.store.write_chunk(span.start, arrays)

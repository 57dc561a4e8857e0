"""Find the groups of identical rows, out of core.

Each chunk sends one entry for each digest and label that it holds, however many rows share them, so millions of copies
of one row make no large task. Entries meet in buckets by digest, and those with a copy are answered.

A table is grouped twice. The first pass hashes the features and sees no label, so new labels keep its product. The
second takes only the rows that have a copy, with their group's first row for a digest, and compares their labels.
The values of a quantity are compared afterwards, in values.py.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.product import Product
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage.label_sets import read_label_keys
from ...storage.missing import empty_rows
from ...storage.reviews import dropped_rows
from ...storage.store import Store
from ...storage.table import load_table, read_rows
from ...storage.target import NO_LABEL, load_target
from .digests import Precision, digests, runs_of

GROUP = "duplicates"
COPIES = Product(name="copies", members=("copies",), uses_labels=False)
NONE = -1
_LARGEST = 5
_LABELS_NAMED = 5
_CHUNKS_PER_BUCKET = 2

# `row` is the first of the entry's `rows`, and `stored` is 1 for rows of the run that is scored against.
_ENTRY = np.dtype([("to", "i4"), ("row", "i4"), ("rows", "i4"), ("label", "i4"), ("stored", "i4"), ("digest", "u8", 2)])
# The arrays in the store's group, and what they hold for a row without a copy.
_WITHIN = {"first_row": np.int32(NONE), "group_rows": np.int32(1), "conflicting": np.False_}
_SCORED = {"reference_row": np.int32(NONE), "reference_conflict": np.False_}
_CONFLICTS = ("conflicting", "reference_conflict")
_ANSWER = np.dtype([(name, "i4") for name in ("to", "row", *_WITHIN, *_SCORED)])


class CopyCounts(NamedTuple):
    """The counts of summary["duplicates"]. Under `score`, groups are still made of the new rows alone."""

    groups: int
    rows: int
    conflicting_groups: int
    conflicting_rows: int
    unavoidable_errors: int
    rows_in_reference: int
    reference_conflicts: int
    empty_rows: int = 0


class Group(NamedTuple):
    """A group's first row, its size, and its commonest labels as (position in the classes, rows)."""

    row: int
    rows: int
    labels: list[tuple[int, int]]
    examples: list[int]
    """A row that has each of those labels. A set of labels is known here only by its key."""


class _Keyed(NamedTuple):
    """A chunk's rows as they are grouped."""

    digest: np.ndarray
    labels: np.ndarray
    takes_part: np.ndarray


class _Pass(NamedTuple):
    """How rows are keyed, and the arrays of `group` that are written, with what they hold for a row without a copy."""

    step: str
    keyed: Callable[[Store, int], _Keyed]
    fills: dict[str, np.generic]
    group: str = GROUP


class _Listed(NamedTuple):
    sent: Sent
    empty_rows: int


class _Matched(NamedTuple):
    sent: Sent
    tally: CopyCounts
    largest: list[Group]


def find_groups(executor: Executor, run: Run) -> tuple[CopyCounts, list[Group]]:
    """Fill the store's group of arrays. Returns the counts, and the largest groups."""

    def find_copies() -> int:
        keyed = partial(_by_features_alone, Precision.within(run.store))
        first_pass = _Pass("duplicates", keyed, {"first_row": _WITHIN["first_row"]}, COPIES.name)
        return _search(executor, run, first_pass, [run.store])[0].empty_rows

    empty = COPIES.made_once(run.store, find_copies)
    tally, largest = _search(executor, run, _Pass("duplicates.labels", _by_group, _WITHIN), [run.store])
    return tally._replace(empty_rows=empty), largest


def find_groups_and_leaks(executor: Executor, run: Run) -> tuple[CopyCounts, list[Group]]:
    """The same for scored rows, which are also sought among those of `run.reference`."""
    both, shared = [run.store, run.reference], Precision.between(run.store, run.reference)
    keyed = partial(_by_features, shared)
    if shared == Precision.within(run.store):
        return _search(executor, run, _Pass("duplicates", keyed, _WITHIN | _SCORED), both)
    # New rows are told from each other by all their digits, whatever the stored rows have lost.
    tally, largest = find_groups(executor, run)
    leaks, _ = _search(executor, run, _Pass("duplicates.leaks", keyed, _SCORED), both)
    tally = tally._replace(rows_in_reference=leaks.rows_in_reference, reference_conflicts=leaks.reference_conflicts)
    return tally, largest


def _by_features_alone(precision: Precision, store: Store, chunk: int) -> _Keyed:
    rows = read_rows(store, chunk)
    return _Keyed(
        digests(store, rows, precision), np.full(len(rows.row), NO_LABEL), ~empty_rows(load_table(store), rows)
    )


def _by_features(precision: Precision, store: Store, chunk: int) -> _Keyed:
    span, (digest, _, is_filled) = load_table(store).span(chunk), _by_features_alone(precision, store, chunk)
    return _Keyed(digest, _classes(store, span), is_filled & ~dropped_rows(store, span))


def _by_group(store: Store, chunk: int) -> _Keyed:
    span = load_table(store).span(chunk)
    first = store.read(f"{COPIES.name}/first_row", span)
    digest = np.column_stack([first, first]).astype(np.uint64)
    return _Keyed(digest, _classes(store, span), (first != NONE) & ~dropped_rows(store, span))


def _classes(store: Store, span: slice) -> np.ndarray:
    """A quantity's bands would not show whether two values differ."""
    return np.full(span.stop - span.start, NO_LABEL) if load_target(store).is_quantity else read_label_keys(store, span)


def _search(executor: Executor, run: Run, how: _Pass, sources: list[Store]) -> tuple[CopyCounts, list[Group]]:
    """Match the rows of `sources`. The tally's `empty_rows` are the run's rows that took no part."""
    step = how.step
    if load_target(run.store).is_quantity:
        how = how._replace(fills={name: fill for name, fill in how.fills.items() if name not in _CONFLICTS})
    store, table, layout = run.store, load_table(run.store), run.layout
    bucket_rows = _CHUNKS_PER_BUCKET * layout.most_rows
    buckets = -(-sum(load_table(source).rows for source in sources) // bucket_rows)
    out = Route(_ENTRY, buckets, layout.fan_out, bucket_rows)
    back = Route(_ANSWER, len(table.chunks), layout.fan_out, bucket_rows)

    jobs = [(source, source != store, how, out, chunk) for source in sources for chunk in load_table(source).chunks]
    listed = executor.step(store, f"{step}.digest", _list, jobs)
    parcels = deliver(executor, store, out, f"{step}.digest", [chunk.sent for chunk in listed])
    matched = executor.step(store, f"{step}.match", _match, [(out, back, parcel) for parcel in parcels])
    answers = deliver(executor, store, back, f"{step}.match", [bucket.sent for bucket in matched])
    store.write_attributes(how.group, {})
    store.create_all({f"{how.group}/{name}": table.array_of(fill.dtype) for name, fill in how.fills.items()})
    executor.step(store, f"{step}.write", _write, [(how, back, *job) for job in enumerate(answers)])
    if answers[1:]:
        executor.discard(store, parcels[0].step, answers[0].step)

    groups = [group for bucket in matched for group in bucket.largest]
    tally = CopyCounts(*map(sum, zip(*(bucket.tally for bucket in matched))))
    tally = tally._replace(empty_rows=sum(chunk.empty_rows for chunk in listed[: len(table.chunks)]))
    return tally, sorted(groups, key=lambda group: (-group.rows, group.row))[:_LARGEST]


def _list(task: Task, source: Store, stored: bool, how: _Pass, route: Route, chunk: int) -> _Listed:
    digest, labels, takes_part = how.keyed(source, chunk)
    filled, start = np.flatnonzero(takes_part), load_table(source).span(chunk).start
    order, _, begins = runs_of(digest[filled], labels[filled])
    order = filled[order]
    first, sizes = order[begins], np.diff(np.r_[np.flatnonzero(begins), len(order)])
    entries = np.empty(len(first), _ENTRY)
    entries["row"], entries["rows"], entries["label"] = start + first, sizes, labels[first]
    entries["stored"], entries["digest"] = stored, digest[first]
    entries["to"] = digest[first, 1] % np.uint64(route.destinations)
    if not stored:
        # The rows that an earlier row of the chunk stands for, and that row.
        followers, leaders = order[~begins].astype(np.int32), np.repeat(first, sizes)[~begins].astype(np.int32)
        task.store.work.write_arrays(f"{task.name}-1", {"follower": followers, "leader": leaders})
    return _Listed(send(task, route, entries), len(labels) - len(filled))


def _match(task: Task, out: Route, back: Route, parcel: Parcel) -> _Matched:
    entries = receive(task.store, out, parcel)
    order, new_group, new_label = runs_of(entries["digest"], entries["label"])
    copied = ~(new_group & np.r_[new_group[1:], True][: len(order)]) | (entries["rows"][order] > 1)
    entries, new_group, new_label = entries[order[copied]], new_group[copied], new_label[copied]
    stored, group = entries["stored"] == 1, np.cumsum(new_group) - 1

    # A part is the rows of one group that have one label.
    part, part_group, part_label = np.cumsum(new_label) - 1, group[new_label], entries["label"][new_label]
    new_rows, stored_rows = (_per(np.add, new_label, entries["rows"] * side) for side in (~stored, stored))
    labelled, first_part = part_label != NO_LABEL, new_group[new_label]
    size = _per(np.add, first_part, new_rows)
    errors = _per(np.add, first_part, new_rows * labelled) - _per(np.maximum, first_part, new_rows * labelled)
    stored_labels = _per(np.add, first_part, stored_rows * labelled)
    contradicted = labelled & (stored_rows == 0) & (stored_labels[part_group] > 0)
    # Read as unsigned, NONE is above every row.
    first_new, first_stored = (
        _per(np.minimum, new_group, np.where(side, entries["row"], NONE).astype(np.uint32)).astype(np.int32)
        for side in (~stored, stored)
    )

    answers = np.empty(len(entries), _ANSWER)
    answers["to"], answers["row"] = entries["row"] // load_table(task.store).chunk_rows, entries["row"]
    answers["first_row"], answers["group_rows"] = first_new[group], size[group]
    answers["conflicting"], answers["reference_row"] = errors[group] > 0, first_stored[group]
    answers["reference_conflict"] = contradicted[part]

    def described(number: int) -> Group:
        parts = np.flatnonzero((part_group == number) & labelled & (new_rows > 0))
        parts = parts[np.argsort(-new_rows[parts], kind="stable")[:_LABELS_NAMED]]
        labels = list(zip(part_label[parts].tolist(), new_rows[parts].tolist()))
        examples = [int(entries["row"][(part == found) & ~stored].min()) for found in parts]
        return Group(int(first_new[number]), int(size[number]), labels, examples)

    several, conflicting = size > 1, errors > 0
    counted = several, size[several], conflicting, size[conflicting], errors, size[first_stored != NONE]
    tally = CopyCounts(*(int(values.sum()) for values in (*counted, new_rows[contradicted])))
    largest = [described(number) for number in np.lexsort((first_new, -size))[:_LARGEST] if several[number]]
    return _Matched(send(task, back, answers[~stored]), tally, largest)


def _per(operation: np.ufunc, begins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Reduce each run of values, where `begins` flags the first of each run."""
    return operation.reduceat(values, np.flatnonzero(begins))


def _write(task: Task, how: _Pass, route: Route, chunk: int, parcel: Parcel) -> None:
    span, answers = load_table(task.store).span(chunk), receive(task.store, route, parcel)
    repeats, arrays = task.store.work.read_arrays(f"{how.step}.digest/{chunk}-1"), {}
    for name, fill in how.fills.items():
        values = arrays[f"{how.group}/{name}"] = np.full(span.stop - span.start, fill)
        values[answers["row"] - span.start] = answers[name]
        values[repeats["follower"]] = values[repeats["leader"]]
    task.store.write_chunk(span.start, arrays)

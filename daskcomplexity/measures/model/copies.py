"""The labels of each row's exact copies, out of core. The model never sees them, so they are evidence of their own.

Each chunk sends one entry for each distinct row and label that it holds. Entries meet in buckets by hash, and those
whose copies disagree or are many get an answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage.hashes import row_hashes
from ...storage.missing import empty_rows
from ...storage.store import Store
from ...storage.table import load_table, read_rows
from ...storage.target import NO_LABEL

# So many copies of one row count in full towards the noise rates. More share that weight.
_MOST_WEIGHT = 5
_CHUNKS_PER_BUCKET = 2
_LIST, _MATCH, _ANSWER = (f"measures.copies.{name}" for name in ("list", "match", "answer"))
# The chunk of an entry from the run that is scored against, which needs no answer.
_STORED = -1

_ENTRY_RECORD = np.dtype([*((name, "i4") for name in ("to", "chunk", "entry", "rows", "label")), ("hash", "u8")])
_COUNTS = ("rows", "agreeing", "majority", "majority_rows")
_ANSWER_RECORD = np.dtype([(name, "i4") for name in ("to", "entry", *_COUNTS)])


class Copies(NamedTuple):
    """Each is (rows,), and counts the row itself. A row with a few copies that all agree is given as having none."""

    rows: np.ndarray
    """The labelled rows that have the same features."""
    agreeing: np.ndarray
    """Those of them that have the same label."""
    majority: np.ndarray
    """Their commonest label, which `majority_rows` of them have."""
    majority_rows: np.ndarray
    empty: np.ndarray
    """Whether the row holds nothing to judge it by. Such rows are no copies of each other."""

    @classmethod
    def none(cls, labels: np.ndarray) -> "Copies":
        rows, agreeing, majority_rows = np.ones((3, len(labels)), np.int32)
        return cls(rows, agreeing, labels.copy(), majority_rows, np.zeros(len(labels), bool))

    @property
    def disagree(self) -> np.ndarray:
        return self.agreeing < self.rows

    @property
    def weights(self) -> np.ndarray:
        """The model's error on one row is shared by all of its copies, and must not pass for many mistakes."""
        return np.minimum(1, _MOST_WEIGHT / self.rows)


class _Matched(NamedTuple):
    sent: Sent
    disagree: bool


def compare_copies(executor: Executor, run: Run, stored: Sequence[Store] = ()) -> bool:
    """Prepare `read_copies`, and say whether any copies disagree. Rows in the `stored` runs count as copies too."""
    store, layout, sources = run.store, run.layout, [run.store, *stored]
    bucket_rows = _CHUNKS_PER_BUCKET * layout.most_rows
    buckets = -(-sum(load_table(source).rows for source in sources) // bucket_rows)
    out = Route(_ENTRY_RECORD, buckets, layout.fan_out, bucket_rows)
    back = Route(_ANSWER_RECORD, len(load_table(store).chunks), layout.fan_out, bucket_rows)
    jobs = [(out, source, chunk) for source in sources for chunk in load_table(source).chunks]
    parcels = deliver(executor, store, out, _LIST, executor.step(store, _LIST, _list, jobs))
    matched = executor.step(store, _MATCH, _match, [(out, back, parcel) for parcel in parcels])
    answers = deliver(executor, store, back, _MATCH, [bucket.sent for bucket in matched])
    executor.step(store, _ANSWER, _keep_answers, [(back, *job) for job in enumerate(answers)])
    return any(bucket.disagree for bucket in matched)


def read_copies(store: Store, chunk: int, labels: np.ndarray) -> Copies:
    found = store.work.read_arrays(f"{_ANSWER}/{chunk}")
    copies = Copies.none(labels)
    copies.empty[found["empty"]] = True
    for name in _COUNTS:
        getattr(copies, name)[found["row"]] = found[name]
    return copies


def _list(task: Task, route: Route, source: Store, chunk: int) -> Sent:
    rows = read_rows(source, chunk)
    empty, hashes = empty_rows(load_table(source), rows), row_hashes(rows)
    listed = np.flatnonzero(~empty & (rows.label != NO_LABEL))
    order, _, new_label = _sorted_runs(hashes[listed], rows.label[listed])
    listed, entry_of_row = listed[order], np.cumsum(new_label) - 1
    entries = np.empty(np.count_nonzero(new_label), _ENTRY_RECORD)
    entries["hash"], entries["label"] = hashes[listed[new_label]], rows.label[listed[new_label]]
    entries["entry"], entries["rows"] = np.arange(len(entries)), np.bincount(entry_of_row)
    entries["to"] = entries["hash"] % np.uint64(route.destinations)
    entries["chunk"] = chunk if source == task.store else _STORED
    if source == task.store:
        kept = {"row": listed, "entry": entry_of_row, "empty": np.flatnonzero(empty)}
        task.store.work.write_arrays(f"{_LIST}-rows/{chunk}", {name: kept[name].astype(np.int32) for name in kept})
    return send(task, route, entries)


def _sorted_runs(hashes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order by hash and label, and whether each sorted row begins a hash, and a hash or label."""
    order = np.argsort(hashes, kind="stable")
    new_hash = np.r_[True, np.diff(hashes[order]) != 0][: len(order)]
    if not new_hash.all():
        order = order[np.lexsort((labels[order], np.cumsum(new_hash)))]
    return order, new_hash, new_hash | np.r_[True, np.diff(labels[order]) != 0][: len(order)]


def _match(task: Task, out: Route, back: Route, parcel: Parcel) -> _Matched:
    entries = receive(task.store, out, parcel)
    order, new_hash, new_label = _sorted_runs(entries["hash"], entries["label"])
    entries = entries[order]
    # A part is the copies of one row that have one label.
    part_of_entry, group_of_part = np.cumsum(new_label) - 1, np.cumsum(new_hash[new_label]) - 1
    is_stored = entries["chunk"] == _STORED
    # Scored rows may be the stored rows over again, so the larger of the two counts is taken, and not their sum.
    part_rows = np.maximum(*(np.bincount(part_of_entry, entries["rows"] * side) for side in (is_stored, ~is_stored)))
    group_rows = np.bincount(group_of_part, part_rows)

    group_of_entry = group_of_part[part_of_entry]
    disagree = part_rows[part_of_entry] < group_rows[group_of_entry]
    answered = ~is_stored & (disagree | (group_rows[group_of_entry] > _MOST_WEIGHT))
    largest_part = np.lexsort((-part_rows, group_of_part))[new_hash[new_label]][group_of_entry[answered]]
    answers = np.empty(np.count_nonzero(answered), _ANSWER_RECORD)
    answers["to"], answers["entry"] = entries["chunk"][answered], entries["entry"][answered]
    answers["rows"], answers["agreeing"] = group_rows[group_of_entry[answered]], part_rows[part_of_entry[answered]]
    answers["majority"], answers["majority_rows"] = entries["label"][new_label][largest_part], part_rows[largest_part]
    return _Matched(send(task, back, answers), bool(disagree.any()))


def _keep_answers(task: Task, route: Route, chunk: int, parcel: Parcel) -> None:
    answers, listed = receive(task.store, route, parcel), task.store.work.read_arrays(f"{_LIST}-rows/{chunk}")
    answer_of_entry = np.full(len(listed["entry"]), -1)
    answer_of_entry[answers["entry"]] = np.arange(len(answers))
    answer_of_row = answer_of_entry[listed["entry"]]
    answered = answer_of_row >= 0
    counts = {name: answers[name][answer_of_row[answered]] for name in _COUNTS}
    task.store.work.write_arrays(task.name, {"row": listed["row"][answered], "empty": listed["empty"], **counts})

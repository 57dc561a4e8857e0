"""How far the values of a quantity differ among identical rows, out of core.

A chunk sends one summary for each group that it holds, so a huge group whose values all differ makes no large task.
Summaries meet in buckets by the group's first row, and each is answered with the whole group's range.
"""

from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage import ranks
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import read_values
from .grouping import GROUP, NONE

_CHUNKS_PER_BUCKET = 2
_STORED = -1  # The chunk of a summary from the run that is scored against, which needs no answer.
_BUCKETS = 71  # The purpose of a seeded hash.

# `rows` counts all of a group's rows, and `valued` those with a value. `squares` is their sum about `mean`.
_SUMMARY = np.dtype(
    [(name, "i4") for name in ("to", "chunk", "group", "rows", "valued")]
    + [(name, "f8") for name in ("low", "high", "mean", "squares")]
)


class ValueConflicts(NamedTuple):
    """Of the groups whose values are not all the same."""

    groups: int
    rows: int
    spread: float | None
    """The root mean square of their values about each group's mean."""
    variance_share: float | None
    """The share of the table's variance that lies within them, and which no model can explain."""
    ranges: dict[int, tuple[float, float]]
    """The lowest and highest value of each group that was asked about, if it has any."""


class _Matched(NamedTuple):
    sent: Sent
    conflicting: list[float]
    """The conflicting groups, their rows, their values, and their sum of squares."""
    asked: list[tuple[int, float, float]]


class _Listed(NamedTuple):
    sent: Sent
    whole: list[tuple[float, ...]]
    """The summary of all of a chunk's values, if it has any."""


def compare_values(executor: Executor, run: Run, asked: list[int]) -> ValueConflicts:
    """Write the array `conflicting`, once the groups are known. Groups are `asked` about by their first rows."""
    jobs = [(run.store, "first_row", chunk) for chunk in load_table(run.store).chunks]
    whole, matched, _ = _ranges(executor, run, "duplicates.values", "conflicting", jobs, asked)
    groups, rows, valued, squares = np.sum([bucket.conflicting for bucket in matched], axis=0).tolist()
    total = float(whole["squares"].sum())
    return ValueConflicts(
        int(groups),
        int(rows),
        (squares / valued) ** 0.5 if valued else None,
        min(squares / total, 1.0) if total else 0.0 if whole["valued"].any() else None,
        {row: (low, high) for bucket in matched for row, low, high in bucket.asked},
    )


def compare_with_stored_values(executor: Executor, run: Run) -> int:
    """Write `reference_conflict`, for scored rows whose value is outside their stored copies' range, and count it."""
    jobs = [(run.store, "reference_row", chunk) for chunk in load_table(run.store).chunks]
    jobs += [(run.reference, "first_row", chunk) for chunk in load_table(run.reference).chunks]
    return _ranges(executor, run, "duplicates.stored_values", "reference_conflict", jobs, [])[2]


def _ranges(
    executor: Executor, run: Run, step: str, flag: str, jobs: list[tuple[Store, str, int]], asked: list[int]
) -> tuple[np.ndarray, list[_Matched], int]:
    """The summary of all values, what each bucket found, and the number of rows that were flagged."""
    store, table, layout = run.store, load_table(run.store), run.layout
    bucket_rows = _CHUNKS_PER_BUCKET * layout.most_rows
    buckets = -(-sum(load_table(source).rows for source in {job[0] for job in jobs}) // bucket_rows)
    out, back = (Route(_SUMMARY, count, layout.fan_out, bucket_rows) for count in (buckets, len(table.chunks)))
    listed = executor.step(store, f"{step}.list", _list, [(out, *job) for job in jobs])
    parcels = deliver(executor, store, out, f"{step}.list", [chunk.sent for chunk in listed])
    matched = executor.step(store, f"{step}.match", _match, [(out, back, asked, parcel) for parcel in parcels])
    answers = deliver(executor, store, back, f"{step}.match", [bucket.sent for bucket in matched])
    table.declare(store, f"{GROUP}/{flag}", "?")
    flagged = executor.step(store, f"{step}.write", _write, [(back, flag, *job) for job in enumerate(answers)])
    return _merged(np.array([whole for chunk in listed for whole in chunk.whole], _SUMMARY)), matched, sum(flagged)


def _summaries(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    single = np.zeros(len(groups), _SUMMARY)
    single["group"], single["rows"], single["valued"] = groups, 1, ~np.isnan(values)
    single["low"], single["high"], single["mean"] = values, values, np.nan_to_num(values)
    return _merged(single)


def _merged(parts: np.ndarray) -> np.ndarray:
    """One summary for each group, in the groups' order. Sums are taken in the order of the parts' chunks."""
    parts = parts[np.lexsort((parts["chunk"], parts["group"]))]
    groups, starts, group = np.unique(parts["group"], return_index=True, return_inverse=True)
    merged = np.zeros(len(groups), _SUMMARY)
    merged["group"] = groups
    for name, operation in (("rows", np.add), ("valued", np.add), ("low", np.fmin), ("high", np.fmax)):
        merged[name] = operation.reduceat(parts[name], starts)
    # Values are taken from the group's lowest, so that equal ones have no spread at all.
    low = np.nan_to_num(merged["low"])
    above = np.where(parts["valued"] > 0, parts["mean"] - low[group], 0)
    mean = np.add.reduceat(parts["valued"] * above, starts) / np.maximum(merged["valued"], 1)
    merged["squares"] = np.add.reduceat(parts["squares"] + parts["valued"] * (above - mean[group]) ** 2, starts)
    merged["mean"] = low + mean
    return merged


def _list(task: Task, route: Route, source: Store, keyed_by: str, chunk: int) -> _Listed:
    span = load_table(source).span(chunk)
    groups, values = source.read(f"{GROUP}/{keyed_by}", span), read_values(source, span)
    whole, is_stored = _summaries(np.zeros(len(values), np.int32), values), source != task.store
    if is_stored:
        groups = np.where(groups == NONE, np.r_[span], groups)
    elif keyed_by == "reference_row":
        values = np.full(len(values), np.nan)  # Scored rows only ask for the stored rows' range.
    summaries = _summaries(groups[groups != NONE], values[groups != NONE])
    summaries["chunk"] = _STORED if is_stored else chunk
    summaries["to"] = ranks.bits(summaries["group"], 0, _BUCKETS) % np.uint64(route.destinations)
    return _Listed(send(task, route, summaries), whole[whole["valued"] > 0].tolist())


def _match(task: Task, out: Route, back: Route, asked: list[int], parcel: Parcel) -> _Matched:
    parts = receive(task.store, out, parcel)
    groups, parts = _merged(parts), parts[parts["chunk"] != _STORED]
    answers = groups[np.searchsorted(groups["group"], parts["group"])]
    answers["to"] = parts["chunk"]
    conflicting = groups[groups["high"] > groups["low"]]
    totals = [len(conflicting), *(conflicting[name].sum(dtype=np.float64) for name in ("rows", "valued", "squares"))]
    described = groups[np.isin(groups["group"], asked) & (groups["valued"] > 0)]
    return _Matched(send(task, back, answers), totals, described[["group", "low", "high"]].tolist())


def _write(task: Task, route: Route, flag: str, chunk: int, parcel: Parcel) -> int:
    span, answers = load_table(task.store).span(chunk), np.sort(receive(task.store, route, parcel), order="group")
    groups = task.store.read(f"{GROUP}/{'first_row' if flag == 'conflicting' else 'reference_row'}", span)
    copied, flags = groups != NONE, np.zeros(len(groups), bool)
    ranges = answers[np.searchsorted(answers["group"], groups[copied])]
    if flag == "conflicting":
        flags[copied] = ranges["high"] > ranges["low"]
    else:
        values = read_values(task.store, span)[copied]
        flags[copied] = _is_below(values, ranges["low"]) | _is_below(ranges["high"], values)
    task.store.write_chunk(span.start, {f"{GROUP}/{flag}": flags})
    return int(flags.sum())


def _is_below(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A value is known again where one side holds it as float32."""
    with np.errstate(over="ignore"):
        return (first < second) & (first.astype(np.float32) != second) & (second.astype(np.float32) != first)

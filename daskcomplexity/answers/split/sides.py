"""Give each set of rows its side.

Where time matters, sets that begin after a moment are tested. The sets that time does not place are gathered into a
bounded number of bundles, among which `choose_test` chooses. A large set is a bundle of its own, and small ones are
dealt at random among the bundles of their rarest class.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...engine.components import link_route, send_to_rows
from ...engine.executor import Executor
from ...engine.reduction import Arrays, Reduction, added, reduce_now
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive
from ...engine.step import Task
from ...storage import ranks
from ...storage.layout import Layout
from .choice import choose_test
from .plan import FILE_ORDER, Plan
from .sets import Sets, class_sizes, parts_in

TEST = "test"
_TRAINING_BUNDLE, _TEST_BUNDLE = -1, -2
_MOST_LARGE_SETS, _SMALL_BUNDLES, _FEWEST_PER_CLASS, _STRETCHES_PER_CLASS = 1024, 16_384, 64, 25
_DIGIT_BITS = 16
_SIGN = np.uint64(1 << 63)
# The end of a file is no test part if a class of this share has a third of its due there, or three times as much.
_TELLING_SHARE, _MOST_SKEW = 0.05, 3
_BUNDLES = 49  # The purpose of a seeded hash.
_CHOSEN = "split.chosen/0"


class Rule(NamedTuple):
    """Sets that begin before `earliest` train, and those that begin after `latest` are tested."""

    earliest: float = -np.inf
    latest: float = np.inf
    stretches: bool = False
    """Whether bundles are stretches of the file, and not random."""


class Outcome(NamedTuple):
    rule: Rule
    test_rows: np.ndarray
    """(classes + 1,)"""
    first_test_time: float | None = None
    late_training_rows: int = 0
    """Those that are no earlier than the first test row."""


def decide_sides(executor: Executor, sets: Sets, parcels: list[Parcel], plan: Plan) -> Outcome:
    """Write the array TEST in the scratch store."""
    scratch, table, sizes = sets.scratch, sets.stored.table, class_sizes(sets.stored)
    rule = _rule_by_time(executor, sets, plan.test_size) if plan.time else Rule()
    chosen, test_rows = _choose(executor, "split.bundles", sets, parcels, plan, rule)
    if plan.time == FILE_ORDER and _is_skewed(test_rows, sizes):
        rule = Rule(stretches=True)
        chosen, test_rows = _choose(executor, "split.stretches", sets, parcels, plan, rule)
    scratch.work.write_arrays(_CHOSEN, {"bundles": chosen})

    back = link_route(table, Layout.configured())
    loads = [(chunk, load) for chunk, parcel in enumerate(parcels) for load in parcel.loads(sets.route.rows)]
    sent = executor.step(scratch, "split.answer", _answer, [(sets, plan, rule, back, *load) for load in loads])
    jobs = [(sets, plan, back, *job) for job in enumerate(deliver(executor, scratch, back, "split.answer", sent))]
    table.declare(scratch, TEST, "?")
    firsts = [time for time in executor.step(scratch, "split.write", _write, jobs) if time is not None]
    if plan.time is None or rule.stretches or not firsts:
        return Outcome(rule, test_rows)
    late = executor.step(
        scratch, "split.late", _count_late, [(sets, plan, min(firsts), chunk) for chunk in table.chunks]
    )
    return Outcome(rule, test_rows, min(firsts), sum(late))


def _rule_by_time(executor: Executor, sets: Sets, share: float) -> Rule:
    """Rows of one moment stay on one side, unless the test part would then be under half or over twice its size."""
    rows = sets.stored.table.rows
    moment, later, tied = _weighted_quantile(executor, sets, share * rows)
    cuts = {later: Rule(np.nextafter(moment, np.inf), moment)}
    if moment > -np.inf:
        cuts[later + tied] = Rule(moment, np.nextafter(moment, -np.inf))
    fitting = [size for size in cuts if share / 2 <= size / rows <= min(2 * share, (1 + share) / 2)]
    return cuts[min(fitting, key=lambda size: abs(size - share * rows))] if fitting else Rule(moment, moment)


def _weighted_quantile(executor: Executor, sets: Sets, wanted: float) -> tuple[float, int, int]:
    """The earliest moment after which sets of at most `wanted` rows begin, those rows, and the rows that begin at it.

    It is a radix selection: each pass settles the next digit of the moment's bits.
    """
    prefix = later = tied = 0
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        reduction = Reduction(partial(_rows_by_digit, sets, prefix, shift), added, bulky=True)
        found = reduce_now(executor, sets.scratch, f"split.time{shift}", len(sets.stored.table.chunks), reduction)
        above = later + found["rows"].sum() - np.cumsum(found["rows"])
        digit = int(np.argmax(above <= wanted))
        prefix, later, tied = prefix << _DIGIT_BITS | digit, int(above[digit]), int(found["rows"][digit])
    bits = np.array([prefix], np.uint64)
    return float(np.where(bits & _SIGN, bits ^ _SIGN, ~bits).view(np.float64)[0]), later, tied


def _rows_by_digit(sets: Sets, prefix: int, shift: int, chunk: int) -> Iterator[Arrays]:
    found = sets.beginning_in(chunk)
    bits = found["time"].view(np.uint64)
    # With these bits flipped, floats sort as unsigned integers do.
    leading = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> np.uint64(shift)
    matches = leading >> np.uint64(_DIGIT_BITS) == prefix
    digits = (leading[matches] % np.uint64(1 << _DIGIT_BITS)).astype(np.int64)
    yield {"rows": np.bincount(digits, found["rows"][matches], 1 << _DIGIT_BITS)}


def _bundles(sets: Sets, plan: Plan, rule: Rule, chunk: int) -> np.ndarray:
    """(rows,) int64: the bundle of the set that begins at each of a chunk's rows."""
    found, sizes, first = sets.beginning_in(chunk), class_sizes(sets.stored), np.r_[sets.stored.table.span(chunk)]
    if rule.stretches:
        number = first // np.maximum(sizes[found["rarest"]] // _STRETCHES_PER_CLASS, 1)
    else:
        per_class = max(_FEWEST_PER_CLASS, _SMALL_BUNDLES // len(sizes))
        is_large = found["rows"] * _MOST_LARGE_SETS > sizes.sum()
        dealt = (ranks.rank(first, plan.seed, _BUNDLES) * per_class).astype(np.int64)
        number = np.where(is_large, per_class + first, dealt)
    conditions = [found["time"] < rule.earliest, found["time"] > rule.latest]
    return np.select(conditions, [_TRAINING_BUNDLE, _TEST_BUNDLE], found["rarest"].astype(np.int64) << 32 | number)


def _choose(
    executor: Executor, step: str, sets: Sets, parcels: list[Parcel], plan: Plan, rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    """The bundles that are tested, and their rows of each class."""
    sizes = class_sizes(sets.stored)
    jobs = [(sets, plan, rule, *job) for job in enumerate(parcels)]
    executor.step(sets.scratch, step, _count_bundles, jobs)
    reduction = Reduction(partial(_read_counts, sets, step), _merged, bulky=True)
    found = reduce_now(executor, sets.scratch, f"{step}.total", len(parcels), reduction)
    bundles, bundle = np.unique(found["bundle"], return_inverse=True)
    counts = sparse.csr_array((found["rows"], (bundle, found["label"])), shape=(len(bundles), len(sizes)))
    is_test, free = bundles == _TEST_BUNDLE, np.flatnonzero(bundles >= 0)
    is_test[free] = choose_test(counts[free], is_test @ counts, sizes, plan.test_size, plan.seed)
    return bundles[is_test], is_test @ counts


def _merged(*counts: Arrays) -> Arrays:
    """One entry for each `bundle` and `label`, with the sum of their `rows`."""
    bundle, label, rows = (np.concatenate([part[name] for part in counts]) for name in ("bundle", "label", "rows"))
    order = np.lexsort((label, bundle))
    bundle, label = bundle[order], label[order]
    starts = np.flatnonzero(np.r_[True, (np.diff(bundle) != 0) | (np.diff(label) != 0)][: len(order)])
    return {"bundle": bundle[starts], "label": label[starts], "rows": np.add.reduceat(rows[order], starts)}


def _count_bundles(task: Task, sets: Sets, plan: Plan, rule: Rule, chunk: int, parcel: Parcel) -> None:
    bundles = _bundles(sets, plan, rule, chunk)
    counts = dict.fromkeys(("bundle", "label", "rows"), np.empty(0, np.int64))
    for parts, places in parts_in(sets, chunk, parcel):
        counts = _merged(counts, {"bundle": bundles[places], "label": parts["label"], "rows": parts["rows"]})
    task.store.work.write_arrays(task.name, counts)


def _read_counts(sets: Sets, step: str, chunk: int) -> Iterator[Arrays]:
    yield sets.scratch.work.read_arrays(f"{step}/{chunk}")


def _is_skewed(test_rows: np.ndarray, sizes: np.ndarray) -> bool:
    """As where a file is sorted by its label."""
    telling = sizes >= min(_TELLING_SHARE * sizes.sum(), sizes.max() / 2)
    due, found = sizes[telling] * test_rows.sum() / sizes.sum(), test_rows[telling]
    return bool(((found * _MOST_SKEW < due) | (found > _MOST_SKEW * due)).any())


def _answer(task: Task, sets: Sets, plan: Plan, rule: Rule, back: Route, chunk: int, load: Parcel) -> Sent:
    """Tell each chunk which of its sets are tested."""
    table, parts = sets.stored.table, receive(task.store, sets.route, load)
    is_test = np.isin(_bundles(sets, plan, rule, chunk), task.store.work.read_arrays(_CHOSEN)["bundles"])
    parts = parts[is_test[parts["set"] - table.span(chunk).start]]
    return send_to_rows(task, back, parts["chunk"] * table.chunk_rows, parts["set"])


def _write(task: Task, sets: Sets, plan: Plan, back: Route, chunk: int, parcel: Parcel) -> float | None:
    """Returns the earliest time of the chunk's test rows."""
    span = sets.stored.table.span(chunk)
    is_test = np.isin(sets.of_rows(chunk), receive(task.store, back, parcel)["other"])
    task.store.write_chunk(span.start, {TEST: is_test})
    earliest = np.fmin.reduce(plan.times(sets.stored, span)[is_test], initial=np.nan)
    return None if np.isnan(earliest) else float(earliest)


def _count_late(task: Task, sets: Sets, plan: Plan, moment: float, chunk: int) -> int:
    span = sets.stored.table.span(chunk)
    return int(np.count_nonzero((plan.times(sets.stored, span) >= moment) & ~task.store.read(TEST, span)))

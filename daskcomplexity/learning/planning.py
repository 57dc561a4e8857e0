"""Choose the table's FoldPlan, and count each fold's classes."""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor, groups
from ..engine.run import Run
from ..engine.step import Step, Task
from ..storage import ranks
from ..storage.hashes import row_hashes
from ..storage.store import Store
from ..storage.table import Rows, Table, join_rows, load_table, read_rows
from ..storage.target import NO_LABEL, load_target, read_labels
from .folds import FOLDS, GROUP_SIZES, FoldPlan, group_keys, read_groups
from .packing import flatten, unflatten

_MOST_TASKS = 32
_ROWS_FOR_GROUP_SIZES = 50_000
_FEW_POINTS, _MOST_GRID_POINTS, _MOST_GRID_COLUMNS, _MOST_GRID_VALUES = 32, 4096, 64, 16
_FEWEST_COPIES = 3
_LEAST_SHARE_LEFT_TO_TRAIN = 0.2
_GROUPS, _COUNT, _PLAN = "learning.groups", "learning.count", "learning.plan"


class _Points(NamedTuple):
    """The distinct labelled rows with the smallest hashes: all of them while they are few, and else a fair sample."""

    hashes: np.ndarray
    rows: Rows
    group_folds: np.ndarray
    """(points,) uint8: a bit for each fold in which the point occurs, if folds go by group."""


def plan_folds(executor: Executor, run: Run) -> Step[None]:
    """Start the passes. Once the step is done, `load_fold_plan` and `load_fold_counts` give their results."""
    store, seed = run.store, run.settings.random_state
    jobs, sized = [(seed, chunks) for chunks in chunk_ranges(store)], []
    if load_table(store).group is not None:
        sized = [executor.submit(store, _GROUPS, _sample_groups, jobs)]
    counted = executor.submit(store, _COUNT, _count, jobs, after=sized)
    return executor.submit(store, _PLAN, _choose, [(seed,)], after=[counted])


def load_fold_plan(store: Store) -> FoldPlan:
    """The plan of the run in progress. A finished store keeps it with its learner."""
    return FoldPlan.from_json(store.work.read_json(f"{_PLAN}/0"))


def load_fold_counts(store: Store) -> np.ndarray:
    """(folds, classes): the table's rows."""
    return store.work.read_arrays(f"{_PLAN}/0-counts")["counts"]


def chunk_ranges(store: Store) -> list[range]:
    """The chunks that each task of a pass reads."""
    return groups(len(load_table(store).chunks), _MOST_TASKS)


def fold_bits(folds: np.ndarray) -> np.ndarray:
    return (1 << folds).astype(np.uint8)


def _sample_groups(task: Task, seed: int, chunks: range) -> None:
    """The keys of a seeded sample of the labelled rows, which shows how large the large groups are."""
    table, rate, keys = load_table(task.store), _ROWS_FOR_GROUP_SIZES / load_target(task.store).labelled, []
    for span in map(table.span, chunks):
        drawn = ranks.rank(np.arange(span.start, span.stop), seed, GROUP_SIZES) < rate
        drawn &= read_labels(task.store, span) != NO_LABEL
        keys.append(group_keys(task.store.read("table/group", span)[drawn], seed))
    task.store.work.write_arrays(task.name, {"keys": np.concatenate(keys)})


def _candidates(store: Store, seed: int) -> tuple[FoldPlan, FoldPlan]:
    """The plan that keeps copies together, and the one that may not: by group if there is one, and else by row."""
    if load_table(store).group is None:
        return FoldPlan(seed), FoldPlan(seed, split_copies=True)
    keys = [arrays["keys"] for arrays in store.work.read_step(_GROUPS, len(chunk_ranges(store)))]
    return FoldPlan(seed), FoldPlan.of_groups(np.concatenate(keys), seed)


def _count(task: Task, seed: int, chunks: range) -> None:
    """Each fold's classes under both candidate plans, and the distinct rows that choose between them."""
    table = load_table(task.store)
    by_copies, other = _candidates(task.store, seed)
    classes = len(load_target(task.store).classes)
    points: _Points | None = None
    counts = np.zeros((2, FOLDS * classes), np.int64)
    for chunk in chunks:
        rows = read_rows(task.store, chunk)
        labelled, copy_keys = rows.label != NO_LABEL, group_keys(row_hashes(rows), seed)
        folds = by_copies.fold_of(copy_keys), other.fold_of(other.keys(rows, read_groups(task.store, chunk)))
        for plan_counts, row_folds in zip(counts, folds):
            plan_counts += np.bincount((row_folds * classes + rows.label)[labelled], minlength=FOLDS * classes)
        found = _distinct(table, _Points(copy_keys[labelled], rows.labelled(), fold_bits(folds[1][labelled])))
        points = found if points is None else _merge(table, points, found)
    task.store.work.write_arrays(task.name, {"counts": counts, **flatten(points, "points")})


def _most_points(table: Table) -> int:
    return _MOST_GRID_POINTS if table.width <= _MOST_GRID_COLUMNS else _FEW_POINTS


def _distinct(table: Table, points: _Points) -> _Points:
    """One more point is kept than a truth table can have, to show that there are too many."""
    hashes, first, inverse = np.unique(points.hashes, return_index=True, return_inverse=True)
    group_folds = np.zeros(len(hashes), np.uint8)
    np.bitwise_or.at(group_folds, inverse, points.group_folds)
    kept = slice(_most_points(table) + 1)
    return _Points(hashes[kept], points.rows.take(first[kept]), group_folds[kept])


def _merge(table: Table, first: _Points, second: _Points) -> _Points:
    hashes, group_folds = np.append(first.hashes, second.hashes), np.append(first.group_folds, second.group_folds)
    return _distinct(table, _Points(hashes, join_rows([first.rows, second.rows]), group_folds))


def _choose(task: Task, seed: int) -> None:
    store, table = task.store, load_table(task.store)

    def merged(first: tuple[np.ndarray, _Points], second: tuple[np.ndarray, _Points]) -> tuple[np.ndarray, _Points]:
        return first[0] + second[0], _merge(table, first[1], second[1])

    written = store.work.read_step(_COUNT, len(chunk_ranges(store)))
    counts, points = reduce(merged, ((arrays["counts"], unflatten(_Points, arrays, "points")) for arrays in written))
    by_copies, other = _candidates(store, seed)
    if _is_truth_table(table, points.rows, load_target(store).labelled):
        plan, counts = replace(other, split_copies=True), counts[1]
    elif other.by_group and not _recur_in_most_folds(points):
        plan, counts = other, counts[1]
    else:
        plan, counts = by_copies, counts[0]
    store.work.write_arrays(f"{task.name}-counts", {"counts": counts.reshape(FOLDS, -1)})
    store.work.write_json(task.name, plan.to_json())


def _recur_in_most_folds(points: _Points) -> bool:
    """Whether folds by group would have little left to train on, once they drop the copies of their test rows.

    Rows that recur in many groups cannot give their group away, so it is then enough to keep copies together.
    """
    filled = [bit for bit in fold_bits(np.arange(FOLDS)) if (points.group_folds & bit).any()]
    left = [np.mean((points.group_folds & bit) == 0) for bit in filled]
    return len(filled) > 1 and bool(np.mean(left) < _LEAST_SHARE_LEFT_TO_TRAIN)


def _is_truth_table(table: Table, points: Rows, labelled: int) -> bool:
    """Whether the distinct rows are a handful, or most of what their columns' few values allow, and are repeated.

    Such rows recur by nature, and say little of each other. Repeated rows of measurements are copies by accident.
    """
    count = len(points.row)
    if count > _most_points(table) or labelled < _FEWEST_COPIES * count:
        return False
    if count <= _FEW_POINTS:
        return True
    values = [len(np.unique(column)) for column in (*points.numeric.T, *points.vectors.T)]
    levels = [len(np.unique(column)) for column in points.nominal.T]
    if max(values, default=0) > _MOST_GRID_VALUES:
        return False
    return 2 * count >= math.prod(values + levels) or count <= _FEWEST_COPIES * max(levels, default=0)

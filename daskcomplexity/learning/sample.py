"""Count each fold's classes, and draw the bounded sample that the learners are fitted and judged on."""

import math
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor, groups
from ..engine.run import Run
from ..engine.step import Step, Task
from ..storage import ranks
from ..storage.store import Store
from ..storage.table import NO_LABEL, Rows, Table, join_rows, load_table, read_rows
from .folds import FOLDS, SAMPLE, class_rates, fold_keys, fold_of, read_groups

MOST_ROWS = 100_000
ROWS_PER_CLASS = 4
_MOST_BYTES, _FEWEST_ROWS = 96 * 2**20, 1000
_MOST_JUDGED_CELLS = 2_000_000
_MOST_TASKS = 32
_FEW_POINTS, _MOST_GRID_POINTS, _MOST_GRID_COLUMNS, _MOST_GRID_VALUES = 32, 4096, 64, 16
_FEWEST_COPIES = 3
_COUNT, _RATES, _SAMPLE = "learning.count", "learning.rates", "learning.sample"


class Plan(NamedTuple):
    """How the sample is drawn."""

    split_copies: np.ndarray
    """A boolean: the table has so few distinct rows that a row must be judged by its other copies."""
    training_rows: np.ndarray
    """(folds, classes): the table's rows outside each fold."""
    training_rates: np.ndarray
    """(folds, classes): the share of those that the fold's learners get."""
    judged_rates: np.ndarray
    """(classes,): the share of rows on which the blend is fitted and judged."""


def draw_sample(executor: Executor, run: Run) -> Step[None]:
    """Start the two passes. Once the step is done, `load_plan` and `load_fold` give their results."""
    jobs = [(run, chunks) for chunks in _chunk_groups(run.store)]
    counted = executor.submit(run.store, _COUNT, _count, jobs)
    planned = executor.submit(run.store, _RATES, _plan, [()], after=[counted])
    return executor.submit(run.store, _SAMPLE, _sample, jobs, after=[planned])


def learning_bytes(rows: int, columns: int) -> int:
    """About the most that a learning task holds: its sample, in a few forms at once."""
    return 4 * 8 * columns * min(rows, _most_rows(MOST_ROWS, 8 * columns))


def _most_rows(wanted: int, row_bytes: int) -> int:
    return min(wanted, max(_MOST_BYTES // row_bytes, _FEWEST_ROWS))


def load_plan(store: Store) -> Plan:
    return Plan(**store.work.read_arrays(f"{_RATES}/0"))


def load_fold(run: Run, fold: int, training: bool) -> tuple[Rows, np.ndarray]:
    """The sampled rows that a fold's learners are fitted on, or else judged on, in row order, with their fold keys."""
    plan, parts, keys = load_plan(run.store), [], []
    rates = plan.training_rates[fold] if training else plan.judged_rates
    for arrays in run.store.work.read_step(_SAMPLE, len(_chunk_groups(run.store))):
        rows = Rows(*(arrays[name] for name in Rows._fields))
        keep = ((fold_of(arrays["keys"]) != fold) == training) & _drawn(rows, rates, run)
        parts.append(rows.take(keep))
        keys.append(arrays["keys"][keep])
    return join_rows(parts), np.concatenate(keys)


def _chunk_groups(store: Store) -> list[range]:
    return groups(len(load_table(store).chunks), _MOST_TASKS)


def _drawn(rows: Rows, rates: np.ndarray, run: Run) -> np.ndarray:
    return (rows.label != NO_LABEL) & (ranks.rank(rows.row, run.settings.random_state, SAMPLE) < rates[rows.label])


def _most_points(table: Table) -> int:
    return _MOST_GRID_POINTS if table.width <= _MOST_GRID_COLUMNS else _FEW_POINTS


def _count(task: Task, run: Run, chunks: range) -> None:
    """Each fold's classes, with copies kept together and with copies split, and the distinct rows while few."""
    table = load_table(task.store)
    classes, most = len(table.classes), _most_points(table)
    counts, points, point_keys = np.zeros((2, FOLDS * classes), np.int64), [], np.empty(0, np.uint64)
    for chunk in chunks:
        rows, own_groups = read_rows(task.store, chunk), read_groups(task.store, chunk)
        labelled = rows.label != NO_LABEL
        for split_copies in (False, True):
            keys = fold_keys(rows, own_groups, run.settings.random_state, split_copies)[labelled]
            cells = fold_of(keys) * classes + rows.label[labelled]
            counts[int(split_copies)] += np.bincount(cells, minlength=FOLDS * classes)
            if not split_copies and len(point_keys) <= most:
                distinct, first = np.unique(keys, return_index=True)
                new = np.flatnonzero(~np.isin(distinct, point_keys))[: most + 1]
                point_keys = np.append(point_keys, distinct[new])
                points.append(rows.take(np.flatnonzero(labelled)[first[new]]))
    task.store.work.write_arrays(task.name, {"counts": counts, "keys": point_keys, **join_rows(points)._asdict()})


def _plan(task: Task) -> None:
    table = load_table(task.store)
    counts, points, keys = np.zeros((2, FOLDS * len(table.classes)), np.int64), [], np.empty(0, np.uint64)
    for arrays in task.store.work.read_step(_COUNT, len(_chunk_groups(task.store))):
        counts += arrays["counts"]
        if len(keys) <= _most_points(table):
            new = ~np.isin(arrays["keys"], keys)
            keys = np.append(keys, arrays["keys"][new])
            points.append(Rows(*(arrays[name][new] for name in Rows._fields)))
    split_copies = table.group is None and _is_truth_table(table, join_rows(points))
    in_fold = counts[int(split_copies)].reshape(FOLDS, -1)
    class_rows = in_fold.sum(axis=0)
    row_bytes = 4 * (table.width + len(table.numeric))
    most = _most_rows(max(MOST_ROWS, ROWS_PER_CLASS * len(class_rows)), row_bytes)
    plan = Plan(
        np.array(split_copies),
        class_rows - in_fold,
        np.array([class_rates(outside, most) for outside in class_rows - in_fold]),
        class_rates(class_rows, min(most, _MOST_JUDGED_CELLS // min(len(class_rows), 64))),
    )
    task.store.work.write_arrays(task.name, plan._asdict())


def _is_truth_table(table: Table, points: Rows) -> bool:
    """Whether the distinct rows are a handful, or most of what their columns' few values allow, and are repeated.

    Such rows recur by nature, and say little of each other. Repeated rows of measurements are copies by accident.
    """
    count = len(points.row)
    if count > _most_points(table) or table.labelled < _FEWEST_COPIES * count:
        return False
    if count <= _FEW_POINTS:
        return True
    values = [len(np.unique(column)) for column in (*points.numeric.T, *points.vectors.T)]
    levels = [len(np.unique(column)) for column in points.nominal.T]
    if max(values, default=0) > _MOST_GRID_VALUES:
        return False
    return 2 * count >= math.prod(values + levels) or count <= _FEWEST_COPIES * max(levels, default=0)


def _sample(task: Task, run: Run, chunks: range) -> None:
    plan, parts, keys = load_plan(task.store), [], []
    rates = np.maximum(plan.training_rates.max(axis=0), plan.judged_rates)
    for chunk in chunks:
        rows, own_groups = read_rows(task.store, chunk), read_groups(task.store, chunk)
        keep = _drawn(rows, rates, run)
        parts.append(rows.take(keep))
        kept_groups = None if own_groups is None else own_groups[keep]
        keys.append(fold_keys(parts[-1], kept_groups, run.settings.random_state, bool(plan.split_copies)))
    task.store.work.write_arrays(task.name, {"keys": np.concatenate(keys), **join_rows(parts)._asdict()})

"""Count the labels of every level over all rows. A sample holds too few rows of each user or item to encode it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor, groups
from ..engine.run import Run
from ..engine.step import Step, Task
from ..storage.hashes import row_hashes
from ..storage.store import Store
from ..storage.table import Rows, Table, load_table
from ..storage.target import Target, load_target
from .folds import FOLDS
from .levels import FEW_LEVELS, CountedLevels, code_count, prior_rows
from .moving import MovedRows, RowSupply, move_rows, spread_evenly
from .planning import chunk_ranges

_MOST_TOTALS = 3_000_000
_MOST_TASKS, _ROWS_PER_DELIVERY = 32, 500_000
# Class codes are whole numbers, so that their sums are exact in any order. This is the length of each class's code.
_CODE_LENGTH = 1024
LEVELS = "learning.levels"


class LevelTotals(NamedTuple):
    columns: np.ndarray
    """Positions among the nominal columns."""
    starts: np.ndarray
    """(columns + 1,): where each column's levels begin."""
    totals: np.ndarray
    """(folds, levels, 1 + class codes) int64: the number of rows, then the sums of their class codes."""

    def add(self, rows: Rows, folds: np.ndarray, codes: np.ndarray) -> None:
        """`codes` is from `class_points`."""
        values = np.column_stack([np.ones(len(folds), np.int64), codes[rows.label]])
        flat = self.totals.reshape(-1, values.shape[1])
        for column, start in zip(self.columns, self.starts):
            places = folds * self.totals.shape[1] + start + rows.nominal[:, column]
            for total, value in zip(flat.T, values.T):
                np.add.at(total, places, value)

    def encodings(self, fold: int, training: Sequence[int] | None = None, quarter: bool = False) -> CountedLevels:
        """For learners that predict `fold` from the `training` folds, or all others. `quarter` takes one of those."""
        folds = set(range(FOLDS) if training is None else training) - {fold}
        means = np.empty(self.totals[:, :, 1:].shape, np.float32)
        for row_fold in range(FOLDS):
            # The following fold comes first, so that with `quarter` the folds encode each other in a ring.
            sources = sorted(folds - {row_fold}, key=lambda other: (other - row_fold) % FOLDS)
            totals = np.zeros_like(self.totals[0])
            for source in sources[: 1 if quarter else None]:
                totals += self.totals[source]
            for levels in map(slice, self.starts, self.starts[1:]):
                means[row_fold, levels] = _shrunk_means(totals[levels])
        return CountedLevels(self.columns, self.starts, means, np.array(fold))


def columns_to_count(table: Table, target: Target) -> list[int]:
    """The nominal columns of many levels, as far as their totals fit a task."""
    columns, room = [], _MOST_TOTALS // (1 + class_points(table, target).shape[1])
    for position, column in enumerate(table.nominal):
        if FEW_LEVELS < column["levels"] < room:
            columns.append(position)
            room -= column["levels"] + 1
    return columns


def _no_totals(store: Store, source: RowSupply) -> tuple[LevelTotals, np.ndarray]:
    """Also returns the codes to add for each label."""
    table, target = load_table(store), load_target(store)
    codes = (
        np.rint(_CODE_LENGTH * source.codes(store)).astype(np.int64) if source.codes else class_points(table, target)
    )
    columns = np.array(columns_to_count(table, target), np.int64)
    starts = np.cumsum([0, *(table.nominal[column]["levels"] + 1 for column in columns)])
    return LevelTotals(columns, starts, np.zeros((FOLDS, starts[-1], 1 + codes.shape[1]), np.int64)), codes


def class_points(table: Table, target: Target) -> np.ndarray:
    """(classes, codes) int64, all of one length: a direction for each of a few classes, or a random one for many."""
    classes, most = len(target.classes), code_count(len(table.nominal) + len(table.worded))
    if classes == 2:
        points = np.array([[-1.0], [1.0]])
    else:
        points = np.eye(classes) if classes <= most else np.random.default_rng(0).standard_normal((classes, most))
    return np.rint(_CODE_LENGTH * points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.int64)


def count_levels(executor: Executor, run: Run, step: str, source: RowSupply) -> Step[None]:
    """Start the pass. Once the returned step is done, `load_totals` gives its result."""
    store, counting = run.store, f"{step}.count"
    if source.may_cross:
        # Copies must meet before it is known which of them cross from one fold to another.
        count = -(-load_target(store).labelled // _ROWS_PER_DELIVERY)
        deliveries = move_rows(executor, run, f"{step}.move", source, partial(spread_evenly, count), count)
        jobs = [(source, deliveries[numbers.start : numbers.stop]) for numbers in groups(count, _MOST_TASKS)]
        counted = executor.submit(store, counting, _count_deliveries, jobs)
        executor.discard(store, deliveries[0].parcel.step, after=[counted])
    else:
        counted = executor.submit(store, counting, _count_chunks, [(source, chunks) for chunks in chunk_ranges(store)])
    return executor.submit(store, f"{step}.merge", _merge, [(source, counting, counted.size)], after=[counted])


def load_totals(store: Store, step: str = LEVELS) -> LevelTotals:
    return LevelTotals(**store.work.read_arrays(f"{step}.merge/0"))


def _count_chunks(task: Task, source: RowSupply, chunks: range) -> None:
    _count(task, source, (source.read(task.store, chunk) for chunk in chunks))


def _count_deliveries(task: Task, source: RowSupply, deliveries: Sequence[MovedRows]) -> None:
    def within_one_fold() -> Iterator[tuple[Rows, np.ndarray]]:
        for delivery in deliveries:
            hashes, folds = np.unique(
                np.concatenate(delivery.hashes_in_folds(task.store, source.plan)), return_counts=True
            )
            for rows, keys in delivery.batches(task.store):
                keep = ~np.isin(row_hashes(rows), hashes[folds > 1])
                yield rows.take(keep), keys[keep]

    _count(task, source, within_one_fold())


def _count(task: Task, source: RowSupply, batches: Iterable[tuple[Rows, np.ndarray]]) -> None:
    found, codes = _no_totals(task.store, source)
    for rows, keys in batches:
        found.add(rows, source.plan.fold_of(keys), codes)
    places = np.flatnonzero(found.totals)
    task.store.work.write_arrays(task.name, {"places": places, "totals": found.totals.ravel()[places]})


def _merge(task: Task, source: RowSupply, step: str, tasks: int) -> None:
    found, _ = _no_totals(task.store, source)
    for part in task.store.work.read_step(step, tasks):
        found.totals.ravel()[part["places"]] += part["totals"]
    task.store.work.write_arrays(task.name, found._asdict())


def _shrunk_means(totals: np.ndarray) -> np.ndarray:
    """Each level's posterior mean code, less the overall mean."""
    rows, sums = totals[:, 0].astype(float), totals[:, 1:] / _CODE_LENGTH
    mean = sums.sum(axis=0) / max(rows.sum(), 1)
    deviations = sums - rows[:, None] * mean
    return deviations / (rows[:, None] + prior_rows(rows, deviations, 1 - mean @ mean))

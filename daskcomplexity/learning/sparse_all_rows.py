"""On a long table, fit the sparse linear model again on all rows, since a sample misses most of the rare columns.

The rows are dealt at random into shards as large as the sample. Each fold's task goes through them a few times, one
shard at a time, with the scaling and the step size that its sample chose.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Step, Task
from ..storage import ranks
from ..storage.sparse import stacked
from ..storage.store import Store
from ..storage.table import load_table, read_rows
from ..storage.target import NO_LABEL, load_target
from .encoding import ENCODE, Prepared, load_classes, write_fitted
from .folds import FOLDS, SHARDS, read_groups
from .nonzeros import commonest_positions, read_nonzeros
from .packing import flatten, unflatten
from .planning import chunk_ranges, load_fold_plan
from .sample import sample_size
from .sparse_linear import SparseLinear, fit_in_shards

FIT_SHARDS = "learning.shards.fit"
_DEAL = "learning.shards.deal"
_MOST_SHARDS, _MOST_PRODUCTS = 32, 4_000_000_000
_MOST_COLUMNS, _MOST_WEIGHTS = 2**20, 2**23


class _Shard(NamedTuple):
    nonzeros: sparse.csr_array
    labels: np.ndarray
    folds: np.ndarray


def count_shards(store: Store) -> int:
    """0 where the rows that the time allows are hardly more than the sample."""
    table, target = load_table(store), load_target(store)
    size, classes = sample_size(table, len(target.classes)), len(target.classes)
    products = sum(column["sparse"]["nonzeros"] for column in table.sparse) / table.rows * classes
    rows = min(target.labelled, _MOST_SHARDS * size, _MOST_PRODUCTS / max(products, 1))
    # A shard cannot tell which of its rows have a copy in another group.
    return 0 if rows < 2 * size or load_fold_plan(store).drops_crossing_copies else int(np.ceil(rows / size))


def rows_in_shards(store: Store) -> int:
    target = load_target(store)
    return min(count_shards(store) * sample_size(load_table(store), len(target.classes)), target.labelled)


def fit_on_all_rows(executor: Executor, run: Run, sampled: dict[int, str], after: Step[None]) -> Step[None]:
    """`sampled` has the task that fits each fold's model on the sample. The step has a task for each, in that order."""
    store, seed = run.store, run.settings.random_state
    dealt = executor.submit(store, _DEAL, _deal, [(seed, chunks) for chunks in chunk_ranges(store)])
    fitted = executor.submit(store, FIT_SHARDS, _fit, [(seed, *job) for job in sampled.items()], after=[dealt, after])
    executor.discard(store, _DEAL, after=[fitted])
    return fitted


def _deal(task: Task, seed: int, chunks: range) -> None:
    store, plan, count = task.store, load_fold_plan(task.store), count_shards(task.store)
    share = rows_in_shards(store) / load_target(store).labelled
    parts: list[list[_Shard]] = [[] for _ in range(count)]
    for chunk in chunks:
        rows, nonzeros = read_rows(store, chunk), read_nonzeros(store, chunk)
        assert nonzeros is not None
        folds = plan.fold_of(plan.keys(rows, read_groups(store, chunk))).astype(np.int8)
        shards = np.where(rows.label == NO_LABEL, -1, ranks.rank(rows.row, seed, SHARDS) * count // share)
        for shard, found in enumerate(parts):
            found.append(_Shard(nonzeros[shards == shard], rows.label[shards == shard], folds[shards == shard]))
    for shard, found in enumerate(parts):
        store.work.write_arrays(f"{task.name}-{shard}", flatten(_joined(found), "shard"))


def _joined(parts: Sequence[_Shard]) -> _Shard:
    matrices, labels, folds = zip(*parts)
    return _Shard(stacked(list(matrices), matrices[0].shape[1]), np.concatenate(labels), np.concatenate(folds))


def _fit(task: Task, seed: int, fold: int, sampled: str) -> None:
    store, plan, classes = task.store, load_fold_plan(task.store), load_classes(task.store, fold)

    def shards() -> Iterator[tuple[sparse.csr_array, np.ndarray]]:
        for number in range(count_shards(store)):
            names = [f"{_DEAL}/{part}-{number}" for part in range(len(chunk_ranges(store)))]
            shard = _joined([unflatten(_Shard, store.work.read_arrays(name), "shard") for name in names])
            labels = classes.number(shard.labels)
            if (trains := plan.trains(shard.folds, fold) & (labels >= 0)).any():
                yield shard.nonzeros[trains], labels[trains]

    start = unflatten(SparseLinear, store.work.read_arrays(f"{sampled}-model"), "model")
    most = min(_MOST_COLUMNS, _MOST_WEIGHTS // len(start.linear.units))
    scaling = start.linear.scaling.extended(commonest_positions((nonzeros for nonzeros, _ in shards()), most))
    model = fit_in_shards(shards, classes.shares, scaling, float(start.step), seed * FOLDS + fold)
    judged = unflatten(Prepared, store.work.read_arrays(f"{ENCODE}/{fold}-prepared"), "prepared").judged
    write_fitted(task, model, [model.vote(judged.nonzeros)], model.shares)

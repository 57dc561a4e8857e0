"""Draw the bounded sample that the learners are fitted and judged on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Step, Task
from ..storage import ranks
from ..storage.hashes import row_hashes
from ..storage.sparse import stacked
from ..storage.store import Store
from ..storage.table import Rows, Table, join_rows, load_table, read_rows, stored_width
from ..storage.target import NO_LABEL, load_target
from .folds import SAMPLE, class_rates, even_rates, read_groups
from .nonzeros import position_edges, read_nonzeros
from .packing import flatten, unflatten
from .planning import chunk_ranges, fold_bits, load_fold_counts, load_fold_plan, plan_folds

MOST_ROWS = 100_000
ROWS_PER_CLASS = 4
_MOST_BYTES, _FEWEST_ROWS = 96 * 2**20, 1000
_MOST_JUDGED_CELLS = 2_000_000
_RATES, _SAMPLE, _HASHES, _CROSSING = (f"learning.{name}" for name in ("rates", "sample", "hashes", "crossing"))


class SampleRates(NamedTuple):
    training_rows: np.ndarray
    """(folds, classes): the table's rows outside each fold."""
    training_rates: np.ndarray
    """(folds, classes): the share of those that the fold's learners get."""
    judged_rates: np.ndarray
    """(classes,): the share of rows on which the blend is fitted and judged."""


def draw_sample(executor: Executor, run: Run) -> Step[None]:
    """Start the passes. Once the step is done, `load_fold_plan`, `load_rates` and `load_fold` give their results."""
    store, jobs = run.store, [(run, chunks) for chunks in chunk_ranges(run.store)]
    size = sample_size(load_table(store), len(load_target(store).classes))
    rated = executor.submit(store, _RATES, _set_rates, [(size,)], after=[plan_folds(executor, run)])
    sampled = executor.submit(store, _SAMPLE, _sample, jobs, after=[rated])
    if load_table(store).group is None:
        return sampled
    hashed = executor.submit(store, _HASHES, _hash_sample, [()], after=[sampled])
    return executor.submit(store, _CROSSING, _find_copies, [(chunks,) for _, chunks in jobs], after=[hashed])


def learning_bytes(rows: int, columns: int) -> int:
    """About the most that a learning task holds: its sample, in a few forms at once."""
    return 4 * 8 * columns * min(rows, most_rows(MOST_ROWS, 8 * columns))


def most_rows(wanted: int, row_bytes: int) -> int:
    """The size of a sample: as wanted, or fewer where the rows are wide."""
    return min(wanted, max(_MOST_BYTES // row_bytes, _FEWEST_ROWS))


def sample_size(table: Table, classes: int) -> int:
    """The most rows that a fold's learners get."""
    return most_rows(
        max(MOST_ROWS, ROWS_PER_CLASS * classes), 4 * (stored_width(table.features, table.rows) + len(table.numeric))
    )


def load_rates(store: Store) -> SampleRates:
    return SampleRates(**store.work.read_arrays(f"{_RATES}/0"))


def load_fold(run: Run, fold: int, training: bool) -> tuple[Rows, np.ndarray]:
    """The sampled rows that a fold's learners are fitted on, or else judged on, in row order, with their fold keys."""
    plan, sample_rates = load_fold_plan(run.store), load_rates(run.store)
    rates = sample_rates.training_rates[fold] if training else sample_rates.judged_rates
    barred = _copied_in(run.store, fold) if training and plan.drops_crossing_copies else None
    parts, kept_keys = [], []
    for rows, keys in _read_sample(run.store):
        folds = plan.fold_of(keys)
        keep = (plan.trains(folds, fold) if training else folds == fold) & _drawn(rows, rates, run)
        if barred is not None:
            keep &= ~np.isin(row_hashes(rows), barred)
        parts.append(rows.take(keep))
        kept_keys.append(keys[keep])
    return join_rows(parts), np.concatenate(kept_keys)


def sampled_rows(store: Store, number: int) -> np.ndarray:
    """The numbers of the rows that were sampled from one of the `chunk_ranges`."""
    return store.work.read_arrays(f"{_SAMPLE}/{number}")["row"]


def sampled_nonzeros(store: Store, rows: np.ndarray) -> sparse.csr_array | None:
    """The sparse columns of some sampled rows, given by their ascending numbers. None if the table has none."""
    if not (table := load_table(store)).sparse:
        return None
    parts = []
    for number in range(len(chunk_ranges(store))):
        arrays = store.work.read_arrays(f"{_SAMPLE}/{number}-sparse")
        parts.append(unflatten(sparse.csr_array, arrays, "nonzeros")[np.isin(arrays["row"], rows)])
    return stacked(parts, position_edges(table)[-1])


def _read_sample(store: Store) -> Iterator[tuple[Rows, np.ndarray]]:
    for arrays in store.work.read_step(_SAMPLE, len(chunk_ranges(store))):
        yield Rows(*(arrays[name] for name in Rows._fields)), arrays["keys"]


def _drawn(rows: Rows, rates: np.ndarray, run: Run) -> np.ndarray:
    return (rows.label != NO_LABEL) & (ranks.rank(rows.row, run.settings.random_state, SAMPLE) < rates[rows.label])


def _set_rates(task: Task, most: int) -> None:
    in_fold = load_fold_counts(task.store)
    class_rows, rates_for = in_fold.sum(axis=0), even_rates if load_target(task.store).is_quantity else class_rates
    rates = SampleRates(
        class_rows - in_fold,
        np.array([rates_for(outside, most) for outside in class_rows - in_fold]),
        rates_for(class_rows, min(most, _MOST_JUDGED_CELLS // min(len(class_rows), 64))),
    )
    task.store.work.write_arrays(task.name, rates._asdict())


def _sample(task: Task, run: Run, chunks: range) -> None:
    plan, sample_rates, parts, keys = load_fold_plan(task.store), load_rates(task.store), [], []
    rates = np.maximum(sample_rates.training_rates.max(axis=0), sample_rates.judged_rates)
    matrices = []
    for chunk in chunks:
        rows, groups = read_rows(task.store, chunk), read_groups(task.store, chunk)
        keep = _drawn(rows, rates, run)
        if (nonzeros := read_nonzeros(task.store, chunk)) is not None:
            matrices.append(nonzeros[keep])
        parts.append(rows.take(keep))
        keys.append(plan.keys(parts[-1], None if groups is None else groups[keep]))
    task.store.work.write_arrays(task.name, {"keys": np.concatenate(keys), **join_rows(parts)._asdict()})
    if matrices:
        arrays = flatten(stacked(matrices, matrices[0].shape[1]), "nonzeros")
        task.store.work.write_arrays(
            f"{task.name}-sparse", {"row": np.concatenate([rows.row for rows in parts]), **arrays}
        )


def _hash_sample(task: Task) -> None:
    hashes = np.concatenate([row_hashes(rows) for rows, _ in _read_sample(task.store)])
    task.store.work.write_arrays(task.name, {"hashes": np.unique(hashes)})


def _find_copies(task: Task, chunks: range) -> None:
    """For each distinct row of the sample, a bit for each fold in which these chunks hold a copy of it.

    Joining the groups that share a row could chain the whole table into one, so the groups stay as they are.
    """
    plan, sampled = load_fold_plan(task.store), task.store.work.read_arrays(f"{_HASHES}/0")["hashes"]
    in_folds = np.zeros(len(sampled), np.uint8)
    for chunk in chunks:
        rows = read_rows(task.store, chunk)
        hashes, folds = row_hashes(rows), plan.fold_of(plan.keys(rows, read_groups(task.store, chunk)))
        copies = np.isin(hashes, sampled)
        np.bitwise_or.at(in_folds, np.searchsorted(sampled, hashes[copies]), fold_bits(folds[copies]))
    task.store.work.write_arrays(task.name, {"in_folds": in_folds})


def _copied_in(store: Store, fold: int) -> np.ndarray:
    """The hashes of the sampled rows that any of the table's rows in this fold is a copy of."""
    written = store.work.read_step(_CROSSING, len(chunk_ranges(store)))
    in_folds = np.bitwise_or.reduce([arrays["in_folds"] for arrays in written])
    return store.work.read_arrays(f"{_HASHES}/0")["hashes"][(in_folds >> fold) & 1 == 1]

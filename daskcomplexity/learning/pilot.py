"""Find out whether local models would pay, and by which columns to cut their zones.

For each of a few ways to cut, the pilot takes all rows of three small zones, and tries to improve on the predictions
that came from the sample. On a table that a sample describes well, each attempt ends after a few trees.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.step import Task
from ..storage import ranks
from ..storage.store import Store
from ..storage.table import Rows, join_rows, load_table, read_rows
from ..storage.target import NO_LABEL, load_target
from .boosting import MOST_OUTPUTS, boost
from .curve import Gain, gain_over, more_rows_help
from .encoding import load_classes, load_counted_levels, load_preprocessor
from .evidence import independence_weights
from .folds import PARTS, ZONES, part_of, read_groups
from .learner import Classes, Learner
from .local_models import local_effort
from .nonzeros import read_nonzeros_of
from .packing import flatten, unflatten
from .planning import chunk_ranges, load_fold_plan
from .predictions import Probabilities
from .votes import pooled_shares, probabilities
from .zone_fitting import MOST_ZONES, ZONE_SIZE, training_values
from .zones import Zones, column_names, cut_zones, cutting_values

_MOST_COLUMNS, _MOST_LEADING, _MOST_IN_TURN, _LEAST_IMPORTANCE = 6, 4, 3, 0.02
_SURVEYED_ROWS = 50_000
# Each of the pilot's zones holds this share of the sample's size.
_TRIED_ZONES, _TRIED_SIZE, _MOST_SMALL_ZONES = 3, 0.2, 512
_PAYING_GAIN, _LEAST_GAIN, _STANDARD_ERRORS = 0.015, 0.002, 3
_SURVEY, _CUT, _GATHER, _TRY = (f"learning.pilot.{name}" for name in ("survey", "cut", "gather", "try"))


class Piloted(NamedTuple):
    zones: Zones
    cut_by: list[str]
    more_rows_help: bool | None
    """Whether the local models do worse with a quarter of their rows."""


class _Cut(NamedTuple):
    """One way to cut the table, and the same way taken on to the small zones that the pilot tries."""

    zones: Zones
    small_zones: Zones
    rates: np.ndarray
    """(small zones,): the share of each one's rows that is tried, which is 0 for most."""


class Trial(NamedTuple):
    gain: Gain
    pays: bool
    more_rows_help: bool | None


def pilot(
    executor: Executor,
    store: Store,
    importance: Mapping[str, float],
    attempt: Callable[[Task, int, int], Trial],
    fold: int,
    sampled_rows: int,
) -> Piloted | None:
    """None where local models would not pay. `attempt` tries one way to cut, on the training rows of `fold`."""
    names = column_names(load_table(store))
    ranked = [position for name in importance for position in _positions(names, name)][:_MOST_COLUMNS]
    # Where the sample showed no signal, a fine pattern may still lie in any column.
    leading = sum(importance[names[position]] >= _LEAST_IMPORTANCE for position in ranked) or len(ranked)
    order = list(range(len(ranked)))
    ways = [([first, *order], 1) for first in order[: min(leading, _MOST_LEADING)]]
    if leading > 1:
        ways.append((order, min(leading, _MOST_IN_TURN)))

    columns, seed, ranges = np.array(ranked), load_fold_plan(store).seed, chunk_ranges(store)
    surveyed = executor.submit(store, _SURVEY, _survey, [(seed, columns, chunks) for chunks in ranges])
    cut = executor.submit(store, _CUT, _cut, [(columns, *way, sampled_rows) for way in ways], after=[surveyed])
    gathered = executor.submit(store, _GATHER, _gather, [(seed, len(ways), chunks) for chunks in ranges], after=[cut])
    jobs = [(attempt, way, fold) for way in range(len(ways))]
    trials = executor.step(store, _TRY, _try, jobs, after=[gathered])
    if not (paying := [way for way, trial in enumerate(trials) if trial.pays]):
        return None
    best = max(paying, key=lambda way: trials[way].gain.value / trials[way].gain.loss)
    zones = _load_cut(store, best).zones
    used = zones.columns[zones.tree.column[np.isfinite(zones.tree.threshold)]]
    return Piloted(zones, list(dict.fromkeys(names[position] for position in used)), trials[best].more_rows_help)


def _positions(names: list[str], name: str) -> list[int]:
    """A vector is cut by its first few coordinates."""
    return [position for position, other in enumerate(names) if other == name][:_MOST_IN_TURN]


def _survey(task: Task, seed: int, columns: np.ndarray, chunks: range) -> None:
    """The learners' sample goes by class, so a row's label could change its zone. This one does not."""
    rate, parts = _SURVEYED_ROWS / load_target(task.store).labelled, []
    for chunk in chunks:
        rows = read_rows(task.store, chunk)
        drawn = (rows.label != NO_LABEL) & (ranks.rank(rows.row, seed, ZONES) < rate)
        parts.append(cutting_values(rows.take(drawn), columns))
    task.store.work.write_arrays(task.name, {"values": np.concatenate(parts)})


def _cut(task: Task, columns: np.ndarray, order: list[int], in_turn: int, sampled_rows: int) -> None:
    surveyed = task.store.work.read_step(_SURVEY, len(chunk_ranges(task.store)))
    values, labelled = np.concatenate([part["values"] for part in surveyed]), load_target(task.store).labelled
    tried_rows = _TRIED_SIZE * sampled_rows
    zones = cut_zones(values, columns, order, in_turn, min(round(labelled / (ZONE_SIZE * sampled_rows)), MOST_ZONES))
    small = cut_zones(values, columns, order, in_turn, min(round(labelled / tried_rows), _MOST_SMALL_ZONES))
    sizes = np.bincount(small.of_values(values)) * labelled / len(values)
    tried = ((np.arange(_TRIED_ZONES) + 0.5) / _TRIED_ZONES * len(sizes)).astype(int)
    rates = np.zeros(len(sizes))
    rates[tried] = 1.5 * tried_rows / sizes[tried]
    task.store.work.write_arrays(task.name, flatten(_Cut(zones, small, rates), "cut"))


def _load_cut(store: Store, way: int) -> _Cut:
    return unflatten(_Cut, store.work.read_arrays(f"{_CUT}/{way}"), "cut")


def _gather(task: Task, seed: int, ways: int, chunks: range) -> None:
    cuts = [_load_cut(task.store, way) for way in range(ways)]
    found: list[list[tuple[Rows, np.ndarray]]] = [[] for _ in cuts]
    for chunk in chunks:
        rows, groups = read_rows(task.store, chunk), read_groups(task.store, chunk)
        values, ranked = cutting_values(rows, cuts[0].zones.columns), ranks.rank(rows.row, seed, ZONES)
        for cut, parts in zip(cuts, found):
            keep = (rows.label != NO_LABEL) & (ranked < cut.rates[cut.small_zones.of_values(values)])
            parts.append((rows.take(keep), np.zeros(keep.sum(), np.int64) if groups is None else groups[keep]))
    for way, parts in enumerate(found):
        rows, groups = join_rows([rows for rows, _ in parts]), np.concatenate([groups for _, groups in parts])
        task.store.work.write_arrays(f"{task.name}-{way}", {**flatten(rows, "rows"), "groups": groups})


def _try(task: Task, attempt: Callable[[Task, int, int], Trial], way: int, fold: int) -> Trial:
    return attempt(task, way, fold)


def piloted_rows(store: Store, way: int, fold: int) -> tuple[Rows, np.ndarray, np.ndarray]:
    """The rows of the small zones that may predict the fold, with their groups and their keys."""
    plan = load_fold_plan(store)
    parts = [store.work.read_arrays(f"{_GATHER}/{number}-{way}") for number in range(len(chunk_ranges(store)))]
    rows = join_rows([unflatten(Rows, part, "rows") for part in parts])
    groups = np.concatenate([part["groups"] for part in parts])
    keys = plan.keys(rows, groups)
    keep = plan.trains(plan.fold_of(keys), fold)
    return rows.take(keep), groups[keep], keys[keep]


def pays(gain: Gain) -> bool:
    return gain.value >= max(_PAYING_GAIN * gain.loss, _LEAST_GAIN, _STANDARD_ERRORS * gain.error)


def try_zones(load_learner: Callable[[Store], Learner], task: Task, way: int, fold: int) -> Trial:
    store, plan, classes = task.store, load_fold_plan(task.store), load_classes(task.store, fold)
    rows, groups, keys = piloted_rows(store, way, fold)
    keep = classes.number(rows.label) >= 0
    rows, groups, keys = rows.take(keep), groups[keep], keys[keep]
    tested = part_of(keys) < PARTS // 4
    if tested.all() or not tested.any():
        return Trial(Gain(0.0, 0.0, 1.0), False, None)

    prior = pooled_shares(classes.shares, MOST_OUTPUTS)
    labels = np.minimum(classes.number(rows.label), len(prior) - 1)
    start = _logits(load_learner(store).predict(rows, groups, read_nonzeros_of(store, rows.row)), classes, len(prior))
    values = training_values(load_preprocessor(store, fold), rows, load_counted_levels(store, fold), plan.fold_of(keys))
    worth = independence_weights(keys[tested], labels[tested])

    def losses(logits: np.ndarray) -> np.ndarray:
        return -np.log(probabilities(logits)[labels[tested], np.arange(tested.sum())])

    def losses_after_fitting(used: np.ndarray) -> np.ndarray:
        # The starting probabilities already allow for wrong labels.
        effort = local_effort(used.sum(), values.shape[1], len(start))._replace(label_noise=0, patience=2)
        model = boost(values[used], labels[used], start[:, used], tested[used], prior, effort, plan.seed)
        return losses(start[:, tested] + model.logits(values[tested]))

    with_all_rows = losses_after_fitting(np.ones(len(keys), bool))
    gain = gain_over(losses(start[:, tested]), with_all_rows, worth)
    if not pays(gain):
        return Trial(gain, False, None)
    with_a_quarter = losses_after_fitting(tested | ((keys >> np.uint64(48)) % np.uint64(4) == 0))
    baseline = float(-np.log(prior[labels[tested]]).mean())
    return Trial(gain, True, more_rows_help(gain_over(with_a_quarter, with_all_rows, worth), baseline))


def _logits(predicted: Probabilities, classes: Classes, pooled: int) -> np.ndarray:
    """(outputs, rows). Classes that a row's prediction does not list share what it leaves."""
    rows = np.arange(len(predicted.p))
    p = np.tile(np.maximum(1 - predicted.p.sum(axis=1), 1e-5) / pooled, (pooled, 1))
    for listed, listed_p in zip(predicted.classes.T, predicted.p.T):
        p[np.minimum(classes.number(listed), pooled - 1), rows] += listed_p
    return np.log(p[1:] / p[0] if pooled == 2 else p).astype(np.float32)

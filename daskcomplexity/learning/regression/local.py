"""Local models of a quantity's mean: boosted trees for each zone of a long table, and the pilot's trial of them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Step, Task
from ...storage.store import Store
from ...storage.table import load_table
from ..boosting import Boosted, BoosterSize, join_boosted, no_trees
from ..curve import Gain, gain_over, more_rows_help
from ..encoding import load_counted_levels, load_preprocessor
from ..folds import FOLDS, PARTS, part_of
from ..learner import batches
from ..local_models import MOST_CODED_COLUMNS, local_effort
from ..moving import MovedRows
from ..nonzeros import read_nonzeros_of
from ..packing import flatten
from ..pilot import Trial, pays, piloted_rows
from ..planning import load_fold_plan
from ..sample import load_fold
from ..zone_fitting import joined_zones, start_zones, training_rows, training_values
from ..zones import Zones
from .regressor import Regressor, predict_locally
from .sample import load_scale, supply_in_steps, values_at
from .trees import SQUARED, boost

_ROUNDS, _LEARNING_RATE = 60, 0.2


def _effort(rows: int, columns: int, deliveries: int = 1) -> BoosterSize:
    rounds = _ROUNDS if deliveries == 1 else -(-3 * _ROUNDS // (2 * deliveries))
    return local_effort(rows, columns, 1)._replace(learning_rate=_LEARNING_RATE, most_rounds=rounds, patience=5)


def try_zones(assemble: Callable[[Store], Regressor], task: Task, way: int, fold: int) -> Trial:
    """Can all rows of a few small zones improve on what was learned from the sample?"""
    store, plan, scale = task.store, load_fold_plan(task.store), load_scale(task.store)
    rows, groups, keys = piloted_rows(store, way, fold)
    tested = part_of(keys) < PARTS // 4
    if tested.all() or not tested.any():
        return Trial(Gain(0.0, 0.0, 1.0), False, None)
    targets = scale.linear(values_at(store, rows.row))
    start = scale.linear(assemble(store).predict(rows, groups, read_nonzeros_of(store, rows.row)).suggested)
    values = training_values(load_preprocessor(store, fold), rows, load_counted_levels(store, fold), plan.fold_of(keys))

    def losses_after_fitting(used: np.ndarray) -> np.ndarray:
        effort = _effort(used.sum(), values.shape[1])
        model = boost(values[used], targets[used], start[used], tested[used], SQUARED, effort, plan.seed)
        return (start[tested] + model.logits(values[tested])[0] - targets[tested]) ** 2

    with_all_rows, worth = losses_after_fitting(np.ones(len(keys), bool)), np.ones(tested.sum())
    gain = gain_over((start - targets)[tested] ** 2, with_all_rows, worth)
    if not pays(gain):
        return Trial(gain, False, None)
    with_a_quarter = losses_after_fitting(tested | ((keys >> np.uint64(48)) % np.uint64(4) == 0))
    return Trial(gain, True, more_rows_help(gain_over(with_a_quarter, with_all_rows, worth), targets[tested].var()))


def fit_zones(
    executor: Executor, run: Run, zones: Zones, folds: list[int], labelled: int, sampled_rows: int
) -> Step[None]:
    supply = supply_in_steps(load_fold_plan(run.store))
    return start_zones(executor, run, zones, folds, labelled, sampled_rows, supply, _fit_zone, _join)


def _fit_zone(task: Task, seed: int, fold: int, deliveries: list[MovedRows], most_rows: float) -> None:
    """Each batch of the zone's rows adds some rounds of trees to those of the batches before it."""
    store, scale = task.store, load_scale(task.store)
    preprocessor, levels = load_preprocessor(store, fold), load_counted_levels(store, fold)
    width = preprocessor.views.tree_width + min(len(load_table(store).nominal), MOST_CODED_COLUMNS)
    model: Boosted = no_trees(np.zeros(1, np.float32), width, np.ones(1))
    read = partial(training_rows, store, fold=fold, most_rows=most_rows, seed=seed)
    for rows, keys in (read(delivery) for delivery in deliveries if delivery.parcel.rows):
        if not len(keys):
            continue
        targets = scale.linear(scale.from_steps(rows.label))
        if not len(model.trees.roots):
            model = model._replace(intercepts=np.array([targets.mean()], np.float32))
        values = training_values(preprocessor, rows, levels, load_fold_plan(store).fold_of(keys))
        start = np.hstack([model.logits(values[part])[0] for part in batches(np.arange(len(keys)), width)])
        effort = _effort(len(keys), width, len(deliveries))
        added = boost(values, targets, start, part_of(keys) == 0, SQUARED, effort, seed * FOLDS + fold)
        model = join_boosted([model, added])
    store.work.write_arrays(task.name, flatten(model, "model"))


def _join(task: Task, run: Run, fold: int, zones: Zones, first_task: int) -> None:
    store, local = task.store, joined_zones(task.store, fold, zones, first_task, np.ones(1))
    judged = load_fold(run, fold, training=False)[0]
    predicted = predict_locally(local, load_scale(store), load_preprocessor(store, fold), judged)
    store.work.write_arrays(f"{task.name}-model", flatten(local, "model"))
    store.work.write_arrays(task.name, {"predicted": predicted})

"""Fit the local models on Dask: move the rows to their zones, and fit each zone's trees for each fold."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Step, Task
from ..storage import ranks
from ..storage.hashes import row_hashes
from ..storage.store import Store
from ..storage.table import Rows, join_rows, load_table
from .boosting import MOST_OUTPUTS, Boosted, boost, join_boosted, no_trees
from .encoding import judged_rows, load_classes, load_counted_levels, load_preprocessor, write_fitted
from .folds import FOLDS, THINNING, part_of
from .learner import Preprocessor, batches
from .levels import CountedLevels
from .local_models import MOST_CODED_COLUMNS, ROUNDS, Local, local_effort, with_codes
from .moving import MovedRows, RowSupply, move_rows, spread_evenly
from .packing import flatten, unflatten
from .planning import load_fold_plan
from .votes import pooled_shares, prior_logits
from .zones import Zones

# The learner that `score` loads must not grow with the table, so a longer table gets larger zones, not more.
MOST_ZONES = 64
_MOST_BATCHES = 64
_SECONDS_PER_ROW = 1e-5  # In each fold, for the time left.
# As multiples of the size of the sample: the rows of a zone, the rows of a batch, and the most that a task holds.
ZONE_SIZE, _BATCH_SIZE, _LARGEST_BATCH = 1.25, 1.5, 2.5
_MOVE, _FIT = "learning.zones.move", "learning.zones.fit"
JOIN = "learning.zones.join"


def fit_zones(
    executor: Executor, run: Run, zones: Zones, folds: list[int], labelled: int, sampled_rows: int
) -> Step[None]:
    """Task k of the returned step holds the local models of folds[k], as `fit_kind` would hold another learner."""
    source = RowSupply.of(load_fold_plan(run.store))
    return start_zones(executor, run, zones, folds, labelled, sampled_rows, source, _fit_zone, _join)


def start_zones(
    executor: Executor,
    run: Run,
    zones: Zones,
    folds: list[int],
    labelled: int,
    sampled_rows: int,
    source: RowSupply,
    fit_zone: Callable[[Task, int, int, list[MovedRows], float], None],
    join: Callable[[Task, Run, int, Zones, int], None],
) -> Step[None]:
    """The steps, for any kind of target."""
    store, count = run.store, zones.size
    executor.tracker.expect({_FIT: _SECONDS_PER_ROW * labelled * len(folds)})
    per_zone = min(int(np.ceil(labelled / count / (_BATCH_SIZE * sampled_rows))), _MOST_BATCHES)
    deliveries = move_rows(executor, run, _MOVE, source, partial(_destination, zones, per_zone), count * per_zone)
    seed, most_rows = run.settings.random_state, _LARGEST_BATCH * sampled_rows
    jobs = [
        (seed, fold, deliveries[zone * per_zone : (zone + 1) * per_zone], most_rows)
        for fold in folds
        for zone in range(count)
    ]
    fitted = executor.submit(store, _FIT, fit_zone, jobs)
    executor.discard(store, deliveries[0].parcel.step, after=[fitted])
    jobs_by_fold = [(run, fold, zones, number * count) for number, fold in enumerate(folds)]
    return executor.submit(store, JOIN, join, jobs_by_fold, after=[fitted])


def training_values(
    preprocessor: Preprocessor, rows: Rows, levels: CountedLevels | None, folds: np.ndarray
) -> np.ndarray:
    """What a local model sees of its training rows, whose levels are encoded without the labels of their own fold."""
    return with_codes(preprocessor.views.for_trees(preprocessor.columns.plain(rows, levels, folds)), rows)


def _destination(zones: Zones, batches_per_zone: int, store: Store, rows: Rows) -> np.ndarray:
    return zones.of(rows) * batches_per_zone + spread_evenly(batches_per_zone, store, rows)


def _fit_zone(task: Task, seed: int, fold: int, deliveries: list[MovedRows], most_rows: float) -> None:
    """Each batch of the zone's rows adds some rounds of trees to those of the batches before it."""
    store, classes = task.store, load_classes(task.store, fold)
    preprocessor, levels = load_preprocessor(store, fold), load_counted_levels(store, fold)
    prior = pooled_shares(classes.shares, MOST_OUTPUTS)
    width = preprocessor.views.tree_width + min(len(load_table(store).nominal), MOST_CODED_COLUMNS)
    model = no_trees(prior_logits(prior), width, prior)
    for delivery in deliveries:
        if not delivery.parcel.rows:
            continue
        rows, keys = training_rows(store, delivery, fold, most_rows, seed)
        labels = np.minimum(classes.number(rows.label), len(prior) - 1)
        if not (known := labels >= 0).any():
            continue
        rows, keys, labels = rows.take(known), keys[known], labels[known]
        if not len(model.trees.roots):
            model = model._replace(intercepts=prior_logits(np.bincount(labels, minlength=len(prior)) + prior))
        values = training_values(preprocessor, rows, levels, load_fold_plan(store).fold_of(keys))
        effort = local_effort(len(labels), width, len(model.intercepts))
        if deliveries[1:]:
            effort = effort._replace(most_rounds=-(-3 * ROUNDS // (2 * len(deliveries))))
        start = np.hstack([model.logits(values[part]) for part in batches(np.arange(len(labels)), width)])
        # Half a part is enough to tell when to stop.
        validation = (part_of(keys) == 0) & (keys >> np.uint64(63) == 0)
        model = join_boosted([model, boost(values, labels, start, validation, prior, effort, seed * FOLDS + fold)])
    store.work.write_arrays(task.name, flatten(model, "model"))


def training_rows(store: Store, delivery: MovedRows, fold: int, most_rows: float, seed: int) -> tuple[Rows, np.ndarray]:
    """The rows that may predict the fold, in the input's order. Only a heap of copies overfills a batch."""
    plan, parts, kept_keys = load_fold_plan(store), [], []
    barred = delivery.hashes_in_folds(store, plan)[fold] if plan.drops_crossing_copies else None
    for rows, keys in delivery.batches(store):
        keep = plan.trains(plan.fold_of(keys), fold)
        keep &= ranks.rank(rows.row, seed, THINNING) < most_rows / delivery.parcel.rows
        if barred is not None:
            keep &= ~np.isin(row_hashes(rows), barred)
        parts.append(rows.take(keep))
        kept_keys.append(keys[keep])
    rows, keys = join_rows(parts), np.concatenate(kept_keys)
    parts.clear()
    order = np.argsort(rows.row, kind="stable")
    return rows.take(order), keys[order]


def joined_zones(store: Store, fold: int, zones: Zones, first_task: int, shares: np.ndarray) -> Local:
    names = [f"{_FIT}/{first_task + zone}" for zone in range(zones.size)]
    models = [unflatten(Boosted, store.work.read_arrays(name), "model") for name in names]
    columns, views = load_preprocessor(store, fold)
    joined = join_boosted(models)
    first_trees = np.cumsum([0, *(len(model.trees.roots) for model in models)])
    intercepts = np.array([model.intercepts for model in models])

    gains = views.credit_trees(joined.gains[: views.tree_width])
    code_gains = joined.gains[views.tree_width :]
    gains[columns.nominal_columns[: len(code_gains)]] += code_gains
    return Local(shares, gains, zones, intercepts, first_trees, joined)


def _join(task: Task, run: Run, fold: int, zones: Zones, first_task: int) -> None:
    classes, (columns, views) = load_classes(task.store, fold), load_preprocessor(task.store, fold)
    local = joined_zones(task.store, fold, zones, first_task, classes.shares)
    rows, _ = judged_rows(run, fold, classes)
    positions = np.arange(len(rows.row))
    parts = map(rows.take, batches(positions, len(columns.centre)) or [positions])
    write_fitted(task, local, [local.vote(part, views.for_trees(columns.plain(part))) for part in parts], local.shares)

"""Fit the regressor on Dask: a task for each fold and kind, local models where they pay, the blend, and the spread."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import load_target
from ..curve import gain_over, more_rows_help
from ..encoding import ENCODE, load_preprocessor
from ..fitting import COUNTED_FROM, LONG_FROM
from ..folds import FOLDS, part_of
from ..importance import Credit, importance_of, unchanged
from ..level_totals import LEVELS, columns_to_count, count_levels
from ..local_models import LOCAL
from ..packing import flatten, unflatten
from ..pilot import Piloted, pilot
from ..planning import load_fold_plan
from ..report import LearnerReport
from ..sample import sample_size
from ..zone_fitting import JOIN
from . import local
from .bands import band_probabilities
from .blend import Blend, Evidence, fit_blend, no_blend, weigh
from .kinds import KINDS, kinds_for
from .regressor import GIVEN, MODELS, FoldRegressor, Regressor, save_regressor
from .sample import draw_values, encode_fold, load_answers, load_part, load_scale, read_at, supply_in_steps
from .spread import Spread, fit_spread, least_for_suspects

_FIT, _BLEND, _REBLEND, _QUARTER, _SPREAD, _SAVE = (
    f"learning.{name}" for name in ("fit", "blend", "reblend", "quarter", "spread", "save")
)
_ROWS_FOR_A_CURVE = 6_000


class _Fits(NamedTuple):
    tasks: dict[str, dict[int, str]]
    """For each kind of learner and each fold, the task that fitted it."""
    folds: list[int]
    """Those that had rows to learn from."""
    blend_step: str = _BLEND


class _Blended(NamedTuple):
    leading: str | None
    """The kind with the most weight, if the blend beats chance."""
    importance: dict[str, float]


class _Notes(NamedTuple):
    sampled_rows: int
    counted_columns: list[str]
    is_long: bool
    curve: tuple[str, list[int]] | None
    """The kind and the folds that were fitted again on a quarter of their rows."""
    piloted: Piloted | None


def fit_regressor(executor: Executor, run: Run, group: str, given: str | None = None) -> None:
    """Keep it in this group of the store. `given` is the path of the user's own predictions, if there are any."""
    with executor.stage("learning"), executor.working():
        store, table, target = run.store, load_table(run.store), load_target(run.store)
        length = 0 if given else target.labelled / sample_size(table, len(target.classes))
        to_count = columns_to_count(table, target) if length >= COUNTED_FROM else []
        draw_values(executor, run)
        plan, seed = load_fold_plan(store), run.settings.random_state
        counting = [count_levels(executor, run, LEVELS, supply_in_steps(plan))] if to_count else []
        sizes = executor.step(store, ENCODE, encode_fold, [(run, k, bool(to_count)) for k in range(FOLDS)], counting)
        folds, sampled_rows = [fold for fold in range(FOLDS) if sizes[fold][0]], max(size[0] for size in sizes)

        kinds = [GIVEN] if given else kinds_for(table, target.labelled)
        jobs = [(kind, fold) for kind in kinds for fold in folds]
        fitted = executor.submit(store, _FIT, _fit, [(seed, *job, given, False) for job in jobs])
        fits = _Fits({kind: {fold: f"{_FIT}/{jobs.index((kind, fold))}" for fold in folds} for kind in kinds}, folds)
        [blended] = executor.step(store, _BLEND, _blend, [(fits,)], after=[fitted])

        curve, piloted, waiting = None, None, []
        if blended.leading in KINDS:
            enough = 1 + np.searchsorted(np.cumsum([sizes[fold][1] for fold in folds]), _ROWS_FOR_A_CURVE)
            curve = str(blended.leading), folds[:enough]
            waiting.append(executor.submit(store, _QUARTER, _fit, [(seed, curve[0], k, None, True) for k in curve[1]]))
        if length >= LONG_FROM and folds and "boosted" in kinds and not plan.split_copies:
            attempt = partial(local.try_zones, partial(_assemble, fits=fits))
            piloted = pilot(executor, store, blended.importance, attempt, folds[0], sampled_rows)
        if piloted:
            joined = local.fit_zones(executor, run, piloted.zones, folds, target.labelled, sampled_rows)
            fits = _Fits({**fits.tasks, LOCAL: {fold: f"{JOIN}/{k}" for k, fold in enumerate(folds)}}, folds, _REBLEND)
            executor.step(store, _REBLEND, _blend, [(fits,)], after=[joined])
        waiting.append(executor.submit(store, _SPREAD, _fit_spread, [(seed, fits, fold) for fold in folds]))
        counted = [table.nominal[column]["name"] for column in to_count]
        notes = _Notes(sampled_rows, counted, length >= LONG_FROM, curve, piloted)
        executor.step(store, _SAVE, _save, [(group, fits, notes)], after=waiting)


def _fit(task: Task, seed: int, name: str, fold: int, given: str | None, on_a_quarter: bool) -> None:
    """Fit one learner, and predict its fold's judged rows."""
    store, scale, judged = task.store, load_scale(task.store), load_part(task.store, fold, training=False)
    if given is not None:
        store.work.write_arrays(task.name, {"predicted": read_at(store, given, judged.row).clip(*scale.fences)})
        return
    kind, views, (_, plain, values, keys) = (
        KINDS[name],
        load_preprocessor(store, fold).views,
        load_part(store, fold, True),
    )
    if on_a_quarter:
        kept = ((keys >> np.uint64(48)) % np.uint64(4) == 0) | (np.arange(len(keys)) < 2)
        plain, values, keys = plain.take(np.flatnonzero(kept)), values[kept], keys[kept]
    model = kind.fit(kind.view(views, plain), kind.targets(scale, values), part_of(keys), seed * FOLDS + fold)
    store.work.write_arrays(f"{task.name}-model", flatten(model, "model"))
    store.work.write_arrays(task.name, {"predicted": kind.predict(model, scale, views, judged.plain)})


def _predicted(store: Store, tasks: list[str]) -> np.ndarray:
    return np.concatenate([store.work.read_arrays(task)["predicted"] for task in tasks])


def _medians(store: Store, fits: _Fits) -> np.ndarray:
    """The blend's, for the rows of `load_answers`."""
    return store.work.read_arrays(f"{fits.blend_step}/0")["medians"]


def _blend(task: Task, fits: _Fits) -> _Blended:
    store, scale, kinds = task.store, load_scale(task.store), list(fits.tasks)
    blend, found, medians = no_blend(len(kinds), scale), Evidence(False, False), np.empty(0)
    if fits.folds and len((answers := load_answers(store, fits.folds))[0]):
        _, values, keys = answers
        predicted = np.array([_predicted(store, list(by_fold.values())) for by_fold in fits.tasks.values()])
        fitted = fit_blend(scale, predicted, values)
        found = weigh(fitted, scale, predicted, values, keys)
        # With too few rows no gain is significant, and the learners are still the best guess that there is.
        if found.beats_chance or not found.enough_rows:
            blend = fitted
        medians = blend.median(scale, predicted)
    store.work.write_arrays(task.name, {**flatten(blend, "blend"), **flatten(found, "evidence"), "medians": medians})
    return _Blended(
        kinds[np.argmax(blend.weights)] if found.beats_chance else None, _assemble(store, fits).report.importance
    )


def _fit_spread(task: Task, seed: int, fits: _Fits, fold: int) -> None:
    """Learn from the other folds' residuals, and apply the result to this fold's judged rows."""
    store, scale, views = task.store, load_scale(task.store), load_preprocessor(task.store, fold).views
    rows, medians = load_answers(store, fits.folds)[0], _medians(store, fits)
    training = load_part(store, fold, training=True)
    _, places, among_judged = np.intersect1d(training.row, rows, assume_unique=True, return_indices=True)
    residuals = scale.codes(training.values[places])[:, 1] - medians[among_judged]
    tree_view, parts = views.for_trees(training.plain.take(places)), part_of(training.keys[places])
    spread = fit_spread(tree_view, medians[among_judged], residuals, parts, seed * FOLDS + fold)
    judged = load_part(store, fold, training=False)
    spreads = spread.of(views.for_trees(judged.plain), medians[np.isin(rows, judged.row)], scale)
    store.work.write_arrays(task.name, {**flatten(spread, "spread"), "spreads": spreads})


def _assemble(store: Store, fits: _Fits) -> Regressor:
    """The learners that have weight in the blend, with the part of the report that follows from it."""
    blended, plan = store.work.read_arrays(f"{fits.blend_step}/0"), load_fold_plan(store)
    blend, found = unflatten(Blend, blended, "blend"), unflatten(Evidence, blended, "evidence")
    weights, folds, credits = dict(zip(fits.tasks, blend.weights.tolist())), {}, []
    for fold in fits.folds:
        models = {
            kind: unflatten(MODELS[kind], store.work.read_arrays(f"{by_fold[fold]}-model"), "model")
            for kind, by_fold in fits.tasks.items()
            if weights[kind] and kind != GIVEN
        }
        folds[fold] = FoldRegressor(preprocessor := load_preprocessor(store, fold), models, None)
        for kind, model in models.items():
            credits.append(
                Credit(preprocessor, model, unchanged if kind == LOCAL else KINDS[kind].credit, weights[kind])
            )
    by_column, date_parts = importance_of(load_table(store), credits)
    report = LearnerReport(
        beats_chance=bool(found.beats_chance),
        enough_rows=bool(found.enough_rows),
        loss_left=1.0,
        balanced_loss_left=1.0,
        used_copies=plan.split_copies,
        more_rows_help=None,
        sampled_rows=0,
        weights={} if GIVEN in weights else weights,
        importance={} if GIVEN in weights else by_column,
        date_parts=date_parts,
    )
    return Regressor(report, list(fits.tasks), load_scale(store), blend, folds, plan)


def _save(task: Task, group: str, fits: _Fits, notes: _Notes) -> None:
    store, regressor = task.store, _assemble(task.store, fits)
    fitted = list(store.work.read_step(_SPREAD, len(fits.folds)))
    for fold, arrays in zip(fits.folds, fitted):
        regressor.folds[fold] = regressor.folds[fold]._replace(spread=unflatten(Spread, arrays, "spread"))
    zoned_by = notes.piloted.cut_by if notes.piloted and regressor.report.weights[LOCAL] else []
    report = replace(
        regressor.report, sampled_rows=notes.sampled_rows, counted_columns=notes.counted_columns, zoned_by=zoned_by
    )
    if report.beats_chance:
        least = least_for_suspects(regressor.scale, _medians(store, fits), load_answers(store, fits.folds)[1])
        regressor = replace(regressor, least_for_suspects=least)
        left = _band_loss_left(store, fits, np.hstack([arrays["spreads"] for arrays in fitted]))
        helps = notes.piloted.more_rows_help if notes.piloted and zoned_by else _more_rows_help(store, fits, notes)
        report = replace(report, loss_left=left, balanced_loss_left=left, more_rows_help=helps)
    save_regressor(store, group, replace(regressor, report=report))


def _band_loss_left(store: Store, fits: _Fits, spreads: np.ndarray) -> float:
    """The log loss on the bands, as a share of that of their shares. MRCA's counts are compared with it."""
    target, medians = load_target(store), _medians(store, fits)
    bands = target.bands_of(load_answers(store, fits.folds)[1])
    p = band_probabilities(target, load_scale(store), medians, spreads)[np.arange(len(bands)), bands]
    return min(float(np.log(p).sum() / np.log(target.shares[bands]).sum(initial=-1e-9)), 1.0)


def _more_rows_help(store: Store, fits: _Fits, notes: _Notes) -> bool | None:
    if notes.curve is None:
        return None
    (kind, folds), scale = notes.curve, load_scale(store)
    values = scale.linear(load_answers(store, folds)[1])
    quarter, whole = (
        (scale.linear(_predicted(store, tasks)) - values) ** 2
        for tasks in ([f"{_QUARTER}/{k}" for k in range(len(folds))], [fits.tasks[kind][fold] for fold in folds])
    )
    answer = more_rows_help(gain_over(quarter, whole, np.ones(len(values))), float(values.var()))
    # That the sample is too small says nothing of the whole table.
    return None if answer and notes.is_long else answer

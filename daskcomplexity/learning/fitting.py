"""Fit the learner on Dask: a task for each fold and kind, local models where they pay, and then the blend."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from . import evidence
from .as_given import fit_as_given, has_many_corrections, weights_as_given
from .blend import Blend, fit_blend, no_blend
from .curve import beats_a_quarter, fit_quarter
from .encoding import ENCODE, encode_fold, fit_kind, load_classes, load_judged, load_preprocessor
from .folds import FOLDS
from .importance import importance
from .kinds import MODELS, SPARSE, SPARSE_ALL_ROWS, kinds_for
from .learner import FoldLearner, Learner, save_learner
from .level_totals import LEVELS, columns_to_count, count_levels
from .levels import FEW_LEVELS
from .local_models import LOCAL
from .moving import RowSupply
from .packing import flatten, unflatten
from .pilot import Piloted, pilot, try_zones
from .planning import load_fold_plan
from .report import LearnerReport, load_report
from .sample import draw_sample, sample_size
from .sparse_all_rows import FIT_SHARDS, count_shards, fit_on_all_rows, rows_in_shards
from .zone_fitting import JOIN, fit_zones

_FIT, _AS_GIVEN, _BLEND, _REBLEND, _QUARTER, _SAVE = (
    f"learning.{name}" for name in ("fit", "as_given", "blend", "reblend", "quarter", "save")
)
# The weights from before the reviews are used only if they keep this share of the gain in log-likelihood.
_LEAST_KEPT = 0.9
# With too few rows no gain is significant. A gain in log-likelihood of this much still makes the learners a better
# guess than the classes' shares.
_LEAST_GAIN_ON_FEW_ROWS = 1.5
_ROWS_FOR_A_CURVE = 6_000
# A table that is this many times the size of the sample has its levels counted, or is tried with local models.
COUNTED_FROM, LONG_FROM = 1.5, 2.5
_MOST_SHARDS_FOR_A_CURVE = 12
_FEW_ROWS_PER_LEVEL, _NEARLY_PERFECT = 5, 0.1

_Tasks = dict[str, dict[int, str]]
"""For each kind of learner and each fold, the task that fitted it."""


class _Blended(NamedTuple):
    leading: str | None
    """The kind with the most weight, if the blend beats chance."""
    importance: dict[str, float]


class _Curve(NamedTuple):
    """The tasks that fitted the leading learner on these folds, with all rows and with a quarter."""

    folds: list[int]
    whole: list[str]
    quarter: list[str]


class _Fitted(NamedTuple):
    tasks: _Tasks
    blend_step: str
    sampled_rows: int
    is_long: bool
    counted_columns: list[str]
    sample_curve: _Curve | None
    levels_curve: _Curve | None
    piloted: Piloted | None


def fit_learner(executor: Executor, run: Run) -> LearnerReport:
    """Fit the learner and keep it in the store."""
    with executor.stage("learning"), executor.working():
        executor.step(run.store, _SAVE, _save, [(_run_steps(executor, run),)])
    return load_report(run.store)


def _run_steps(executor: Executor, run: Run) -> _Fitted:
    store, table, target = run.store, load_table(run.store), load_target(run.store)
    length = target.labelled / sample_size(table, len(target.classes))
    is_long = length >= LONG_FROM
    to_count = columns_to_count(table, target) if length >= COUNTED_FROM else []
    executor.outcomes(draw_sample(executor, run))
    plan = load_fold_plan(store)
    counting = [count_levels(executor, run, LEVELS, RowSupply.of(plan))] if to_count else []
    sizes = executor.step(store, ENCODE, encode_fold, [(run, fold, bool(to_count)) for fold in range(FOLDS)], counting)
    learnable = [fold for fold in range(FOLDS) if sizes[fold].training_rows]
    judged = [fold for fold in learnable if sizes[fold].judged_rows]
    sampled_rows = max(size.training_rows for size in sizes)

    kinds = kinds_for(table, target) if judged else []
    jobs = [(kind, fold) for kind in kinds for fold in learnable]
    fitted = executor.submit(store, _FIT, fit_kind, [(run.settings.random_state, *job) for job in jobs])
    tasks = {kind: {fold: f"{_FIT}/{jobs.index((kind, fold))}" for fold in learnable} for kind in kinds}
    if shards := count_shards(store) if SPARSE in kinds else 0:
        fitted = fit_on_all_rows(executor, run, tasks[SPARSE], fitted)
        tasks[SPARSE_ALL_ROWS] = {fold: f"{FIT_SHARDS}/{number}" for number, fold in enumerate(learnable)}
    fits, as_given = [fitted], {}
    if kinds and not shards and has_many_corrections(store):
        pairs = [(kind, fold) for kind in kinds for fold in judged]
        fits.append(executor.submit(store, _AS_GIVEN, fit_as_given, [(run, *pair) for pair in pairs]))
        as_given = {fold: [f"{_AS_GIVEN}/{pairs.index((kind, fold))}" for kind in kinds] for fold in judged}
    [blended] = executor.step(store, _BLEND, _blend, [(run, tasks, judged, as_given)], after=fits)

    # A learning curve takes only as many folds as it needs for _ROWS_FOR_A_CURVE test rows.
    folds = judged[: 1 + np.searchsorted(np.cumsum([sizes[fold].judged_rows for fold in judged]), _ROWS_FOR_A_CURVE)]
    refitted = []

    def start_curve(step: str, kind: str, whole_sample: bool) -> _Curve:
        quarters = [(run, kind, fold, bool(to_count), whole_sample) for fold in folds]
        refitted.append(executor.submit(store, step, fit_quarter, quarters))
        return _Curve(folds, [tasks[kind][fold] for fold in folds], [f"{step}/{task}" for task in range(len(folds))])

    sample_curve = levels_curve = None
    if blended.leading == SPARSE_ALL_ROWS:
        # The sample stands for the quarter, unless it is far less than that.
        if shards <= _MOST_SHARDS_FOR_A_CURVE:
            sample_curve = _Curve(folds, *([tasks[kind][fold] for fold in folds] for kind in (SPARSE_ALL_ROWS, SPARSE)))
    elif blended.leading:
        sample_curve = start_curve(_QUARTER, blended.leading, whole_sample=False)
        if is_long and to_count:
            levels_curve = start_curve(f"{_QUARTER}.levels", blended.leading, whole_sample=True)

    piloted = None
    if is_long and "boosted" in kinds and not plan.split_copies:
        load = partial(_assemble, tasks=tasks, blend_step=_BLEND)
        piloted = pilot(executor, store, blended.importance, partial(try_zones, load), judged[0], sampled_rows)
    if piloted:
        joined = fit_zones(executor, run, piloted.zones, learnable, target.labelled, sampled_rows)
        tasks = {**tasks, LOCAL: {fold: f"{JOIN}/{number}" for number, fold in enumerate(learnable)}}
        executor.step(store, _REBLEND, _blend, [(run, tasks, judged, {})], after=[joined])
    for step in refitted:
        executor.outcomes(step)
    counted = [table.nominal[column]["name"] for column in to_count]
    blend_step = _REBLEND if piloted else _BLEND
    return _Fitted(tasks, blend_step, sampled_rows, is_long, counted, sample_curve, levels_curve, piloted)


def _blend(task: Task, run: Run, tasks: _Tasks, judged: list[int], as_given: dict[int, list[str]]) -> _Blended:
    """`as_given` may name, for each fold, the tasks that fitted the same kinds to the labels before their reviews."""
    store, kinds = task.store, list(tasks)
    blend, found = no_blend(len(kinds)), evidence.Evidence(0.0, False, 1.0, 1.0)
    if judged:
        folds, classes = zip(*(load_judged(store, fold, [tasks[kind][fold] for kind in kinds]) for fold in judged))
        fitted = fit_blend(folds)
        found = evidence.weigh(fitted, folds, np.concatenate(classes))
        if as_given:
            cautious = fit_blend(folds, weights_as_given(run, as_given))
            # Labels that were mostly wrong say nothing about the learners.
            if (weighed := evidence.weigh(cautious, folds, np.concatenate(classes))).gain > _LEAST_KEPT * found.gain:
                fitted, found = cautious, weighed
        needed = evidence.BEYOND_LUCK if found.enough_rows else _LEAST_GAIN_ON_FEW_ROWS
        if found.gain > needed and fitted.weights[:-1].any():
            blend = fitted
        else:
            found = evidence.Evidence(0.0, found.enough_rows, 1.0, 1.0)
    store.work.write_arrays(task.name, {**flatten(blend, "blend"), **flatten(found, "evidence")})
    leading = kinds[np.argmax(blend.weights[:-1])] if found.gain > evidence.BEYOND_LUCK else None
    return _Blended(leading, _assemble(store, tasks, task.name.rpartition("/")[0]).report.importance)


def _assemble(store: Store, tasks: _Tasks, blend_step: str) -> Learner:
    """The learners that have weight in a blend, with the part of the report that follows from that blend."""
    plan, blended = load_fold_plan(store), store.work.read_arrays(f"{blend_step}/0")
    blend, found = unflatten(Blend, blended, "blend"), unflatten(evidence.Evidence, blended, "evidence")
    weights = dict(zip(tasks, blend.weights.tolist()))
    folds = []
    for fold in range(plan.count):
        models = {
            kind: unflatten(MODELS[kind], store.work.read_arrays(f"{by_fold[fold]}-model"), "model")
            for kind, by_fold in tasks.items()
            if fold in by_fold and weights[kind]
        }
        folds.append(FoldLearner(load_classes(store, fold), load_preprocessor(store, fold) if models else None, models))
    by_column, date_parts = importance(load_table(store), folds, weights)
    report = LearnerReport(
        beats_chance=bool(found.gain > evidence.BEYOND_LUCK),
        enough_rows=bool(found.enough_rows),
        loss_left=float(found.loss_left),
        balanced_loss_left=float(found.balanced_loss_left),
        used_copies=plan.split_copies,
        more_rows_help=None,
        sampled_rows=0,
        weights=weights,
        importance=by_column,
        date_parts=date_parts,
    )
    used = Blend(blend.weights[np.append(blend.weights[:-1] > 0, True)], blend.label_noise)
    return Learner(report, folds, used, plan, len(load_target(store).classes))


def _more_rows_help(store: Store, fitted: _Fitted, report: LearnerReport) -> bool | None:
    """Whether rows beyond those of the table would help. None means that the table cannot tell."""
    answer = beats_a_quarter(store, *fitted.sample_curve) if fitted.sample_curve else None
    if fitted.piloted and report.zoned_by:
        answer = fitted.piloted.more_rows_help
    elif fitted.is_long and answer and _rows_learned(store, fitted, report) < load_target(store).labelled / 2:
        # That the sample is too small says nothing of the whole table.
        answer = None
    answers = [answer, beats_a_quarter(store, *fitted.levels_curve)] if fitted.levels_curve else [answer]
    if True in answers:
        return True
    return None if None in answers or _has_thin_levels(store, report) else False


def _rows_learned(store: Store, fitted: _Fitted, report: LearnerReport) -> int:
    if report.weights.get(SPARSE_ALL_ROWS):
        return rows_in_shards(store) * (FOLDS - 1) // FOLDS
    return fitted.sampled_rows


def _has_thin_levels(store: Store, report: LearnerReport) -> bool:
    """Whether a column has so few rows for each level that it could hold a signal which does not show yet."""
    levels = max((column["levels"] for column in load_table(store).nominal), default=0)
    thin = levels > FEW_LEVELS and load_target(store).labelled < _FEW_ROWS_PER_LEVEL * levels
    return thin and report.loss_left > _NEARLY_PERFECT


def _save(task: Task, fitted: _Fitted) -> None:
    learner = _assemble(task.store, fitted.tasks, fitted.blend_step)
    zoned_by = fitted.piloted.cut_by if fitted.piloted and learner.report.weights[LOCAL] else []
    rows = _rows_learned(task.store, fitted, learner.report)
    report = replace(learner.report, sampled_rows=rows, counted_columns=fitted.counted_columns, zoned_by=zoned_by)
    report = replace(report, more_rows_help=_more_rows_help(task.store, fitted, report))
    save_learner(task.store, replace(learner, report=report))

"""Fit the learner of sets on Dask: a task for each fold, kind and span of labels, and then the blend."""

from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Step, Task
from ...storage import ranks
from ...storage.label_sets import packed, unpacked
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import load_target
from ..columns import fit_columns
from ..encoding import Prepared
from ..evidence import independence_weights
from ..folds import FOLDS, SAMPLE, class_rates, part_of
from ..importance import Credit, importance_of
from ..learner import Preprocessor, batches
from ..packing import flatten, unflatten
from ..planning import load_fold_plan
from ..report import LearnerReport, load_report
from ..sample import draw_sample, load_fold, load_rates, sampled_nonzeros, sampled_rows
from ..views import fit_views
from ..votes import Training
from .blend import JudgedSets, SetBlend, SetEvidence, fit_set_blend, no_set_blend, weigh_sets
from .learner import SetFold, SetLearner, log_ratios, save_set_learner
from .models import SET_KINDS, SetTraining, set_kinds_for
from .sample import gather_sets, level_codes, sampled_sets

_SETS, _ENCODE, _FIT, _SAVE = (f"learning.{name}" for name in ("sets", "encode", "fit", "save"))
_MOST_JUDGED_CELLS, _FEWEST_JUDGED_ROWS = 1_000_000, 4_000


class _Job(NamedTuple):
    kind: str
    fold: int
    start: int
    stop: int


class Fitted(NamedTuple):
    jobs: list[_Job]
    sampled_rows: int

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(job.kind for job in self.jobs))

    @property
    def folds(self) -> list[int]:
        """Those whose training rows had something to learn from."""
        return sorted({job.fold for job in self.jobs})


def fit_set_learner(executor: Executor, run: Run) -> LearnerReport:
    """Fit the learner and keep it in the store."""
    with executor.stage("learning"), executor.working():
        fitted, step = fit_models(executor, run)
        executor.step(run.store, _SAVE, _save, [(fitted,)], after=[step])
    return load_report(run.store)


def fit_models(executor: Executor, run: Run) -> tuple[Fitted, Step[None]]:
    """Start the fits. Once the step is done, `blend_of` can judge them."""
    store, target = run.store, load_target(run.store)
    gathered = gather_sets(executor, store, _SETS, sampled_rows, draw_sample(executor, run))
    sizes = executor.step(store, _ENCODE, _encode, [(run, fold) for fold in range(FOLDS)], [gathered])
    jobs = [
        _Job(kind, fold, *span)
        for kind in set_kinds_for(load_table(store), target)
        for fold in np.flatnonzero(sizes).tolist()
        for span in SET_KINDS[kind].spans(len(target.labels))
    ]
    step = executor.submit(store, _FIT, _fit, [(run.settings.random_state, job) for job in jobs])
    return Fitted(jobs, max(sizes)), step


def _encode(task: Task, run: Run, fold: int) -> int:
    """Returns the number of training rows, or 0 if they all have the same set."""
    store, table, target = task.store, load_table(task.store), load_target(task.store)
    rows, keys = load_fold(run, fold, training=True)
    members = sampled_sets(store, _SETS, rows.row)
    if (members == members[:1]).all():
        return 0
    columns, plain = fit_columns(table, rows._replace(label=level_codes(table, members)), part_of(keys))
    views = fit_views(plain, rows.label, columns.indicator_columns)

    judged, judged_keys = load_fold(run, fold, training=False)
    most = max(_MOST_JUDGED_CELLS // len(target.labels), _FEWEST_JUDGED_ROWS)
    rates = np.minimum(load_rates(store).judged_rates, class_rates(np.array(target.class_rows), most))
    kept = ranks.rank(judged.row, run.settings.random_state, SAMPLE) < rates[judged.label]
    judged, judged_keys = judged.take(kept), judged_keys[kept]
    judged_members = sampled_sets(store, _SETS, judged.row)
    worth = independence_weights(judged_keys, judged.label) if kept.any() else np.empty(0)

    plain = plain._replace(nonzeros=sampled_nonzeros(store, rows.row))
    judged_plain = columns.plain(judged)._replace(nonzeros=sampled_nonzeros(store, judged.row))
    prepared = flatten(Prepared(views, plain, rows.label, keys, judged_plain), "prepared")
    store.work.write_arrays(f"{task.name}-prepared", prepared | {"sets": packed(members)})
    arrays = flatten(JudgedSets(judged.row, judged_members, worth, 1 / rates[judged.label]), "judged")
    store.work.write_arrays(task.name, arrays | flatten(Preprocessor(columns, views), "preprocessor"))
    return len(keys)


def _fit(task: Task, seed: int, job: _Job) -> None:
    """Fit one model, and let it predict its fold's judged rows."""
    kind, arrays = SET_KINDS[job.kind], task.store.work.read_arrays(f"{_ENCODE}/{job.fold}-prepared")
    views, plain, strata, keys, judged = unflatten(Prepared, arrays, "prepared")
    labels = len(load_target(task.store).labels)
    rows = Training(kind.view(views, plain), strata, part_of(keys), seed * FOLDS + job.fold)
    model = kind.fit(SetTraining(rows, unpacked(arrays["sets"], labels)[:, job.start : job.stop], labels))
    parts = batches(np.arange(len(judged.values)), judged.values.shape[1] + labels)
    ratios = [log_ratios(job.kind, [model], views, judged.take(part)) for part in parts]
    task.store.work.write_arrays(f"{task.name}-model", flatten(model, "model"))
    task.store.work.write_arrays(task.name, {"ratios": np.vstack([np.empty((0, job.stop - job.start), "f4"), *ratios])})


def _written(store: Store, jobs: list[_Job], kind: str, fold: int, suffix: str = "") -> list[dict[str, np.ndarray]]:
    """What the tasks of one kind and fold have written, in the order of their labels."""
    return [store.work.read_arrays(f"{_FIT}/{k}{suffix}") for k, job in enumerate(jobs) if job[:2] == (kind, fold)]


def load_judged(store: Store, folds: list[int]) -> JudgedSets:
    none = JudgedSets(np.empty(0, np.int64), np.empty((0, len(load_target(store).labels)), bool), *np.empty((2, 0)))
    parts = [unflatten(JudgedSets, store.work.read_arrays(f"{_ENCODE}/{fold}"), "judged") for fold in folds]
    return JudgedSets(*map(np.concatenate, zip(none, *parts)))


def blend_of(store: Store, fitted: Fitted) -> tuple[SetBlend, SetEvidence, np.ndarray]:
    """Also returns each label's gain in log-likelihood."""
    shares, judged = load_target(store).label_shares, load_judged(store, fitted.folds)
    nothing = no_set_blend(len(fitted.kinds), shares)
    if not len(judged.row):
        return nothing, SetEvidence(False, [], False, 1.0, 1.0), np.zeros(len(shares))

    def ratios_of(kind: str) -> np.ndarray:
        return np.block([[part["ratios"] for part in _written(store, fitted.jobs, kind, k)] for k in fitted.folds])

    ratios = np.array([ratios_of(kind) for kind in fitted.kinds])
    blend, gains = fit_set_blend(ratios, judged, shares)
    evidence = weigh_sets(blend.p(ratios, len(judged.row)), gains, judged)
    return blend if evidence.beats_chance else nothing, evidence, gains


def _save(task: Task, fitted: Fitted) -> None:
    store, plan, jobs, kinds = task.store, load_fold_plan(task.store), fitted.jobs, fitted.kinds
    blend, evidence, _ = blend_of(store, fitted)
    is_used = np.count_nonzero(blend.weights, axis=1) > 0
    weights = dict(zip(kinds, blend.weights.clip(0).mean(axis=1, dtype=float).tolist()))
    folds, credits = {}, []
    for fold in fitted.folds if is_used.any() else ():
        preprocessor = unflatten(Preprocessor, store.work.read_arrays(f"{_ENCODE}/{fold}"), "preprocessor")
        models = {
            kind: [
                unflatten(SET_KINDS[kind].model, found, "model")
                for found in _written(store, jobs, kind, fold, "-model")
            ]
            for kind, used in zip(kinds, is_used)
            if used
        }
        folds[fold] = SetFold(preprocessor, models)
        credits += [
            Credit(preprocessor, model, SET_KINDS[kind].credit, weights[kind] / len(of_kind))
            for kind, of_kind in models.items()
            for model in of_kind
        ]
    by_column, date_parts = importance_of(load_table(store), credits)
    report = LearnerReport(
        **evidence._asdict(),
        used_copies=plan.split_copies,
        more_rows_help=None,
        sampled_rows=fitted.sampled_rows,
        weights=weights,
        importance=by_column,
        date_parts=date_parts,
    )
    blend = blend._replace(weights=blend.weights[is_used])
    save_set_learner(store, SetLearner(folds, blend, load_target(store).label_shares, plan), report)

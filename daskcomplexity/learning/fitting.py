"""Fit the learner on Dask: a sample, each fold's encoding, a task for each fold and kind, and then their blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from . import evidence
from .blend import Blend, Judged, fit_blend, gather, no_blend
from .columns import Plain, fit_columns
from .folds import FOLDS, part_of
from .importance import importance
from .kinds import KINDS, kinds_for
from .learner import Classes, Encoding, FoldLearner, Learner, batches, save_learner
from .packing import flatten, unflatten
from .planning import load_fold_plan
from .report import LearnerReport, load_report
from .sample import draw_sample, load_fold, load_rates
from .views import fit_views
from .votes import Training, Votes

_ENCODE, _FIT, _BLEND, _QUARTER, _SAVE = (f"learning.{name}" for name in ("encode", "fit", "blend", "quarter", "save"))
# With too few rows no gain is significant. A gain in log-likelihood of this much still makes the learners a better
# guess than the classes' shares.
_LEAST_GAIN_ON_FEW_ROWS = 1.5
_ROWS_FOR_A_CURVE = 6_000


class _Encoded(NamedTuple):
    """Some of a fold's sampled rows, with labels as its learners number them."""

    plain: Plain
    labels: np.ndarray
    keys: np.ndarray


class _Sizes(NamedTuple):
    training_rows: int
    judged_rows: int


def fit_learner(executor: Executor, run: Run) -> LearnerReport:
    """Fit the learner and keep it in the store."""
    with executor.stage("learning"), executor.working():
        _run_steps(executor, run)
    return load_report(run.store)


def _run_steps(executor: Executor, run: Run) -> None:
    store, kinds = run.store, kinds_for(load_table(run.store), load_target(run.store))
    sample = draw_sample(executor, run)
    sizes = executor.step(store, _ENCODE, _encode, [(run, fold) for fold in range(FOLDS)], after=[sample])
    learnable = [fold for fold in range(FOLDS) if sizes[fold].training_rows]
    judged = [fold for fold in learnable if sizes[fold].judged_rows]
    jobs = [(kind, fold) for kind in kinds for fold in learnable] if judged else []
    fitted = executor.submit(store, _FIT, _fit, [(run, kind, fold, False) for kind, fold in jobs])
    [leading] = executor.step(store, _BLEND, _blend, [(jobs, judged)], after=[fitted])
    # The learning curve takes only as many folds as it needs for _ROWS_FOR_A_CURVE test rows.
    curve = judged[: 1 + np.searchsorted(np.cumsum([sizes[fold].judged_rows for fold in judged]), _ROWS_FOR_A_CURVE)]
    quarters = [(leading, fold) for fold in curve if leading]
    refitted = executor.submit(store, _QUARTER, _fit, [(run, kind, fold, True) for kind, fold in quarters])
    sampled_rows = max(size.training_rows for size in sizes)
    executor.step(store, _SAVE, _save, [(run, jobs, quarters, sampled_rows)], after=[refitted])


def _encode(task: Task, run: Run, fold: int) -> _Sizes:
    """Both sizes are 0 where the training rows hold fewer than two classes."""
    rows, keys = load_fold(run, fold, training=True)
    in_table, sampled = load_rates(task.store).training_rows[fold], np.unique(rows.label)
    known = sampled[np.argsort(-in_table[sampled], kind="stable")]
    classes = Classes(known, in_table[known] / max(in_table[known].sum(), 1))
    arrays = flatten(classes, "classes")
    if len(known) < 2:
        task.store.work.write_arrays(task.name, arrays)
        return _Sizes(0, 0)
    labels = classes.number(rows.label)
    columns, plain = fit_columns(load_table(task.store), rows._replace(label=labels), part_of(keys))
    arrays |= flatten(Encoding(columns, fit_views(plain, labels, columns.indicator_columns)), "encoding")
    task.store.work.write_arrays(f"{task.name}-training", flatten(_Encoded(plain, labels, keys), "rows"))

    rows, keys = load_fold(run, fold, training=False)
    judged_labels = classes.number(rows.label)
    learned = judged_labels >= 0
    judged = _Encoded(columns.plain(rows.take(learned)), judged_labels[learned], keys[learned])
    task.store.work.write_arrays(f"{task.name}-judged", flatten(judged.plain, "plain"))
    task.store.work.write_arrays(task.name, {**arrays, "labels": judged.labels, "keys": judged.keys})
    return _Sizes(len(labels), len(judged.labels))


def _fit(task: Task, run: Run, name: str, fold: int, quarter: bool) -> None:
    """Fit one learner, and let it vote on its fold's judged rows."""
    work, kind = task.store.work, KINDS[name]
    views = unflatten(Encoding, work.read_arrays(f"{_ENCODE}/{fold}"), "encoding").views
    plain, labels, keys = unflatten(_Encoded, work.read_arrays(f"{_ENCODE}/{fold}-training"), "rows")
    if quarter:
        kept = (keys >> np.uint64(48)) % np.uint64(4) == 0
        kept[np.unique(labels, return_index=True)[1]] = True
        plain, labels, keys = plain.take(kept), labels[kept], keys[kept]
    model = kind.fit(Training(kind.view(views, plain), labels, part_of(keys), run.settings.random_state * FOLDS + fold))
    judged = unflatten(Plain, work.read_arrays(f"{_ENCODE}/{fold}-judged"), "plain")
    rows = np.arange(len(judged.values))
    parts = [
        model.vote(kind.view(views, judged.take(batch))) for batch in batches(rows, judged.values.shape[1]) or [rows]
    ]
    work.write_arrays(f"{task.name}-model", flatten(model, "model"))
    work.write_arrays(task.name, {**flatten(Votes(*map(np.concatenate, zip(*parts))), "votes"), "seen": model.shares})


def _judged(store: Store, fold: int, tasks: Sequence[str]) -> tuple[Judged, np.ndarray]:
    """The fold's judged rows with the votes of those tasks, and each row's class as the table numbers it."""
    encoded, fitted = store.work.read_arrays(f"{_ENCODE}/{fold}"), [store.work.read_arrays(task) for task in tasks]
    classes, labels = unflatten(Classes, encoded, "classes"), encoded["labels"]
    candidates = gather(
        [unflatten(Votes, arrays, "votes") for arrays in fitted], [arrays["seen"] for arrays in fitted], classes.shares
    )
    rates, worth = load_rates(store).judged_rates[classes.known], evidence.independence_weights(encoded["keys"], labels)
    return Judged(candidates, labels, classes.shares, rates, worth), classes.known[labels]


def _blend(task: Task, jobs: list[tuple[str, int]], judged: list[int]) -> str | None:
    """Returns the kind with the most weight, if the blend beats chance."""
    kinds = list(dict.fromkeys(kind for kind, _ in jobs))
    blend, found = no_blend(len(kinds)), evidence.Evidence(0.0, False, 1.0, 1.0)
    if judged:
        tasks = {fold: [f"{_FIT}/{jobs.index((kind, fold))}" for kind in kinds] for fold in judged}
        folds, classes = zip(*(_judged(task.store, fold, names) for fold, names in tasks.items()))
        fitted = fit_blend(folds)
        found = evidence.weigh(fitted, folds, np.concatenate(classes))
        if (
            found.gain > (evidence.BEYOND_LUCK if found.enough_rows else _LEAST_GAIN_ON_FEW_ROWS)
            and fitted.weights[:-1].any()
        ):
            blend = fitted
        else:
            found = evidence.Evidence(0.0, found.enough_rows, 1.0, 1.0)
    arrays = {**flatten(blend, "blend"), **flatten(found, "evidence")}
    task.store.work.write_arrays(task.name, arrays)
    return kinds[np.argmax(blend.weights[:-1])] if found.gain > evidence.BEYOND_LUCK else None


def _more_rows_help(store: Store, jobs: list[tuple[str, int]], quarters: list[tuple[str, int]]) -> bool | None:
    if not quarters:
        return None
    whole = [_judged(store, job[1], [f"{_FIT}/{jobs.index(job)}"])[0] for job in quarters]
    quarter = [_judged(store, job[1], [f"{_QUARTER}/{number}"])[0] for number, job in enumerate(quarters)]
    return evidence.does_better(fit_blend(whole), whole, fit_blend(quarter), quarter)


def _save(
    task: Task, run: Run, jobs: list[tuple[str, int]], quarters: list[tuple[str, int]], sampled_rows: int
) -> None:
    store, table, plan = task.store, load_table(task.store), load_fold_plan(task.store)
    blended = store.work.read_arrays(f"{_BLEND}/0")
    blend, found = unflatten(Blend, blended, "blend"), unflatten(evidence.Evidence, blended, "evidence")
    weights = dict(zip(dict.fromkeys(kind for kind, _ in jobs), blend.weights.tolist()))
    folds = []
    for fold in range(plan.count):
        encoded = store.work.read_arrays(f"{_ENCODE}/{fold}")
        models = {
            kind: unflatten(KINDS[kind].model, store.work.read_arrays(f"{_FIT}/{number}-model"), "model")
            for number, (kind, job_fold) in enumerate(jobs)
            if job_fold == fold and weights[kind]
        }
        encoding = unflatten(Encoding, encoded, "encoding") if models else None
        folds.append(FoldLearner(unflatten(Classes, encoded, "classes"), encoding, models))
    report = LearnerReport(
        bool(found.gain > evidence.BEYOND_LUCK),
        bool(found.enough_rows),
        float(found.loss_left),
        float(found.balanced_loss_left),
        plan.split_copies,
        _more_rows_help(store, jobs, quarters),
        None,
        sampled_rows,
        weights,
        *importance(table, folds, weights),
    )
    used = Blend(blend.weights[np.append(blend.weights[:-1] > 0, True)], blend.label_noise)
    save_learner(store, Learner(report, folds, used, plan, len(load_target(store).classes)))

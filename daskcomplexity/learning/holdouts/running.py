"""Run the holdouts on Dask: screen all on a small sample, and test the doubtful ones again on the whole sample."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...engine.executor import Executor
from ...engine.reduction import Arrays
from ...engine.run import Run
from ...engine.step import Step, Task
from ...storage.store import Store
from ...storage.table import Table, load_table
from ...storage.target import load_target
from ..folds import FOLDS, FoldPlan
from ..levels import CountedLevels
from ..votes import Votes
from .choice import LeakFinder, QuickModel
from .counted import count_for, encodings_for
from .figures import NOT_TESTED, Predicted
from .findings import Holdout, HoldoutFindings, skill
from .judging import Judgement, Trial, judge
from .leaks import leak_holdouts
from .preparing import Fit, Test, prepare, read_sample
from .probe import blanked, folded_into_a_week, probe
from .sample import HoldoutSample, draw
from .splits import (
    is_by_group,
)

# A quick model that learned from all rows, and so leads the small one by this much AUC, is tested on more later rows.
_TELLING_SURPLUS = 0.03


class Split(NamedTuple):
    """What the small model is given."""

    table: Table
    train: HoldoutSample
    together: np.ndarray
    test: HoldoutSample
    seed: int
    linear: bool
    counted: CountedLevels | None
    folds: np.ndarray

    @property
    def nonzeros(self) -> tuple[sparse.csr_array, sparse.csr_array] | None:
        return None if self.train.nonzeros is None else (self.train.nonzeros, self.test.nonzeros)


class Fitted(NamedTuple):
    """A holdout's fits. Each holds what `Scoring.fit` returned, and the positions of its `test` rows in the sample."""

    holdout: Holdout
    sample: HoldoutSample
    held_out: list[Arrays]
    mixed: list[Arrays]
    clusterings: list[np.ndarray]
    is_group: bool


class Scoring(NamedTuple):
    """All that differs between the kinds of target."""

    fit: Callable[[Split], Arrays]
    judge: Callable[[Store, Fitted, QuickModel], Judgement | None]
    leaks: LeakFinder


def _fit_classes(split: Split) -> Arrays:
    table, train, together, test, seed, linear, counted, folds = split
    return probe(table, train.rows, together, test.rows, seed, linear, counted, folds, split.nonzeros)._asdict()


def _judge_classes(store: Store, fitted: Fitted, model: QuickModel) -> Judgement | None:
    sample = fitted.sample
    held_out, mixed = (_predicted(parts, len(sample.keys)) for parts in (fitted.held_out, fitted.mixed))
    trial = Trial(held_out, mixed, sample.rows.label, sample.weights, fitted.clusterings)
    return judge(fitted.holdout, trial, model, load_target(store).baseline, fitted.is_group)


_CLASSES = Scoring(_fit_classes, _judge_classes, leak_holdouts)


def run_holdouts(
    executor: Executor, run: Run, plan: FoldPlan, model: QuickModel, scoring: Scoring = _CLASSES
) -> list[HoldoutFindings]:
    with executor.stage("holdouts"), executor.working():
        screened = _run_round(
            executor, run, "screen", plan, model, scoring, None, [draw(executor, run.store, plan, model.left_out)]
        )
        doubtful = _worth_confirming(screened, model)
        confirmed = _run_round(executor, run, "confirm", plan, model, scoring, doubtful, []) if doubtful else []
    found = {(test.holdout.kind, *test.holdout.columns): judged.findings for test, judged in screened + confirmed}
    return list(found.values())


def _worth_confirming(screened: list[tuple[Test, Judgement]], model: QuickModel) -> list[Holdout]:
    """Only the worst of each kind can reach the verdict. Later rows, where they are in doubt, speak for the order."""
    worst: dict[tuple[str, bool], Holdout] = {}
    for test, judged in sorted(screened, key=lambda pair: -pair[1].doubt):
        ahead = skill(model.figures) - skill(judged.findings["mixed"]) > _TELLING_SURPLUS
        unfair = test.holdout.kind == "later" and ahead and (model.counted_levels or model.is_local)
        if (judged.doubt or unfair) and not test.used_all_rows:
            worst.setdefault((test.holdout.kind, test.holdout.decides), test.holdout)
    if any(judged.doubt and test.holdout == worst.get(("later", True)) for test, judged in screened):
        worst.pop(("order", True), None)
    return list(worst.values())


def _run_round(
    executor: Executor,
    run: Run,
    name: str,
    plan: FoldPlan,
    model: QuickModel,
    scoring: Scoring,
    holdouts: list[Holdout] | None,
    after: list[Step[None]],
) -> list[tuple[Test, Judgement]]:
    store, step = run.store, f"holdouts.{name}"
    [prepared] = executor.step(store, f"{step}.splits", prepare, [(plan, model, scoring.leaks, holdouts)], after)
    counted = [
        count_for(executor, run, f"{step}.levels{number}", counting.plan(plan), counting.time)
        for number, counting in enumerate(prepared.countings)
    ]
    plans = [counting.plan(plan) for counting in prepared.countings]
    fits = [(step, number, fit, plans, plan.seed, model.is_linear, scoring) for number, fit in enumerate(prepared.fits)]
    fitted = executor.submit(store, f"{step}.fit", _fit, fits, after=counted)
    tests = [(step, number, test, model, scoring) for number, test in enumerate(prepared.tests)]
    judged = executor.step(store, f"{step}.judge", _judge, tests, after=[fitted])
    return [(test, judgement) for test, judgement in zip(prepared.tests, judged) if judgement]


def _fit(
    task: Task, step: str, number: int, fit: Fit, plans: list[FoldPlan], seed: int, linear: bool, scoring: Scoring
) -> None:
    table, sample = load_table(task.store), read_sample(task.store, step, fit.sample)
    rows = blanked(table, sample.rows, fit.without)
    if fit.folded_date is not None:
        rows = folded_into_a_week(table, rows, fit.folded_date)
    split = task.store.work.read_arrays(f"{step}.splits/0-split-{number}")
    train, test = (sample._replace(rows=rows).take(split[part]) for part in ("train", "test"))
    counted, folds = None, split["folds"]
    if fit.counting is not None:
        counted = encodings_for(
            task.store, f"{step}.levels{fit.counting}", plans[fit.counting], int(folds[split["test"][0]])
        )
    given = Split(table, train, split["together"], test, seed * FOLDS + number, linear, counted, folds[split["train"]])
    task.store.work.write_arrays(task.name, {"test": split["test"], **scoring.fit(given)})


def _judge(task: Task, step: str, number: int, test: Test, model: QuickModel, scoring: Scoring) -> Judgement | None:
    store, sample = task.store, read_sample(task.store, step, test.sample)
    if not test.mixed:
        return None
    held_out, mixed = (
        [store.work.read_arrays(f"{step}.fit/{k}") for k in fits] for fits in (test.held_out, test.mixed)
    )
    clusters = store.work.read_arrays(f"{step}.splits/0-clusters-{number}")["clusters"]
    clusterings = [clusters, np.unique(sample.keys, return_inverse=True)[1]]
    is_group = is_by_group(test.holdout, load_table(store))
    return scoring.judge(store, Fitted(test.holdout, sample, held_out, mixed, clusterings, is_group), model)


def _predicted(parts: list[Arrays], rows: int) -> Predicted:
    shape = rows, max(part["p"].shape[1] for part in parts)
    found = Predicted(Votes(np.full(shape, -1, np.int32), np.zeros(shape, np.float32)), np.full(rows, NOT_TESTED))
    for fold, part in enumerate(parts):
        test, listed = part["test"], part["p"].shape[1]
        found.votes.classes[test, :listed], found.votes.p[test, :listed], found.folds[test] = (
            part["classes"],
            part["p"],
            fold,
        )
    return found

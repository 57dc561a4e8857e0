"""Run the holdouts on Dask: screen all on a small sample, and test the doubtful ones again on the whole sample."""

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Step, Task
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import load_target
from ..folds import FOLDS, FoldPlan
from ..votes import Votes
from .choice import QuickModel
from .counted import count_for, encodings_for
from .figures import NOT_TESTED, Predicted
from .findings import Holdout, HoldoutFindings
from .judging import Judgement, Trial, judge
from .preparing import Fit, Test, prepare, read_sample
from .probe import blanked, folded_into_a_week, probe
from .sample import draw
from .splits import (
    is_by_group,
)

# A quick model that learned from all rows, and so leads the small one by this much AUC, is tested on more later rows.
_TELLING_SURPLUS = 0.03


def run_holdouts(executor: Executor, run: Run, plan: FoldPlan, model: QuickModel) -> list[HoldoutFindings]:
    with executor.stage("holdouts"), executor.working():
        screened = _run_round(executor, run, "screen", plan, model, None, [draw(executor, run.store, plan)])
        doubtful = _worth_confirming(screened, model)
        confirmed = _run_round(executor, run, "confirm", plan, model, doubtful, []) if doubtful else []
    found = {(test.holdout.kind, *test.holdout.columns): judged.findings for test, judged in screened + confirmed}
    return list(found.values())


def _worth_confirming(screened: list[tuple[Test, Judgement]], model: QuickModel) -> list[Holdout]:
    """Only the worst of each kind can reach the verdict. Later rows, where they are in doubt, speak for the order."""
    worst: dict[tuple[str, bool], Holdout] = {}
    for test, judged in sorted(screened, key=lambda pair: -pair[1].doubt):
        ahead = model.figures["auc"] - judged.findings["mixed"]["auc"] > _TELLING_SURPLUS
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
    holdouts: list[Holdout] | None,
    after: list[Step[None]],
) -> list[tuple[Test, Judgement]]:
    store, step = run.store, f"holdouts.{name}"
    [prepared] = executor.step(store, f"{step}.splits", prepare, [(plan, model, holdouts)], after)
    counted = [
        count_for(executor, run, f"{step}.levels{number}", counting.plan(plan), counting.time)
        for number, counting in enumerate(prepared.countings)
    ]
    plans = [counting.plan(plan) for counting in prepared.countings]
    fits = [(step, number, fit, plans, plan.seed, model.is_linear) for number, fit in enumerate(prepared.fits)]
    fitted = executor.submit(store, f"{step}.fit", _fit, fits, after=counted)
    tests = [(step, number, test, model) for number, test in enumerate(prepared.tests)]
    judged = executor.step(store, f"{step}.judge", _judge, tests, after=[fitted])
    return [(test, judgement) for test, judgement in zip(prepared.tests, judged) if judgement]


def _fit(task: Task, step: str, number: int, fit: Fit, plans: list[FoldPlan], seed: int, linear: bool) -> None:
    table = load_table(task.store)
    rows = blanked(table, read_sample(task.store, step, fit.sample).rows, fit.without)
    if fit.folded_date is not None:
        rows = folded_into_a_week(table, rows, fit.folded_date)
    split = task.store.work.read_arrays(f"{step}.splits/0-split-{number}")
    train, test = rows.take(split["train"]), rows.take(split["test"])
    counted, folds = None, split["folds"]
    if fit.counting is not None:
        counted = encodings_for(
            task.store, f"{step}.levels{fit.counting}", plans[fit.counting], int(folds[split["test"][0]])
        )
    votes = probe(table, train, split["together"], test, seed * FOLDS + number, linear, counted, folds[split["train"]])
    task.store.work.write_arrays(task.name, {"test": split["test"], **votes._asdict()})


def _judge(task: Task, step: str, number: int, test: Test, model: QuickModel) -> Judgement | None:
    store, sample = task.store, read_sample(task.store, step, test.sample)
    if not test.mixed:
        return None
    held_out, mixed = (_predicted(store, step, fits, len(sample.keys)) for fits in (test.held_out, test.mixed))
    clusters = store.work.read_arrays(f"{step}.splits/0-clusters-{number}")["clusters"]
    clusterings = [clusters, np.unique(sample.keys, return_inverse=True)[1]]
    trial = Trial(held_out, mixed, sample.rows.label, sample.weights, clusterings)
    return judge(test.holdout, trial, model, load_target(store).baseline, is_by_group(test.holdout, load_table(store)))


def _predicted(store: Store, step: str, fits: list[int], rows: int) -> Predicted:
    parts = [store.work.read_arrays(f"{step}.fit/{number}") for number in fits]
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

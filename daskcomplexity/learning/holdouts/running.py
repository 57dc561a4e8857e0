"""Run the holdouts on Dask: screen all on a small sample, and test the doubtful ones again on the whole sample."""

from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Step, Task
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import load_target
from ..folds import FOLDS, FoldPlan
from ..packing import flatten, unflatten
from ..votes import Votes
from .choice import QuickModel, choose_holdouts
from .counted import count_for, encodings_for
from .figures import NOT_TESTED, Predicted
from .findings import Holdout, HoldoutFindings
from .judging import Judgement, Trial, judge
from .probe import blanked, folded_into_a_week, probe
from .sample import Sample, draw, load_sample
from .splits import (
    Cut,
    Split,
    columns_left_out,
    cut_of,
    is_by_group,
    luck_clusters,
    mixed_cut,
    splits_of,
    thinned_in_runs,
    usable_rows,
)

_SCREENED_SHARE, _FEWEST_SCREENED_ROWS, MOST_SCREENED_ROWS = 0.3, 4_000, 15_000
# Mixed folds are thinned to a holdout's training size only where that is clearly smaller than theirs.
_THINNED_BELOW = 0.7
# A quick model that learned from all rows, and so leads the small one by this much AUC, is tested on more later rows.
_TELLING_SURPLUS = 0.03


class _Counting(NamedTuple):
    """A pass that counts the levels of all rows by fold: by spans of the column `time`, or else by the mixed folds."""

    time: str | None
    cuts: list[float]

    def plan(self, mixed: FoldPlan) -> FoldPlan:
        return mixed if self.time is None else FoldPlan(0, cuts=tuple(self.cuts), forward=True)


class _Fit(NamedTuple):
    """One task's work: a split of one of the round's samples, which are known by their numbers."""

    sample: int
    without: list[str]
    counting: int | None
    """The number of the round's counting pass that it takes its levels from."""
    folded_date: str | None
    """A date of which the model sees only the hour and the weekday."""


class _Test(NamedTuple):
    """A holdout, its sample, and the numbers of its fits and of those that it is compared with."""

    holdout: Holdout
    sample: int
    held_out: list[int]
    mixed: list[int]
    used_all_rows: bool


class _Round(NamedTuple):
    tests: list[_Test]
    fits: list[_Fit]
    countings: list[_Counting]


def run_holdouts(executor: Executor, run: Run, plan: FoldPlan, model: QuickModel) -> list[HoldoutFindings]:
    with executor.stage("holdouts"), executor.working():
        screened = _run_round(executor, run, "screen", plan, model, None, [draw(executor, run.store, plan)])
        doubtful = _worth_confirming(screened, model)
        confirmed = _run_round(executor, run, "confirm", plan, model, doubtful, []) if doubtful else []
    found = {(test.holdout.kind, *test.holdout.columns): judged.findings for test, judged in screened + confirmed}
    return list(found.values())


def _worth_confirming(screened: list[tuple[_Test, Judgement]], model: QuickModel) -> list[Holdout]:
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
) -> list[tuple[_Test, Judgement]]:
    store, step = run.store, f"holdouts.{name}"
    [prepared] = executor.step(store, f"{step}.splits", _prepare, [(plan, model, holdouts)], after)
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


def _prepare(task: Task, plan: FoldPlan, model: QuickModel, confirming: list[Holdout] | None) -> _Round:
    """Write each holdout's rows and splits. Holdouts that use the same rows share their mixed folds."""
    table, whole, work = load_table(task.store), load_sample(task.store), task.store.work
    prepared = _Round([], [], [])
    screened_rows = int(np.clip(_SCREENED_SHARE * len(whole.keys), _FEWEST_SCREENED_ROWS, MOST_SCREENED_ROWS))
    samples: dict[bytes, int] = {}
    mixed_fits: dict[tuple[int, bool, float, bool], list[int]] = {}

    def add_fits(
        sample: int,
        cut: Cut,
        splits: list[Split],
        without: list[str],
        counting: _Counting | None,
        folded_date: str | None = None,
    ) -> list[int]:
        first, pass_number = len(prepared.fits), len(prepared.countings) if counting else None
        prepared.countings.extend([counting] if counting else [])
        for split in splits:
            arrays = {
                **split._asdict(),
                "together": cut.together[split.train],
                "folds": cut.plan.fold_of(cut.keys).astype(np.int8),
            }
            work.write_arrays(f"{task.name}-split-{len(prepared.fits)}", arrays)
            prepared.fits.append(_Fit(sample, without, pass_number, folded_date))
        return list(range(first, len(prepared.fits)))

    for holdout in confirming or choose_holdouts(table, whole, plan, model):
        rows = usable_rows(holdout, table, whole)
        if not len(rows):
            continue
        cut = cut_of(holdout, table, whole.take(rows), plan)
        used_all_rows = bool(confirming) or len(rows) <= screened_rows
        if not used_all_rows:
            kept = thinned_in_runs(cut, whole.rows.label[rows], screened_rows, plan.seed)
            rows, cut = rows[kept], cut.take(kept)
        sample = _reweighted(whole, rows)
        if not (splits := splits_of(cut, sample)):
            continue
        if rows.tobytes() not in samples:
            work.write_arrays(f"{task.name}-sample-{len(samples)}", flatten(sample, "sample"))
        number = samples.setdefault(rows.tobytes(), len(samples))

        by_group, share = is_by_group(holdout, table), np.mean([len(split.train) for split in splits]) / len(rows)
        share = round(float(share), 1) if share < _THINNED_BELOW and holdout.kind != "without" else 1.0
        # Going forward, a group's earlier rows are left out of training, which counts by span cannot do.
        counts = bool(confirming) and holdout.kind == "later" and model.counted_levels and table.group is None
        if (comparison := (number, by_group, share, counts)) not in mixed_fits:
            mixing = sample._replace(keys=sample.copies) if by_group else sample
            mixed = mixed_cut(mixing, FoldPlan(plan.seed) if by_group else plan)
            mixed_fits[comparison] = add_fits(
                number, mixed, splits_of(mixed, mixing, max(share, 0.05)), [], _Counting(None, []) if counts else None
            )
        by_span = _Counting(holdout.columns[0], list(cut.plan.cuts or ())) if counts else None
        folded_date = holdout.columns[0] if holdout.kind == "later" and model.is_local else None
        held_out = add_fits(number, cut, splits, columns_left_out(holdout, table), by_span, folded_date)
        work.write_arrays(f"{task.name}-clusters-{len(prepared.tests)}", {"clusters": luck_clusters(cut)})
        prepared.tests.append(_Test(holdout, number, held_out, mixed_fits[comparison], used_all_rows))
    return prepared


def _reweighted(whole: Sample, rows: np.ndarray) -> Sample:
    """These rows, standing for as many rows of each class as the whole sample does."""
    sample = whole.take(rows)
    labels = sample.rows.label
    return sample._replace(weights=np.bincount(whole.rows.label, whole.weights)[labels] / np.bincount(labels)[labels])


def _read_sample(store: Store, step: str, number: int) -> Sample:
    return unflatten(Sample, store.work.read_arrays(f"{step}.splits/0-sample-{number}"), "sample")


def _fit(task: Task, step: str, number: int, fit: _Fit, plans: list[FoldPlan], seed: int, linear: bool) -> None:
    table = load_table(task.store)
    rows = blanked(table, _read_sample(task.store, step, fit.sample).rows, fit.without)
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


def _judge(task: Task, step: str, number: int, test: _Test, model: QuickModel) -> Judgement | None:
    store, sample = task.store, _read_sample(task.store, step, test.sample)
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

"""Turn holdouts into the fits that they need, and write each fit's rows to the working area."""

from typing import NamedTuple

import numpy as np

from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import load_table
from ..folds import FoldPlan
from ..packing import flatten, unflatten
from .choice import LeakFinder, QuickModel, choose_holdouts
from .findings import Holdout
from .sample import HoldoutSample, load_sample
from .splits import (
    Cut,
    HoldoutSplit,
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
_THINNED_BELOW, _LEAST_TRAINING_SHARE = 0.7, 0.05


class LevelCountingPass(NamedTuple):
    """A pass that counts the levels of all rows by fold: by spans of the column `time`, or else by the mixed folds."""

    time: str | None
    cuts: list[float]

    def plan(self, mixed: FoldPlan) -> FoldPlan:
        return mixed if self.time is None else FoldPlan(0, cuts=tuple(self.cuts), forward=True)


class Fit(NamedTuple):
    """One task's work: a split of one of the round's samples, which are known by their numbers."""

    sample: int
    without: list[str]
    counting: int | None
    """The number of the round's counting pass that it takes its levels from."""
    folded_date: str | None
    """A date of which the model sees only the hour and the weekday."""


class Test(NamedTuple):
    """A holdout, its sample, and the numbers of its fits and of those that it is compared with."""

    holdout: Holdout
    sample: int
    held_out: list[int]
    mixed: list[int]
    used_all_rows: bool


class Round(NamedTuple):
    tests: list[Test]
    fits: list[Fit]
    countings: list[LevelCountingPass]


class _Mixing(NamedTuple):
    """The mixed folds that a holdout is compared with. Holdouts that ask for the same share their fits."""

    sample: int
    splits_groups: bool
    training_share: float
    counts_levels: bool


def prepare(
    task: Task, plan: FoldPlan, model: QuickModel, leaks: LeakFinder, confirming: list[Holdout] | None
) -> Round:
    """Prepare the holdouts that are to be confirmed on the whole sample, or else the screen of all."""
    table, whole = load_table(task.store), load_sample(task.store)
    whole = whole if model.uses_nonzeros else whole._replace(nonzeros=None)
    screened_rows = int(np.clip(_SCREENED_SHARE * len(whole.keys), _FEWEST_SCREENED_ROWS, MOST_SCREENED_ROWS))
    writer = _Writer(task, plan)
    for holdout in confirming or choose_holdouts(table, whole, plan, model, leaks):
        if not len(rows := usable_rows(holdout, table, whole)):
            continue
        cut = cut_of(holdout, table, whole.take(rows), plan)
        used_all_rows = bool(confirming) or len(rows) <= screened_rows
        if not used_all_rows:
            kept = thinned_in_runs(cut, whole.rows.label[rows], screened_rows, plan.seed)
            rows, cut = rows[kept], cut.take(kept)
        sample = _reweighted(whole, rows)
        if not (splits := splits_of(cut, sample)):
            continue

        is_later, number = holdout.kind == "later", writer.add_sample(sample)
        # Going forward, a group's earlier rows are left out of training, which counts by span cannot do.
        counts = bool(confirming) and is_later and model.counted_levels and table.group is None
        mixing = _Mixing(number, is_by_group(holdout, table), _training_share(holdout, splits, len(rows)), counts)
        mixed = writer.add_mixed_fits(mixing, sample)
        by_span = (
            writer.add_counting(LevelCountingPass(holdout.columns[0], list(cut.plan.cuts or ()))) if counts else None
        )
        folded_date = holdout.columns[0] if is_later and model.is_local else None
        held_out = writer.add_fits(Fit(number, columns_left_out(holdout, table), by_span, folded_date), cut, splits)
        writer.add_test(Test(holdout, number, held_out, mixed, used_all_rows), cut)
    return writer.round


class _Writer:
    """Numbers the parts of a round as it writes them."""

    def __init__(self, task: Task, plan: FoldPlan) -> None:
        self.round = Round([], [], [])
        self._task, self._plan = task, plan
        self._samples: dict[bytes, int] = {}
        self._mixed_fits: dict[_Mixing, list[int]] = {}

    def add_sample(self, sample: HoldoutSample) -> int:
        if (rows := sample.rows.row.tobytes()) not in self._samples:
            self._samples[rows] = len(self._samples)
            self._write(f"sample-{self._samples[rows]}", flatten(sample, "sample"))
        return self._samples[rows]

    def add_counting(self, counting: LevelCountingPass) -> int:
        self.round.countings.append(counting)
        return len(self.round.countings) - 1

    def add_fits(self, fit: Fit, cut: Cut, splits: list[HoldoutSplit]) -> list[int]:
        first, folds = len(self.round.fits), cut.plan.fold_of(cut.keys).astype(np.int8)
        for number, split in enumerate(splits, first):
            self._write(f"split-{number}", {**split._asdict(), "together": cut.together[split.train], "folds": folds})
            self.round.fits.append(fit)
        return list(range(first, len(self.round.fits)))

    def add_mixed_fits(self, mixing: _Mixing, sample: HoldoutSample) -> list[int]:
        if mixing not in self._mixed_fits:
            plan = self._plan
            if mixing.splits_groups:
                sample, plan = sample._replace(keys=sample.copies), FoldPlan(plan.seed)
            cut = mixed_cut(sample, plan)
            fit = Fit(
                mixing.sample,
                [],
                self.add_counting(LevelCountingPass(None, [])) if mixing.counts_levels else None,
                None,
            )
            self._mixed_fits[mixing] = self.add_fits(fit, cut, splits_of(cut, sample, mixing.training_share))
        return self._mixed_fits[mixing]

    def add_test(self, test: Test, cut: Cut) -> None:
        self._write(f"clusters-{len(self.round.tests)}", {"clusters": luck_clusters(cut)})
        self.round.tests.append(test)

    def _write(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        self._task.store.work.write_arrays(f"{self._task.name}-{name}", arrays)


def _training_share(holdout: Holdout, splits: list[HoldoutSplit], rows: int) -> float:
    share = float(np.mean([len(split.train) for split in splits])) / rows
    if share >= _THINNED_BELOW or holdout.kind == "without":
        return 1.0
    return max(round(share, 1), _LEAST_TRAINING_SHARE)


def _reweighted(whole: HoldoutSample, rows: np.ndarray) -> HoldoutSample:
    """These rows, standing for as many rows of each class as the whole sample does."""
    sample = whole.take(rows)
    labels = sample.rows.label
    return sample._replace(weights=np.bincount(whole.rows.label, whole.weights)[labels] / np.bincount(labels)[labels])


def read_sample(store: Store, step: str, number: int) -> HoldoutSample:
    return unflatten(HoldoutSample, store.work.read_arrays(f"{step}.splits/0-sample-{number}"), "sample")

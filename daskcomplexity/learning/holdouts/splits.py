"""Each holdout's training and test rows, and those of the mixed folds that it is compared with."""

from typing import NamedTuple

import numpy as np

from ...storage import ranks
from ...storage.table import Table
from ..folds import THINNING, FoldPlan, class_rates, group_keys
from .entities import entity_values
from .findings import Holdout
from .ordering import parts_of_file, places_in_order
from .sample import HoldoutSample

_RUN_ROWS, _NO_CLUSTERS = 32, 1.05
_CLUSTERS_IN_ORDER = 50


class HoldoutSplit(NamedTuple):
    """Positions in a sample."""

    train: np.ndarray
    test: np.ndarray


class Cut(NamedTuple):
    """How a holdout divides the rows of a sample."""

    plan: FoldPlan
    keys: np.ndarray
    """(rows,): what the plan goes by."""
    together: np.ndarray
    """(rows,) uint64, equal for rows that a learner must keep together when it sets some training rows aside."""
    clusters: np.ndarray
    """(rows,), equal for rows that may share their luck. Neighbours in this order may be related."""

    def take(self, which: np.ndarray) -> "Cut":
        return Cut(self.plan, self.keys[which], self.together[which], self.clusters[which])


def is_by_group(holdout: Holdout, table: Table) -> bool:
    """Whether it holds out what the quick model's own folds do. It is then compared with folds that do not."""
    return holdout.kind == "new" and holdout.columns == [table.group]


def columns_left_out(holdout: Holdout, table: Table) -> list[str]:
    """A model for new levels of a nominal column would do without it, and learn what it can from the others."""
    return holdout.columns if holdout.kind == "without" or _is_nominal(holdout, table) else []


def _is_nominal(holdout: Holdout, table: Table) -> bool:
    return holdout.kind == "new" and any(column["name"] == holdout.columns[0] for column in table.nominal)


def usable_rows(holdout: Holdout, table: Table, sample: HoldoutSample) -> np.ndarray:
    """Positions of the rows that it can place, which are all but those without a time."""
    if holdout.kind != "later":
        return np.arange(len(sample.keys))
    return np.flatnonzero(~np.isnan(sample.column(table, holdout.columns[0])))


def cut_of(holdout: Holdout, table: Table, sample: HoldoutSample, plan: FoldPlan) -> Cut:
    if holdout.kind == "without" or is_by_group(holdout, table):
        return mixed_cut(sample, plan)
    in_file_order = holdout.kind == "order" and holdout.columns in ([], [table.counter])
    values = sample.rows.row if in_file_order else sample.column(table, holdout.columns[0])
    if holdout.kind == "new":
        entities = entity_values(values, _is_nominal(holdout, table), plan.seed)
        keys = np.where(entities < 0, sample.keys, group_keys(entities, plan.seed))
        return Cut(FoldPlan.of_groups(keys, plan.seed), keys, keys, keys)
    if holdout.kind == "later":
        return Cut(FoldPlan.in_order(values, forward=True), values, sample.keys, places_in_order(values))
    places, keys = parts_of_file(table, sample, values)
    return Cut(FoldPlan.in_order(keys, forward=False), keys, sample.keys, places)


def mixed_cut(sample: HoldoutSample, plan: FoldPlan) -> Cut:
    return Cut(plan, sample.keys, sample.keys, sample.keys)


def luck_clusters(cut: Cut) -> np.ndarray:
    """(rows,) numbers from 0. Rows in an order are clustered in spans, and others by their keys."""
    clusters = cut.clusters if cut.plan.cuts is None else (cut.clusters * _CLUSTERS_IN_ORDER).astype(int)
    return np.unique(clusters, return_inverse=True)[1]


def thinned_in_runs(cut: Cut, labels: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Positions of about `most` rows, drawn in runs of related ones and with rare classes kept whole.

    Rows drawn one by one would lose the relatives that flatter a model, and so hide what a holdout looks for.
    """
    rows_per_cluster = len(labels) / len(np.unique(cut.clusters))
    if cut.plan.cuts is None and not _NO_CLUSTERS < rows_per_cluster < _RUN_ROWS:
        # Any sample has relatives enough, or none are needed. Runs of the file let holdouts share their mixed folds.
        run = np.arange(len(labels)) // _RUN_ROWS
    else:
        run = np.argsort(np.argsort(cut.clusters, kind="stable")) // _RUN_ROWS
    return np.flatnonzero(ranks.rank(run, seed, THINNING) < class_rates(np.bincount(labels), most)[labels])


def splits_of(cut: Cut, sample: HoldoutSample, training_share: float = 1) -> list[HoldoutSplit]:
    """No test row has a copy or a row of its group in training. Splits that cannot be learned or tested are left out.

    `training_share` is the largest share of the sample that a split trains on.
    """
    splits, labels = [], sample.rows.label
    for number, (train, test) in enumerate(cut.plan.splits(cut.keys)):
        if _unrelated(sample, train, test).sum() < train.sum() / 2:
            # Most groups reach into the test rows, as the customers of a long log do. So only some are tested.
            test = test & _some_groups(sample.keys, test, number, cut.plan.seed)
        train = _unrelated(sample, train, test)
        if train.mean() > training_share:
            train &= ranks.rank(sample.copies, number, THINNING) < training_share / train.mean()
        if len(np.unique(labels[train])) > 1 and test.any():
            splits.append(HoldoutSplit(np.flatnonzero(train), np.flatnonzero(test)))
    return splits


def _some_groups(keys: np.ndarray, test: np.ndarray, turn: int, seed: int) -> np.ndarray:
    """(rows,) bool: the groups of up to half of the test rows, and others at each turn."""
    folds = FoldPlan.of_groups(keys[test], seed).fold_of(keys)
    filled = np.unique(folds[test])
    return np.isin(folds, np.roll(filled, turn)[: max(len(filled) // 2, 1)])


def _unrelated(sample: HoldoutSample, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return train & ~np.isin(sample.keys, sample.keys[test]) & ~np.isin(sample.copies, sample.copies[test])

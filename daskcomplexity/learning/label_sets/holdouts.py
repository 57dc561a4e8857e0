"""The holdouts for sets. A small model is fitted for a few of the labels, and judged as two classes for each."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from ...engine.reduction import Arrays
from ...storage.label_sets import have_labels
from ...storage.store import Store
from ...storage.table import Table
from ..columns import fit_columns
from ..folds import part_of
from ..holdouts.choice import QuickModel
from ..holdouts.figures import NOT_TESTED, Predicted
from ..holdouts.findings import Holdout
from ..holdouts.judging import Judgement, Trial, judge
from ..holdouts.leaks import leak_holdouts
from ..holdouts.probe import boosted_votes, discriminant_votes
from ..holdouts.running import Fitted, Scoring, Split
from ..holdouts.sample import HoldoutSample
from ..sparse_linear import fit_yes_or_no
from ..views import fit_views
from ..votes import Training, Votes
from .models import SetTraining, fit_set_forest
from .sample import level_codes

MOST_TESTED_LABELS = 8
_TREES = 6


class HeldLabel(NamedTuple):
    position: int
    name: Any
    is_usual: bool
    """Most rows have it."""
    auc: float
    """The quick model's."""

    def classes(self, sample: HoldoutSample) -> np.ndarray:
        """(rows,) int32: 0 for the rows on the label's larger side, and 1 for the others."""
        return (have_labels(sample.answers, np.array([self.position]))[:, 0] != self.is_usual).astype(np.int32)


class SetScoring(NamedTuple):
    labels: Sequence[HeldLabel]
    all_labels: int

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.fit, self.judge, self.leaks)

    def fit(self, split: Split) -> Arrays:
        """`p` is (labels, test rows): the probability of each label's smaller side."""
        members = np.column_stack([label.classes(split.train) for label in self.labels]).astype(bool)
        # Texts alone are told apart by their words. Their reduction would add only time.
        only_words = split.nonzeros is not None and len(split.table.texts) == len(split.table.features)
        votes = [] if only_words else _dense_votes(split, members)
        if split.nonzeros is not None:
            linear = fit_yes_or_no(split.nonzeros[0], members, part_of(split.together), split.seed, quick=True)
            votes += max(len(votes), 1) * [expit(linear.scores(split.nonzeros[1]))]
        return {"p": np.array(votes, np.float32).mean(axis=0).T}

    def judge(self, store: Store, fitted: Fitted, model: QuickModel) -> Judgement | None:
        if fitted.holdout.kind == "without":
            # A column may give away only one label, which the others would hide in a mean.
            alone = [(self._judged(fitted, model, [k]), label) for k, label in enumerate(self.labels)]
            leaking = [(found, label) for found, label in alone if found and not found.findings["holds"]]
            if 0 < len(leaking) < len(self.labels):
                found, label = min(leaking, key=lambda pair: pair[0].findings["auc"] - pair[1].auc)
                others = f" and {len(leaking) - 1} more" if leaking[1:] else ""
                return _with_remark(found, f'That is for the label "{label.name}"{others}.')
        judgement = self._judged(fitted, model, range(len(self.labels)))
        if judgement is None or self.all_labels == 1:
            return judgement
        judgement.findings["sentence"] = judgement.findings["sentence"].replace("gives the label", "gives some label")
        if len(self.labels) == self.all_labels:
            return judgement
        which = f'the label "{self.labels[0].name}"' if len(self.labels) == 1 else f"{len(self.labels)} common labels"
        return _with_remark(judgement, f"That is for {which}.")

    def _judged(self, fitted: Fitted, model: QuickModel, which: Sequence[int]) -> Judgement | None:
        sample, labels, count = fitted.sample, [self.labels[k] for k in which], len(which)
        held_out, mixed = (_stacked(parts, len(sample.keys), list(which)) for parts in (fitted.held_out, fitted.mixed))
        classes = np.concatenate([label.classes(sample) for label in labels])
        clusterings = [np.tile(clusters, count) for clusters in fitted.clusterings]
        trial = Trial(held_out, mixed, classes, np.tile(sample.weights, count), clusterings, count)
        figures = model.figures | {"auc": float(np.mean([label.auc for label in labels]))}
        return judge(fitted.holdout, trial, model._replace(figures=figures), 0, fitted.is_group)

    def leaks(
        self, table: Table, sample: HoldoutSample, model_auc: float, entities: Collection[str], seed: int
    ) -> list[Holdout]:
        """One holdout without the columns that nearly suffice for any of the labels."""
        columns = set()
        for label in self.labels:
            if len(np.unique(classes := label.classes(sample))) == 2:
                of_label = sample._replace(rows=sample.rows._replace(label=classes))
                found = leak_holdouts(table, of_label, label.auc, entities, seed)
                columns |= {name for holdout in found for name in holdout.columns}
        names = [column["name"] for column in table.features if column["name"] in columns]
        return [Holdout("without", names, False)] if 0 < len(names) < len(table.features) else []


def _dense_votes(split: Split, members: np.ndarray) -> list[np.ndarray]:
    """Each is (test rows, labels). The models are those of `probe`, on columns that all labels share."""
    rows, parts = split.train.rows, part_of(split.together)
    columns, plain = fit_columns(split.table, rows._replace(label=level_codes(split.table, members)), parts)
    views, test = fit_views(plain, rows.label, columns.indicator_columns), columns.plain(split.test.rows)
    training, for_trees = Training(views.for_trees(plain), rows.label, parts, split.seed), views.for_trees(test)
    forest = fit_set_forest(SetTraining(training, members, members.shape[1]), _TREES)

    def for_each_label(vote: Callable[[np.ndarray], Votes]) -> np.ndarray:
        p = np.tile(members.mean(axis=0), (len(for_trees), 1))
        for label in np.flatnonzero(members.any(axis=0) & ~members.all(axis=0)):
            found = vote(members[:, label].astype(np.int32))
            p[:, label] = (found.p * (found.classes == 1)).sum(axis=1)
        return p

    votes = [expit(forest.log_ratios(for_trees) + logit(forest.leaves.shares))]
    votes += 2 * [for_each_label(lambda labels: boosted_votes(training._replace(labels=labels), 2, for_trees))]
    if split.linear:
        known, asked = views.for_distances(plain), views.for_distances(test)
        votes.append(for_each_label(lambda labels: discriminant_votes(known, labels, asked)))
    return votes


def _with_remark(judgement: Judgement, remark: str) -> Judgement:
    sentence = f"{judgement.findings['sentence']} {remark}"
    return judgement._replace(findings=judgement.findings | {"sentence": sentence})


def _stacked(parts: list[Arrays], rows: int, labels: list[int]) -> Predicted:
    """The sample's predictions, for one label after the other."""
    p, folds = np.zeros((len(labels), rows), np.float32), np.full(rows, NOT_TESTED)
    for fold, part in enumerate(parts):
        p[:, part["test"]], folds[part["test"]] = part["p"][labels], fold
    votes = Votes(np.tile(np.arange(2, dtype=np.int32), (p.size, 1)), np.column_stack([1 - p.ravel(), p.ravel()]))
    return Predicted(votes, np.tile(folds, len(labels)))

"""The holdouts for sets. The small model of two classes is fitted for each of a few labels, and judged on them all."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.reduction import Arrays
from ...storage.store import Store
from ...storage.table import Table
from ..holdouts.choice import QuickModel
from ..holdouts.figures import NOT_TESTED, Predicted
from ..holdouts.findings import Holdout
from ..holdouts.judging import Judgement, Trial, judge
from ..holdouts.leaks import leak_holdouts
from ..holdouts.probe import probe
from ..holdouts.running import Fitted, Scoring, Split
from ..holdouts.sample import HoldoutSample
from ..votes import Votes

MOST_TESTED_LABELS = 8


class HeldLabel(NamedTuple):
    position: int
    name: Any
    is_usual: bool
    """Most rows have it."""
    auc: float
    """The quick model's."""

    def classes(self, sample: HoldoutSample) -> np.ndarray:
        """(rows,) int32: 0 for the rows on the label's larger side, and 1 for the others."""
        return ((sample.answers[:, self.position // 8] >> self.position % 8 & 1) != self.is_usual).astype(np.int32)


class SetScoring(NamedTuple):
    labels: Sequence[HeldLabel]
    all_labels: int

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.fit, self.judge, self.leaks)

    def fit(self, split: Split) -> Arrays:
        """`p` is (labels, test rows): the probability of each label's smaller side."""
        p = np.empty((len(self.labels), len(split.test.keys)), np.float32)
        for found, label in zip(p, self.labels):
            found[:] = (classes := label.classes(split.train)).mean()
            if classes.any() and not classes.all():
                train = split.train.rows._replace(label=classes)
                votes = probe(
                    split.table,
                    train,
                    split.together,
                    split.test.rows,
                    split.seed,
                    split.linear,
                    nonzeros=split.nonzeros,
                )
                found[:] = (votes.p * (votes.classes == 1)).sum(axis=1)
        return {"p": p}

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
        if judgement is None or len(self.labels) == self.all_labels:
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

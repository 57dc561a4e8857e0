"""The stored learner, and its probabilities for any rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..storage.old_formats import format_2_folds
from ..storage.store import Store
from ..storage.table import Rows
from .blend import Blend, Candidates, gather, no_blend, total
from .columns import Columns
from .folds import FoldPlan
from .kinds import ALL_KINDS, MODELS, Model
from .local_models import Local
from .nonzeros import take_rows
from .packing import flatten, put_packed, read_packed, unflatten
from .predictions import LIKELIEST, Probabilities
from .report import GROUP, LearnerReport, load_report
from .views import Views
from .votes import Votes, listed

_MOST_BATCH_ROWS, _MOST_BATCH_CELLS = 4096, 2**20


class Classes(NamedTuple):
    """The classes among a fold's training rows, largest first. Its learners number them in this order."""

    known: np.ndarray
    shares: np.ndarray

    def number(self, labels: np.ndarray) -> np.ndarray:
        """The table's labels in the learners' numbering, and −1 for those that they do not know."""
        numbers = np.full(max(self.known.max(initial=0), labels.max(initial=0)) + 2, -1, np.int32)
        numbers[self.known] = np.arange(len(self.known))
        return numbers[labels]


class Preprocessor(NamedTuple):
    columns: Columns
    views: Views


@dataclass(frozen=True)
class FoldLearner:
    """What was learned from the other folds. Without `models`, it knows only the classes' shares."""

    classes: Classes
    preprocessor: Preprocessor | None
    models: Mapping[str, Model | Local]

    def votes(self, rows: Rows, nonzeros: sparse.csr_array | None = None) -> list[Votes]:
        assert self.preprocessor is not None
        columns, views = self.preprocessor
        plain = columns.plain(rows)._replace(nonzeros=nonzeros)
        viewed = cache(lambda view: view(views, plain))
        return [
            model.vote(rows, viewed(Views.for_trees))
            if isinstance(model, Local)
            else model.vote(viewed(ALL_KINDS[name].view))
            for name, model in self.models.items()
        ]

    def candidates(self, rows: Rows, nonzeros: sparse.csr_array | None = None) -> Candidates:
        shares = self.classes.shares
        if self.models:
            return gather(self.votes(rows, nonzeros), [model.shares for model in self.models.values()], shares)
        largest = np.tile(np.arange(listed(len(shares)), dtype=np.int32), (len(rows.row), 1))
        return gather([Votes(largest, shares[largest].astype(np.float32))], [shares], shares)

    def predict(self, rows: Rows, blend: Blend, nonzeros: sparse.csr_array | None = None) -> Probabilities:
        candidates, labels = self.candidates(rows, nonzeros), self.classes.number(rows.label)
        p = (blend if self.models else no_blend(1)).p(candidates)
        at_label = candidates.place_of(labels), np.arange(len(labels))
        # Classes that no learner lists divide the last place's probability in proportion to their shares.
        label_p = p[at_label] * self.classes.shares[labels] / np.where(labels < 0, np.nan, candidates.prior[at_label])
        purity = total(p**2 / np.maximum(candidates.even * len(self.classes.known), 1))
        order = np.argsort(-p[:-1].T, axis=1, kind="stable")[:, :LIKELIEST]
        classes = np.append(self.classes.known, -1)[np.take_along_axis(candidates.classes.T, order, axis=1)]
        return Probabilities(classes, np.take_along_axis(p.T, order, axis=1), label_p, purity)


@dataclass(frozen=True)
class Learner:
    report: LearnerReport
    folds: list[FoldLearner]
    blend: Blend
    plan: FoldPlan
    classes: int

    def predict(
        self, rows: Rows, groups: np.ndarray | None = None, nonzeros: sparse.csr_array | None = None
    ) -> Probabilities:
        """Each row by the learners that never saw its fold.

        `groups` and `nonzeros` are from `read_groups` and `read_nonzeros`, for the same rows.
        """
        shape, width = (len(rows.row), min(self.classes, LIKELIEST)), sum(block.shape[1] for block in rows[1:4])
        found = Probabilities(
            np.full(shape, -1, np.int32),
            np.zeros(shape, np.float32),
            np.full(shape[0], np.nan, np.float32),
            np.full(shape[0], 1 / self.classes, np.float32),
        )
        folds = self.plan.fold_of(self.plan.keys(rows, groups))
        for number, fold in enumerate(self.folds):
            in_fold = np.flatnonzero(folds == number)
            if not len(fold.classes.known):
                # All labelled rows fell in this fold, so nothing is known.
                found.classes[in_fold], found.p[in_fold] = np.arange(shape[1]), 1 / self.classes
                continue
            for batch in batches(in_fold, width):
                predicted = fold.predict(rows.take(batch), self.blend, take_rows(nonzeros, batch))
                classes, p, found.label_p[batch], found.purity[batch] = predicted
                found.classes[batch, : p.shape[1]], found.p[batch, : p.shape[1]] = classes, p
        return found


def batches(rows: np.ndarray, width: int) -> list[np.ndarray]:
    size = int(np.clip(_MOST_BATCH_CELLS // width, 32, _MOST_BATCH_ROWS))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def save_learner(store: Store, learner: Learner) -> None:
    arrays = flatten(learner.blend, "blend")
    for number, fold in enumerate(learner.folds):
        parts = {"classes": fold.classes, **({"encoding": fold.preprocessor} if fold.models else {}), **fold.models}
        for name, part in parts.items():
            arrays |= flatten(part, f"{number}.{name}")
    attributes = {"report": asdict(learner.report), "folds": learner.plan.to_json(), "classes": learner.classes}
    # The group comes first, so that Zarr finds its arrays under it.
    store.write_attributes(GROUP, attributes)
    store.write_attributes(GROUP, {**attributes, "index": put_packed(store, GROUP, arrays)})


@lru_cache(maxsize=1)
def load_learner(store: Store) -> Learner:
    """`store` is the one in which it was fitted."""
    attributes = store.attributes(GROUP)
    arrays, folds = read_packed(store, GROUP, attributes["index"]), []
    plan = load_stored_plan(store)
    for number in range(plan.count):
        kinds = {name: kind for name, kind in MODELS.items() if f"{number}.{name}.shares" in arrays}
        models = {name: unflatten(kind, arrays, f"{number}.{name}") for name, kind in kinds.items()}
        preprocessor = unflatten(Preprocessor, arrays, f"{number}.encoding") if models else None
        folds.append(FoldLearner(unflatten(Classes, arrays, f"{number}.classes"), preprocessor, models))
    report = load_report(store)
    return Learner(report, folds, unflatten(Blend, arrays, "blend"), plan, attributes["classes"])


def load_stored_plan(store: Store) -> FoldPlan:
    attributes = store.attributes(GROUP)
    return FoldPlan.from_json(attributes.get("folds") or format_2_folds(attributes))

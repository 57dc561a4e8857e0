"""The stored learner of sets, and its probabilities for any rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...storage.store import Store
from ...storage.table import Rows
from ..columns import Plain
from ..folds import FoldPlan
from ..learner import Preprocessor, batches, load_stored_plan
from ..nonzeros import take_rows
from ..packing import flatten, put_packed, read_packed, unflatten
from ..report import GROUP, LearnerReport
from ..views import Views
from .blend import SetBlend
from .models import SET_KINDS, SetModel


class SetFold(NamedTuple):
    """What was learned from the other folds."""

    preprocessor: Preprocessor
    models: Mapping[str, list[SetModel]]
    """For each kind that the blend uses, a model for each of its spans of labels."""


def log_ratios(kind: str, models: list[SetModel], views: Views, plain: Plain) -> np.ndarray:
    values = SET_KINDS[kind].view(views, plain)
    return np.hstack([model.log_ratios(values) for model in models])


@dataclass(frozen=True)
class SetLearner:
    folds: dict[int, SetFold]
    """A fold that is absent knows only the labels' shares."""
    blend: SetBlend
    shares: np.ndarray
    plan: FoldPlan

    def predict(self, rows: Rows, groups: np.ndarray | None, nonzeros: sparse.csr_array | None) -> np.ndarray:
        """(rows, labels) float32, for each row by the learners that never saw its fold."""
        p = np.tile(self.shares.clip(1e-6, 1 - 1e-6).astype(np.float32), (len(rows.row), 1))
        width = sum(block.shape[1] for block in (rows.numeric, rows.nominal, rows.vectors)) + len(self.shares)
        folds = self.plan.fold_of(self.plan.keys(rows, groups))
        for number, ((columns, views), models) in self.folds.items():
            for batch in batches(np.flatnonzero(folds == number), width):
                plain = columns.plain(rows.take(batch))._replace(nonzeros=take_rows(nonzeros, batch))
                p[batch] = self.blend.p((log_ratios(kind, models[kind], views, plain) for kind in models), len(batch))
        return p


def save_set_learner(store: Store, learner: SetLearner, report: LearnerReport) -> None:
    arrays = flatten(learner.blend, "blend") | {"shares": learner.shares}
    for number, fold in learner.folds.items():
        arrays |= flatten(fold.preprocessor, f"{number}.encoding")
        for kind, models in fold.models.items():
            for position, model in enumerate(models):
                arrays |= flatten(model, f"{number}.{kind}.{position}")
    models_in = {
        str(number): {kind: len(fold.models[kind]) for kind in fold.models} for number, fold in learner.folds.items()
    }
    attributes = {"report": asdict(report), "folds": learner.plan.to_json(), "models": models_in}
    # The group comes first, so that Zarr finds its arrays under it.
    store.write_attributes(GROUP, attributes)
    store.write_attributes(GROUP, {**attributes, "index": put_packed(store, GROUP, arrays)})


@lru_cache(maxsize=1)
def load_set_learner(store: Store) -> SetLearner:
    """`store` is the one in which it was fitted."""
    attributes, folds = store.attributes(GROUP), {}
    arrays = read_packed(store, GROUP, attributes["index"])
    for number, counts in attributes["models"].items():
        models = {
            name: [unflatten(kind.model, arrays, f"{number}.{name}.{position}") for position in range(counts[name])]
            for name, kind in SET_KINDS.items()
            if name in counts
        }
        folds[int(number)] = SetFold(unflatten(Preprocessor, arrays, f"{number}.encoding"), models)
    return SetLearner(folds, unflatten(SetBlend, arrays, "blend"), arrays["shares"], load_stored_plan(store))

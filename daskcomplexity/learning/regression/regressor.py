"""The stored regressor, and what it expects of any rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...storage.store import Store
from ...storage.table import Rows
from ..folds import FoldPlan
from ..learner import Preprocessor, batches
from ..local_models import LOCAL, Local
from ..nonzeros import take_rows
from ..packing import flatten, put_packed, read_packed, unflatten
from ..report import LearnerReport
from .blend import Blend
from .kinds import KINDS
from .scale import Scale
from .spread import Spread

GIVEN = "given"
"""The user's own predictions, which take the place of all learners."""
MODELS: dict[str, Any] = {name: kind.model for name, kind in KINDS.items()} | {LOCAL: Local}


class Expected(NamedTuple):
    suggested: np.ndarray
    """(rows,) in the quantity's units."""
    median: np.ndarray
    """(rows,) on the compressed scale."""
    spreads: np.ndarray
    """(2, rows) on the compressed scale: how far values usually lie below the median, and above it."""


class FoldRegressor(NamedTuple):
    """What was learned from the other folds."""

    preprocessor: Preprocessor
    models: Mapping[str, Any]
    """The kinds that have weight in the blend."""
    spread: Spread | None


@dataclass(frozen=True)
class Regressor:
    report: LearnerReport
    kinds: list[str]
    """In the order of the blend's weights."""
    scale: Scale
    blend: Blend
    folds: dict[int, FoldRegressor]
    """A fold that had too few rows to learn from is missing, and expects the mean."""
    plan: FoldPlan
    least_for_suspects: float = 0.0
    """No value is judged by a smaller spread."""

    def predict(
        self, rows: Rows, groups: np.ndarray | None, nonzeros: sparse.csr_array | None, given: np.ndarray | None = None
    ) -> Expected:
        """Each row by the learners that never saw its fold."""
        count, width = len(rows.row), sum(block.shape[1] for block in rows[1:4])
        found = Expected(
            np.full(count, self.scale.mean) if given is None else given.copy(), np.zeros(count), np.ones((2, count))
        )
        folds = self.plan.fold_of(self.plan.keys(rows, groups))
        for number, fold in self.folds.items():
            columns, views = fold.preprocessor
            for batch in batches(np.flatnonzero(folds == number), width):
                plain = columns.plain(rows.take(batch))._replace(nonzeros=take_rows(nonzeros, batch))
                predicted = np.full((len(self.kinds), len(batch)), self.scale.mean)
                for name, model in fold.models.items():
                    predicted[self.kinds.index(name)] = (
                        predict_locally(model, self.scale, fold.preprocessor, rows.take(batch))
                        if name == LOCAL
                        else KINDS[name].predict(model, self.scale, views, plain)
                    )
                if given is None:
                    found.suggested[batch] = self.blend.suggested(self.scale, predicted)
                else:
                    predicted[0] = given[batch].clip(*self.scale.fences)
                found.median[batch] = median = self.blend.median(self.scale, predicted)
                if fold.spread is not None:
                    found.spreads[:, batch] = fold.spread.of(views.for_trees(plain), median, self.scale)
        return found


def predict_locally(local: Local, scale: Scale, preprocessor: Preprocessor, rows: Rows) -> np.ndarray:
    columns, views = preprocessor
    parts = map(rows.take, batches(np.arange(len(rows.row)), len(columns.centre)))
    points = (local.logits(part, views.for_trees(columns.plain(part)))[0] for part in parts)
    return scale.from_linear(np.concatenate([np.empty(0), *points]))


def save_regressor(store: Store, group: str, regressor: Regressor) -> None:
    arrays = flatten(regressor.scale, "scale") | flatten(regressor.blend, "blend")
    for number, fold in regressor.folds.items():
        for name, part in {"encoding": fold.preprocessor, "spread": fold.spread, **fold.models}.items():
            arrays |= flatten(part, f"{number}.{name}")
    attributes = {
        "report": asdict(regressor.report),
        "folds": regressor.plan.to_json(),
        "kinds": regressor.kinds,
        "least_for_suspects": regressor.least_for_suspects,
        "models": {str(number): list(fold.models) for number, fold in regressor.folds.items()},
    }
    # The group comes first, so that Zarr finds its arrays under it.
    store.write_attributes(group, attributes)
    store.write_attributes(group, {**attributes, "index": put_packed(store, group, arrays)})


@lru_cache(maxsize=1)
def load_regressor(store: Store, group: str) -> Regressor:
    """`store` is the one in which it was fitted."""
    attributes = store.attributes(group)
    arrays = read_packed(store, group, attributes["index"])
    folds = {
        int(number): FoldRegressor(
            unflatten(Preprocessor, arrays, f"{number}.encoding"),
            {name: unflatten(MODELS[name], arrays, f"{number}.{name}") for name in names},
            unflatten(Spread, arrays, f"{number}.spread"),
        )
        for number, names in attributes["models"].items()
    }
    scale, blend = unflatten(Scale, arrays, "scale"), unflatten(Blend, arrays, "blend")
    report, plan = LearnerReport(**attributes["report"]), FoldPlan.from_json(attributes["folds"])
    return Regressor(report, attributes["kinds"], scale, blend, folds, plan, attributes["least_for_suspects"])

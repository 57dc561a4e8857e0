"""The kinds of learner for a quantity, and which of them suit a table."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...storage.table import Table
from ..boosting import Boosted
from ..columns import Plain
from ..learner import batches
from ..views import Views
from . import linear, trees
from .scale import Scale

Model = Boosted | linear.Ridge | linear.SparseRidge
"""Each has `logits(values)`, which are its predictions on its scale, and its `gains` from each column of its view."""

_SHORT, _NARROW = 25_000, 256


class Kind(NamedTuple):
    model: type
    fit: Callable[[Any, np.ndarray, np.ndarray, int], Model]
    """From the rows in its view, their targets, their parts and a seed."""
    view: Callable[[Views, Plain], Any]
    credit: Callable[[Views, np.ndarray], np.ndarray] | None
    compressed: bool
    """Whether it learns on the compressed scale."""

    def targets(self, scale: Scale, values: np.ndarray) -> np.ndarray:
        return scale.codes(values)[:, int(self.compressed)]

    def predict(self, model: Model, scale: Scale, views: Views, plain: Plain) -> np.ndarray:
        """(rows,) float64, in the quantity's own units."""
        parts = batches(np.arange(len(plain.values)), plain.values.shape[1])
        points = np.concatenate([np.empty(0), *(model.logits(self.view(views, plain.take(part)))[0] for part in parts)])
        return scale.from_compressed(points) if self.compressed else scale.from_linear(points)


KINDS = {
    "boosted": Kind(Boosted, partial(trees.fit_boosted, trees.SQUARED), Views.for_trees, Views.credit_trees, False),
    "robust": Kind(Boosted, partial(trees.fit_boosted, trees.ROBUST), Views.for_trees, Views.credit_trees, True),
    "forest": Kind(Boosted, trees.fit_forest, Views.for_trees, Views.credit_trees, False),
    "linear": Kind(linear.Ridge, linear.fit_ridge, linear.unsquashed, Views.credit_linear, False),
    "log_linear": Kind(linear.Ridge, linear.fit_ridge, Views.for_linear, Views.credit_linear, True),
    "sparse_linear": Kind(linear.SparseRidge, linear.fit_sparse_ridge, Views.for_sparse, None, True),
}


def kinds_for(table: Table, labelled: int) -> list[str]:
    only_sparse = len(table.sparse) == len(table.features)
    suits = {
        "boosted": len(table.texts) < len(table.features),
        "robust": True,
        "forest": labelled <= _SHORT and not only_sparse,
        "linear": not only_sparse,
        "log_linear": table.width <= _NARROW and not only_sparse,
        "sparse_linear": bool(table.sparse),
    }
    return [name for name in KINDS if suits[name]]

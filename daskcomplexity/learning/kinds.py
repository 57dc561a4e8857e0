"""The kinds of learner, and which of them suit a table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..storage.table import Table
from ..storage.target import Target
from . import boosting, linear, neighbours, sparse_linear
from .columns import Plain
from .forest import Forest, fit_forest
from .local_models import LOCAL, Local
from .views import Views
from .votes import Training

Model = boosting.Boosted | Forest | linear.Linear | neighbours.Neighbours | sparse_linear.SparseLinear
"""Each has `vote(values)`, the classes' `shares` in its training rows, and its `gains` from each column of its view."""

_WIDE, _SHORT, _FEW_CLASSES = 32, 8_000, 4


class Kind(NamedTuple):
    model: type
    fit: Callable[[Training], Model]
    view: Callable[[Views, Plain], Any]
    credit: Callable[[Views, np.ndarray], np.ndarray] | None
    """None where the gains are for the `positions` of sparse columns."""


KINDS = {
    "boosted": Kind(boosting.Boosted, boosting.fit_boosted, Views.for_trees, Views.credit_trees),
    "forest": Kind(Forest, fit_forest, Views.for_trees, Views.credit_trees),
    "linear": Kind(linear.Linear, linear.fit_linear, Views.for_linear, Views.credit_linear),
    "neighbours": Kind(neighbours.Neighbours, neighbours.fit_neighbours, Views.for_distances, Views.credit_distances),
}
SPARSE, SPARSE_ALL_ROWS = "sparse_linear", "sparse_all_rows"
SPARSE_KINDS = dict.fromkeys(
    (SPARSE, SPARSE_ALL_ROWS), Kind(sparse_linear.SparseLinear, sparse_linear.fit_sparse_linear, Views.for_sparse, None)
)
"""These need `Plain.nonzeros`. The second is the first again, as `sparse_all_rows` fits it on a long table."""
ALL_KINDS = KINDS | SPARSE_KINDS
MODELS = {name: kind.model for name, kind in ALL_KINDS.items()} | {LOCAL: Local}
"""Local models have no view of their own, and are not fitted on the sample."""


def kinds_for(table: Table, target: Target) -> list[str]:
    """The boosted and linear learners pool the rarer of many classes. Neighbours add little to a long, narrow table."""
    largest = np.sort(target.shares)[::-1]
    suits = {
        "boosted": largest[: boosting.MOST_OUTPUTS].sum() > 0.7,
        "forest": True,
        "linear": largest[: linear.MOST_OUTPUTS].sum() > 0.7,
        "neighbours": table.width >= _WIDE or target.labelled <= _SHORT,
    }
    if table.sparse:
        suits[SPARSE] = largest[: sparse_linear.MOST_OUTPUTS].sum() > 0.7
    if suits.get(SPARSE) and len(table.sparse) == len(table.features):
        # On the reduction alone these add next to nothing, and with many classes they are most of the time.
        few = _FEW_CLASSES if table.texts else 3 * _FEW_CLASSES
        suits |= {"linear": False, "forest": False, "boosted": len(largest) <= few}
    return [name for name in ALL_KINDS if suits.get(name)]

"""The kinds of learner, and which of them suit a table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..storage.table import Table
from . import boosting, linear, neighbours
from .columns import Plain
from .forest import Forest, fit_forest
from .views import Views
from .votes import Training

Model = boosting.Boosted | Forest | linear.Linear | neighbours.Neighbours
"""Each has `vote(values)`, the `shares` of the classes as it saw them, and the `gains` of its view's columns."""

_WIDE, _SHORT = 32, 8_000


class Kind(NamedTuple):
    model: type
    fit: Callable[[Training], Model]
    view: Callable[[Views, Plain], np.ndarray]
    credit: Callable[[Views, np.ndarray], np.ndarray]


KINDS = {
    "boosted": Kind(boosting.Boosted, boosting.fit_boosted, Views.for_trees, Views.credit_trees),
    "forest": Kind(Forest, fit_forest, Views.for_trees, Views.credit_trees),
    "linear": Kind(linear.Linear, linear.fit_linear, Views.for_linear, Views.credit_linear),
    "neighbours": Kind(neighbours.Neighbours, neighbours.fit_neighbours, Views.for_distances, Views.credit_distances),
}


def kinds_for(table: Table) -> list[str]:
    """Two kinds tell only the largest classes apart, and neighbours cost too much on a long, narrow table."""
    largest = np.sort(table.class_rows)[::-1] / table.labelled
    suits = {
        "boosted": largest[: boosting.MOST_OUTPUTS].sum() > 0.7,
        "forest": True,
        "linear": largest[: linear.MOST_OUTPUTS].sum() > 0.7,
        "neighbours": table.width >= _WIDE or table.labelled <= _SHORT,
    }
    return [name for name in KINDS if suits[name]]

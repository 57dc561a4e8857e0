"""The positions of a sparse column that speak most for each class, read from a store's learner."""

from typing import NamedTuple

import numpy as np

from ..storage.store import Store
from ..storage.table import load_table
from .learner import load_learner
from .nonzeros import position_edges
from .sparse_linear import SparseLinear, Weights


class Leading(NamedTuple):
    positions: np.ndarray
    """Within the column, strongest first."""
    weights: np.ndarray
    """Each one's weight times the root of its spread, averaged over the folds, so that one rare row cannot lead."""


def largest_weights(store: Store, name: str, count: int) -> dict[int, Leading]:
    """By each class's position in the target. It is empty where the sparse linear model has no weight in the blend."""
    table = load_table(store)
    first = [column["name"] for column in table.sparse].index(name)
    start, stop = position_edges(table)[first : first + 2]
    by_class: dict[int, list[Leading]] = {}
    folds = load_learner(store).folds
    for fold in folds:
        for model in fold.models.values():
            if isinstance(model, SparseLinear):
                outputs, known = len(model.linear.units), fold.classes.known.tolist()
                # Two classes share one output, and the last of fewer outputs than classes stands for several.
                signs = [(0, -1), (0, 1)] if outputs == 1 else [(k, 1) for k in range(outputs - (outputs < len(known)))]
                for label, (output, sign) in zip(known, signs):
                    by_class.setdefault(label, []).append(leading(model.linear, output, sign, start, stop, 4 * count))
    return {label: averaged(by_class[label], len(folds), count) for label in sorted(by_class)}


def leading(linear: Weights, output: int, sign: int, start: int, stop: int, count: int) -> Leading:
    """Among the joined positions from `start` to `stop`, those that most raise an output, or with −1 lower it."""
    inside = slice(*np.searchsorted(linear.scaling.positions, [start, stop]))
    strengths = sign * linear.units[output] * linear.weights[inside, output] * np.sqrt(linear.spreads[inside])
    best = np.argsort(-strengths, kind="stable")[:count]
    best = best[strengths[best] > 0]
    return Leading(linear.scaling.positions[inside][best] - start, strengths[best])


def averaged(by_fold: list[Leading], folds: int, count: int) -> Leading:
    positions, weights = map(np.concatenate, zip(*by_fold))
    positions, place = np.unique(positions, return_inverse=True)
    means = np.bincount(place, weights, len(positions)) / folds
    best = np.argsort(-means, kind="stable")[:count]
    return Leading(positions[best], means[best])

"""Tests of the blend on out-of-fold rows: does it beat chance, and does it beat another?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .blend import Blend, Judged

# The gain in log-likelihood that is significant. Three standard errors would be 3² / 2. Cross-validation doubles the
# variance, since each row helps to predict the rows that help to predict it.
BEYOND_LUCK = 9.0
_FEWEST_IN_SECOND_CLASS, _FEWEST_OUTSIDE_LARGEST = 20, 100


class Evidence(NamedTuple):
    gain: float
    """The sample's log-likelihood above that of the classes' shares, with copies counted once."""
    enough_rows: bool
    loss_left: float
    balanced_loss_left: float


def independence_weights(keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One over the design effect of each row's cluster, which is the rows that share its key.

    Each of m rows weighs 1/m if rows of a cluster always have one label, and 1 if they agree only by chance.
    """
    _, cluster, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    classes = labels.max() + 1
    cells, cell_rows = np.unique(cluster * classes + labels, return_counts=True)
    several = sizes > 1
    if not several.any():
        return np.ones(len(keys))
    agreeing = np.bincount(cells // classes, cell_rows * (cell_rows - 1.0))[several] / (sizes * (sizes - 1.0))[several]
    by_chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    correlation = np.clip((agreeing.mean() - by_chance) / max(1 - by_chance, 1e-9), 0, 1)
    return 1 / (1 + (sizes[cluster] - 1) * correlation)


def weigh(blend: Blend, folds: Sequence[Judged], classes: np.ndarray) -> Evidence:
    """`classes` holds the class of each of the folds' rows in turn, as the table numbers it."""
    p = [blend.p(fold.candidates) for fold in folds]
    worth = np.concatenate([fold.worth for fold in folds])
    class_worth = np.bincount(classes, worth)

    def losses(class_weights: list[np.ndarray], weights: np.ndarray) -> tuple[float, float]:
        """The blend's log loss and the baseline's, which is given these rows' class shares and so cannot be beaten
        by a better guess at the shares alone."""
        by_row = np.concatenate(
            [fold.losses(fold_p, class_weight) for fold, fold_p, class_weight in zip(folds, p, class_weights)]
        )
        shares = np.bincount(classes, weights) / weights.sum()
        return float(weights @ by_row), float(-weights @ np.log(shares[classes]))

    def left(class_weights: list[np.ndarray], weights: np.ndarray) -> float:
        loss, baseline = losses(class_weights, weights)
        return min(loss / baseline, 1.0) if baseline > 0 else 1.0

    sampled, baseline = losses([fold.rates for fold in folds], worth)
    sizes = np.sort(np.append(class_worth, 0))[::-1]
    return Evidence(
        baseline - sampled,
        bool(sizes[1] > _FEWEST_IN_SECOND_CLASS - 0.5 or sizes[1:].sum() >= _FEWEST_OUTSIDE_LARGEST),
        left([np.ones(len(fold.shares)) for fold in folds], _in_table(folds)),
        left([1 / fold.shares for fold in folds], 1 / np.bincount(classes)[classes]),
    )


def _in_table(folds: Sequence[Judged]) -> np.ndarray:
    """The number of the table's rows that each sampled row stands for."""
    return np.concatenate([1 / fold.rates[fold.labels] for fold in folds])

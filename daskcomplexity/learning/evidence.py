"""What rows that no learner has seen say of the blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .blend import Blend, Judged, total

# Three standard errors are a gain of 3² / 2 in log-likelihood. Each pair of rows meets twice across the folds, once
# from either side, which doubles it.
BEYOND_LUCK = 9.0
_FEWEST_IN_SECOND_CLASS, _FEWEST_OUTSIDE_LARGEST = 20, 100
_NEARLY_PURE, _FEWEST_PURE, _MOST_WRONG = 0.05, 0.05, 0.35
_WORTHWHILE_GAIN = 0.05


class Evidence(NamedTuple):
    gain: float
    """The sample's log-likelihood above that of the classes' shares, with copies counted once."""
    enough_rows: bool
    loss_left: float
    balanced_loss_left: float


def worth_of_rows(keys: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How much of an independent row each row is: 1/m among m with one key that always agree, and 1 if by chance."""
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
    """`classes` holds the table's own class of each of the folds' rows in turn."""
    p = [blend.p(fold.candidates) for fold in folds]
    worth = np.concatenate([fold.worth for fold in folds])
    class_worth = np.bincount(classes, worth)

    def losses(tilts: list[np.ndarray], weights: np.ndarray) -> tuple[float, float]:
        """The blend's and the baseline's. The baseline knows these rows' own shares, so no mere shift beats it."""
        by_row = np.concatenate([fold.losses(own, tilt) for fold, own, tilt in zip(folds, p, tilts)])
        shares = np.bincount(classes, weights) / weights.sum()
        return float(weights @ by_row), float(-weights @ np.log(shares[classes]))

    def left(tilts: list[np.ndarray], weights: np.ndarray) -> float:
        loss, baseline = losses(tilts, weights)
        return min(loss / baseline, 1.0) if baseline > 0 else 1.0

    sampled, baseline = losses([fold.rates for fold in folds], worth)
    sizes = np.sort(np.append(class_worth, 0))[::-1]
    return Evidence(
        baseline - sampled,
        bool(sizes[1] > _FEWEST_IN_SECOND_CLASS - 0.5 or sizes[1:].sum() >= _FEWEST_OUTSIDE_LARGEST),
        left([np.ones(len(fold.shares)) for fold in folds], _in_table(folds)),
        left([1 / fold.shares for fold in folds], 1 / np.bincount(classes)[classes]),
    )


def wrong_labels(blend: Blend, folds: Sequence[Judged]) -> float | None:
    """The share of rows with a wrong label. Only nearly pure rows can tell it from overlap, so None without them."""
    pure, wrong = [], []
    for fold in folds:
        mixed = 1 - (fold.shares**2).sum()
        pure.append(1 - total(blend.clean(fold.candidates)[:-1] ** 2) < _NEARLY_PURE * mixed)
        wrong.append(blend.strays @ [mixed, 1 - 1 / len(fold.shares)])
    known = np.average(np.concatenate(pure), weights=_in_table(folds)) >= _FEWEST_PURE and np.mean(wrong) <= _MOST_WRONG
    return float(np.mean(wrong)) if known else None


def does_better(first: Blend, first_folds: Sequence[Judged], second: Blend, second_folds: Sequence[Judged]) -> bool:
    """Whether the first has the lower loss on the same rows, beyond luck and by enough to matter."""
    losses = [
        np.concatenate([fold.losses(blend.p(fold.candidates), fold.rates) for fold in folds])
        for blend, folds in ((first, first_folds), (second, second_folds))
    ]
    worth = np.concatenate([fold.worth for fold in first_folds])
    gains = losses[1] - losses[0]
    gain = np.average(gains, weights=worth)
    luck = 3 * np.sqrt(np.average((gains - gain) ** 2, weights=worth) / worth.sum())
    return bool(gain > max(luck, _WORTHWHILE_GAIN * np.average(losses[1], weights=worth), 0.005))


def _in_table(folds: Sequence[Judged]) -> np.ndarray:
    """The number of the table's rows that each sampled row stands for."""
    return np.concatenate([1 / fold.rates[fold.labels] for fold in folds])

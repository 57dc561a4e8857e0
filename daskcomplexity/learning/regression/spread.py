"""How far a row's value usually lies from its predicted median, on the compressed scale."""

from typing import NamedTuple

import numpy as np

from ..boosting import Boosted, BoosterSize, no_trees
from .scale import COMMON_SHARE, Scale
from .trees import Loss, from_constant

# A residual of more spreads than this widens the spread no further, so wrong values cannot hide each other.
_CAP = 4.0
_LEAST_PART_OF_TYPICAL, _LEAST_SPREAD = 0.15, 0.004
_OFTEN_MISSED = 0.25
_FEWEST_ROWS, _MOST_ROWS = 100, 40_000
_SIDE_QUANTILE, _NORMAL_AT_THAT, _MOST_LOPSIDED = 0.8, 1.6, 2.5


def _derivatives(sizes: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 1 - np.minimum(sizes * np.exp(-logs), _CAP), np.ones(len(sizes))


def _mean_loss(sizes: np.ndarray, logs: np.ndarray) -> float:
    """That of an exponential distribution with a power-law tail. It is raised to a power of e, to be positive."""
    ratios = sizes * np.exp(-logs)
    return float(np.exp(np.mean(logs + np.minimum(ratios, _CAP) + _CAP * np.log(np.maximum(ratios / _CAP, 1)))))


class Spread(NamedTuple):
    model: Boosted
    """It gives the logarithm."""
    least: np.ndarray
    sides: np.ndarray
    """Factors for values below the median and above it, since errors are often skewed."""

    def of(self, tree_view: np.ndarray, median: np.ndarray, scale: Scale) -> np.ndarray:
        """(2, rows): the spread below the median and above it. It is never finer than the values themselves."""
        logs = self.model.logits(_features(tree_view, median))[0].astype(float)
        centre = scale.from_compressed(median)
        coarseness = (scale.compressed(centre + scale.resolution) - scale.compressed(centre - scale.resolution)) / 6
        return np.maximum(self.sides[:, None] * np.maximum(np.exp(logs), self.least), coarseness)


def _features(tree_view: np.ndarray, median: np.ndarray) -> np.ndarray:
    return np.column_stack([median.astype(np.float32), tree_view])


def fit_spread(
    tree_view: np.ndarray, median: np.ndarray, residuals: np.ndarray, parts: np.ndarray, seed: int
) -> Spread:
    """The residuals must be out of fold."""
    every = slice(None, None, len(median) // _MOST_ROWS + 1)
    values, residuals, parts = _features(tree_view[every], median[every]), residuals[every], parts[every]
    sizes, (rows, width) = np.abs(residuals), values.shape
    typical = _capped_mean(sizes) if rows else 1.0
    least = max(_LEAST_PART_OF_TYPICAL * typical, _LEAST_SPREAD)
    if rows < _FEWEST_ROWS:
        constant = no_trees(np.log([max(typical, least)], dtype=np.float32), width, np.ones(1))
        return Spread(constant, np.array(least), np.ones(2))
    effort = BoosterSize(int(np.clip(np.sqrt(rows) / 8, 3, 24)), 0.2, 60, min(width, 24), 63, patience=4)
    sizes = np.maximum(sizes, least / 2)
    model = from_constant(
        np.log(max(typical, least)), values, sizes, parts < 2, Loss(_derivatives, _mean_loss), effort, seed
    )
    ratios = residuals / np.maximum(np.exp(model.logits(values)[0]), least)
    reaches = np.array([np.quantile(np.append(side[side > 0], 1.0), _SIDE_QUANTILE) for side in (-ratios, ratios)])
    return Spread(model, np.array(least), (reaches / _NORMAL_AT_THAT).clip(1 / _MOST_LOPSIDED, _MOST_LOPSIDED))


def least_for_suspects(scale: Scale, medians: np.ndarray, values: np.ndarray) -> float:
    """The least spread by which a value is judged. It is 0 unless one value is common, and the model often misses it.

    Most policies have no claim, and the rest a large one. Neither is a mistake, however far apart the two lie.
    """
    distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) < 2 or sizes.max() < COMMON_SHARE * len(values):
        return 0.0
    common = distinct[sizes.argmax()]
    origin = scale.compressed(common)
    gap = np.median(np.abs(scale.compressed(values[values != common]) - origin))
    missed = np.count_nonzero((values == common) != (np.abs(medians - origin) < gap / 2))
    return float(gap / 2) if missed > _OFTEN_MISSED * min(sizes.max(), len(values) - sizes.max()) else 0.0


def _capped_mean(sizes: np.ndarray) -> float:
    """A mean in which no size counts for more than a few typical ones."""
    typical = np.median(sizes) or sizes.mean()
    for _ in range(10):
        typical = np.minimum(sizes, _CAP * typical).mean()
    return float(typical)

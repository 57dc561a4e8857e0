"""Join the learners' predictions into a median, against which suspects are judged, and a suggested value."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ..evidence import BEYOND_LUCK, independence_weights
from .scale import COMMON_SHARE, Scale
from .trees import robust_weights

_REWEIGHTINGS, _GROSS_RESIDUALS = 8, 20
# Wrong values drag a mean and spare a median. So the suggestion leans to the median, at this cost in R² at most.
_AFFORDABLE_R2, _AFFORDABLE_PART_OF_ERROR = 0.004, 0.04
_STANDARD_ERRORS, _ENOUGH_ROWS = 3.5, 60


class Blend(NamedTuple):
    """Weights are (learners + 1,), and the last is an intercept."""

    mean_weights: np.ndarray
    median_weights: np.ndarray
    lean: np.ndarray
    """The median's part in the suggestion."""

    @property
    def weights(self) -> np.ndarray:
        """(learners,) each one's part in the two together."""
        return (self.mean_weights[:-1] * (1 - self.lean) + self.median_weights[:-1] * (1 + self.lean)) / 2

    def median(self, scale: Scale, predicted: np.ndarray) -> np.ndarray:
        """On the compressed scale, from the learners' (learners, rows) predictions."""
        return _weighted(scale.compressed(predicted), self.median_weights)

    def suggested(self, scale: Scale, predicted: np.ndarray) -> np.ndarray:
        mean = scale.from_linear(_weighted(scale.linear(predicted), self.mean_weights))
        return mean + self.lean * (scale.from_compressed(self.median(scale, predicted)) - mean)


class Evidence(NamedTuple):
    beats_chance: bool
    enough_rows: bool


def _weighted(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # A matrix product could round a row differently in another batch.
    return reduce(np.add, points * weights[:-1, None], np.full(points.shape[1], weights[-1]))


def no_blend(learners: int, scale: Scale) -> Blend:
    """It suggests the mean for every row."""
    median = scale.compressed(np.median(scale.quantiles))
    return Blend(np.zeros(learners + 1), np.append(np.zeros(learners), median), np.array(0.0))


def fit_blend(scale: Scale, predicted: np.ndarray, values: np.ndarray) -> Blend:
    linear, compressed = scale.codes(values).T
    row_weights, points = np.ones(len(values)), scale.compressed(predicted)
    for _ in range(_REWEIGHTINGS):
        median_weights = _least_squares(points, compressed, row_weights)
        row_weights = robust_weights(compressed - _weighted(points, median_weights))
    usual = ~_gross_errors(compressed - _weighted(points, median_weights), values)
    predicted, linear = predicted[:, usual], linear[usual]
    mean_weights = _least_squares(scale.linear(predicted), linear, np.ones(len(linear)))
    blends = [Blend(mean_weights, median_weights, np.array(lean)) for lean in np.linspace(0, 1, 9)]
    losses = np.array([(scale.linear(blend.suggested(scale, predicted)) - linear) ** 2 for blend in blends])
    errors, luck = losses.mean(axis=1), (losses - losses[0]).std(axis=1) / np.sqrt(len(linear))
    affordable = min(_AFFORDABLE_R2, _AFFORDABLE_PART_OF_ERROR * min(errors.min(), max(linear.var() - errors.min(), 0)))
    return blends[np.flatnonzero(errors <= errors.min() + np.maximum(affordable, np.minimum(luck, _AFFORDABLE_R2)))[-1]]


def _gross_errors(residuals: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values such as those in other units, which would raise every suggestion. Where many are equal, none is taken
    for one, since the others' residuals are then large by nature."""
    sizes = np.abs(residuals)
    has_common_value = np.unique(values, return_counts=True)[1].max() >= COMMON_SHARE * len(values)
    return (sizes > _GROSS_RESIDUALS * sizes.mean()) & ~has_common_value


def _least_squares(points: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Weights that are not negative, and an intercept."""
    shares = row_weights / row_weights.sum()
    means, target_mean, roots = points @ shares, targets @ shares, np.sqrt(shares)
    # The added rows penalise the weights a little, which keeps the solver steady where learners predict alike.
    design = np.vstack([((points - means[:, None]) * roots).T, 1e-5 * np.eye(len(points))])
    weights = nnls(design, np.append((targets - target_mean) * roots, np.zeros(len(points))), maxiter=1000)[0]
    return np.append(weights, target_mean - weights @ means)


def weigh(blend: Blend, scale: Scale, predicted: np.ndarray, values: np.ndarray, keys: np.ndarray) -> Evidence:
    """Whether the blend beats a constant on either scale. Rows with equal `keys` may share their luck."""
    worth = independence_weights(keys, np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values))
    fitted = scale.linear(blend.suggested(scale, predicted)), blend.median(scale, predicted)
    beats_chance = any(_is_real(*pair, worth) for pair in zip(fitted, scale.codes(values).T))
    commonest = np.bincount(np.unique(values, return_inverse=True)[1], worth).max()
    return Evidence(beats_chance, bool(worth.sum() >= _ENOUGH_ROWS and worth.sum() - commonest >= _ENOUGH_ROWS / 3))


def _is_real(predicted: np.ndarray, targets: np.ndarray, worth: np.ndarray) -> bool:
    """A likelihood-ratio test of the slope. A sandwich estimate must agree, as a few far rows can fool the first."""
    across, along = (points - np.average(points, weights=worth) for points in (predicted, targets))
    if (covariance := worth @ (across * along)) <= 0:
        return False
    leverage = worth * across**2 / (worth @ across**2)
    residuals = along - covariance / (worth @ across**2) * across
    gain = worth.sum() / 2 * np.log((worth @ along**2) / max(worth @ residuals**2, 1e-300))
    variance = worth @ (across * residuals / np.maximum(1 - leverage, 0.01)) ** 2
    return bool(gain > BEYOND_LUCK and covariance > _STANDARD_ERRORS * np.sqrt(variance))

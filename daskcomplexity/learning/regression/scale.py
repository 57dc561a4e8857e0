"""The scales on which a quantity is learned. They depend only on how its values are distributed."""

from typing import NamedTuple

import numpy as np

STEPS = 2**16
COMMON_SHARE = 0.15
"""A value that this share of the rows have, such as 0, is a case of its own."""
_QUANTILES = 512
_TRIMMED_SHARE, _WILD_RANGES = 0.01, 5
_UNITS_TRIED = 2.0 ** np.arange(3, -11, -0.5)
_TOLERATED_SKEW = 0.3


class Scale(NamedTuple):
    """Both scales have mean 0 and variance 1. The mean is learned on the linear one, and the median on the other."""

    fences: np.ndarray
    """Values beyond these two are wild. A learner sees them at the fence."""
    mean: np.ndarray
    deviation: np.ndarray
    origin: np.ndarray
    unit: np.ndarray
    """The compressed scale is linear within about a unit of the origin, and logarithmic beyond."""
    compressed_mean: np.ndarray
    compressed_deviation: np.ndarray
    resolution: np.ndarray
    """The smallest gap between two values, which is 1 for whole numbers."""
    quantiles: np.ndarray

    def linear(self, values: np.ndarray) -> np.ndarray:
        return (values.clip(*self.fences) - self.mean) / self.deviation

    def from_linear(self, points: np.ndarray) -> np.ndarray:
        return (self.mean + self.deviation * points.astype(float)).clip(*self.fences)

    def compressed(self, values: np.ndarray) -> np.ndarray:
        """Wild values are not held at the fences here, since their distance is what makes them suspects."""
        return (np.arcsinh((values - self.origin) / self.unit) - self.compressed_mean) / self.compressed_deviation

    def from_compressed(self, points: np.ndarray) -> np.ndarray:
        angles = self.compressed_mean + self.compressed_deviation * points.astype(float)
        return (self.origin + self.unit * np.sinh(angles.clip(-100, 100))).clip(*self.fences)

    def codes(self, values: np.ndarray) -> np.ndarray:
        """(rows, 2): the values on both scales, by which nominal levels are encoded."""
        return np.column_stack([self.linear(values), self.compressed(values.clip(*self.fences))])

    def to_steps(self, values: np.ndarray) -> np.ndarray:
        """int32 from 0 to STEPS. As such, values travel and are totalled as the labels of classes are."""
        low, high = self.compressed(self.fences)
        return np.rint((self.compressed(values).clip(low, high) - low) / (high - low) * STEPS).astype(np.int32)

    def from_steps(self, steps: np.ndarray) -> np.ndarray:
        low, high = self.compressed(self.fences)
        return self.from_compressed(low + (high - low) * steps / STEPS)


def fit_scale(values: np.ndarray) -> Scale:
    distinct = np.unique(values)
    if len(distinct) < 2:
        distinct = distinct[0] + np.array([0, max(abs(distinct[0]), 1)])
        values = np.append(values, distinct)
    fences = fences_of(distinct)
    tame = values.clip(*fences)
    origin, unit = _least_skewed(tame)
    angles = np.arcsinh((tame - origin) / unit)
    quantiles = np.quantile(values, (np.arange(_QUANTILES) + 0.5) / _QUANTILES, method="nearest")
    resolution = np.diff(distinct).min()
    fields = fences, tame.mean(), tame.std(), origin, unit, angles.mean(), angles.std(), resolution, quantiles
    return Scale(*map(np.array, fields))


def fences_of(distinct: np.ndarray) -> np.ndarray:
    """From the sorted distinct values, so that a code such as −9999 counts once however many rows have it."""
    trimmed = int(np.ceil(_TRIMMED_SHARE * len(distinct))) if len(distinct) >= 10 else 0
    low, high = distinct[trimmed], distinct[-1 - trimmed]
    fences = np.array([low - _WILD_RANGES * (high - low), high + _WILD_RANGES * (high - low)])
    # A price or a count is never predicted to be negative.
    return fences.clip(min=0) if distinct[0] >= 0 else fences


def _least_skewed(values: np.ndarray) -> tuple[float, float]:
    """The origin and the largest unit that leave the values about symmetric. The extremes have no say."""
    usual = values.clip(*np.quantile(values, [0.01, 0.99]))
    usual = usual if np.ptp(usual) else values
    origin = usual.min() if _skew(usual) > 0 else usual.max()
    units = np.ptp(usual) * _UNITS_TRIED
    skews = np.array([abs(_skew(np.arcsinh((usual - origin) / unit))) for unit in units])
    if skews[0] <= 2 * _TOLERATED_SKEW:
        return origin, 100 * units[0]
    return origin, units[np.argmax(skews <= skews.min() + _TOLERATED_SKEW)]


def _skew(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))

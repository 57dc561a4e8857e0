"""Robust scales, for numeric columns whose range and standard deviation say nothing about most of their rows.

Such a column has wild values, such as −9999, or very heavy tails. It is scaled by its usual values alone.
"""

from typing import NamedTuple

import numpy as np

from .moments import Moments, moments_of

_FEWEST_VALUES = 20
# A wild value lies this many times farther from the other values than they lie from each other.
_WILD_GAP = 10
BLIND_SHARE = 0.04
"""Variation's shells are a tenth of the range wide, so it cannot tell apart rows within this share of the range."""
# The interquartile range over the span of the middle 90% is 0.41 for normal values, and 0.29 for log-normal ones.
# Below this ratio no linear scale spreads the rows out.
_LEAST_LINEAR_RATIO = 0.2


class ColumnScale(NamedTuple):
    """How one column is scaled. `low`, `high`, `mean` and `spread` describe its usual values, after any logarithm."""

    position: int
    """Among the numeric columns."""
    log_centre: float
    log_width: float
    """Above 0, a value x becomes asinh((x − log_centre) / log_width), a logarithm that also takes 0 and negatives."""
    low: float
    high: float
    mean: float
    spread: float
    two_valued: bool


class OddColumn(NamedTuple):
    """What the checks found in a column, and the scale that mends it."""

    wild_values: list[float]
    others: tuple[float, float]
    """The least and the greatest value that is not wild."""
    heavy_tails: bool
    scale: ColumnScale


class RobustScales(NamedTuple):
    """The fields of `ColumnScale`, as arrays with a value for each column that has a robust scale."""

    position: np.ndarray
    log_centre: np.ndarray
    log_width: np.ndarray
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    two_valued: np.ndarray

    @classmethod
    def of(cls, columns: list[OddColumn]) -> "RobustScales":
        return cls.from_matrix(np.array([column.scale for column in columns], np.float64))

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "RobustScales":
        position, *numbers, two_valued = matrix.reshape(-1, len(cls._fields)).T
        return cls._make([position.astype(np.int64), *numbers, two_valued > 0])

    def to_matrix(self) -> np.ndarray:
        """(columns, fields) float64, as a store holds it."""
        return np.column_stack(self).astype(np.float64)

    def usual_moments(self, moments: Moments) -> Moments:
        """The moments of all columns, with those of the usual values in the columns that have a robust scale."""
        replaced = {name: getattr(moments, name).copy() for name in ("low", "high", "mean", "spread", "two_valued")}
        for name, values in replaced.items():
            values[self.position] = getattr(self, name)
        return moments._replace(**replaced)

    def clipped(self, numeric: np.ndarray, ranges: float) -> np.ndarray:
        """(rows, columns) with logarithms taken, and no value more than so many ranges beyond the usual ones."""
        if not len(self.position):
            return numeric
        margin, numeric = ranges * (self.high - self.low), numeric.copy()
        numeric[:, self.position] = np.clip(self._with_logarithms(numeric), self.low - margin, self.high + margin)
        return numeric

    def masked(self, numeric: np.ndarray) -> np.ndarray:
        """(rows, columns) with logarithms taken, and NaN for every value beyond the usual ones."""
        if not len(self.position):
            return numeric
        values, numeric = self._with_logarithms(numeric), numeric.copy()
        numeric[:, self.position] = np.where((values >= self.low) & (values <= self.high), values, np.nan)
        return numeric

    def _with_logarithms(self, numeric: np.ndarray) -> np.ndarray:
        values, logged = numeric[:, self.position], self.log_width > 0
        values[:, logged] = _logarithm(values[:, logged], self.log_centre[logged], self.log_width[logged])
        return values


PLAIN = RobustScales.of([])
"""No column has a robust scale."""


def find_odd_columns(sample: np.ndarray, moments: Moments) -> list[OddColumn]:
    """Check each column of a (rows, numeric columns) sample. The moments give the whole table's extremes."""
    checked = (
        _check_column(position, values[~np.isnan(values)], moments.low[position], moments.high[position])
        for position, values in enumerate(sample.T)
    )
    return [column for column in checked if column is not None]


def _check_column(position: int, values: np.ndarray, low: float, high: float) -> OddColumn | None:
    if len(values) < _FEWEST_VALUES:
        return None
    values = np.append(values, np.setdiff1d([low, high], [values.min(), values.max()]))
    wild_values, (least, greatest) = _split_off_wild_values(np.unique(values))
    if 0 in wild_values and 2 * np.count_nonzero(values) < len(values):
        # In a column that is mostly zeros, such as a word's weight, they are its usual value.
        wild_values, (least, greatest) = [], (float(values.min()), float(values.max()))
    values = values[(values >= least) & (values <= greatest)]
    middle = _middle_of(values)
    heavy_tails = middle is not None and middle.span < BLIND_SHARE * (greatest - least)
    if not (wild_values or heavy_tails):
        return None

    centre = width = 0.0
    if heavy_tails and middle is not None:
        if middle.interquartile < _LEAST_LINEAR_RATIO * middle.span:
            centre, width = _densest_place(values)
            values = _logarithm(values, centre, width)
            middle = _middle_of(values) or middle
        values = values[(values >= middle.low - middle.span) & (values <= middle.high + middle.span)]
    usual = moments_of(values[:, None])
    figures = (float(figure[0]) for figure in (usual.low, usual.high, usual.mean, usual.spread))
    scale = ColumnScale._make([position, centre, width, *figures, bool(usual.two_valued[0])])
    return OddColumn(wild_values, (least, greatest), bool(heavy_tails), scale)


def _split_off_wild_values(distinct: np.ndarray) -> tuple[list[float], tuple[float, float]]:
    """The sorted distinct values at either end that a wide gap sets apart, and the ends of the rest."""
    rest = distinct
    # One code may hide another, as 999999 hides −999.
    while len(kept := _without_wild_ends(rest)) < len(rest):
        rest = kept
    return distinct[(distinct < rest[0]) | (distinct > rest[-1])].tolist(), (float(rest[0]), float(rest[-1]))


def _without_wild_ends(distinct: np.ndarray) -> np.ndarray:
    for below, above in ((1, 0), (0, 1), (1, 1), (2, 0), (0, 2)):
        if len(rest := distinct[below : len(distinct) - above]) < 2:
            continue
        gap_below = rest[0] - distinct[below - 1] if below else np.inf
        gap_above = distinct[-above] - rest[-1] if above else np.inf
        if min(gap_below, gap_above) > _WILD_GAP * np.ptp(rest):
            return rest
    return distinct


class _Middle(NamedTuple):
    """Nine values in ten lie from `low` to `high`."""

    low: float
    high: float
    interquartile: float

    @property
    def span(self) -> float:
        return self.high - self.low


def _middle_of(values: np.ndarray) -> _Middle | None:
    """The median is left out of the quantiles, so that a column that is mostly 0 is judged by its other values."""
    median = float(np.median(values))
    if len(others := values[values != median]) < _FEWEST_VALUES:
        return None
    low, lower_quartile, upper_quartile, high = np.quantile(others, [0.05, 0.25, 0.75, 0.95]).tolist()
    return _Middle(min(low, median), max(high, median), max(upper_quartile, median) - min(lower_quartile, median))


def _densest_place(values: np.ndarray) -> tuple[float, float]:
    """The middle of the shortest interval that holds a quarter of the values, and the scale of the values near it."""
    ordered, quarter = np.sort(values), len(values) // 4
    start = int(np.argmin(ordered[quarter:] - ordered[:-quarter]))
    centre = float(ordered[start + quarter // 2])
    return centre, float(np.quantile(np.abs(values[values != centre] - centre), 0.25))


def _logarithm(values: np.ndarray, centre: np.ndarray | float, width: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.arcsinh((values - centre) / width)

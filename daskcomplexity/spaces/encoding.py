"""Turn stored columns into the centred numbers that each space starts from."""

from typing import NamedTuple

import numpy as np

from .moments import Moments
from .robust import PLAIN, RobustScales

MOST_LEVELS = 64
_NO_SLOT = -1
# A value lies at most this many ranges beyond its column's usual values. That is ten of variation's shells, so its row
# is no neighbour of the usual rows, and yet the number of shells stays small.
_FARTHEST_RANGES = 1


class Encoding(NamedTuple):
    """The columns that vary, with the numeric ones as (value − mean) / scale.

    In the probe space, code c of the k-th nominal column sets the one-hot column slots[starts[k] + c], and `shares`
    centres those columns. Each column's last slot is for levels that were not seen. The shell space has no slots.
    """

    numeric_columns: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    nominal_columns: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    shares: np.ndarray
    robust: RobustScales = PLAIN
    """For these columns, `mean` and `scale` are those of the usual values."""
    masks_unusual: bool = False
    """Whether the other values count as missing. PCA is fitted so, or they would steer its axes and its whitening."""

    @property
    def width(self) -> int:
        return len(self.numeric_columns) + len(self.shares)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _ARRAYS} | {"robust": self.robust.to_matrix()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Encoding":
        """A store leaves empty arrays out."""
        empty = np.empty(0, np.int64)
        robust = RobustScales.from_matrix(arrays.get("robust", empty))
        return cls._make([*(arrays.get(name, empty) for name in _ARRAYS), robust, False])

    def numbers(self, numeric: np.ndarray) -> np.ndarray:
        """(rows, numeric columns that vary), centred and scaled. A missing number becomes 0."""
        numeric = self.robust.masked(numeric) if self.masks_unusual else self.robust.clipped(numeric, _FARTHEST_RANGES)
        values = numeric if numeric.shape[1] == len(self.mean) else numeric[:, self.numeric_columns]
        values = values - self.mean
        values /= self.scale
        values[np.isnan(values)] = 0
        return values

    def extents(self, moments: Moments) -> np.ndarray:
        """How far apart the least and the greatest value of each column lie in `numbers`. Takes the plain moments."""
        low, high = self.robust.clipped(np.stack([moments.low, moments.high]), _FARTHEST_RANGES)
        return (high - low)[self.numeric_columns] / self.scale

    def one_hot(self, numeric: np.ndarray, nominal: np.ndarray) -> np.ndarray:
        """The numbers, then the centred one-hot columns."""
        if not len(self.shares):
            return self.numbers(numeric)
        first = len(self.numeric_columns)
        encoded = np.empty((len(numeric), self.width))
        encoded[:, :first] = self.numbers(numeric)
        encoded[:, first:] = -self.shares
        slots = self.slots[np.minimum(nominal[:, self.nominal_columns] + self.starts[:-1], self.starts[1:] - 1)]
        rows, columns = np.nonzero(slots != _NO_SLOT)
        encoded[rows, first + slots[rows, columns]] += 1
        return encoded


_ARRAYS = ("numeric_columns", "mean", "scale", "nominal_columns", "starts", "slots", "shares")


def shell_encoding(moments: Moments, level_rows: list[np.ndarray], vectors: list[slice]) -> Encoding:
    """Vilalta and Drissi's eq. 5: numeric columns in units of their range.

    A vector column keeps its shape, and is in units of the typical distance between two of its rows.
    """
    numeric = np.flatnonzero(moments.high > moments.low)
    nominal = np.array([k for k, rows in enumerate(level_rows) if np.count_nonzero(rows) > 1], np.int64)
    scale, empty = moments.high - moments.low, np.empty(0, np.int64)
    for span in vectors:
        scale[span] = np.sqrt(2 * np.sum(moments.spread[span] ** 2))
    return Encoding(numeric, moments.mean[numeric], scale[numeric], nominal, empty, empty, np.empty(0))


def probe_encoding(
    moments: Moments, level_rows: list[np.ndarray], vectors: list[slice], rows: int, standardize: bool
) -> Encoding:
    """Numeric columns in standard deviations, and nominal ones one-hot. A vector's coordinates share one scale."""
    varying = shell_encoding(moments, level_rows, vectors)
    # Missing values become the mean, and so add nothing to the sum of squares.
    scale = moments.spread * np.sqrt(moments.present / rows)
    for span in vectors:
        scale[span] = np.sqrt(np.mean(scale[span] ** 2))
    scale = scale[varying.numeric_columns]
    slots: list[np.ndarray] = [np.empty(0, np.int64)]
    shares: list[float] = []
    for column in varying.nominal_columns:
        counts = level_rows[column]
        seen = np.count_nonzero(counts)
        frequent = np.argsort(-counts, kind="stable")[: min(seen, MOST_LEVELS)]
        slot_of_code = np.full(len(counts) + 1, len(shares) + MOST_LEVELS if seen > MOST_LEVELS else _NO_SLOT)
        slot_of_code[frequent] = len(shares) + np.arange(len(frequent))
        slots.append(slot_of_code)
        shares.extend(counts[frequent] / rows)
        if seen > MOST_LEVELS:
            shares.append((rows - counts[frequent].sum()) / rows)
    return varying._replace(
        scale=scale if standardize else np.ones_like(scale),
        starts=np.cumsum([len(column_slots) for column_slots in slots]),
        slots=np.concatenate(slots),
        shares=np.array(shares, np.float64),
    )

"""Turn stored columns into the centred numbers that each space starts from."""

from typing import NamedTuple

import numpy as np

from .moments import Moments

MOST_LEVELS = 64
_NO_SLOT = -1


class Encoding(NamedTuple):
    """The columns that vary, with the numeric ones as (value − mean) / scale.

    In the probe space, code c of the k-th nominal column sets one-hot slot slots[starts[k] + c], and `shares` centres
    the slots. The last entry of each column serves levels that it has not seen. The shell space has no slots.
    """

    numeric_columns: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    nominal_columns: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    shares: np.ndarray

    @property
    def width(self) -> int:
        return len(self.numeric_columns) + len(self.shares)

    def numbers(self, numeric: np.ndarray) -> np.ndarray:
        values = numeric if numeric.shape[1] == len(self.mean) else numeric[:, self.numeric_columns]
        values = values - self.mean
        values /= self.scale
        values[np.isnan(values)] = 0
        return values

    def one_hot(self, numeric: np.ndarray, nominal: np.ndarray) -> np.ndarray:
        """The numbers, then the centred slots."""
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


def shell_encoding(moments: Moments, level_rows: list[np.ndarray], vectors: list[slice]) -> Encoding:
    """Vilalta and Drissi's eq. 5: numeric columns in units of their range.

    A vector column keeps its shape, and is in units of the typical distance between two of its rows.
    """
    numeric = np.flatnonzero(moments.high > moments.low)
    nominal = np.array([k for k, rows in enumerate(level_rows) if np.count_nonzero(rows) > 1], np.int64)
    scale, none = moments.high - moments.low, np.empty(0, np.int64)
    for span in vectors:
        scale[span] = np.sqrt(2 * np.sum(moments.spread[span] ** 2))
    return Encoding(numeric, moments.mean[numeric], scale[numeric], nominal, none, none, np.empty(0))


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
        own = np.full(len(counts) + 1, len(shares) + MOST_LEVELS if seen > MOST_LEVELS else _NO_SLOT)
        own[frequent] = len(shares) + np.arange(len(frequent))
        slots.append(own)
        shares.extend(counts[frequent] / rows)
        if seen > MOST_LEVELS:
            shares.append((rows - counts[frequent].sum()) / rows)
    return varying._replace(
        scale=scale if standardize else np.ones_like(scale),
        starts=np.cumsum([len(own) for own in slots]),
        slots=np.concatenate(slots),
        shares=np.array(shares, np.float64),
    )

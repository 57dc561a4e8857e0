"""Column statistics that can be computed for each chunk, and then merged."""

from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """Per numeric column, over its present values. `spread` is their standard deviation."""

    present: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray
    two_valued: np.ndarray


def moments_of(numeric: np.ndarray) -> Moments:
    columns = np.ascontiguousarray(numeric.T)
    missing = np.isnan(columns)
    present = columns.shape[1] - missing.sum(axis=1)
    low, high = np.fmin.reduce(columns, axis=1, initial=np.nan), np.fmax.reduce(columns, axis=1, initial=np.nan)
    two_valued = (missing | (columns == low[:, None]) | (columns == high[:, None])).all(axis=1)
    # Sums run on values between 0 and 1, so that neither a large offset nor a large scale costs precision.
    unit = _unit(low, high)
    scaled = columns - low[:, None]
    scaled /= unit[:, None]
    scaled[missing] = 0
    mean = scaled.sum(axis=1) / np.maximum(present, 1)
    scaled -= mean[:, None]
    scaled[missing] = 0
    spread = np.sqrt(np.einsum("ij,ij->i", scaled, scaled) / np.maximum(present, 1))
    return Moments(present, np.nan_to_num(low) + mean * unit, spread * unit, low, high, two_valued)


def merge(first: Moments, second: Moments) -> Moments:
    present = first.present + second.present
    low, high = np.fmin(first.low, second.low), np.fmax(first.high, second.high)
    unit, share = _unit(low, high), second.present / np.maximum(present, 1)
    shift = np.where((first.present > 0) & (second.present > 0), second.mean - first.mean, 0)
    within = (1 - share) * (first.spread / unit) ** 2 + share * (second.spread / unit) ** 2
    spread = unit * np.sqrt(within + share * (1 - share) * (shift / unit) ** 2)
    ends = np.stack([first.low, first.high, second.low, second.high])
    two_valued = first.two_valued & second.two_valued & (np.isnan(ends) | (ends == low) | (ends == high)).all(axis=0)
    mean = np.where(first.present > 0, first.mean, second.mean) + share * shift
    return Moments(present, mean, spread, low, high, two_valued)


def _unit(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.where(high > low, high - low, 1.0)

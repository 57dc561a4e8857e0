"""Which rows and which pairs of classes are measured. The choice depends only on the table and the seed."""

from itertools import combinations

import numpy as np
from scipy.optimize import brentq

from ...storage import ranks

MOST_ROWS = 20_000
SAMPLES = 5
# Beyond this width a covariance matrix is too large for a task.
MOST_COVARIANCE_COLUMNS = 2048
_MOST_VALUES = 2**24
_MOST_SAMPLED_VALUES = 2**22
_ROWS_OF_A_RARE_CLASS = 20
_MOST_PAIRS, _MOST_WIDE_PAIRS, _WIDE = 500, 45, 128
_FIRST_PURPOSE = 100


def sample_size(rows: int, width: int) -> int:
    """All rows where one task can hold them. Otherwise several samples are measured, so wide ones are smaller."""
    fits = min(MOST_ROWS, _MOST_VALUES // max(width, 1))
    if width > MOST_COVARIANCE_COLUMNS:
        fits = min(fits, MOST_COVARIANCE_COLUMNS)
    if rows <= fits:
        return rows
    return min(fits, max(_MOST_SAMPLED_VALUES // max(width, 1), MOST_COVARIANCE_COLUMNS))


def task_bytes(rows: int, width: int) -> int:
    """About the most that a task holds: five copies of its rows, two bits a pair, and a few covariance matrices."""
    size = sample_size(rows, width)
    return 40 * size * width + size**2 // 4 + 64 * min(size, width, MOST_COVARIANCE_COLUMNS) ** 2


def generator(seed: int, sample: int) -> np.random.Generator:
    return np.random.default_rng([seed, sample])


def drawn(rows: np.ndarray, label: np.ndarray, quota: np.ndarray, seed: int, sample: int) -> np.ndarray:
    """The positions of the rows that a sample takes: those of each class that rank lowest, up to its quota."""
    order = np.argsort(2.0 * label + ranks.rank(rows, seed, _FIRST_PURPOSE + sample))
    sizes = np.bincount(label, minlength=len(quota))
    return order[np.arange(len(order)) < (np.cumsum(sizes) - sizes + quota)[label[order]]]


def quotas(class_rows: np.ndarray, size: int, seed: int, sample: int) -> np.ndarray:
    """(classes,) rows to draw from each: in proportion, except that a rare class keeps a few.

    Where the classes are too many to give each a few rows, the sample keeps a random choice of them.
    """
    present = np.flatnonzero(class_rows)
    if class_rows.sum() > size and len(present) > size // 4:
        class_rows = class_rows.copy()
        class_rows[generator(seed, sample).permutation(present)[size // 4 :]] = 0
    if class_rows.sum() <= size:
        return class_rows
    least = np.minimum(class_rows, np.clip(size // (4 * len(present)), 2, _ROWS_OF_A_RARE_CLASS))
    rate = brentq(lambda rate: np.maximum(least, rate * class_rows).sum() - size, 0, 1, xtol=1e-16)
    extra = np.maximum(rate * class_rows - least, 0)
    return np.minimum(class_rows, least + np.diff(np.rint(np.cumsum(extra)), prepend=0).astype(np.int64))


def class_pairs(classes: np.ndarray, width: int, random: np.random.Generator) -> np.ndarray:
    """(pairs, 2) of the given classes: all pairs of up to 32 classes, or of 10 on a wide table, or else a sample."""
    most = _MOST_PAIRS if width <= _WIDE else _MOST_WIDE_PAIRS
    if len(classes) * (len(classes) - 1) // 2 <= most:
        return np.array(list(combinations(classes, 2)), np.int64).reshape(-1, 2)
    chosen: set[tuple[int, ...]] = set()
    while len(chosen) < most:
        chosen.add(tuple(sorted(random.choice(classes, 2, replace=False))))
    return np.array(sorted(chosen), np.int64)


def points_between(label: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One point for each row: (rows,) another row of its class, and (rows,) how far along the way to it the point is.

    A row that is alone in its class is its own point.
    """
    order = np.argsort(label, kind="stable")
    _, starts, sizes = np.unique(label[order], return_index=True, return_counts=True)
    start, size = np.repeat(starts, sizes), np.repeat(sizes, sizes)
    step = random.integers(1, np.maximum(size, 2))
    place: np.ndarray = start + (np.arange(len(label)) - start + step) % size
    other = np.empty(len(label), np.int64)
    other[order] = order[place]
    return other, random.random(len(label))

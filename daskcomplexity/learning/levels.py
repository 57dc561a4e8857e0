"""Target encoding: a nominal level becomes the mean of its rows' labels, shrunk towards that of all rows."""

from typing import NamedTuple

import numpy as np

from .folds import PARTS

FEW_LEVELS, _MOST_INDICATORS = 48, 1024
_PRIOR_ROWS, _MOST_PRIOR_ROWS = 10, 1000


class LevelEncoding(NamedTuple):
    """The nominal levels that the training rows hold."""

    keys: np.ndarray
    """(levels,) sorted: the column's position × 2³² + the level's code."""
    means: np.ndarray
    """(levels + 1, class codes): each level's mean class code, less that of all rows. The last serves unseen levels."""
    indicators: np.ndarray
    """(levels + 1,): the level's one-hot column, or −1 in a column of many levels."""

    def find(self, nominal: np.ndarray) -> np.ndarray:
        """(rows, nominal columns) positions in `means` and `indicators`."""
        wanted = _level_keys(nominal)
        found = np.searchsorted(self.keys, wanted)
        return np.where(np.append(self.keys, -1)[found] == wanted, found, len(self.keys))


class CountedLevels(NamedTuple):
    """Encodings from all of the table's rows, for the learners that predict one fold."""

    columns: np.ndarray
    """Positions among the nominal columns."""
    starts: np.ndarray
    """(columns + 1,): where each column's levels begin."""
    means: np.ndarray
    """(folds, levels, class codes): for the rows of each fold, from neither that fold nor the predicted one."""
    fold: np.ndarray

    def overwrite(self, encoded: np.ndarray, nominal: np.ndarray, folds: np.ndarray) -> None:
        """Put these encodings in place of the sample's, in (rows, nominal columns, class codes)."""
        for column, start in zip(self.columns, self.starts):
            encoded[:, column] = _resized(self.means[folds, start + nominal[:, column]], encoded.shape[2])

    def for_prediction(self, column: int, codes: int) -> tuple[np.ndarray, np.ndarray]:
        """The keys and the means of one column's levels."""
        start, stop = self.starts[np.searchsorted(self.columns, column) :][:2]
        return (column << 32) + np.arange(stop - start), _resized(self.means[self.fold, start:stop], codes)


def code_count(nominal_columns: int) -> int:
    """The most numbers by which a level is encoded."""
    return int(np.clip(64 // max(nominal_columns, 1), 1, 6))


def class_codes(labels: np.ndarray, most: int) -> np.ndarray:
    """(rows, at most `most`), centred: an indicator for each of a few classes, or a random point for each of many.

    A target that is not classes gives its own codes in place of the labels, as (rows, codes).
    """
    if labels.ndim == 2:
        return labels[:, :most] - labels[:, :most].mean(axis=0)
    classes = labels.max() + 1
    if classes <= max(most, 2):
        codes = np.eye(classes)[labels, int(classes == 2) :]
    else:
        codes = np.random.default_rng(0).standard_normal((classes, most))[labels]
    return codes - codes.mean(axis=0)


def fit_levels(
    nominal: np.ndarray, labels: np.ndarray, parts: np.ndarray, counted: CountedLevels | None
) -> tuple[LevelEncoding, np.ndarray]:
    """The levels, and the training rows' encodings as (rows, nominal columns, class codes).

    In a column of many levels, a row's encoding comes from the other `parts`, so that its label does not show through.
    The encodings of `counted` columns are left for `CountedLevels.overwrite`.
    """
    width = nominal.shape[1]
    codes = class_codes(labels, code_count(width))
    encoded = np.empty((len(codes), width, codes.shape[1]), np.float32)
    keys, level_means, indicators, indicator_count = [np.empty(0, np.int64)], [], [], 0
    for column, column_keys in enumerate(_level_keys(nominal).T):
        if counted is not None and column in counted.columns:
            seen, means = counted.for_prediction(column, codes.shape[1])
            keys.append(seen)
            level_means.append(means)
            indicators.append(np.full(len(seen), -1))
            continue
        seen, level = np.unique(column_keys, return_inverse=True)
        cell, cells = level * PARTS + parts, len(seen) * PARTS
        counts = np.bincount(cell, minlength=cells).reshape(-1, PARTS, 1)
        sums = np.column_stack([np.bincount(cell, code, cells) for code in codes.T]).reshape(len(seen), PARTS, -1)
        prior: float = _PRIOR_ROWS
        if labels.ndim == 2:
            # One row can say far more of a level's mean value than of its share of a class.
            prior = min(
                prior, prior_rows(counts.sum(axis=(1, 2)).astype(float), sums.sum(axis=1), codes.var(axis=0).sum())
            )
        means = sums.sum(axis=1) / (counts.sum(axis=1) + prior)
        if len(seen) <= min(FEW_LEVELS, _MOST_INDICATORS - indicator_count, len(codes) / 2):
            # Levels with equal means stay apart, as they may still matter together with another column.
            means += 1e-3 * np.arange(len(seen))[:, None] / len(seen)
            encoded[:, column] = means[level]
            indicators.append(indicator_count + np.arange(len(seen)))
            indicator_count += len(seen)
        else:
            other_sums, other_counts = (totals.sum(axis=1, keepdims=True) - totals for totals in (sums, counts))
            encoded[:, column] = (other_sums / (other_counts + prior))[level, parts]
            indicators.append(np.full(len(seen), -1))
        keys.append(seen)
        level_means.append(means)
    stacked = np.vstack([*level_means, np.zeros((1, codes.shape[1]))]).astype(np.float32)
    return LevelEncoding(np.concatenate(keys), stacked, np.concatenate([*indicators, [-1]]).astype(np.int32)), encoded


def prior_rows(rows: np.ndarray, deviations: np.ndarray, variance: float) -> float:
    """The strength of the prior on a level's mean, by an analysis of variance.

    `deviations` is (levels, codes): the sums of the centred codes of each level's `rows`. `variance` is one row's.
    """
    all_rows, levels = max(rows.sum(), 1), np.count_nonzero(rows)
    between = ((deviations**2).sum(axis=1) / np.maximum(rows, 1)).sum()
    within = (all_rows * variance - between) / max(all_rows - levels, 1)
    level_variance = (between - (levels - 1) * within) / max(all_rows - rows @ rows / all_rows, 1)
    return float(np.clip(within / max(level_variance, 1e-12), 0.5, _MOST_PRIOR_ROWS))


def _resized(means: np.ndarray, codes: int) -> np.ndarray:
    """A fold whose sample lacks a class may have fewer codes than the table."""
    return np.pad(means[:, :codes], ((0, 0), (0, max(codes - means.shape[1], 0))))


def _level_keys(nominal: np.ndarray) -> np.ndarray:
    return nominal + (np.arange(nominal.shape[1], dtype=np.int64) << 32)

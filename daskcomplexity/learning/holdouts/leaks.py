"""Find the columns that nearly suffice alone, by their values or by being missing.

A leak is often in several columns that stand in for each other, so a model's importances would not list them all.
"""

from collections.abc import Collection

import numpy as np

from ...storage.table import Table
from ..folds import class_rates
from .findings import Holdout
from .sample import HoldoutSample

_LEAST_AUC, _NEARLY = 0.9, 0.03
_MOST_ROWS, _MOST_CLASSES = 8_000, 32
_MOST_BINS, _ROWS_PER_BIN = 128, 12
_PARTS = 4


def leak_holdouts(
    table: Table, sample: HoldoutSample, model_auc: float, entities: Collection[str], seed: int
) -> list[Holdout]:
    """One holdout without all such columns, unless no column would be left.

    One of the `entities` suffices only by naming people or things, which its own holdout shows.
    """
    if model_auc < _LEAST_AUC - _NEARLY:
        return []
    labels = sample.rows.label
    sizes = np.bincount(labels)
    sizes[np.argsort(-sizes, kind="stable")[_MOST_CLASSES:]] = 0
    rates = np.where(sizes > 0, class_rates(sizes, _MOST_ROWS), 0)
    sample = sample.take(np.random.default_rng(seed).random(len(labels)) < rates[labels])
    classes, parts = (
        np.unique(sample.rows.label, return_inverse=True)[1],
        (sample.copies % np.uint64(_PARTS)).astype(int),
    )
    codes = {column["name"]: quantile_bins(values) for column, values in zip(table.numeric, sample.rows.numeric.T)}
    for column, levels in zip(table.nominal, sample.rows.nominal.T):
        codes[column["name"]] = np.unique(levels, return_inverse=True)[1]
    enough = max(_LEAST_AUC, model_auc - _NEARLY)
    names = [column["name"] for column in table.features if column["name"] not in entities]
    sufficient = [name for name in names if name in codes and _auc_alone(codes[name], classes, parts) > enough]
    return [Holdout("without", sufficient, False)] if 0 < len(sufficient) < len(table.features) else []


def quantile_bins(values: np.ndarray) -> np.ndarray:
    """Quantile bins. Missing values have one of their own, and so has a value that is a quantile, such as a zero."""
    present = np.sort(values[~np.isnan(values)])
    count = int(np.clip(len(present) // _ROWS_PER_BIN, 2, _MOST_BINS))
    edges = np.unique(present[:: max(len(present) // count, 1)])
    ends = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    # An edge that only a few rows lie on joins the bin above it.
    lone = (ends % 2 == 1) & (np.bincount(ends)[ends] < _ROWS_PER_BIN / 2)
    return np.where(np.isnan(values), 2 * len(edges) + 1, ends + lone)


def _auc_alone(codes: np.ndarray, classes: np.ndarray, parts: np.ndarray) -> float:
    """The mean AUC of each class against the rest, if a row is rated by its code's class shares in the other parts."""
    shape = _PARTS, codes.max() + 1, classes.max() + 1
    counts = np.bincount(np.ravel_multi_index((parts, codes, classes), shape), minlength=np.prod(shape)).reshape(shape)
    others = counts.sum(axis=0) - counts
    ratings = (others + np.bincount(classes) / len(classes)) / (others.sum(axis=2, keepdims=True) + 1)
    counts, ratings = counts.reshape(-1, shape[2]), ratings.reshape(-1, shape[2])
    rows, areas = counts.sum(axis=1), []
    for members, rating in zip(counts.T, ratings.T):
        rank = np.unique(rating, return_inverse=True)[1]
        inside, outside = np.bincount(rank, members), np.bincount(rank, rows - members)
        areas.append(inside @ (np.cumsum(outside) - outside / 2) / max(inside.sum() * outside.sum(), 1))
    return float(np.mean(areas))

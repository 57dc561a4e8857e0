"""Scores of held-out predictions. Each keeps every row's influence on it, so that errors can count clusters of rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..votes import Votes

NOT_TESTED = -1
_MOST_CURVES, _FEWEST_ROWS_IN_CLASS = 64, 5


class Predicted(NamedTuple):
    """For all rows of a sample."""

    votes: Votes
    folds: np.ndarray
    """(rows,): the split that tested each row, or NOT_TESTED."""


class Score(NamedTuple):
    value: float
    influence: np.ndarray
    """(rows,): each row's first-order part in the score's departure from its expected value."""

    def minus(self, other: "Score") -> "Score":
        return Score(self.value - other.value, self.influence - other.influence)

    def error(self, clusterings: Sequence[np.ndarray]) -> float:
        """The largest standard error under these ways to number the rows' clusters."""
        variances = []
        for clusters in clusterings:
            sums, count = np.bincount(clusters, self.influence), len(np.unique(clusters[self.influence != 0]))
            variances.append(sums @ sums * count / max(count - 1, 1))
        return float(np.sqrt(max(variances)))


def mean_score(values: np.ndarray, weights: np.ndarray) -> Score:
    shares = weights / weights.sum()
    mean = float(shares @ values)
    return Score(mean, shares * (values - mean))


def balanced_mean(values: np.ndarray, labels: np.ndarray, tested: np.ndarray) -> Score:
    """The mean over the classes of each one's mean."""
    weights = tested / np.maximum(np.bincount(labels, tested), 1)[labels]
    class_means, shares = np.bincount(labels, weights * values), weights / weights.sum()
    return Score(float(shares @ values), shares * (values - class_means[labels]))


def brier_losses(votes: Votes, labels: np.ndarray) -> np.ndarray:
    """(rows,): the squared distance of the probabilities from the label."""
    p = votes.p.astype(np.float64)
    return 1 - 2 * (p * (votes.classes == labels[:, None])).sum(axis=1) + (p**2).sum(axis=1)


def auc(votes: Votes, labels: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> Score | None:
    """The mean AUC of each of the larger classes against the rest. None where no fold holds two classes.

    Rows are compared only within their fold. Pooling folds whose class shares differ would put noise well below ½.
    """
    sizes = np.bincount(labels[folds != NOT_TESTED], minlength=1)
    # A class of a few rows is often missing from training, and would add only noise.
    curves = np.clip(np.count_nonzero(sizes >= _FEWEST_ROWS_IN_CLASS), 2, _MOST_CURVES)
    largest = np.argsort(-sizes, kind="stable")[:curves]
    members = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    areas, influence = [], np.zeros(len(labels))
    for label in largest:
        ratings, area, total = (votes.p * (votes.classes == label)).sum(axis=1), 0.0, 0.0
        class_influence = np.zeros(len(labels))
        for rows in members:
            inside = labels[rows] == label
            # The weight that makes the mean of the folds' areas most precise.
            if weight := inside.sum() * (~inside).sum() / max(len(rows), 1):
                score = _fold_auc(ratings[rows], inside, weights[rows])
                area, total, class_influence[rows] = (
                    area + weight * score.value,
                    total + weight,
                    weight * score.influence,
                )
        if total:
            areas.append(area / total)
            influence += class_influence / total
    return Score(float(np.mean(areas)), influence / len(areas)) if areas else None


def _fold_auc(ratings: np.ndarray, inside: np.ndarray, weights: np.ndarray) -> Score:
    """By the placement values of DeLong, DeLong and Clarke-Pearson (1988)."""
    rank = np.unique(ratings, return_inverse=True)[1]
    shares = weights / np.where(inside, weights[inside].sum(), weights[~inside].sum())
    positives, negatives = np.bincount(rank, shares * inside), np.bincount(rank, shares * ~inside)
    ordered_if_inside, ordered_if_outside = (
        np.cumsum(negatives) - negatives / 2,
        1 - np.cumsum(positives) + positives / 2,
    )
    area = float(positives @ ordered_if_inside)
    return Score(area, shares * (np.where(inside, ordered_if_inside[rank], ordered_if_outside[rank]) - area))

"""What a learner is given, and what it says of a row: only its likeliest few classes, so that many cost no more."""

from typing import NamedTuple

import numpy as np

from ..jit import inline, jit
from ..storage import ranks
from .folds import THINNING, class_rates

ALL_LISTED, MOST_LISTED = 32, 16
# Learners that are fitted by likelihood take this share of labels for random, so that a wrong one cannot drag them far.
STRAY = 0.05
_RARE, _RARE_AMONG_MANY, _MOST_REPEATS = 0.02, 0.1, 30


class Training(NamedTuple):
    """A fold's training rows."""

    values: np.ndarray
    """(rows, columns) float32, in the learner's own view."""
    labels: np.ndarray
    """(rows,) int32: classes are numbered from the largest down, and all of them occur."""
    parts: np.ndarray
    """(rows,): rows of part 0 are held back to decide when to stop. Copies share a part."""
    seed: int

    def thinned(self, most: int, draw: int = 0) -> np.ndarray:
        """The positions of about `most` rows, among which rare classes are whole."""
        if len(self.labels) <= most:
            return np.arange(len(self.labels))
        rates = class_rates(np.bincount(self.labels), most)
        chance = ranks.rank(np.arange(len(self.labels)) + (draw << 32), self.seed, THINNING)
        return np.flatnonzero(chance < rates[self.labels])

    def shares(self, most: int) -> np.ndarray:
        """The classes' shares among such rows."""
        counts = np.bincount(self.labels)
        kept = counts * class_rates(counts, most)
        return kept / kept.sum()

    def evened(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """`thinned` and `shares`, with the rows of very rare classes repeated, or a penalty would drown them."""
        kept, shares = self.thinned(most), self.shares(most)
        repeats = np.clip(min(_RARE, _RARE_AMONG_MANY / len(shares)) // shares, 1, _MOST_REPEATS).astype(np.int64)
        return np.repeat(kept, repeats[self.labels[kept]]), shares * repeats / (shares @ repeats)


class Votes(NamedTuple):
    classes: np.ndarray
    """(rows, listed) int32, likeliest first, and −1 after the last."""
    p: np.ndarray
    """(rows, listed) float32. What they leave of 1 belongs to the other classes, by their shares."""


def listed(classes: int) -> int:
    return classes if classes <= ALL_LISTED else MOST_LISTED


def _no_votes(rows: int, classes: int) -> Votes:
    return Votes(np.full((rows, listed(classes)), -1, np.int32), np.zeros((rows, listed(classes)), np.float32))


def prior_scores(prior: np.ndarray) -> np.ndarray:
    """The logits of the classes' shares, as `from_scores` takes them."""
    return np.log(prior[1:] / prior[0] if len(prior) == 2 else prior).astype(np.float32)


def from_scores(scores: np.ndarray, classes: int) -> Votes:
    """From (rows, outputs) logits. A lone output is class 1 against 0. If there are too few, the last is the rest."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    votes = _no_votes(len(scores), classes)
    _softmax(scores, scores.shape[1] - (scores.shape[1] < classes), *votes)
    return votes


def from_voters(
    voters: np.ndarray, weights: np.ndarray, starts: np.ndarray, labels: np.ndarray, parts: np.ndarray, classes: int
) -> Votes:
    """Sum the ballots of each row's voters, which are tree leaves or neighbours.

    `voters` and `weights` are (voters per row, rows). Voter v gives parts[k] of its weight to class labels[k], for k
    from starts[v] up to starts[v + 1].
    """
    votes = _no_votes(voters.shape[1], classes)
    _tally(voters, weights, starts, labels, parts, classes, *votes)
    return votes


@inline
def _offer(classes: np.ndarray, p: np.ndarray, row: int, label: int, value: float) -> None:
    """Put a class into the row's sorted list, if it is likely enough."""
    place = p.shape[1] - 1
    if value > p[row, place]:
        while place > 0 and value > p[row, place - 1]:
            classes[row, place], p[row, place] = classes[row, place - 1], p[row, place - 1]
            place -= 1
        classes[row, place], p[row, place] = label, value


@jit
def _softmax(scores: np.ndarray, named: int, classes: np.ndarray, p: np.ndarray) -> None:
    odds = np.empty(scores.shape[1], np.float32)
    for row in range(len(scores)):
        top, total = scores[row, 0], 0.0
        for label in range(len(odds)):
            top = max(top, scores[row, label])
        for label in range(len(odds)):
            odds[label] = np.exp(scores[row, label] - top)
            total += odds[label]
        for label in range(named):
            _offer(classes, p, row, label, odds[label] / total)


@jit
def _tally(
    voters: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    labels: np.ndarray,
    parts: np.ndarray,
    class_count: int,
    classes: np.ndarray,
    p: np.ndarray,
) -> None:
    sums, named = np.zeros(class_count), np.empty(class_count + 1, np.int32)
    for row in range(voters.shape[1]):
        count, total = 0, 0.0
        for place in range(len(voters)):
            voter = voters[place, row]
            for entry in range(starts[voter], starts[voter + 1]):
                label, weight = labels[entry], weights[place, row] * parts[entry]
                named[count] = label
                count += sums[label] == 0
                sums[label] += weight
                total += weight
        for place in range(count):
            _offer(classes, p, row, named[place], sums[named[place]] / total)
            sums[named[place]] = 0

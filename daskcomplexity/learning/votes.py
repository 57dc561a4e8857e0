"""What a learner is given, and what it predicts: a row's likeliest few classes, so that many classes cost no more."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..storage import ranks
from .folds import THINNING, class_rates

ALL_LISTED, MOST_LISTED = 32, 16
# The boosted and linear learners assume this share of random labels, so that a wrong label cannot drag them far.
LABEL_NOISE = 0.05
_RARE, _RARE_AMONG_MANY, _MOST_REPEATS = 0.02, 0.1, 30


class Training(NamedTuple):
    """A fold's training rows."""

    values: Any
    """(rows, columns) float32, in the view that suits the learner: an array, or a CSR matrix."""
    labels: np.ndarray
    """(rows,) int32: classes are numbered from the largest down, and all of them occur."""
    parts: np.ndarray
    """(rows,): the rows of part 0 are the validation rows, which decide when to stop. Copies share a part."""
    seed: int

    def thinned(self, most: int, draw: int = 0) -> np.ndarray:
        """The positions of about `most` rows, which include all rows of the rare classes."""
        if len(self.labels) <= most:
            return np.arange(len(self.labels))
        rates = class_rates(np.bincount(self.labels), most)
        chance = ranks.rank(np.arange(len(self.labels)) + (draw << 32), self.seed, THINNING)
        return np.flatnonzero(chance < rates[self.labels])

    def shares(self, most: int) -> np.ndarray:
        """The classes' shares among the rows that `thinned` gives."""
        counts = np.bincount(self.labels)
        kept = counts * class_rates(counts, most)
        return kept / kept.sum()

    def oversampled(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """`thinned` and `shares`, with the rows of very rare classes repeated so that regularisation spares them."""
        kept, shares = self.thinned(most), self.shares(most)
        repeats = np.clip(min(_RARE, _RARE_AMONG_MANY / len(shares)) // shares, 1, _MOST_REPEATS).astype(np.int64)
        return np.repeat(kept, repeats[self.labels[kept]]), shares * repeats / (shares @ repeats)


class Votes(NamedTuple):
    """One learner's predicted probabilities."""

    classes: np.ndarray
    """(rows, listed) int32, likeliest first, and −1 after the last."""
    p: np.ndarray
    """(rows, listed) float32. The rest of the probability belongs to the unlisted classes, in proportion."""


def listed(classes: int) -> int:
    return classes if classes <= ALL_LISTED else MOST_LISTED


def pooled_shares(shares: np.ndarray, most: int) -> np.ndarray:
    """At most `most` float32 shares, of which the last is that of all remaining classes."""
    named = min(len(shares), most) - 1
    return np.append(shares[:named], shares[named:].sum()).astype(np.float32)


def prior_logits(prior: np.ndarray) -> np.ndarray:
    """The logits that predict the classes' shares. Two classes have one logit, of the second against the first."""
    return np.log(prior[1:] / prior[0] if len(prior) == 2 else prior).astype(np.float32)


def probabilities(logits: np.ndarray) -> np.ndarray:
    """The softmax of (outputs, rows) logits, as (classes, rows)."""
    if len(logits) == 1:
        logits = np.vstack([np.zeros_like(logits), logits])
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -60))
    # NumPy's own sum takes another order, and so rounds differently, where there is a single row.
    return odds / reduce(np.add, odds)


def label_likelihoods(
    p: np.ndarray, labels: np.ndarray, prior: np.ndarray, noise: float = LABEL_NOISE
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's probability under label noise, and the chance that it is not noise. `p` is (classes, rows)."""
    clean = (1 - noise) * p.ravel().take(labels * np.int64(len(labels)) + np.arange(len(labels)))
    likelihoods = clean + (noise * prior).take(labels)
    return likelihoods, clean / likelihoods


def from_logits(logits: np.ndarray, classes: int) -> Votes:
    """From (outputs, rows) logits. Where there are fewer outputs than classes, the last stands for all the others."""
    p = probabilities(logits)
    named = p if len(p) == classes else p[:-1]
    return _likeliest(np.arange(len(named))[None], named.T, classes)


def from_voters(
    voters: np.ndarray, weights: np.ndarray, starts: np.ndarray, labels: np.ndarray, fractions: np.ndarray, classes: int
) -> Votes:
    """The weighted mean of the class distributions of each row's voters, which are tree leaves or neighbours.

    `voters` and `weights` are (voters per row, rows). Voter v gives fractions[k] of its weight to class labels[k], for
    k from starts[v] up to starts[v + 1].
    """
    count, rows = voters.shape
    row_starts = np.arange(rows + 1, dtype=np.int32) * count
    chosen = sparse.csr_array(
        (weights.T.ravel(), voters.T.astype(np.int32).ravel(), row_starts), (rows, len(starts) - 1)
    )
    sums = chosen @ sparse.csr_array((fractions, labels, starts), (len(starts) - 1, classes))
    # Each row's classes go side by side, so that the work follows the classes that got a vote.
    sizes = np.diff(sums.indptr)
    used = np.arange(sizes.max(initial=1)) < sizes[:, None]
    named, p = np.full(used.shape, -1), np.zeros(used.shape, np.float32)
    named[used], p[used] = sums.indices, sums.data
    return _likeliest(named, p / reduce(np.add, weights)[:, None], classes)


def _likeliest(named: np.ndarray, p: np.ndarray, classes: int) -> Votes:
    """From the (rows, any number) probabilities of the `named` classes."""
    order = np.argsort(-p, axis=1, kind="stable")[:, : listed(classes)]
    shape = len(p), listed(classes)
    votes = Votes(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
    votes.p[:, : order.shape[1]] = np.take_along_axis(p, order, axis=1)
    votes.classes[:, : order.shape[1]] = np.take_along_axis(named, order, axis=1)
    votes.classes[votes.p == 0] = -1
    return votes

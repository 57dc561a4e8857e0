"""Blend the learners' predictions, by weights on their logarithms that are fitted out of fold.

    clean = softmax(log π + Σ weight × log ratio)        p = (1 − a − b) × clean + a × π + b / K

π holds the shares of the K classes. A learner's likelihood ratio for a class is its probability over that share. a and
b are the rates of label noise: the shares of labels that seem drawn at random, by the classes' shares or evenly.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..jit import jit
from .folds import class_rates
from .votes import Votes

# This is added to every likelihood ratio, so that no learner can rule a class out alone.
_LEAST_RATIO = 0.02
_MOST_WEIGHT = 4.0
_LEAST_WEIGHT = 0.03
_LEAST_NOISE, _MOST_NOISE = 3e-4, (0.7, 0.25)
_MOST_FITTED_CELLS = 250_000


class Candidates(NamedTuple):
    """The classes that any learner lists for each row, as (places, rows). The last place is all other classes."""

    classes: np.ndarray
    """−1 in the last place, and in unused ones."""
    prior: np.ndarray
    """Each place's share of the rows."""
    even: np.ndarray
    """Each place's share of the classes."""
    log_ratios: np.ndarray
    """(learners + 1, places, rows) log likelihood ratios. The last is log(prior / even), whose weight lets the blend
    sharpen the prior together with the learners."""

    def summed(self, values: np.ndarray) -> np.ndarray:
        """A value for each class as a value for each place."""
        return _summed(self.classes, values)

    def place_of(self, labels: np.ndarray) -> np.ndarray:
        found = self.classes == labels
        found[-1] = True
        return found.argmax(axis=0)

    def take(self, rows: slice | np.ndarray) -> "Candidates":
        return Candidates(*(np.ascontiguousarray(values[..., rows]) for values in self))


class Blend(NamedTuple):
    weights: np.ndarray
    """One for each of `Candidates.log_ratios`."""
    label_noise: np.ndarray
    """a and b."""

    def clean(self, candidates: Candidates) -> np.ndarray:
        logits = total(np.float32(weight) * ratios for weight, ratios in zip(self.weights, candidates.log_ratios))
        odds = candidates.prior * np.exp(np.maximum(logits - logits.max(axis=0), -60))
        return odds / total(odds)

    def with_label_noise(self, clean: np.ndarray, candidates: Candidates) -> np.ndarray:
        by_share, evenly = self.label_noise
        return (1 - by_share - evenly) * clean + by_share * candidates.prior + evenly * candidates.even

    def p(self, candidates: Candidates) -> np.ndarray:
        return self.with_label_noise(self.clean(candidates), candidates)


class Judged(NamedTuple):
    """One fold's sampled rows, which its learners have not seen. Classes are numbered as those learners do."""

    candidates: Candidates
    labels: np.ndarray
    shares: np.ndarray
    rates: np.ndarray
    """(classes,): the share of each class's rows that was sampled."""
    worth: np.ndarray
    """(rows,): each row's weight as evidence: 1 for an independent row, and less for one of several copies."""

    def losses(self, p: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        """Each row's −log p, as if each class were `tilt` times as common as it is."""
        places, rows = self.candidates.place_of(self.labels), np.arange(len(self.labels))
        ratios = p / np.maximum(self.candidates.prior, 1e-300)
        tilted = self.shares * tilt
        return -np.log(ratios[places, rows] * tilted[self.labels] / total(ratios * self.candidates.summed(tilted)))


def total(terms: Iterable[np.ndarray]) -> np.ndarray:
    """A sum in a fixed order. `np.sum` adds in another order where there is a single row, which changes the bits."""
    return reduce(np.add, terms)


def no_blend(learners: int) -> Blend:
    """The classes' shares, whatever the learners say."""
    return Blend(np.zeros(learners + 1), np.zeros(2))


def gather(votes: Sequence[Votes], seen: Sequence[np.ndarray], shares: np.ndarray) -> Candidates:
    """`seen` holds the classes' shares among each learner's training rows, and `shares` those in the table."""
    places = min(len(shares), sum(vote.classes.shape[1] for vote in votes)) + 1
    classes = np.full((places, len(votes[0].p)), -1, np.int32)
    ratios = np.ones((len(votes) + 1, *classes.shape), np.float32)
    named, p = np.array([vote.classes for vote in votes]), np.array([vote.p for vote in votes])
    _likelihood_ratios(named, p, np.array(seen), shares, classes, ratios)
    prior, even = _summed(classes, shares), _summed(classes, np.full(len(shares), 1 / len(shares)))
    used = even > 0
    ratios[:-1] += _LEAST_RATIO
    np.divide(prior, even, out=ratios[-1], where=used)
    return Candidates(classes, prior, even, np.log(ratios) * used)


def fit_blend(folds: Sequence[Judged], fixed_weights: np.ndarray | None = None) -> Blend:
    """Rare classes count for more than their shares, so that the blend serves them too.

    With `fixed_weights`, only the rates of label noise are fitted.
    """
    from scipy.optimize import minimize

    learners = len(folds[0].candidates.log_ratios) - 1
    share = _MOST_FITTED_CELLS / sum(fold.candidates.prior.size for fold in folds)
    problems = [_Problem.of(fold, share) for fold in folds]
    rows = sum(fold.worth.sum() for fold in folds)
    mass = sum(problem.row_weights.sum() for problem in problems)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        # Optimise the square roots of the noise rates, which makes the problem better conditioned.
        blend = Blend(point[:-2], point[-2:] ** 2)
        found = total(problem.loss_and_gradient(blend) for problem in problems) / mass
        found[-2:] *= 2 * point[-2:]
        # A light penalty stops a few separable rows from driving the weights up without end.
        penalty = np.append(point[:-2], [0, 0]) / (40 * rows)
        return found[0] + penalty @ point / 2, found[1:] + penalty

    least = np.sqrt(min(max(_LEAST_NOISE, 0.5 / rows), 0.1))
    weights = [(0.0, _MOST_WEIGHT)] * learners
    others = [(-1.0, 3.0), (least, np.sqrt(_MOST_NOISE[0])), (1e-3, np.sqrt(_MOST_NOISE[1]))]
    point = np.append(np.full(learners, 1 / learners), [0, max(0.15, least), 0.1])
    if fixed_weights is not None:
        point[:-2] = fixed_weights
        *weights, others[0] = zip(fixed_weights, fixed_weights)
    for _ in range(2):
        options = {"maxiter": 40, "ftol": 1e-6}
        point = minimize(objective, point, jac=True, method="L-BFGS-B", bounds=weights + others, options=options).x
        # A learner that counts for next to nothing is not worth storing and asking.
        slight = point[:learners] < _LEAST_WEIGHT * point[:learners].sum()
        if fixed_weights is not None or not point[:learners][slight].any():
            break
        weights = [(0.0, 0.0 if dropped else _MOST_WEIGHT) for dropped in slight]
    return Blend(point[:-2], point[-2:] ** 2)


class _Problem(NamedTuple):
    """A fold's log loss, reweighted as if each class's share were proportional to its square root."""

    candidates: Candidates
    places: np.ndarray
    tilt: np.ndarray
    row_weights: np.ndarray

    @classmethod
    def of(cls, fold: Judged, share: float) -> "_Problem":
        """The problem on about that share of the fold's rows."""
        tilt = fold.shares**-0.5
        rates = class_rates(np.bincount(fold.labels, minlength=len(tilt)), share * len(fold.labels))
        rows = np.flatnonzero(np.random.default_rng(0).random(len(fold.labels)) < rates[fold.labels])
        candidates, labels = fold.candidates.take(rows), fold.labels[rows]
        by_place = candidates.summed(fold.shares * tilt) / np.maximum(candidates.prior, 1e-300)
        row_weights = fold.worth[rows] * (tilt / (rates * fold.rates))[labels]
        return cls(candidates, candidates.place_of(labels), by_place, row_weights)

    def loss_and_gradient(self, blend: Blend) -> np.ndarray:
        """The loss, then its derivative by each weight, then by each noise rate."""
        candidates, at_label = self.candidates, (self.places, np.arange(len(self.places)))
        clean = blend.clean(candidates)
        p = blend.with_label_noise(clean, candidates)
        tilted = total(self.tilt * p)
        by_p = self.tilt * (self.row_weights / tilted)
        by_p[at_label] -= self.row_weights / p[at_label]
        through_clean = total(by_p * clean)
        by_logit = ((1 - blend.label_noise.sum()) * clean * (by_p - through_clean)).astype(np.float32)
        by_noise = [np.vdot(by_p, target) - through_clean.sum() for target in (candidates.prior, candidates.even)]
        loss = self.row_weights @ np.log(tilted / (p[at_label] * self.tilt[at_label]))
        return np.array([loss, *(np.vdot(ratios, by_logit) for ratios in candidates.log_ratios), *by_noise])


def _summed(classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    by_place = np.append(values, 0)[classes]
    all_listed = (classes >= 0).sum(axis=0) == len(values)
    by_place[-1] = np.where(all_listed, 0, np.maximum(values.sum() - total(by_place), values.min()))
    return by_place


@jit
def _likelihood_ratios(
    named: np.ndarray, p: np.ndarray, seen: np.ndarray, shares: np.ndarray, classes: np.ndarray, ratios: np.ndarray
) -> None:
    """From (learners, rows, listed) votes, fill `classes`, and the learners' ratios corrected for their sampling."""
    place_of = np.full(len(shares), -1, np.int32)
    for row in range(named.shape[1]):
        count = 0
        for learner in range(len(named)):
            p_left, seen_left, share_left, mean = 1.0, 1.0, 1.0, 0.0
            for entry in range(named.shape[2]):
                label, label_p = named[learner, row, entry], p[learner, row, entry]
                if label >= 0:
                    p_left, seen_left, share_left = (
                        p_left - label_p,
                        seen_left - seen[learner, label],
                        share_left - shares[label],
                    )
                    mean += shares[label] * label_p / seen[learner, label]
                    if place_of[label] < 0:
                        place_of[label], classes[count, row] = count, label
                        count += 1
            others = p_left / seen_left if min(p_left, seen_left) > 1e-6 else 0.0
            mean += others * max(share_left, 0.0)
            for place in range(len(classes)):
                ratios[learner, place, row] = others / mean
            for entry in range(named.shape[2]):
                label = named[learner, row, entry]
                if label >= 0:
                    ratios[learner, place_of[label], row] = p[learner, row, entry] / seen[learner, label] / mean
        for place in range(count):
            place_of[classes[place, row]] = -1

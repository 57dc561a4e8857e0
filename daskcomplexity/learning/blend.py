"""Join the learners' votes, by weights on their logarithms that are fitted out of fold.

    clean = softmax(log π + Σ weight × log lift)        p = (1 − a − b) × clean + a × π + b / K

π holds the shares of the K classes. A learner's lift is how many times likelier than its share it finds a class. a and
b are the shares of labels that seem drawn at random, by the classes' shares or evenly.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..jit import jit
from .folds import class_rates
from .votes import Votes

# A vote of none counts as this lift, so that no learner can rule a class out alone.
_LEAST_LIFT = 0.02
_MOST_WEIGHT = 4.0
_LEAST_WEIGHT = 0.03
_LEAST_STRAYS, _MOST_STRAYS = 3e-4, (0.7, 0.25)
_MOST_FITTED_CELLS = 250_000


class Candidates(NamedTuple):
    """The classes that any learner lists for each row, as (places, rows). The last place is all other classes."""

    classes: np.ndarray
    """−1 in the last place, and in unused ones."""
    prior: np.ndarray
    even: np.ndarray
    """Each place's share of the classes, and `prior` its share of the rows."""
    lifts: np.ndarray
    """(learners + 1, places, rows) logarithms. The last is the prior against `even`: a sharpened blend needs it."""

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
    """One for each of `Candidates.lifts`."""
    strays: np.ndarray
    """a and b."""

    def clean(self, candidates: Candidates) -> np.ndarray:
        logits = total(np.float32(weight) * lift for weight, lift in zip(self.weights, candidates.lifts))
        odds = candidates.prior * np.exp(np.maximum(logits - logits.max(axis=0), -60))
        return odds / total(odds)

    def with_strays(self, clean: np.ndarray, candidates: Candidates) -> np.ndarray:
        by_share, evenly = self.strays
        return (1 - by_share - evenly) * clean + by_share * candidates.prior + evenly * candidates.even

    def p(self, candidates: Candidates) -> np.ndarray:
        return self.with_strays(self.clean(candidates), candidates)


class Judged(NamedTuple):
    """One fold's sampled rows, which its learners have not seen. Classes are numbered as those learners do."""

    candidates: Candidates
    labels: np.ndarray
    shares: np.ndarray
    rates: np.ndarray
    """(classes,): the share of each class's rows that was sampled."""
    worth: np.ndarray
    """(rows,): 1 for a row that is evidence of its own, and less for one of several copies."""

    def losses(self, p: np.ndarray, tilt: np.ndarray) -> np.ndarray:
        """Each row's −log p, as if each class were `tilt` times as common as it is."""
        places, rows = self.candidates.place_of(self.labels), np.arange(len(self.labels))
        lifts = p / np.maximum(self.candidates.prior, 1e-300)
        tilted = self.shares * tilt
        return -np.log(lifts[places, rows] * tilted[self.labels] / total(lifts * self.candidates.summed(tilted)))


def total(terms: Iterable[np.ndarray]) -> np.ndarray:
    """A sum in a fixed order. NumPy's own takes another order where there is a single row."""
    return reduce(np.add, terms)


def no_blend(learners: int) -> Blend:
    """The classes' shares, whatever the learners say."""
    return Blend(np.zeros(learners + 1), np.zeros(2))


def gather(votes: Sequence[Votes], seen: Sequence[np.ndarray], shares: np.ndarray) -> Candidates:
    """`seen` holds the classes' shares among each learner's training rows, and `shares` those in the table."""
    places = min(len(shares), sum(own.classes.shape[1] for own in votes)) + 1
    classes = np.full((places, len(votes[0].p)), -1, np.int32)
    lifts = np.ones((len(votes) + 1, *classes.shape), np.float32)
    named, p = np.array([own.classes for own in votes]), np.array([own.p for own in votes])
    _lifts(named, p, np.array(seen), shares, classes, lifts)
    prior, even = _summed(classes, shares), _summed(classes, np.full(len(shares), 1 / len(shares)))
    used = even > 0
    lifts[:-1] += _LEAST_LIFT
    np.divide(prior, even, out=lifts[-1], where=used)
    return Candidates(classes, prior, even, np.log(lifts) * used)


def fit_blend(folds: Sequence[Judged]) -> Blend:
    """Rare classes count for more than their shares, so that the blend serves them too."""
    from scipy.optimize import minimize

    learners = len(folds[0].candidates.lifts) - 1
    share = _MOST_FITTED_CELLS / sum(fold.candidates.prior.size for fold in folds)
    problems = [_Problem.of(fold, share) for fold in folds]
    rows = sum(fold.worth.sum() for fold in folds)
    mass = sum(problem.row_weights.sum() for problem in problems)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        # The strays are searched by their roots, in which the loss curves about as it does in the weights.
        blend = Blend(point[:-2], point[-2:] ** 2)
        found = total(problem.loss_and_slopes(blend) for problem in problems) / mass
        found[-2:] *= 2 * point[-2:]
        # A light penalty stops a few separable rows from driving the weights up without end.
        penalty = np.append(point[:-2], [0, 0]) / (40 * rows)
        return found[0] + penalty @ point / 2, found[1:] + penalty

    least = np.sqrt(min(max(_LEAST_STRAYS, 0.5 / rows), 0.1))
    weights = [(0.0, _MOST_WEIGHT)] * learners
    others = [(-1.0, 3.0), (least, np.sqrt(_MOST_STRAYS[0])), (1e-3, np.sqrt(_MOST_STRAYS[1]))]
    point = np.append(np.full(learners, 1 / learners), [0, max(0.15, least), 0.1])
    for _ in range(2):
        options = {"maxiter": 40, "ftol": 1e-6}
        point = minimize(objective, point, jac=True, method="L-BFGS-B", bounds=weights + others, options=options).x
        # A learner that counts for next to nothing is not worth storing and asking.
        slight = point[:learners] < _LEAST_WEIGHT * point[:learners].sum()
        if not point[:learners][slight].any():
            break
        weights = [(0.0, 0.0 if dropped else _MOST_WEIGHT) for dropped in slight]
    return Blend(point[:-2], point[-2:] ** 2)


class _Problem(NamedTuple):
    """A fold's loss in a table in which each class's share is replaced by its root."""

    candidates: Candidates
    places: np.ndarray
    tilt: np.ndarray
    row_weights: np.ndarray

    @classmethod
    def of(cls, fold: Judged, share: float) -> "_Problem":
        """From about that share of the fold's rows."""
        tilt = fold.shares**-0.5
        rates = class_rates(np.bincount(fold.labels, minlength=len(tilt)), share * len(fold.labels))
        rows = np.flatnonzero(np.random.default_rng(0).random(len(fold.labels)) < rates[fold.labels])
        candidates, labels = fold.candidates.take(rows), fold.labels[rows]
        by_place = candidates.summed(fold.shares * tilt) / np.maximum(candidates.prior, 1e-300)
        row_weights = fold.worth[rows] * (tilt / (rates * fold.rates))[labels]
        return cls(candidates, candidates.place_of(labels), by_place, row_weights)

    def loss_and_slopes(self, blend: Blend) -> np.ndarray:
        """The loss, then its slope in each weight, then in each share of strays."""
        candidates, own = self.candidates, (self.places, np.arange(len(self.places)))
        clean = blend.clean(candidates)
        p = blend.with_strays(clean, candidates)
        tilted = total(self.tilt * p)
        slopes = self.tilt * (self.row_weights / tilted)
        slopes[own] -= self.row_weights / p[own]
        through_clean = total(slopes * clean)
        by_logit = ((1 - blend.strays.sum()) * clean * (slopes - through_clean)).astype(np.float32)
        by_strays = [np.vdot(slopes, target) - through_clean.sum() for target in (candidates.prior, candidates.even)]
        loss = self.row_weights @ np.log(tilted / (p[own] * self.tilt[own]))
        return np.array([loss, *(np.vdot(lift, by_logit) for lift in candidates.lifts), *by_strays])


def _summed(classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    by_place = np.append(values, 0)[classes]
    all_listed = (classes >= 0).sum(axis=0) == len(values)
    by_place[-1] = np.where(all_listed, 0, np.maximum(values.sum() - total(by_place), values.min()))
    return by_place


@jit
def _lifts(
    named: np.ndarray, p: np.ndarray, seen: np.ndarray, shares: np.ndarray, classes: np.ndarray, lifts: np.ndarray
) -> None:
    """From (learners, rows, listed) votes, fill `classes`, and the learners' lifts corrected for their sampling."""
    place_of = np.full(len(shares), -1, np.int32)
    for row in range(named.shape[1]):
        count = 0
        for learner in range(len(named)):
            p_left, seen_left, share_left, mean = 1.0, 1.0, 1.0, 0.0
            for entry in range(named.shape[2]):
                label, own = named[learner, row, entry], p[learner, row, entry]
                if label >= 0:
                    p_left, seen_left, share_left = (
                        p_left - own,
                        seen_left - seen[learner, label],
                        share_left - shares[label],
                    )
                    mean += shares[label] * own / seen[learner, label]
                    if place_of[label] < 0:
                        place_of[label], classes[count, row] = count, label
                        count += 1
            others = p_left / seen_left if min(p_left, seen_left) > 1e-6 else 0.0
            mean += others * max(share_left, 0.0)
            for place in range(len(classes)):
                lifts[learner, place, row] = others / mean
            for entry in range(named.shape[2]):
                label = named[learner, row, entry]
                if label >= 0:
                    lifts[learner, place_of[label], row] = p[learner, row, entry] / seen[learner, label] / mean
        for place in range(count):
            place_of[classes[place, row]] = -1

"""Blend the learners' log likelihood ratios, by weights that are fitted out of fold.

    logit clean = intercept + Σ weight × log ratio        p = floor + (ceiling − floor) × clean

Each label has its own weights, drawn towards those that serve all labels, since a rare label has few rows to set them.
Wrong labels keep p from 0 and 1, which the floor and the ceiling allow for.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, xlogy

from ..blend import total
from ..evidence import BEYOND_LUCK

_LARGEST_RATIO, _LARGEST_LOGIT = 8.0, 14.0
_MOST_WEIGHT, _LEAST_WEIGHT = 4.0, 0.03
# The standard deviation of a label's weights about the shared ones.
_DEPARTURE = 0.15
_MOST_STEPS, _BINS = 25, 225
# At most this part of a label's rows, or of the other rows, is set down to noise.
_MOST_NOISE = 0.9
_FEWEST_ON_A_SIDE = 20


class SetBlend(NamedTuple):
    weights: np.ndarray
    """(learners, labels) float32."""
    intercepts: np.ndarray
    """(labels,) float32."""
    floors: np.ndarray
    ceilings: np.ndarray

    def logits(self, log_ratios: Iterable[np.ndarray], rows: int) -> np.ndarray:
        terms = (weights * bounded(ratios) for weights, ratios in zip(self.weights, log_ratios))
        return total([np.tile(self.intercepts, (rows, 1)), *terms]).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)

    def p(self, log_ratios: Iterable[np.ndarray], rows: int) -> np.ndarray:
        """(rows, labels) float32, from each learner's ratios."""
        clean = expit(self.logits(log_ratios, rows).astype(np.float64))
        return (self.floors + (self.ceilings - self.floors) * clean).astype(np.float32)


class JudgedSets(NamedTuple):
    """Sampled rows that their learners have not seen."""

    row: np.ndarray
    members: np.ndarray
    worth: np.ndarray
    """(rows,): each row's weight as evidence: 1 for an independent row, and less for one of several copies."""
    stands_for: np.ndarray
    """(rows,): the number of the table's rows for which each was drawn."""


class SetEvidence(NamedTuple):
    beats_chance: bool
    labels_beating_chance: list[int]
    enough_rows: bool
    loss_left: float
    balanced_loss_left: float
    """With every label counting alike."""


def bounded(log_ratios: np.ndarray) -> np.ndarray:
    return log_ratios.clip(-_LARGEST_RATIO, _LARGEST_RATIO)


def no_set_blend(learners: int, shares: np.ndarray) -> SetBlend:
    """The labels' shares, whatever the learners say."""
    weights, intercepts = np.zeros((learners, len(shares)), np.float32), logit(shares.clip(1e-6, 1 - 1e-6))
    return SetBlend(weights, intercepts.astype(np.float32), np.zeros(len(shares)), np.ones(len(shares)))


def fit_set_blend(log_ratios: np.ndarray, judged: JudgedSets, shares: np.ndarray) -> tuple[SetBlend, np.ndarray]:
    """From (learners, rows, labels) ratios. Also returns each label's gain in log-likelihood over its share."""
    (_, members, worth, stands_for), ratios = judged, bounded(log_ratios)
    if not len(worth):
        return no_set_blend(len(ratios), shares), np.zeros(len(shares))
    offsets = logit((worth @ members + 0.5) / (worth.sum() + 1))
    shared = _shared_weights(ratios, members, worth, offsets)
    used, blend, gains = np.flatnonzero(shared), no_set_blend(len(ratios), shares), np.zeros(len(shares))
    for label in np.flatnonzero(members.any(axis=0) & ~members.all(axis=0)) if len(used) else ():
        answers, columns = members[:, label], np.column_stack([np.ones(len(worth)), *ratios[used, :, label]])
        centre, precision = np.r_[offsets[label], shared[used]], np.r_[0.1, np.full(len(used), _DEPARTURE**-2)]
        weights = fit_logistic(columns, answers, worth, centre, precision)
        gains[label] = worth @ (log_loss(offsets[label], answers) - log_loss(columns @ weights, answers))
        # The sample holds more of the rare labels than the table does, which the intercept must undo.
        blend.weights[used, label], in_table = weights[1:], stands_for / stands_for.min()
        slopes = columns[:, 1:] @ weights[1:]
        blend.intercepts[label] = fit_logistic(columns[:, :1], answers, in_table, weights[:1], precision[:1], slopes)[0]
    return _with_label_noise(blend, blend.logits(ratios, len(worth)), judged, shares), gains


def _with_label_noise(blend: SetBlend, logits: np.ndarray, judged: JudgedSets, shares: np.ndarray) -> SetBlend:
    """Sharpen the blend, and bound it by two rates of labels that seem drawn at random: by their shares, or evenly.

    Without bounds, the wrong labels among the plainest rows would make the model less sure of all rows.
    """
    from scipy.optimize import minimize

    if not (fitted := blend.weights.any(axis=0)).any():
        return blend
    centres = np.linspace(-_LARGEST_LOGIT, _LARGEST_LOGIT, _BINS)
    bins = np.rint((logits - centres[0]) / (centres[1] - centres[0])).astype(np.int64)
    cells = (judged.members * len(shares) + np.arange(len(shares))) * _BINS + bins
    row_weights = np.repeat(judged.worth * judged.stands_for / judged.stands_for.mean(), len(shares))
    lacks, has = np.bincount(cells.ravel(), row_weights, 2 * len(shares) * _BINS).reshape(2, -1, _BINS)[:, fitted]

    def bounds(by_share: float, evenly: float) -> tuple[np.ndarray, np.ndarray]:
        floor, gap = (np.minimum(by_share * side + evenly / 2, _MOST_NOISE * side) for side in (shares, 1 - shares))
        return floor * fitted, 1 - gap * fitted

    def loss(point: np.ndarray) -> float:
        # The rates are sought by their square roots, which makes the problem better conditioned.
        floors, ceilings = (values[fitted, None] for values in bounds(*point[2:] ** 2))
        p = (floors + (ceilings - floors) * expit(point[0] * centres + point[1])).clip(1e-9, 1 - 1e-9)
        return (np.log(point[0]) ** 2 - (has * np.log(p) + lacks * np.log1p(-p)).sum()) / max(has.sum(), 1)

    limits = [(0.8, 4), (-3, 3), (0, 0.8), (0, 0.6)]
    scale, shift, *roots = minimize(loss, np.array([1.2, 0, 0.1, 0.05]), method="L-BFGS-B", bounds=limits).x
    weights, intercepts = scale * blend.weights, np.where(fitted, scale * blend.intercepts + shift, blend.intercepts)
    return SetBlend(weights.astype(np.float32), intercepts.astype(np.float32), *bounds(*np.square(roots)))


def _shared_weights(ratios: np.ndarray, members: np.ndarray, worth: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    mass, row_weights = max(worth @ members.sum(axis=1), 1), worth.astype(np.float32)[:, None]
    # The last weight shifts all labels alike.
    terms, start = [*ratios, np.ones((1, 1), np.float32)], offsets.astype(np.float32)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = start + total(np.float32(weight) * term for weight, term in zip(weights, terms))
        residuals = row_weights * (expit(logits) - members)
        gradient = np.array([(residuals * term).sum(dtype=float) for term in terms])
        # A light penalty stops a few separable rows from driving the weights up without end.
        loss = (row_weights * log_loss(logits, members)).sum(dtype=float) + weights @ weights / 20
        return loss / mass, (gradient + weights / 10) / mass

    bounds = [*[(0.0, _MOST_WEIGHT)] * len(ratios), (-4.0, 4.0)]
    point, options = np.append(np.full(len(ratios), 1 / len(ratios)), 0), {"maxiter": 40, "ftol": 1e-6}
    weights = minimize(objective, point, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x[:-1]
    # A learner that counts for next to nothing is not worth storing and asking.
    return np.where(weights < _LEAST_WEIGHT * weights.sum(), 0, weights)


def log_loss(logits: np.ndarray, answers: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(answers, -logits, logits))


def fit_logistic(
    columns: np.ndarray,
    answers: np.ndarray,
    row_weights: np.ndarray,
    centre: np.ndarray,
    precision: np.ndarray,
    offsets: np.ndarray | float = 0,
) -> np.ndarray:
    """A few weights under independent normal priors, by Newton's method. scikit-learn has no offsets or such priors."""

    def loss_at(weights: np.ndarray) -> float:
        return row_weights @ log_loss(offsets + columns @ weights, answers) + precision @ (weights - centre) ** 2 / 2

    weights, loss = centre, loss_at(centre)
    for _ in range(_MOST_STEPS):
        p = expit(offsets + columns @ weights)
        gradient = (row_weights * (p - answers)) @ columns + precision * (weights - centre)
        step = np.linalg.solve((columns.T * (row_weights * p * (1 - p))) @ columns + np.diag(precision), gradient)
        while (lower := loss_at(weights - step)) > loss and np.abs(step).max() > 1e-6:
            step /= 2
        weights, loss, progress = weights - step, lower, loss - lower
        if progress < 1e-3:
            break
    return weights


def weigh_sets(p: np.ndarray, gains: np.ndarray, judged: JudgedSets) -> SetEvidence:
    """Whether the blend beats chance: on some label beyond the luck of trying many, or on all labels together."""
    _, members, worth, stands_for = judged
    smaller_sides = np.minimum(worth @ members, worth @ ~members)
    varies = smaller_sides > 0
    if not varies.any():
        return SetEvidence(False, [], False, 1.0, 1.0)
    # Labels that go together share their luck, and each label's own weights gain a little by luck alone.
    correlations = np.atleast_2d(np.corrcoef(members[:, varies], rowvar=False, dtype=np.float32))
    inflation = max(float((correlations**2).sum() / varies.sum() - varies.sum() / len(members)), 1)
    beats_chance = gains.max() > BEYOND_LUCK + 2 * np.log(varies.sum())
    beats_chance |= gains.sum() > inflation * BEYOND_LUCK + varies.sum()
    enough_rows = bool(smaller_sides.max() >= _FEWEST_ON_A_SIDE)
    if not beats_chance:
        return SetEvidence(False, [], enough_rows, 1.0, 1.0)
    weights = (stands_for / stands_for.sum()).astype(np.float32)
    shares, losses = (weights @ members)[varies].clip(1e-9, 1 - 1e-7), -(weights @ np.log(np.where(members, p, 1 - p)))
    baselines = -xlogy(shares, shares) - xlogy(1 - shares, 1 - shares)
    # Once the labels are known to follow the columns, a single one needs less evidence.
    beating = np.flatnonzero(gains > BEYOND_LUCK / 2).tolist()
    left = float(losses[varies].sum() / baselines.sum()), float(np.minimum(losses[varies] / baselines, 1).mean())
    return SetEvidence(True, beating, enough_rows, min(left[0], 1.0), left[1])

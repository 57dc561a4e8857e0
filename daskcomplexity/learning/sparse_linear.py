"""Linear models on the non-zeros of sparse columns, by scikit-learn's stochastic gradient descent.

Each output is a yes-or-no question of its own, so time follows the non-zeros, and memory the columns that are used. A
few passes with a constant step stop short of a perfect fit. That is the regularisation, and validation rows choose it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..engine.libraries import load_scikit_learn
from .nonzeros import Scaling, fit_scalings
from .votes import Training, Votes, from_logits

MOST_OUTPUTS = 2048
_MOST_WEIGHTS, _MOST_COLUMNS = 2**24, 2**18
_FEWEST_PASSES, _MOST_PASSES, _ROWS_SEEN = 4, 20, 30_000
_MOST_PRODUCTS, _FEWEST_ROWS = 600_000_000, 2_000
_TRIED_OUTPUTS, _FEWEST_VALIDATION_ROWS = 5, 8
_STEP_RATIO, _MOST_STEPS_DOWN, _MOST_STEPS_UP = 2.5, 4, 3
_MANY_CLASSES = 16
_LABEL_NOISE = 0.02


class _Loss(NamedTuple):
    name: str
    step: float
    """The search for a step size starts here."""
    sharpness: float
    """The logit for each unit of the margin."""
    averaged: bool


_LOGISTIC = _Loss("log_loss", 1.0, 1.0, True)
# It skips the rows that are plainly negative, which among many classes halves the time and is as accurate.
_HUBER = _Loss("modified_huber", 0.1, 5.5, False)


class Weights(NamedTuple):
    scaling: Scaling
    weights: np.ndarray
    """(columns, outputs) int8, in each output's `units`."""
    units: np.ndarray
    intercepts: np.ndarray
    spreads: np.ndarray
    """(columns,) the root mean square of each scaled column."""

    def scores(self, nonzeros: sparse.csr_array) -> np.ndarray:
        """(rows, outputs) float32. A row's bits do not depend on the other rows."""
        return (self.scaling.apply(nonzeros) @ self.weights.astype(np.float32)) * self.units + self.intercepts

    def gains(self, shares: np.ndarray) -> np.ndarray:
        """(columns,) about the variance that each adds to the scores, with the outputs weighted by `shares`."""
        squares = np.einsum("co,co,o->c", self.weights, self.weights, (shares * self.units**2).astype(np.float32))
        return squares * self.spreads**2


class SparseLinear(NamedTuple):
    shares: np.ndarray
    linear: Weights
    """The logits. Two classes have one, of the second against the first."""

    @property
    def positions(self) -> np.ndarray:
        return self.linear.scaling.positions

    @property
    def gains(self) -> np.ndarray:
        return self.linear.gains(self.shares[: len(self.linear.units)])

    def vote(self, nonzeros: sparse.csr_array) -> Votes:
        return from_logits(self.linear.scores(nonzeros).T, len(self.shares))


def fit_sparse_linear(training: Training) -> SparseLinear:
    counts = np.bincount(training.labels)
    # The rarest classes share the last output.
    classes = min(len(counts), MOST_OUTPUTS)
    labels = np.minimum(training.labels, classes - 1)
    asked = [1] if classes == 2 else range(classes)
    loss = _HUBER if classes > _MANY_CLASSES else _LOGISTIC
    linear = _fit(
        training.values, lambda output: labels == asked[output], len(asked), training.parts, training.seed, loss
    )
    return SparseLinear(counts / counts.sum(), linear)


def fit_yes_or_no(nonzeros: sparse.csr_array, answers: np.ndarray, parts: np.ndarray, seed: int) -> Weights:
    """The logit of each column of the (rows, outputs) booleans. `parts` are as in `Training`."""
    return _fit(nonzeros, lambda output: answers[:, output], answers.shape[1], parts, seed, _LOGISTIC)


def _fit(
    nonzeros: sparse.csr_array,
    answers: Callable[[int], np.ndarray],
    outputs: int,
    parts: np.ndarray,
    seed: int,
    loss: _Loss,
) -> Weights:
    load_scikit_learn()
    scalings = fit_scalings(nonzeros, min(_MOST_COLUMNS, _MOST_WEIGHTS // outputs))
    rate = max(_MOST_PRODUCTS / (outputs * max(nonzeros.nnz, 1)), _FEWEST_ROWS / len(parts))
    drawn = np.random.default_rng(seed).random(len(parts)) < rate
    tried = [answers(output) for output in np.unique(np.linspace(0, outputs - 1, _TRIED_OUTPUTS + 1)[:-1].astype(int))]
    trials = [_best_step(scaling.apply(nonzeros), tried, drawn, parts == 0, seed, loss) for scaling in scalings]
    (_, step), scaling = min(zip(trials, scalings), key=lambda pair: pair[0][0])
    matrix = scaling.apply(nonzeros)
    return quantised(
        scaling, matrix, outputs, lambda output: _descend(matrix, answers(output), drawn, step, seed, loss)
    )


def quantised(
    scaling: Scaling, matrix: sparse.csr_array, outputs: int, fit: Callable[[int], tuple[np.ndarray, float]]
) -> Weights:
    """`fit` gives an output's weights and intercept. A byte for each weight moves a score far less than its error."""
    weights = np.empty((outputs, matrix.shape[1]), np.int8)
    units, intercepts = np.empty((2, outputs), np.float32)
    for output in range(outputs):
        found, intercepts[output] = fit(output)
        units[output] = np.abs(found).max() / 127 or 1
        weights[output] = np.rint(found / units[output])
    spreads = np.sqrt(np.bincount(matrix.indices, matrix.data**2, matrix.shape[1]) / matrix.shape[0])
    return Weights(scaling, np.ascontiguousarray(weights.T), units, intercepts, spreads.astype(np.float32))


def _best_step(
    matrix: sparse.csr_array,
    tried: Sequence[np.ndarray],
    drawn: np.ndarray,
    validation: np.ndarray,
    seed: int,
    loss: _Loss,
) -> tuple[float, float]:
    """The least loss on the validation rows, and the step size that gives it."""
    if min(validation.sum(), (~validation).sum()) < _FEWEST_VALIDATION_ROWS:
        return 0.0, loss.step
    fitted, checked = matrix[~validation], matrix[validation]

    @cache
    def loss_at(power: int) -> float:
        total = 0.0
        for answers in tried:
            step = loss.step * _STEP_RATIO**power
            weights, intercept = _descend(fitted, answers[~validation], drawn[~validation], step, seed, loss)
            p = 1 / (1 + np.exp(-(checked @ weights + intercept).astype(float).clip(-30, 30)))
            p = (1 - _LABEL_NOISE) * p + _LABEL_NOISE * answers.mean().clip(1e-6, 1 - 1e-6)
            total -= np.log(np.where(answers[validation], p, 1 - p)).sum()
        return total

    power = 0
    # A few classes of many have few validation rows, so a small gain is no reason to move.
    for direction, last in ((-1, -_MOST_STEPS_DOWN), (1, _MOST_STEPS_UP)):
        while 0 <= power * direction < abs(last) and loss_at(power + direction) < loss_at(power) - 1.5:
            power += direction
    return loss_at(power), loss.step * _STEP_RATIO**power


def _descend(
    matrix: sparse.csr_array, answers: np.ndarray, drawn: np.ndarray, step: float, seed: int, loss: _Loss
) -> tuple[np.ndarray, float]:
    """One output's weights and intercept, as a logit. Rows that answer no are used only where they were `drawn`."""
    from sklearn import config_context
    from sklearn.linear_model import SGDClassifier

    prior = np.log((answers.sum() + 0.5) / ((~answers).sum() + 0.5))
    if not (used := drawn | answers).all():
        matrix, answers = matrix[used], answers[used]
    if answers.all() or not answers.any():
        return np.zeros(matrix.shape[1], np.float32), prior
    used_prior = np.log((answers.sum() + 0.5) / ((~answers).sum() + 0.5))
    model = SGDClassifier(
        loss.name,
        penalty=None,
        learning_rate="constant",
        eta0=step,
        max_iter=int(np.clip(_ROWS_SEEN / len(answers), _FEWEST_PASSES, _MOST_PASSES)),
        tol=None,
        average=len(answers) if loss.averaged else False,
        random_state=seed % 2**32,
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        model.fit(matrix, answers, intercept_init=used_prior / loss.sharpness)
    return loss.sharpness * model.coef_[0], loss.sharpness * float(model.intercept_[0]) + prior - used_prior

"""Linear models on the non-zeros of sparse columns, by scikit-learn's stochastic gradient descent.

Each output is a yes-or-no question of its own, so time follows the non-zeros, and memory the columns that are used. A
few passes with a constant step stop short of a perfect fit. That is the regularisation, and validation rows choose it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from ..engine.libraries import load_scikit_learn
from .nonzeros import Scaling, fit_scalings
from .votes import Training, Votes, from_logits

MOST_OUTPUTS = 2048
MOST_COLUMNS, _MOST_WEIGHTS, _CLASSES_PER_GROUP = 2**18, 2**24, 40
_MOST_PASSES, _ROWS_SEEN, _PASSES_OVER_SHARDS = 20, 8_000, 3
_MOST_PRODUCTS, _FEWEST_ROWS = 600_000_000, 2_000
_TRIED_OUTPUTS, _FEWEST_VALIDATION_ROWS = 4, 8
_STEP_RATIO, _MOST_STEPS_DOWN = 2.5, 4
_MANY_CLASSES = 16
_LABEL_NOISE = 0.02


class _Loss(NamedTuple):
    name: str
    step: float
    """The search for a step size starts here."""
    sharpness: float
    """The logit for each unit of the margin."""
    averaged: bool
    passes: int
    most_steps_up: int


_LOGISTIC = _Loss("log_loss", 1.0, 1.0, True, 5, 3)
# It skips the rows that are plainly negative, which among many classes halves the time and is as accurate. The few
# classes that are tried would favour longer steps than serve all classes together.
_HUBER = _Loss("modified_huber", 0.2, 5.5, False, 3, 0)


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
    step: np.ndarray

    @property
    def positions(self) -> np.ndarray:
        return self.linear.scaling.positions

    @property
    def gains(self) -> np.ndarray:
        return self.linear.gains(self.shares[: len(self.linear.units)])

    def vote(self, nonzeros: sparse.csr_array) -> Votes:
        return from_logits(self.linear.scores(nonzeros).T, len(self.shares))


class _Questions(NamedTuple):
    """Yes-or-no questions to which no row gives more than one yes. They share one sample of the rows that say no."""

    answers: np.ndarray
    """(rows,) the question to which each row says yes, or −1."""
    size: int

    @classmethod
    def of_classes(cls, labels: np.ndarray, asked: np.ndarray) -> "_Questions":
        places = np.full(max(labels.max(), asked.max()) + 1, -1, np.int32)
        places[asked] = np.arange(len(asked))
        return cls(places[labels], len(asked))

    def take(self, rows: np.ndarray) -> "_Questions":
        return _Questions(self.answers[rows], self.size)

    @property
    def prior_logits(self) -> np.ndarray:
        yes = np.bincount(self.answers + 1, minlength=self.size + 1)[1:]
        return np.log((yes + 0.5) / (len(self.answers) - yes + 0.5))


def fit_sparse_linear(training: Training, quick: bool = False) -> SparseLinear:
    """A `quick` fit takes the usual step size untried."""
    counts = np.bincount(training.labels)
    # The rarest classes share the last output.
    classes = min(len(counts), MOST_OUTPUTS)
    labels, asked = np.minimum(training.labels, classes - 1), np.arange(int(classes == 2), classes)
    groups = np.array_split(asked, -(-len(asked) // _CLASSES_PER_GROUP))
    questions = [_Questions.of_classes(labels, group) for group in groups]
    tried = [] if quick else [_Questions.of_classes(labels, asked[_spread(len(asked))])]
    loss = _HUBER if classes > _MANY_CLASSES else _LOGISTIC
    linear, step = _fit(training.values, questions, tried, training.parts, training.seed, loss)
    return SparseLinear(counts / counts.sum(), linear, np.array(step))


def fit_in_shards(
    shards: Callable[[], Iterable[tuple[sparse.csr_array, np.ndarray]]],
    shares: np.ndarray,
    scaling: Scaling,
    step: float,
    seed: int,
) -> SparseLinear:
    """The same model from rows that come in random parts, with their labels. `step` is that of a sample's model."""
    load_scikit_learn()
    from sklearn import config_context

    classes = min(len(shares), MOST_OUTPUTS)
    loss = _HUBER if classes > _MANY_CLASSES else _LOGISTIC
    # A rare column needs as far a descent as it did in the sample, and gets it in fewer passes.
    asked, longer_step = range(int(classes == 2), classes), step * loss.passes / _PASSES_OVER_SHARDS
    models = [_classifier(loss, longer_step, seed + label) for label in asked]
    summed, rows = np.zeros((len(models), len(scaling.positions) + 1), np.float32), 0
    for number in range(_PASSES_OVER_SHARDS):
        for nonzeros, labels in shards():
            matrix, pooled = scaling.apply(nonzeros), np.minimum(labels, classes - 1)
            # The mean over the last pass steadies the common columns, which a constant step keeps shaking.
            weight = len(labels) if number == _PASSES_OVER_SHARDS - 1 else 0
            rows += weight
            for label, model, total in zip(asked, models, summed):
                with config_context(assume_finite=True, skip_parameter_validation=True):
                    model.partial_fit(matrix, (pooled == label).view(np.int8), classes=[0, 1])
                total += weight * np.append(model.coef_, model.intercept_)
    summed *= loss.sharpness / rows
    return SparseLinear(shares, quantised(scaling, matrix, [(summed[:, :-1], summed[:, -1])]), np.array(step))


def fit_yes_or_no(
    nonzeros: sparse.csr_array, answers: np.ndarray, parts: np.ndarray, seed: int, quick: bool = False
) -> Weights:
    """The logit of each column of the (rows, outputs) booleans. `parts` are as in `Training`."""
    questions = [_Questions(column.astype(np.int8) - 1, 1) for column in answers.T]
    tried = [] if quick else [questions[output] for output in _spread(len(questions))]
    return _fit(nonzeros, questions, tried, parts, seed, _LOGISTIC)[0]


def _spread(outputs: int) -> np.ndarray:
    return np.unique(np.arange(_TRIED_OUTPUTS) * outputs // _TRIED_OUTPUTS)


def _fit(
    nonzeros: sparse.csr_array,
    questions: Sequence[_Questions],
    tried: Sequence[_Questions],
    parts: np.ndarray,
    seed: int,
    loss: _Loss,
) -> tuple[Weights, float]:
    """Also returns the step size that was chosen."""
    load_scikit_learn()
    outputs = sum(group.size for group in questions)
    scalings = fit_scalings(nonzeros, min(MOST_COLUMNS, _MOST_WEIGHTS // outputs))
    rate = max(_MOST_PRODUCTS / (outputs * max(nonzeros.nnz, 1)), _FEWEST_ROWS / len(parts))
    drawn, validation = np.random.default_rng(seed).random(len(parts)) < rate, parts == 0
    scaling, step = scalings[-1], loss.step
    if tried and min(validation.sum(), (~validation).sum()) >= _FEWEST_VALIDATION_ROWS:
        trials = [_best_step(scaling.apply(nonzeros), tried, drawn, validation, seed, loss) for scaling in scalings]
        (_, step), scaling = min(zip(trials, scalings), key=lambda pair: pair[0][0])
    matrix = scaling.apply(nonzeros)
    return quantised(scaling, matrix, (_descend(matrix, group, drawn, step, seed, loss) for group in questions)), step


def quantised(scaling: Scaling, matrix: sparse.csr_array, fitted: Iterable[tuple[np.ndarray, np.ndarray]]) -> Weights:
    """From groups of (outputs, columns) weights with their intercepts. A byte moves a score far less than its error."""
    parts = []
    for weights, intercepts in fitted:
        largest = np.abs(weights).max(axis=1)
        units = np.where(largest > 0, largest / 127, 1).astype(np.float32)
        parts.append((np.rint(weights / units[:, None]).astype(np.int8), units, intercepts.astype(np.float32)))
    weights, units, intercepts = map(np.concatenate, zip(*parts))
    spreads = np.sqrt(np.bincount(matrix.indices, matrix.data**2, matrix.shape[1]) / matrix.shape[0])
    return Weights(scaling, np.ascontiguousarray(weights.T), units, intercepts, spreads.astype(np.float32))


def _best_step(
    matrix: sparse.csr_array,
    tried: Sequence[_Questions],
    drawn: np.ndarray,
    validation: np.ndarray,
    seed: int,
    loss: _Loss,
) -> tuple[float, float]:
    """The least loss on the validation rows, and the step size that gives it."""
    fitted, checked = matrix[~validation], matrix[validation]

    @cache
    def loss_at(power: int) -> float:
        total, step = 0.0, loss.step * _STEP_RATIO**power
        for group in tried:
            weights, intercepts = _descend(fitted, group.take(~validation), drawn[~validation], step, seed, loss)
            p = (1 - _LABEL_NOISE) * expit(checked @ weights.T + intercepts) + _LABEL_NOISE * expit(group.prior_logits)
            total -= np.log(np.where(group.answers[validation, None] == np.arange(group.size), p, 1 - p)).sum()
        return total

    power = 0
    # A few classes of many have few validation rows, so a small gain is no reason to move.
    for direction, last in ((-1, _MOST_STEPS_DOWN), (1, loss.most_steps_up)):
        while 0 <= power * direction < last and loss_at(power + direction) < loss_at(power) - 1.5:
            power += direction
    return loss_at(power), loss.step * _STEP_RATIO**power


def _descend(
    matrix: sparse.csr_array, questions: _Questions, drawn: np.ndarray, step: float, seed: int, loss: _Loss
) -> tuple[np.ndarray, np.ndarray]:
    """The (questions, columns) weights and the intercepts of logits. A row with no yes counts only if `drawn`."""
    from sklearn import config_context

    weights, intercepts = np.zeros((questions.size, matrix.shape[1]), np.float32), questions.prior_logits
    if not (used := drawn | (questions.answers >= 0)).all():
        matrix, questions = matrix[used], questions.take(used)
    rows, starts = len(questions.answers), questions.prior_logits
    passes = int(np.clip(_ROWS_SEEN / max(rows, 1), loss.passes, _MOST_PASSES))
    for output, start in enumerate(starts):
        if (answers := questions.answers == output).all() or not answers.any():
            continue
        model = _classifier(loss, step, seed + output, max_iter=passes, average=rows if loss.averaged else False)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(matrix, answers.view(np.int8), intercept_init=start / loss.sharpness)
        weights[output] = loss.sharpness * model.coef_[0]
        intercepts[output] += loss.sharpness * model.intercept_[0] - start
    return weights, intercepts


def _classifier(loss: _Loss, step: float, seed: int, **options: Any) -> Any:
    """Give it two classes. With more it uses joblib, which in threads can wipe the process's warning filters."""
    from sklearn.linear_model import SGDClassifier

    constant = {"learning_rate": "constant", "eta0": step, "penalty": None, "tol": None}
    return SGDClassifier(loss.name, random_state=seed % 2**32, **constant, **options)

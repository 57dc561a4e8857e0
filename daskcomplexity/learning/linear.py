"""Multinomial logistic regression by scikit-learn, with its penalty chosen on validation rows."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.libraries import load_scikit_learn
from .views import multiply
from .votes import Training, Votes, from_logits, label_likelihoods, pooled_shares, probabilities

MOST_OUTPUTS = 1024
_MOST_ROWS, _FEWEST_ROWS, _MOST_PRODUCTS = 24_000, 4_000, 600_000_000
_ROWS_PER_WEIGHT = 60
_PENALTIES, _LIGHT_PENALTY = (500, 100, 20, 3, 0.3), 1.5
_FEWEST_VALIDATION_ROWS = 8
_MOST_AXES, _MOST_AXIS_ROWS = 40, 2_000
_WIDE = 128


class _Solving(NamedTuple):
    trial_tolerance: float
    """The solver stops once the gradient is below this share of its sampling noise."""
    final_tolerance: float
    least_deviation: float
    """No axis is shrunk below this standard deviation."""


# A wide table's iterations are costly, and its penalty is strong enough to act along axes that are shrunk far.
_SOLVING_NARROW, _SOLVING_WIDE = _Solving(0.4, 0.15, 1), _Solving(0.8, 0.4, 4)


class Linear(NamedTuple):
    shares: np.ndarray
    gains: np.ndarray
    weights: np.ndarray
    """(columns, outputs) float32."""
    intercepts: np.ndarray

    def vote(self, values: np.ndarray) -> Votes:
        return from_logits((multiply(values, self.weights) + self.intercepts).T, len(self.shares))


def fit_linear(training: Training) -> Linear:
    load_scikit_learn()
    from sklearn.linear_model import LogisticRegression

    classes, width = min(int(training.labels.max()) + 1, MOST_OUTPUTS), training.values.shape[1]
    # Two classes need one output, the second against the first.
    outputs = 1 if classes == 2 else classes
    enough = np.clip(_ROWS_PER_WEIGHT * outputs * width, _MOST_ROWS // 2, _MOST_ROWS)
    kept, shares = training.oversampled(
        int(min(enough, max(_MOST_PRODUCTS // (classes * (width + 200)), _FEWEST_ROWS)))
    )
    # The rarest classes share the last output. scikit-learn also warns where most rows have a class to themselves.
    classes = min(classes, max(len(kept) // 3, 10))
    # Every fit must see every class.
    first_rows = np.unique(training.labels, return_index=True)[1][:classes]
    kept = np.append(kept, np.setdiff1d(first_rows, kept))
    labels, validation = np.minimum(training.labels[kept], classes - 1), training.parts[kept] == 0
    prior = pooled_shares(shares, classes)
    validation &= ~np.isin(kept, first_rows)
    mean = training.values[kept].mean(axis=0)
    values = training.values[kept] - mean
    variances = np.einsum("rc,rc->c", values, values) / len(values)
    solving = _SOLVING_WIDE if width >= _WIDE else _SOLVING_NARROW
    axes, shrinkage = _dominant_axes(values, solving.least_deviation)
    values -= (values @ axes.T * shrinkage) @ axes

    model = LogisticRegression(warm_start=True, max_iter=1000)
    best_penalty, least_loss = _LIGHT_PENALTY, np.inf
    if validation.sum() >= _FEWEST_VALIDATION_ROWS and (~validation).sum() >= 2 * classes:
        fitted, checked = (values[~validation], labels[~validation]), (values[validation], labels[validation])
        for penalty in _PENALTIES:
            _refit(model, *fitted, prior, penalty, solving.trial_tolerance)
            loss = -np.log(_likelihoods(model, *checked, prior)[0]).sum(dtype=float)
            if loss > least_loss + 1:
                break
            if loss < least_loss:
                best_penalty, least_loss, best = penalty, loss, (model.coef_.copy(), model.intercept_.copy())
        model.coef_, model.intercept_ = best
    for _ in range(1 if hasattr(model, "coef_") else 2):
        _refit(model, values, labels, prior, best_penalty, solving.final_tolerance)

    weights = np.ascontiguousarray((model.coef_ - (model.coef_ @ axes.T * shrinkage) @ axes).T, np.float32)
    gains = weights**2 @ prior[-weights.shape[1] :] * variances
    return Linear(shares, gains.astype(float), weights, (model.intercept_ - mean @ weights).astype(np.float32))


def _dominant_axes(centred: np.ndarray, least_deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """The (axes, columns) directions of most variance, and the share by which to shrink each to match the others.

    Correlated columns slow the solver down severalfold. The penalty hardly acts along these axes, so shrinking them
    leaves the solution almost as it was.
    """
    from sklearn.utils.extmath import randomized_svd

    sample = centred[:: -(-len(centred) // _MOST_AXIS_ROWS)]
    _, lengths, axes = randomized_svd(sample, min(_MOST_AXES, *sample.shape), n_iter=1, random_state=0)
    deviations = np.maximum(lengths / len(sample) ** 0.5, least_deviation)
    return axes, 1 - deviations.min() / deviations


def _likelihoods(
    model: Any, values: np.ndarray, labels: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return label_likelihoods(probabilities(model.coef_ @ values.T + model.intercept_[:, None]), labels, prior)


def _refit(
    model: Any, values: np.ndarray, labels: np.ndarray, prior: np.ndarray, penalty: float, tolerance: float
) -> None:
    """One step of expectation-maximisation: each row counts by the chance, so far, that its label is not noise."""
    trust = _likelihoods(model, values, labels, prior)[1] if hasattr(model, "coef_") else None
    model.set_params(C=1 / penalty, tol=tolerance / np.sqrt(len(labels) * len(prior)))
    model.fit(values, labels, sample_weight=None if trust is None else np.maximum(trust, 1e-3))

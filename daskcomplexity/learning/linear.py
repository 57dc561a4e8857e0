"""Multinomial logistic regression, with its penalty chosen on held-back rows."""

from typing import NamedTuple

import numpy as np

from .views import multiply
from .votes import STRAY, Training, Votes, from_scores

MOST_OUTPUTS = 1024
_MOST_ROWS, _FEWEST_ROWS, _MOST_PRODUCTS = 25_000, 4_000, 600_000_000
_PENALTIES = (1000, 200, 40, 8, 1.5, 0.3)
_ITERATIONS = 15


class Linear(NamedTuple):
    shares: np.ndarray
    gains: np.ndarray
    weights: np.ndarray
    """(columns, outputs) float32."""
    intercepts: np.ndarray

    def vote(self, values: np.ndarray) -> Votes:
        return from_scores(multiply(values, self.weights) + self.intercepts, len(self.shares))


class _Problem(NamedTuple):
    """`values` is (rows, columns + 1), centred, with ones for the intercept last. `prior` holds the classes' shares."""

    values: np.ndarray
    labels: np.ndarray
    prior: np.ndarray

    def loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log-likelihood of (classes, columns + 1) weights, and its slope for each class and row."""
        p = weights @ self.values.T + np.log(self.prior)[:, None]
        np.exp(np.maximum(p - p.max(axis=0), -50, out=p), out=p)
        p /= p.sum(axis=0)
        own = self.labels, np.arange(len(self.labels))
        earned = (1 - STRAY) * p[own]
        likelihood = earned + STRAY * self.prior[self.labels]
        p[own] -= 1
        return -float(np.log(likelihood).sum(dtype=float)), p * (earned / likelihood)

    def solve(self, start: np.ndarray, penalty: float) -> np.ndarray:
        from scipy.optimize import minimize

        penalties = np.append(np.full(start.shape[1] - 1, penalty), 0.1).astype(np.float32)
        # In these units the loss curves about equally for every weight, rare classes' too, so few iterations suffice.
        squares = np.einsum("rc,rc->c", self.values, self.values)
        unit = (0.3 * self.prior[:, None] * squares + penalties) ** -0.5

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            weights = scaled.reshape(start.shape).astype(np.float32) * unit
            loss, slopes = self.loss(weights)
            loss += float((penalties * weights**2).sum(dtype=float)) / 2
            return loss, ((slopes @ self.values + penalties * weights) * unit).ravel().astype(float)

        options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS, "maxcor": 6, "ftol": 1e-5}
        found = minimize(objective, (start / unit).ravel().astype(float), jac=True, method="L-BFGS-B", options=options)
        return found.x.reshape(start.shape).astype(np.float32) * unit


def fit_linear(training: Training) -> Linear:
    classes, width = min(int(training.labels.max()) + 1, MOST_OUTPUTS), training.values.shape[1]
    most = int(np.clip(_MOST_PRODUCTS // (classes * (width + 200)), _FEWEST_ROWS, _MOST_ROWS))
    kept, shares = training.thinned(most), training.shares(most)
    values = np.ones((len(kept), width + 1), np.float32)
    values[:, :-1] = training.values[kept]
    mean = values[:, :-1].mean(axis=0)
    values[:, :-1] -= mean
    labels, held = np.minimum(training.labels[kept], classes - 1), training.parts[kept] == 0
    prior = np.append(shares[: classes - 1], shares[classes - 1 :].sum()).astype(np.float32)

    fitted, checked = (_Problem(values[rows], labels[rows], prior) for rows in (~held, held))
    best = weights = np.zeros((classes, width + 1), np.float32)
    least, chosen = np.inf, 1.5
    # A few held-back rows cannot choose, and a small table gets a light penalty.
    for penalty in _PENALTIES if held.sum() >= 8 else ():
        weights = fitted.solve(weights, penalty)
        loss = checked.loss(weights)[0]
        if loss > least + 1:
            break
        if loss < least:
            least, chosen, best = loss, penalty, weights
    weights = _Problem(values, labels, prior).solve(best, chosen)
    slopes = np.ascontiguousarray(weights[:, :-1].T)
    gains = slopes**2 @ prior * values[:, :-1].var(axis=0)
    return Linear(shares, gains.astype(float), slopes, weights[:, -1] + np.log(prior) - mean @ slopes)

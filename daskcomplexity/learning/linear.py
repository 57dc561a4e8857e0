"""Multinomial logistic regression, with its penalty chosen on held-back rows."""

from typing import NamedTuple

import numpy as np

from .views import multiply
from .votes import STRAY, Training, Votes, from_scores, prior_scores

MOST_OUTPUTS = 1024
_MOST_ROWS, _FEWEST_ROWS, _MOST_PRODUCTS = 24_000, 4_000, 600_000_000
_ROWS_PER_WEIGHT = 60
_PENALTIES = (500, 100, 20, 3, 0.3)
_TRIAL_ITERATIONS, _FINAL_ITERATIONS = 8, 15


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
        """The negative log-likelihood of (outputs, columns + 1) weights, and its slope for each output and row."""
        p = np.zeros((len(self.prior), len(self.labels)), np.float32)
        np.matmul(weights, self.values.T, out=p[-len(weights) :])
        p += np.log(self.prior)[:, None]
        np.exp(np.maximum(p - p.max(axis=0), -50, out=p), out=p)
        p /= p.sum(axis=0)
        own = self.labels, np.arange(len(self.labels))
        earned = (1 - STRAY) * p[own]
        likelihood = earned + STRAY * self.prior[self.labels]
        p[own] -= 1
        return -float(np.log(likelihood).sum(dtype=float)), p[-len(weights) :] * (earned / likelihood)

    def solve(self, start: np.ndarray, penalty: float, iterations: int) -> np.ndarray:
        from scipy.optimize import minimize

        penalties = np.append(np.full(start.shape[1] - 1, penalty), 0.1).astype(np.float32)
        # In these units the loss curves about equally for every weight, rare classes' too, so few iterations suffice.
        squares = np.einsum("rc,rc->c", self.values, self.values)
        unit = (0.3 * self.prior[-len(start) :, None] * squares + penalties) ** -0.5

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            weights = scaled.reshape(start.shape).astype(np.float32) * unit
            loss, slopes = self.loss(weights)
            loss += float((penalties * weights**2).sum(dtype=float)) / 2
            return loss, ((slopes @ self.values + penalties * weights) * unit).ravel().astype(float)

        options = {"maxiter": iterations, "maxfun": 2 * iterations, "maxcor": 6, "ftol": 1e-5}
        found = minimize(objective, (start / unit).ravel().astype(float), jac=True, method="L-BFGS-B", options=options)
        return found.x.reshape(start.shape).astype(np.float32) * unit


def fit_linear(training: Training) -> Linear:
    classes, width = min(int(training.labels.max()) + 1, MOST_OUTPUTS), training.values.shape[1]
    # Two classes need one output, the second against the first.
    outputs = 1 if classes == 2 else classes
    enough = np.clip(_ROWS_PER_WEIGHT * outputs * width, _MOST_ROWS // 2, _MOST_ROWS)
    most = int(min(enough, max(_MOST_PRODUCTS // (classes * (width + 200)), _FEWEST_ROWS)))
    kept, shares = training.evened(most)
    values = np.ones((len(kept), width + 1), np.float32)
    values[:, :-1] = training.values[kept]
    mean = values[:, :-1].mean(axis=0)
    values[:, :-1] -= mean
    labels, held = np.minimum(training.labels[kept], classes - 1), training.parts[kept] == 0
    prior = np.append(shares[: classes - 1], shares[classes - 1 :].sum()).astype(np.float32)

    fitted, checked = (_Problem(values[rows], labels[rows], prior) for rows in (~held, held))
    best = weights = np.zeros((outputs, width + 1), np.float32)
    least, chosen = np.inf, 1.5
    # A few held-back rows cannot choose, and a small table gets a light penalty.
    for penalty in _PENALTIES if held.sum() >= 8 else ():
        weights = fitted.solve(weights, penalty, _TRIAL_ITERATIONS)
        loss = checked.loss(weights)[0]
        if loss > least + 1:
            break
        if loss < least:
            least, chosen, best = loss, penalty, weights
    weights = _Problem(values, labels, prior).solve(best, chosen, _FINAL_ITERATIONS)
    slopes = np.ascontiguousarray(weights[:, :-1].T)
    gains = slopes**2 @ prior[-outputs:] * np.einsum("rc,rc->c", values, values)[:-1]
    return Linear(shares, gains.astype(float), slopes, weights[:, -1] + prior_scores(prior) - mean @ slopes)

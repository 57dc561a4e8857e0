"""Ridge regression, on dense columns and on the non-zeros of sparse ones. Far values count for less."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..columns import Plain
from ..nonzeros import fit_scalings
from ..sparse_linear import Weights, quantised
from ..views import Views, multiply
from .trees import robust_weights

_MOST_COLUMNS, _MOST_PRODUCTS, _FEWEST_ROWS = 1024, 2e9, 4_000
_PENALTIES = 10.0 ** np.arange(-3, 6, 0.5)
_LARGEST_VALUE = 30
_SPARSE_PENALTIES, _MOST_SPARSE_COLUMNS, _MOST_ITERATIONS = (30, 8, 2, 0.5, 0.1, 0.01), 2**18, 60


class Ridge(NamedTuple):
    gains: np.ndarray
    weights: np.ndarray
    """(columns, 1) float32."""
    intercept: np.ndarray

    def logits(self, values: np.ndarray) -> np.ndarray:
        """(1, rows) float32, as a booster gives them."""
        return multiply(values, self.weights).T + self.intercept


class SparseRidge(NamedTuple):
    linear: Weights

    @property
    def positions(self) -> np.ndarray:
        return self.linear.scaling.positions

    @property
    def gains(self) -> np.ndarray:
        return self.linear.gains(np.ones(1))

    def logits(self, nonzeros: sparse.csr_array) -> np.ndarray:
        return self.linear.scores(nonzeros).T


def unsquashed(views: Views, plain: Plain) -> np.ndarray:
    """`Views.for_linear`, in which a straight line stays straight."""
    values = views.for_linear(plain)
    values[:, : plain.values.shape[1]] = np.nan_to_num(plain.values).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    return values


def fit_ridge(values: np.ndarray, targets: np.ndarray, parts: np.ndarray, seed: int, refits: int = 2) -> Ridge:
    """Generalised cross-validation chooses the penalty. Each refit weighs the rows by the last one's residuals."""
    width = values.shape[1]
    most_rows = max(int(_MOST_PRODUCTS / min(width, _MOST_COLUMNS) ** 2), _FEWEST_ROWS)
    rows = np.sort(np.random.default_rng(seed).permutation(len(targets))[:most_rows])
    values, targets = values[rows], targets[rows]
    deviations = values.std(axis=0)
    strength = np.abs((targets - targets.mean()).astype(np.float32) @ values) / (deviations + 1e-6)
    columns = np.sort(np.argsort(-strength, kind="stable")[:_MOST_COLUMNS])
    chosen, row_weights = values[:, columns].astype(float), np.ones(len(targets))
    for _ in range(1 + refits):
        coefficients, intercept = _solve(chosen, targets, row_weights / row_weights.mean())
        row_weights = robust_weights(targets - chosen @ coefficients - intercept)
    weights = np.zeros((width, 1), np.float32)
    weights[columns, 0] = coefficients
    return Ridge((weights[:, 0] * deviations).astype(float) ** 2, weights, np.array(intercept, np.float32))


def _solve(values: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> tuple[np.ndarray, float]:
    rows, roots = len(targets), np.sqrt(row_weights)
    mean, target_mean = row_weights @ values / rows, row_weights @ targets / rows
    centred, wanted = (values - mean) * roots[:, None], (targets - target_mean) * roots
    variances, axes = np.linalg.eigh(centred.T @ centred)
    variances, along = np.maximum(variances, 0), axes.T @ (centred.T @ wanted)
    inverses = 1 / (variances + _PENALTIES[:, None])
    errors = wanted @ wanted - (along**2 * inverses * (2 - variances * inverses)).sum(axis=1)
    # Counting each degree of freedom a little high keeps the choice from a perfect fit where columns outnumber rows.
    left = np.maximum(rows - 1.2 * (1 + (variances * inverses).sum(axis=1)), 1e-6)
    coefficients = axes @ (along * inverses[np.argmin(np.maximum(errors, 1e-9) / left**2)])
    return coefficients, float(target_mean - mean @ coefficients)


def fit_sparse_ridge(nonzeros: sparse.csr_array, targets: np.ndarray, parts: np.ndarray, seed: int) -> SparseRidge:
    """The validation rows choose the scaling and the penalty."""
    validation, trials = (parts == 0) & (parts != 0).any(), []
    for scaling in fit_scalings(nonzeros, _MOST_SPARSE_COLUMNS):
        matrix = scaling.apply(nonzeros)
        fitted, checked, least = matrix[~validation], matrix[validation], np.inf
        for penalty in _SPARSE_PENALTIES:
            coefficients, intercept = _solve_sparse(fitted, targets[~validation], penalty)
            if (loss := np.abs(checked @ coefficients + intercept - targets[validation]).sum()) >= least:
                break
            trials.append((least := loss, penalty, scaling))
    _, penalty, scaling = min(trials, key=lambda trial: trial[0])
    matrix = scaling.apply(nonzeros)
    coefficients, intercept = _solve_sparse(matrix, targets, penalty)
    return SparseRidge(quantised(scaling, matrix, [(coefficients[None], np.array([intercept]))]))


def _solve_sparse(matrix: sparse.csr_array, targets: np.ndarray, penalty: float) -> tuple[np.ndarray, float]:
    from scipy.sparse.linalg import LinearOperator, lsqr

    matrix = matrix.astype(float)
    mean, transposed = matrix.sum(axis=0) / matrix.shape[0], matrix.T
    centred = LinearOperator(
        matrix.shape, lambda x: matrix @ x - mean @ x, lambda y: transposed @ y - mean * y.sum(), dtype=float
    )
    coefficients = lsqr(centred, targets - targets.mean(), penalty**0.5, 1e-3, 1e-3, iter_lim=_MOST_ITERATIONS)[0]
    return coefficients, float(targets.mean() - mean @ coefficients)

"""F1 to F4, T3 and T4, C1 and C2: the measures of columns' overlap, of dimension and of balance."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, qr, svd

from ...jit import inline, jit

_RANK_TOLERANCE = 1e-11
_SHARE_OF_VARIANCE = 0.95


class Scatter(NamedTuple):
    """Some rows' count, (columns,) mean and (columns, columns) sum of products about that mean."""

    rows: int
    mean: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Scatter":
        centred, mean = _centred(values)
        return cls(len(values), mean, centred.T @ centred)

    def merge(self, other: "Scatter") -> "Scatter":
        rows, shift = self.rows + other.rows, other.mean - self.mean
        products = np.outer(shift, shift * (self.rows * (other.rows / rows)))
        products += self.products
        products += other.products
        return Scatter(rows, self.mean + shift * (other.rows / rows), products)


def _centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Taken from the first row, so that a constant column becomes exactly zero.
    centred = values - values[0]
    shift = centred.mean(axis=0)
    centred -= shift
    return centred, values[0] + shift


def f1(between: np.ndarray, total: np.ndarray) -> float:
    """From each column's sums of squares. 1 / (1 + between ÷ within) equals 1 − between ÷ total."""
    return float(np.clip(1 - (between / total).max(), 0, 1))


def f1v(first: Scatter, second: Scatter, extent: np.ndarray) -> float:
    """From two classes' scatter in units of `extent`, the (columns,) ranges."""
    rows = first.rows + second.rows
    within = first.products * _weight(first.rows, rows) + second.products * _weight(second.rows, rows)
    varies = within.diagonal() > 0
    spread = np.sqrt(within.diagonal()[varies])
    # The rank is judged on correlations, so that a column in small units is not taken for rounding noise.
    variances, axes = eigh(within[np.ix_(varies, varies)] / np.outer(spread, spread), driver="evd")
    return _fisher(variances, axes, (first.mean - second.mean)[varies] / spread, spread * extent[varies])


def f1v_of_rows(first: np.ndarray, second: np.ndarray, extent: np.ndarray) -> float:
    """The same from each class's (rows, columns) scaled values, which is cheaper where rows are fewer than columns."""
    (one, one_mean), (other, other_mean), rows = _centred(first), _centred(second), len(first) + len(second)
    root = np.vstack([one * np.sqrt(_weight(len(one), rows)), other * np.sqrt(_weight(len(other), rows))])
    spread = np.linalg.norm(root, axis=0)
    varies = spread > 0
    spread = spread[varies]
    axes, roots, _ = svd((root[:, varies] / spread).T, full_matrices=False)
    return _fisher(roots**2, axes, (one_mean - other_mean)[varies] / spread, spread * extent[varies])


def _weight(class_rows: int, rows: int) -> float:
    return class_rows / rows / max(class_rows - 1, 1)


def _fisher(variances: np.ndarray, axes: np.ndarray, gap: np.ndarray, unit: np.ndarray) -> float:
    """1 / (1 + δᵀW⁺δ), from the eigenvalues and axes of W, and δ, both with each column divided by its `unit`."""
    kept = variances > _RANK_TOLERANCE * variances.max(initial=0)
    variances, axes = variances[kept], axes[:, kept]
    if np.linalg.norm(gap - axes @ (axes.T @ gap)) > 1e-8 * np.linalg.norm(gap):
        # W⁺ ignores the part of δ in which neither class varies, and that part is found in the columns' own units.
        unit = unit / unit.max()
        basis = qr(axes * unit[:, None], mode="economic")[0]
        gap = basis @ (basis.T @ (gap * unit)) / unit
    return float(1 / (1 + ((axes.T @ gap) ** 2 / variances).sum()))


def f2(low: np.ndarray, high: np.ndarray) -> float:
    """From the two classes' (2, columns) least and greatest values. A column that is constant in both is left out."""
    shared, span = np.maximum(high.min(axis=0) - low.max(axis=0), 0), high.max(axis=0) - low.min(axis=0)
    return float(np.prod(shared[span > 0] / span[span > 0]))


def f4(values: np.ndarray, in_first: np.ndarray) -> float:
    """From two classes' (rows, columns) values, and (rows,) whether each row is of the first."""
    by_column = np.ascontiguousarray(values.T)
    return _rows_left(by_column, np.argsort(by_column, axis=1), in_first) / len(values)


@jit
def _rows_left(values: np.ndarray, order: np.ndarray, in_first: np.ndarray) -> int:
    """`order` sorts each column, so that the rows outside a shared range are found at its two ends."""
    left, unused = np.ones(len(in_first), np.bool_), np.ones(len(values), np.bool_)
    for _ in range(len(values)):
        most, best, best_low, best_high = 0, 0, 0.0, 0.0
        for column in range(len(values)):
            if unused[column]:
                low, below = _end_of_shared_range(values[column], order[column], in_first, left, 0, 1)
                high, above = _end_of_shared_range(values[column], order[column], in_first, left, len(left) - 1, -1)
                if not low <= high:
                    return 0
                if below + above > most:
                    most, best, best_low, best_high = below + above, column, low, high
        if most == 0:
            break
        unused[best] = False
        for row in range(len(left)):
            left[row] &= best_low <= values[best, row] <= best_high
    return int(np.count_nonzero(left))


@inline
def _end_of_shared_range(
    values: np.ndarray, order: np.ndarray, in_first: np.ndarray, left: np.ndarray, place: int, step: int
) -> tuple[float, int]:
    """Walk in from one end until both classes have been met. Gives the value there, and the rows strictly beyond it."""
    value, passed, beyond, leading = np.nan, 0, 0, False
    while 0 <= place < len(order):
        row = order[place]
        place += step
        if left[row]:
            if values[row] != value:
                value, beyond = values[row], passed
            if passed and in_first[row] != leading:
                return value, beyond
            leading = in_first[row]
            passed += 1
    return np.nan, passed


def components_needed(products: np.ndarray) -> int:
    """The fewest principal components that hold 95% of the variance, from centred XᵀX or XXᵀ."""
    held = np.cumsum(eigh(products, eigvals_only=True)[::-1])
    return int(np.searchsorted(held, _SHARE_OF_VARIANCE * held[-1] * (1 - 1e-12))) + 1


def c1(class_rows: np.ndarray) -> float:
    share = class_rows / class_rows.sum()
    # The divergence from equal shares is the same quantity, and exactly 0 for them.
    return max(0.0, float(share @ np.log(len(share) * class_rows / class_rows.sum()) / np.log(len(share))))


def c2(class_rows: np.ndarray) -> float:
    ratio = np.mean((len(class_rows) - 1) * class_rows / (class_rows.sum() - class_rows))
    return max(0.0, float(1 - 1 / ratio))

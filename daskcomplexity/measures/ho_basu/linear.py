"""L1 to L3: how well a linear support vector machine separates two classes."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, qr

from .sampling import points_between

_MOST_STEPS = 200
_GAP_PER_ROW = 1e-11
_ON_THE_BOUNDARY = 1e-6


class Linearity(NamedTuple):
    l1: float
    l2: float
    l3: float


def linearity(values: np.ndarray, in_first: np.ndarray, random: np.random.Generator) -> Linearity:
    """From two classes' (rows, columns) scaled values, and (rows,) whether each row is of the first."""
    sign = np.where(in_first, 1.0, -1.0)
    margin = margins(_design(values, sign))
    larger = sign == (1 if sign.sum() >= 0 else -1)

    def wrong(margin: np.ndarray) -> np.ndarray:
        # Where no line helps, as with xor, every row is on the boundary. Such rows go to the larger class.
        return np.where(np.abs(margin) < _ON_THE_BOUNDARY, ~larger, margin < 0)

    distance = np.abs(margin[margin <= -_ON_THE_BOUNDARY]).sum() / len(sign)
    other, along = points_between(in_first, random)
    between = margin + along * (margin[other] - margin)
    return Linearity(float(distance / (1 + distance)), float(wrong(margin).mean()), float(wrong(between).mean()))


def _design(values: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """The standardised rows, with a last column of ones for the intercept, each multiplied by its sign."""
    standard = values[:, values.max(axis=0) > values.min(axis=0)]
    standard -= standard.mean(axis=0)
    standard /= standard.std(axis=0, ddof=1)
    if standard.shape[1] > len(standard):  # A rotation changes no margin, and leaves only as many columns as rows.
        standard = qr(standard.T, mode="r")[0][: len(standard)].T
    design = np.column_stack([standard, np.ones(len(sign))])
    design *= sign[:, None]
    return design


class _Iterate(NamedTuple):
    """The solver's unknowns, or a step in them. All but the weights have one value for each row, and stay positive."""

    weights: np.ndarray
    multiplier: np.ndarray
    room: np.ndarray
    """1 − multiplier, kept apart for its precision near 0."""
    surplus: np.ndarray
    shortfall: np.ndarray
    """How far a row's margin is above 1, and below it."""

    @property
    def gap(self) -> float:
        return float(self.multiplier @ self.surplus + self.room @ self.shortfall) / (2 * len(self.room))

    def moved(self, step: "_Iterate", damping: float) -> "_Iterate":
        fall = max(float((-change / value).max()) for value, change in zip(self[1:], step[1:]))
        length = damping / max(fall, damping)
        return _Iterate(*(value + length * change for value, change in zip(self, step)))


def margins(design: np.ndarray) -> np.ndarray:
    """(rows,) design @ w, for the w that minimises ½‖w‖² + Σ max(0, 1 − design @ w), with its last entry unpenalised.

    This is LIBSVM's problem at C = 1. Mehrotra's interior-point method solves it in a few dozen passes over the rows,
    where LIBSVM's time grows with their square.
    """
    rows, width = design.shape
    point = _Iterate(np.zeros(width), np.full(rows, 0.5), np.full(rows, 0.5), np.ones(rows), np.full(rows, 2.0))
    for _ in range(_MOST_STEPS):
        if point.gap < _GAP_PER_ROW:
            break
        try:
            point = _next_iterate(design, point)
        except LinAlgError:  # The equations grow singular as the gap nears what float64 can hold.
            break
    sign, without_intercept = design[:, -1], design @ np.append(point.weights[:-1], 0)
    # The loss has a corner where each row's margin is 1. Any intercept between these two corners is best.
    corners, first = np.sort(sign * (1 - without_intercept)), np.count_nonzero(sign > 0)
    return without_intercept + sign * corners[first - 1 : first + 1].mean()


def _next_iterate(design: np.ndarray, point: _Iterate) -> _Iterate:
    weights, multiplier, room, surplus, shortfall = point
    penalty = np.append(np.ones(len(weights) - 1), 0)
    weight_residual = design.T @ multiplier - penalty * weights
    row_residual = 1 + surplus - shortfall - design @ weights
    influence = 1 / (shortfall / room + surplus / multiplier)
    root = design * np.sqrt(influence)[:, None]
    factor = cho_factor(root.T @ root + np.diag(penalty), check_finite=False)

    def newton_step(above: np.ndarray, below: np.ndarray) -> _Iterate:
        """The step that would change multiplier × surplus by `above`, and room × shortfall by `below`."""
        wanted = row_residual + above / multiplier - below / room
        weight_change = cho_solve(factor, weight_residual + design.T @ (influence * wanted), check_finite=False)
        change = influence * (wanted - design @ weight_change)
        return _Iterate(
            weight_change, change, -change, (above - surplus * change) / multiplier, (below + shortfall * change) / room
        )

    trial = newton_step(-multiplier * surplus, -room * shortfall)
    target = point.gap * (point.moved(trial, 1).gap / point.gap) ** 3
    step = newton_step(
        target - multiplier * surplus - trial.multiplier * trial.surplus,
        target - room * shortfall - trial.room * trial.shortfall,
    )
    return point.moved(step, 0.99)

"""Tell mistakes from overlap, by how the share of other labels falls as rows look more like a class.

Mistakes make a plateau: the share stops falling, and much of the class lies at that level. Overlap makes a slope, on
which the share falls up to the last rows. Overlap is modelled as a logistic curve in the normal score of a row's rank.
A plateau needs a floor under that curve to fit clearly better, and the share to be nearly level above the floor.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtr, ndtri

# The edges of the groups of rows, as normal scores from the rank at which the class's label would run out.
_EDGES = np.linspace(6, -6, 61)
_SCORES = (_EDGES[1:] + _EDGES[:-1]) / 2
# The parts of a class, from the top, that make its tip and its shoulder.
_TIP, _SHOULDER = 0.25, 0.6
# Up to this rate, overlap would make the share of other labels grow by much of itself from the tip to the shoulder.
_LOW_RATE = 0.15
# Classes this far apart leave no doubt of a floor that fits far better, even if only the tip lies on it.
_WIDE_SPAN = 0.6
_NO_FLOOR = 1e-6


class Curve(NamedTuple):
    """Rows by their rank for a class, from the top. The curves of several classes add up to a joint one."""

    rows: np.ndarray
    """(groups,) the rows between each pair of _EDGES."""
    others: np.ndarray
    """(groups,) those of them that have another label."""
    top_rows: np.ndarray
    """(2,) the rows in the tip and in the shoulder."""
    top_others: np.ndarray


class Plateau(NamedTuple):
    found: bool
    floor: float
    """The share of other labels at which the fitted curve levels out."""


def curve_of(rows_from_top: np.ndarray, others_from_top: np.ndarray, true_rows: float) -> Curve:
    """From running totals that begin at 0 and end with all rows. `true_rows` is the estimated size of the class."""
    all_rows = rows_from_top[-1]
    label_share = np.clip(1 - others_from_top[-1] / all_rows, 1e-12, 1 - 1e-12)
    ranks = all_rows * ndtr(ndtri(label_share) - _EDGES)
    top_ranks = true_rows * np.array([0, _TIP, _SHOULDER])
    others, top_others = (np.diff(np.interp(edges, rows_from_top, others_from_top)) for edges in (ranks, top_ranks))
    return Curve(np.diff(ranks), others, np.diff(top_ranks), top_others)


def find_plateau(curve: Curve, rate: float, span: float) -> Plateau:
    """`rate` is the share of other labels at the top. `span` is how much higher that share is outside the class."""
    if rate >= 0.5 or span <= (rate if rate > _LOW_RATE else rate / 3):
        return Plateau(False, rate)
    loss_without, _ = _fit(curve, steepness=1, floor=_NO_FLOOR, highest_floor=_NO_FLOOR)
    loss_with, floor = _fit(curve, steepness=3, floor=rate, highest_floor=0.99)
    standard_errors = np.sqrt(2 * max(loss_without - loss_with, 0))
    in_tip, in_shoulder = curve.top_others / np.maximum(curve.top_rows, 1e-9)
    drop = in_shoulder - in_tip
    if span > _WIDE_SPAN:
        # In a small class, one mistake more or less makes a large drop.
        allowance = -2 / max(curve.top_rows[1], 1)
    else:
        # With a weak signal, the top must be level beyond luck.
        allowance = np.sqrt(rate * (1 - rate) * (1 / np.maximum(curve.top_rows, 1)).sum())
    found = standard_errors > _evidence_needed(drop + allowance, rate, span)
    # The floor is a good estimate only if much of the class lies on it.
    return Plateau(bool(found), floor if drop < floor else rate)


def _evidence_needed(drop: float, rate: float, span: float) -> float:
    """The standard errors by which a floor must fit better. The more level the top is, the fewer."""
    if rate <= _LOW_RATE and drop < 0.28 * rate:
        return 1.7
    if drop < 0.5 * rate and (rate <= _LOW_RATE or drop < 0.15 * span):
        return 2.5
    return 4 if span > _WIDE_SPAN and drop < 0.3 * span else np.inf


def _fit(curve: Curve, steepness: float, floor: float, highest_floor: float) -> tuple[float, float]:
    """The least negative log-likelihood, and its floor. The curve may also stay below 1, at a ceiling."""
    total, agreeing = curve.rows.sum(), curve.rows - curve.others
    # A rare class has few rows that matter, and the optimiser's tolerance must be in proportion to those.
    scale = max(min(agreeing.sum(), total - agreeing.sum()), 1)

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        offset, steepness, floor, ceiling_gap = point
        rise, height = expit(offset - steepness * _SCORES), (1 - floor) * (1 - ceiling_gap)
        share = np.clip(floor + height * rise, 1e-9, 1 - 1e-9)
        by_share = agreeing / (1 - share) - curve.others / share
        by_logit = by_share * height * rise * (1 - rise)
        by_floor, by_gap = by_share @ (1 - (1 - ceiling_gap) * rise), -(1 - floor) * by_share @ rise
        loss = -(curve.others @ np.log(share) + agreeing @ np.log1p(-share))
        return loss / scale, np.array([by_logit.sum(), -by_logit @ _SCORES, by_floor, by_gap]) / scale

    start = [0, steepness, floor, 0.1 * agreeing.sum() / total]
    bounds = [(-30, 30), (0, 100), (_NO_FLOOR, highest_floor), (1e-8, 0.99)]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-10})
    return best.fun * scale, float(best.x[2])

"""The chance that a value is wrong, from how many spreads it lies from the median of like rows.

The deviations are a mixture. Right values follow Student's t. A wrong one is another row's value, or a slip of any
size beyond a few spreads. Maximum likelihood gives the parts' shares, and Bayes' rule each row's chance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, xlogy

from ..formulas import SUSPECT_CHANCE

GROUP = "label_noise"
# All usual deviations share the first bin, so that only the tail decides.
_EDGES = np.concatenate([[0], 1.5 * 1.12 ** np.arange(80), [np.inf]])
_CENTRES = np.concatenate([[0.75], _EDGES[1:-1] * 1.06])
_SCALES, _FREEDOMS = np.geomspace(0.5, 3, 24), np.array([3, 4, 6, 10, 30])
_SLIPS = ((6, 30), (30, np.inf))
# Swapped values can be counted only if this share of them would lie beyond where right ones do.
_FAR, _LEAST_SHARE_FAR = 5, 0.1
_ROUNDS, _ROWS_OF_DOUBT = 200, 0.5
_OVERLAP = (
    "The columns leave so much of the value open that most wrong values would pass for right ones, so their share "
    "cannot be estimated."
)
_SHIFTED = (
    "Most values are far from what the model expects. That points to a shift or to other units, not to single mistakes."
)


class Mixture(NamedTuple):
    chances: list[float]
    """At each bin's centre."""
    reason: str | None
    """Why the share of wrong values cannot be known. The chances then only tell which values are unlikely."""

    def scores(self, deviations: np.ndarray) -> dict[str, np.ndarray]:
        """`deviations` are sizes, and NaN for a row that is not judged."""
        chance = np.interp(deviations, _CENTRES, self.chances)
        return {
            "suspicion": deviations / (deviations + _FAR),
            "chance_wrong": np.full(len(chance), np.nan) if self.reason else chance,
            "suspect": chance > SUSPECT_CHANCE,
        }


NO_SIGNAL = Mixture([0.0] * len(_CENTRES), "The model does no better than chance, so no value stands out.")


def histogram(deviations: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(_EDGES[1:-1], deviations, "right"), minlength=len(_CENTRES))


def fit(given: np.ndarray, swapped: np.ndarray) -> Mixture:
    """From the histograms of the deviations of the given values, and of values that were drawn from other rows."""
    rows = max(given.sum(), 1)
    can_count = swapped[_CENTRES > _FAR].sum() >= _LEAST_SHARE_FAR * rows
    wrong = [((low <= _CENTRES) & (high > _CENTRES)).astype(float) for low, high in _SLIPS]
    if can_count:
        wrong.append(np.append(swapped[0], np.convolve(np.pad(swapped[1:], 2, "edge"), np.ones(5) / 5, "valid")))
    beyond = 2 * stdtr(_FREEDOMS[:, None, None], -_EDGES / _SCALES[:, None]).reshape(-1, len(_EDGES))
    # (shapes of t, parts, bins): each part's probability of each bin.
    parts = np.stack([-np.diff(beyond) + 1e-300, *(np.tile(part / part.sum(), (len(beyond), 1)) for part in wrong)], 1)
    shares = np.tile(np.append(0.9, np.full(len(wrong), 0.1 / len(wrong))), (len(beyond), 1))[:, :, None]
    for _ in range(_ROUNDS):
        joint = shares * parts
        # A part that explains under half a row is dropped, so that one row a little way out is no proof.
        explained = np.maximum(joint / joint.sum(axis=1, keepdims=True) @ given - _ROWS_OF_DOUBT, 1e-6)
        shares = (explained / explained.sum(axis=1, keepdims=True))[:, :, None]
    joint = shares * parts
    likelihoods = xlogy(given, joint.sum(axis=1)).sum(axis=1)
    # A small table cannot tell the shapes apart, so each counts by its likelihood.
    chances = np.average(1 - joint[:, 0] / joint.sum(axis=1), axis=0, weights=np.exp(likelihoods - likelihoods.max()))
    chances = np.maximum.accumulate(chances)
    reason = _SHIFTED if chances @ given > rows / 2 else None if can_count else _OVERLAP
    return Mixture(chances.tolist(), reason)

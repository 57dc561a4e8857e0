"""class_weight="balanced": a row's classmates weigh 1/π and its rivals 1/(1 − π), for its class's share π.

Counts are (rows, shells), and shares (rows,).
"""

from functools import lru_cache

import numpy as np

from . import formulas

# Sphere sizes at which chance is worked out exactly. It is smooth between them.
_SIZES: np.ndarray = np.concatenate([np.arange(32), np.geomspace(32, 2**31, 96)])


def rival_weight(shares: np.ndarray) -> np.ndarray:
    """(rows, 1): what a rival weighs against a classmate."""
    return (shares / (1 - shares))[:, None]


def weighted_counts(neighbors: np.ndarray, rivals: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours and rivals, weighted so that a classmate counts 1, as the row at the centre does."""
    weighted_rivals = rivals * rival_weight(shares)
    return neighbors - rivals + weighted_rivals, weighted_rivals


def hardness(unweighted: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Unweighted hardness is the rivals' share, and the rest is the classmates'. Weigh both, and normalise."""
    rivals = unweighted / (1 - shares)
    return rivals / (rivals + np.maximum(1 - unweighted, 0) / shares)


def chance_mri(neighbors: np.ndarray, shares: np.ndarray, probe: str) -> np.ndarray:
    """The MRI expected if labels were drawn at random. With weights, MRI is not linear in the number of rivals."""
    sphere_rows = formulas.spheres(neighbors, probe)
    expected = np.empty(sphere_rows.shape)
    for share in np.unique(shares).tolist():
        expected[shares == share] = np.interp(sphere_rows[shares == share], _SIZES, _expected_shares(share))
    return expected @ formulas.weights(neighbors.shape[1])


@lru_cache(maxsize=4096)
def _expected_shares(share: float) -> np.ndarray:
    """E[wR / (1 + N − R + wR)] for each N in _SIZES, where R ~ Binomial(N, 1 − share) and a rival weighs w.

    Writing 1/x as ∫ exp(−xu) du makes it N(1 − share)·w·∫ exp(−(1 + w)u)·(share·e^−u + (1 − share)·e^−wu)^(N−1) du.
    """
    weight, sizes = share / (1 - share), _SIZES[:, None]
    logs = np.arange(-36 - np.log1p(weight), 4, 0.25)
    u = np.exp(logs)
    each = np.log1p(np.maximum(share * np.expm1(-u) + (1 - share) * np.expm1(-weight * u), -1 + 1e-16))
    return _SIZES * share * 0.25 * np.exp(logs - (1 + weight) * u + np.maximum(sizes - 1, 0) * each).sum(axis=1)

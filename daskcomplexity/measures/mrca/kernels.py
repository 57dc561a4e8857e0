"""MRCA's formulas in one compiled pass over a row's shells. Counts are (rows, shells), and each score is (rows,)."""

import numpy as np

from ...jit import jit
from . import formulas

# A sphere in which no rival was sampled may still hold some: as many as the row's MRI suggests, within these bounds on
# sampled rows. They are calibrated against exact runs by benchmarks/accuracy.py.
_FEWEST_UNSEEN, _MOST_UNSEEN = 0.01, 0.5
_HALF_WEIGHT_RANK = formulas.HALF_WEIGHT_RANK


def sharp_scores(
    neighbors: np.ndarray, rivals: np.ndarray, rival_share: np.ndarray, label_p: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Profiles, chance and hardness from whole counts and the sharp probe, with the bits that formulas.py gives.

    The pass makes the terms, and the same library calls as there add them up.
    """
    profiles, filled, rank_weights, shares = np.empty((4, *neighbors.shape))
    remaining = np.empty(len(neighbors))
    _fill_terms(neighbors, rivals, profiles, filled, rank_weights, shares, remaining)
    hardness = np.einsum("ij,ij->i", rank_weights, shares) + remaining * (1 - label_p)
    return profiles, rival_share * (filled @ formulas.weights(neighbors.shape[1])), hardness


@jit
def _fill_terms(
    neighbors: np.ndarray,
    rivals: np.ndarray,
    profiles: np.ndarray,
    filled: np.ndarray,
    rank_weights: np.ndarray,
    shares: np.ndarray,
    remaining: np.ndarray,
) -> None:
    for row in range(len(neighbors)):
        sphere_rows, sphere_rivals, before = 0.0, 0.0, 1.0
        for shell in range(neighbors.shape[1]):
            rows = np.float64(neighbors[row, shell])
            sphere_rows += rows
            sphere_rivals += rivals[row, shell]
            after = _HALF_WEIGHT_RANK / (_HALF_WEIGHT_RANK + sphere_rows)
            profiles[row, shell] = 1 - 2 * sphere_rivals / (1 + sphere_rows)
            filled[row, shell] = sphere_rows / (1 + sphere_rows)
            rank_weights[row, shell], shares[row, shell] = before - after, rivals[row, shell] / max(rows, 1.0)
            before = after
        remaining[row] = before


def mri_error(
    neighbors: np.ndarray, rivals: np.ndarray, scales: np.ndarray, probe: str, weight: np.ndarray | float = 1.0
) -> np.ndarray:
    """The standard error of an MRI from estimated counts, where a sampled row stands for `scales` rows.

    Spheres are correlated because they share shells, but shells share no row. So the MRI is linearised in the shells'
    counts, and each adds its own variance: count · (scale − 1), which is 0 where it is exact. A rival
    counts as `weight` classmates.
    """
    rows, shells = neighbors.shape
    # Shell s counts in sphere j with 1 − depth[s] · fading[j].
    depth, fading = np.arange(shells) + 0.5, (1 / np.arange(1, shells + 1) if probe == "fuzzy" else np.zeros(shells))
    counts = (np.ascontiguousarray(values, np.float64) for values in (neighbors, rivals, scales))
    variances, rival_weights = np.empty(rows), np.ones(rows) * np.ravel(weight)
    _fill_variances(*counts, rival_weights, formulas.weights(shells), depth, fading, np.empty((3, shells)), variances)
    return np.sqrt(variances)


@jit
def _fill_variances(
    neighbors: np.ndarray,
    rivals: np.ndarray,
    scales: np.ndarray,
    rival_weights: np.ndarray,
    sphere_weights: np.ndarray,
    depth: np.ndarray,
    fading: np.ndarray,
    by_sphere: np.ndarray,
    variances: np.ndarray,
) -> None:
    """`by_sphere` is scratch: the slopes of MRI by a sphere's rivals and by its rows, and its number of rows."""
    shells = len(depth)
    for row in range(len(neighbors)):
        weight = rival_weights[row]
        mri = plain_rows = all_weight = deep_weight = rival_weight = deep_rival_weight = 0.0
        for shell in range(shells):
            weighted = weight * rivals[row, shell]
            members = neighbors[row, shell] - rivals[row, shell] + weighted
            plain_rows += neighbors[row, shell]
            all_weight, deep_weight = all_weight + members, deep_weight + members * depth[shell]
            rival_weight, deep_rival_weight = rival_weight + weighted, deep_rival_weight + weighted * depth[shell]
            per_row = 1 / (1 + all_weight - deep_weight * fading[shell])
            term = sphere_weights[shell] * per_row * (rival_weight - deep_rival_weight * fading[shell])
            by_sphere[0, shell], by_sphere[1, shell] = sphere_weights[shell] * per_row, term * per_row
            by_sphere[2, shell] = plain_rows
            mri += term
        variance = by_rival = faded_by_rival = by_row = faded_by_row = 0.0
        for shell in range(shells - 1, -1, -1):
            by_rival += by_sphere[0, shell]
            by_row += by_sphere[1, shell]
            faded_by_rival += by_sphere[0, shell] * fading[shell]
            faded_by_row += by_sphere[1, shell] * fading[shell]
            if scales[row, shell] > 1:
                per_rival, per_neighbor = by_rival - depth[shell] * faded_by_rival, by_row - depth[shell] * faded_by_row
                one_sampled = scales[row, shell] / (1 + by_sphere[2, shell])
                unseen = neighbors[row, shell] * min(max(mri, _FEWEST_UNSEEN * one_sampled), _MOST_UNSEEN * one_sampled)
                of_rivals = (rivals[row, shell] + unseen) * (weight * (per_rival - per_neighbor)) ** 2
                of_classmates = (neighbors[row, shell] - rivals[row, shell]) * per_neighbor**2
                variance += (of_rivals + of_classmates) * (scales[row, shell] - 1)
        variances[row] = variance

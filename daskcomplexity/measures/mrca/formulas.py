"""MRCA's formulas, and hardness. Counts and profiles are (rows, shells), and each score is (rows,)."""

from functools import lru_cache

import numpy as np

# A sphere in which no rival was sampled may still hold some: as many as the row's MRI suggests, within these bounds on
# sampled rows. They are calibrated against exact runs by benchmarks/accuracy.py.
_UNSEEN_RIVALS = 0.01, 0.5
_HALF_WEIGHT_RANK = 10


@lru_cache(maxsize=8)
def membership(shells: int, probe: str) -> np.ndarray:
    """How much shell s (first axis) counts in sphere j (second axis)."""
    shell, sphere = np.ogrid[1 : shells + 1, 1 : shells + 1]
    return (shell <= sphere) * (1 - (shell - 0.5) / sphere if probe == "fuzzy" else 1.0)


def weights(shells: int) -> np.ndarray:
    """Eq. 13, scaled to sum to 1."""
    falling = 1 - np.arange(shells) / shells
    return falling / falling.sum()


def spheres(counts: np.ndarray, probe: str) -> np.ndarray:
    return counts @ membership(counts.shape[1], probe)


def profile(neighbors: np.ndarray, rivals: np.ndarray, probe: str) -> np.ndarray:
    """Eq. 2 and 10. The centre row counts, as in eq. 1."""
    return 1 - 2 * spheres(rivals, probe) / (1 + spheres(neighbors, probe))


def mri(profiles: np.ndarray) -> np.ndarray:
    """Eq. 7, divided so that it spans 0 to 1."""
    return (1 - profiles) @ weights(profiles.shape[1]) / 2


def chance_mri(neighbors: np.ndarray, rival_share: np.ndarray, probe: str) -> np.ndarray:
    """The MRI expected if labels were shuffled. `rival_share` is the share of all other rows that are rivals."""
    sphere_rows = spheres(neighbors, probe)
    return rival_share * (sphere_rows / (1 + sphere_rows) @ weights(neighbors.shape[1]))


def mri_error(
    neighbors: np.ndarray, rivals: np.ndarray, scales: np.ndarray, probe: str, weight: np.ndarray | float = 1.0
) -> np.ndarray:
    """The standard error of an MRI from estimated counts, where a sampled row stands for `scales` rows.

    Spheres are correlated because they share shells, but shells share no row. So the MRI is linearised in the shells'
    counts, and each adds its own variance: count · (scale − 1), which is 0 where it is exact. A rival
    counts as `weight` classmates.
    """
    members = membership(neighbors.shape[1], probe)
    sphere_rows = 1 + (neighbors - rivals + weight * rivals) @ members
    per_row = weights(neighbors.shape[1]) / sphere_rows
    per_rival = per_row @ members.T
    terms = per_row * (weight * rivals @ members)
    per_neighbor = (terms / sphere_rows) @ members.T
    one_sampled = scales / (1 + spheres(neighbors, "sharp"))
    unseen = neighbors * np.clip(terms.sum(axis=1, keepdims=True), *(bound * one_sampled for bound in _UNSEEN_RIVALS))
    variance = (rivals + unseen) * (weight * (per_rival - per_neighbor)) ** 2 + (neighbors - rivals) * per_neighbor**2
    return np.sqrt(np.einsum("ij,ij->i", variance, np.maximum(scales - 1, 0)))


def hardness(neighbors: np.ndarray, rivals: np.ndarray, label_p: np.ndarray) -> np.ndarray:
    """The share of rivals, weighted by their rank. Where neighbours are few, it tends to 1 − `label_p`."""
    remaining = _HALF_WEIGHT_RANK / (_HALF_WEIGHT_RANK + spheres(neighbors, "sharp"))
    shell_weights = -np.diff(remaining, axis=1, prepend=1.0)
    return np.einsum("ij,ij->i", shell_weights, rivals / np.maximum(neighbors, 1)) + remaining[:, -1] * (1 - label_p)


def against_chance(mri: float, chance: float) -> float:
    """MRI ÷ chance. It is 1 where there is no neighbour to go by: no evidence is not evidence of ease."""
    return mri / chance if chance > 0 else 1.0


def region_names(count: int) -> list[str]:
    if count == 1:
        return ["all"]
    between = ["medium"] if count == 3 else [f"medium {rank}" for rank in range(1, count - 1)]
    return ["easy", *between, "hard"]

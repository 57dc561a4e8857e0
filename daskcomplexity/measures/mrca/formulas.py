"""MRCA's formulas, and hardness. Counts and profiles are (rows, shells), and each score is (rows,)."""

from functools import lru_cache

import numpy as np

HALF_WEIGHT_RANK = 10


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
    return (1 - profiles) @ weights(profiles.shape[-1]) / 2


def chance_mri(neighbors: np.ndarray, rival_share: np.ndarray, probe: str) -> np.ndarray:
    """The MRI expected if labels were shuffled. `rival_share` is the share of all other rows that are rivals."""
    sphere_rows = spheres(neighbors, probe)
    return rival_share * (sphere_rows / (1 + sphere_rows) @ weights(neighbors.shape[1]))


def hardness(neighbors: np.ndarray, rivals: np.ndarray, label_p: np.ndarray) -> np.ndarray:
    """The share of rivals, weighted by their rank. Where neighbours are few, it tends to 1 − `label_p`."""
    remaining = HALF_WEIGHT_RANK / (HALF_WEIGHT_RANK + spheres(neighbors, "sharp"))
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

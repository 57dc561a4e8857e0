"""Class variation and cohesiveness (Vilalta and Drissi). Counts are rows × shells."""

import numpy as np


def variation(neighbors: np.ndarray, rivals: np.ndarray, alpha: float, normalize: bool) -> np.ndarray:
    """Eq. 6, over the non-empty shells. Every row needs one."""
    filled = neighbors > 0
    shell = np.arange(neighbors.shape[1])
    falling = np.exp2(-alpha * shell)
    # Weights are taken relative to the nearest non-empty shell, because far ones underflow in wide data.
    nearest = filled.argmax(axis=1)
    relative = falling[np.maximum(shell - nearest[:, None], 0)] * filled
    total = np.einsum("ij,ij->i", relative, rivals / np.maximum(neighbors, 1))
    return total / relative.sum(axis=1) if normalize else total * np.exp2(-alpha * (nearest + 1))


def cohesiveness(neighbors: np.ndarray, alpha: float) -> np.ndarray:
    """Eq. 9."""
    return neighbors @ np.exp2(-alpha * np.arange(1, neighbors.shape[1] + 1))


def boolean_bounds(present: np.ndarray, differing: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 11: the variation if all absent Hamming-1 neighbours agree with the row, and if none does."""
    return differing / columns, (differing + columns - present) / columns


def shell_totals(neighbors: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Per shell, summed over rows: neighbours, the share of rivals, and rows for which it is not empty."""
    ones = np.ones(len(neighbors))
    return np.stack([ones @ neighbors, ones @ (rivals / np.maximum(neighbors, 1)), ones @ (neighbors > 0)])

"""The ladder's bookkeeping: which shells a rung settles, and the estimates that follow."""

import numpy as np

from ...jit import jit


@jit
def settle(
    counts: np.ndarray, entry_rung: np.ndarray, rung: int, enough: int, reach: np.ndarray, settled_at: np.ndarray
) -> None:
    """Settle each shell in reach whose sphere holds `enough` sampled others, and shrink the reach to the rest."""
    for row in range(len(reach)):
        others = -1 if entry_rung[row] <= rung else 0
        for shell in range(reach[row]):
            others += np.int64(counts[row, 0, shell])  # type: ignore[assignment]
            if others >= enough:
                for outer in range(shell, reach[row]):
                    settled_at[row, outer] = rung
                reach[row] = shell
                break


def without_itself(counts: np.ndarray, same_table: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `scale_up` comes to where all references were counted."""
    neighbors = counts[:, 0].astype(np.float64)
    rivals = neighbors - counts[:, 1]
    neighbors[:, 0] -= same_table
    return neighbors, rivals, np.broadcast_to(1.0, neighbors.shape)


def scale_up(
    counts: np.ndarray, entry_rung: np.ndarray, settled_at: np.ndarray, sizes: np.ndarray, others: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Neighbours and rivals per shell among all `others`, and how many rows each sampled one stands for.

    sizes[k] is the number of references up to rung k. A row is among them from its `entry_rung` on, and is left out.
    """
    neighbors, rivals, scales = np.empty((3, *settled_at.shape))
    rates = others / np.maximum([sizes, sizes - 1], 1)
    _fill_estimates(counts, entry_rung, settled_at, rates, neighbors, rivals, scales)
    return neighbors, rivals, scales


@jit
def _fill_estimates(
    counts: np.ndarray,
    entry_rung: np.ndarray,
    settled_at: np.ndarray,
    rates: np.ndarray,
    neighbors: np.ndarray,
    rivals: np.ndarray,
    scales: np.ndarray,
) -> None:
    for row in range(len(settled_at)):
        for shell in range(settled_at.shape[1]):
            itself = np.int64(entry_rung[row] <= settled_at[row, shell])
            scale = rates[itself, settled_at[row, shell]]
            total = np.int64(counts[row, 0, shell])
            neighbors[row, shell] = np.rint((total - itself * (shell == 0)) * scale)
            rivals[row, shell] = np.rint((total - np.int64(counts[row, 1, shell])) * scale)
            scales[row, shell] = scale

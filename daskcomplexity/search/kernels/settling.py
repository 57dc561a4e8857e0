"""The ladder's bookkeeping: which shells a rung settles, and the estimates that follow."""

import numpy as np

from ...jit import jit


def unsettled_shells(counts: np.ndarray, is_sampled: np.ndarray, enough: int, reach: np.ndarray) -> np.ndarray:
    """How many of each row's shells in `reach` have spheres that hold under `enough` sampled others."""
    unsettled = np.empty_like(reach)
    _fill_unsettled(counts, is_sampled, enough, reach, unsettled)
    return unsettled


@jit
def _fill_unsettled(
    counts: np.ndarray, is_sampled: np.ndarray, enough: int, reach: np.ndarray, unsettled: np.ndarray
) -> None:
    for row in range(len(reach)):
        missing, shells = enough + is_sampled[row], 0
        for count in counts[row, 0, : reach[row]]:
            missing -= count
            shells += missing > 0
        unsettled[row] = shells


def without_itself(counts: np.ndarray, same_table: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `scale_up` comes to where all references were counted."""
    neighbors = counts[:, 0].astype(np.float64)
    rivals = neighbors - counts[:, 1]
    neighbors[:, 0] -= same_table
    return neighbors, rivals, np.broadcast_to(1.0, neighbors.shape)


def scale_up(
    counts: np.ndarray, entry_rung: np.ndarray, reaches: np.ndarray, sizes: np.ndarray, others: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Neighbours and rivals per shell among all `others`, and how many rows each sampled one stands for.

    Rung k was searched for a row's first reaches[k, row] shells, and sizes[k] is the number of references up to it.
    A row is among them from its `entry_rung` on, and is left out.
    """
    neighbors, rivals, scales = np.empty((3, len(counts), reaches[0, 0]))
    rates = others / np.maximum([sizes, sizes - 1], 1)
    _fill_estimates(counts, entry_rung, reaches, rates, neighbors, rivals, scales)
    return neighbors, rivals, scales


@jit
def _fill_estimates(
    counts: np.ndarray,
    entry_rung: np.ndarray,
    reaches: np.ndarray,
    rates: np.ndarray,
    neighbors: np.ndarray,
    rivals: np.ndarray,
    scales: np.ndarray,
) -> None:
    for row in range(len(counts)):
        start = 0
        for rung in range(len(reaches) - 1, -1, -1):
            itself = np.intp(entry_rung[row] <= rung)
            scale = rates[itself, rung]
            for shell in range(np.uintp(start), np.uintp(reaches[rung, row])):
                total = np.int64(counts[row, 0, shell])
                neighbors[row, shell] = np.rint((total - itself * (shell == 0)) * scale)
                rivals[row, shell] = np.rint((total - np.int64(counts[row, 1, shell])) * scale)
                scales[row, shell] = scale
            start = reaches[rung, row]

"""The largest radius: a quantile of the distances between pairs of sampled rows."""

import numpy as np
from scipy.spatial.distance import pdist

_PAIRS_INSIDE = 100_000
_FEWEST_PAIRS, _MOST_PAIRS = 2_000_000, 8_000_000
_MOST_TERMS = 2_000_000_000
_FLOAT32_SHELLS = 2**18  # This far from the origin, float32 resolves a thirty-second of a shell.


def largest_radius(points: np.ndarray, coverage: float, seed: int) -> tuple[float, bool]:
    """The radius, and whether duplicates had to be left out to get one above 0. It is 0 if all points coincide."""
    pairs = min(int(np.clip(_PAIRS_INSIDE / coverage, _FEWEST_PAIRS, _MOST_PAIRS)), _MOST_TERMS // points.shape[1])
    if len(points) * (len(points) - 1) // 2 <= 2 * pairs:
        squares = pdist(points, "sqeuclidean")
    else:
        squares = _seeded_pairs(points, pairs, seed)
    # A matrix product may round two identical rows differently.
    distinct = squares > 1e-24 * np.einsum("ij,ij->", points, points) / len(points)
    duplicates = len(squares) - np.count_nonzero(distinct) >= coverage * len(squares)
    if duplicates:
        squares = squares[distinct]
    if not len(squares):
        return 0.0, True
    position = max(0, int(np.ceil(coverage * len(squares))) - 1)
    squares.partition(position)
    return float(np.sqrt(squares[position])), bool(duplicates)


def is_blurred(points: np.ndarray, step: float) -> bool:
    """Whether many points lie so far from the others that float32 cannot tell shells of that width apart there."""
    return bool(np.mean(np.abs(points - np.median(points, axis=0)).max(axis=1) > _FLOAT32_SHELLS * step) > 0.05)


def _seeded_pairs(points: np.ndarray, pairs: int, seed: int) -> np.ndarray:
    """Pair each row with the next few in a shuffled ring, so that every row weighs the same."""
    count, partners = len(points), -(-pairs // len(points))
    order = np.random.default_rng(seed).permutation(count)
    ring = points[np.concatenate([order, order[:partners]])]
    squares = np.empty((partners, count))
    for shift in range(partners):
        difference = ring[:count] - ring[shift + 1 : shift + 1 + count]
        squares[shift] = np.einsum("ij,ij->i", difference, difference)
    return squares.ravel()

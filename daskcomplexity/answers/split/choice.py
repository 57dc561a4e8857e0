"""Choose the bundles of rows that make up the test part, so that it holds the same share of every class.

A seeded draw comes first. Bundles then change sides as long as that lowers the chi-squared distance from the wanted
counts. Few need to, so the test part stays close to a random one.
"""

import numpy as np
from scipy import sparse

# The test part's whole size counts too, or the rounding of many tiny classes would add up.
_WEIGHT_OF_SIZE = 10
# With few bundles, single moves get stuck. Pairs are then swapped too, and the best of several draws is taken.
_MOST_FOR_SWAPS, _BUNDLES_OVER_ALL_DRAWS, _MOST_DRAWS = 1000, 2000, 20
_LEAST_GAIN = 1e-9


def choose_test(counts: sparse.csr_array, fixed: np.ndarray, sizes: np.ndarray, share: float, seed: int) -> np.ndarray:
    """(bundles,) bool, from their `counts` (bundles, classes).

    `sizes` are all the rows of each class, and `fixed` are those that are in the test part already.
    """
    bundles, rows, rng = counts.shape[0], counts.sum(axis=1), np.random.default_rng(seed)
    if not bundles:
        return np.zeros(0, bool)
    scale = np.sqrt(np.r_[1 / np.maximum(sizes, 1), _WEIGHT_OF_SIZE / sizes.sum()])
    effects = sparse.csr_array(sparse.hstack([counts, sparse.csr_array(rows[:, None])]).multiply(scale))
    missing = share * sizes - fixed
    wanted = np.r_[missing, missing.sum()] * scale
    products = (effects @ effects.T).toarray() if bundles <= _MOST_FOR_SWAPS else None

    def distance(chosen: np.ndarray) -> float:
        return float(np.sum((chosen @ effects - wanted) ** 2))

    draws = []
    for _ in range(int(np.clip(_BUNDLES_OVER_ALL_DRAWS // bundles, 1, _MOST_DRAWS))):
        chosen = rng.random(bundles) < missing.sum() / rows.sum()
        # The classes are settled first, since a right total would stand in the way of trading one for another.
        while _move_bundles(effects[:, :-1], wanted[:-1], chosen, rng):
            pass
        while _move_bundles(effects, wanted, chosen, rng) or _swap_a_pair(effects, products, wanted, chosen):
            pass
        draws.append(chosen)
    chosen = min(draws, key=distance)
    # However badly it fits, each side gets a bundle.
    if fixed.sum() + rows[chosen].sum() in (0, sizes.sum()):
        chosen[_cost_of_moving(effects, wanted, chosen).argmin()] ^= True
    return chosen


def _cost_of_moving(effects: sparse.csr_array, wanted: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """(bundles,) how the distance would change if each alone changed sides."""
    return 2 * np.where(chosen, -1, 1) * (effects @ (chosen @ effects - wanted)) + effects.power(2).sum(axis=1)


def _move_bundles(effects: sparse.csr_array, wanted: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> bool:
    """One pass in a random order. Returns whether any moved."""
    excess, moved = chosen @ effects - wanted, False
    for bundle in rng.permutation(np.flatnonzero(_cost_of_moving(effects, wanted, chosen) < -_LEAST_GAIN)):
        entries = slice(*effects.indptr[bundle : bundle + 2])
        classes, change = effects.indices[entries], effects.data[entries] * (-1 if chosen[bundle] else 1)
        if (change * (2 * excess[classes] + change)).sum() < -_LEAST_GAIN:
            excess[classes] += change
            chosen[bundle], moved = not chosen[bundle], True
    return moved


def _swap_a_pair(
    effects: sparse.csr_array, products: np.ndarray | None, wanted: np.ndarray, chosen: np.ndarray
) -> bool:
    if products is None or chosen.all() or not chosen.any():
        return False
    costs, inside, outside = _cost_of_moving(effects, wanted, chosen), np.flatnonzero(chosen), np.flatnonzero(~chosen)
    costs = np.add.outer(costs[inside], costs[outside]) - 2 * products[np.ix_(inside, outside)]
    leaving, entering = np.unravel_index(costs.argmin(), costs.shape)
    if costs[leaving, entering] >= -_LEAST_GAIN:
        return False
    chosen[inside[leaving]], chosen[outside[entering]] = False, True
    return True

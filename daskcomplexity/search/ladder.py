"""The ladder of nested samples, and what climbing it costs."""

from collections.abc import Sequence

import numpy as np

AUTO_EXACT_ROWS = 50_000
GROWTH = 4
_MOST_IN_FIRST_RUNG = 8_000


def full_ladder(rows: int, method: str) -> list[float]:
    """The share of rows sampled up to each rung. Exact counting is a ladder of one."""
    rates = [1.0]
    if method == "sampled" or (method == "auto" and rows > AUTO_EXACT_ROWS):
        while rows * rates[0] > _MOST_IN_FIRST_RUNG:
            rates.insert(0, rates[0] / GROWTH)
    return rates


def rung_of(ranks: np.ndarray, rates: Sequence[float]) -> np.ndarray:
    """len(rates) for a row that is in no rung."""
    return np.searchsorted(rates, ranks, side="right").astype(np.int32)


def rung_costs(rows: int, rates: Sequence[float], measured: Sequence[float]) -> list[float]:
    """Pairs a row for every rung, from a pilot that measured the first few.

    Where boxes prune, a rung's cost levels off; where they do not, it grows with the rung. Both fit
    cost^−½ = a·size^−½ + b, in which each further rung halves the step in cost^−½.
    """
    sizes = rows * np.diff([0.0, *rates])
    costs = [float(sizes[0]), *measured[1:]]
    while len(costs) < len(rates):
        if len(costs) < 3:  # Rung 0 has no reach to go by, so there is no trend yet.
            cost = costs[-1] * sizes[len(costs)] / sizes[len(costs) - 1]
        elif costs[-1] <= costs[-2]:
            cost = costs[-1]
        else:
            last, before = costs[-1] ** -0.5, max(costs[-2], costs[-1] / GROWTH) ** -0.5
            cost = (last - (before - last) / 2) ** -2
        costs.append(float(min(cost, sizes[len(costs)])))
    return costs


def is_affordable(costs: Sequence[float], max_rung_pairs: int, most_pairs: int) -> bool:
    """Whether to climb a ladder of these costs. It is never cut short, which would miss each row's nearest rows."""
    return len(costs) == 1 or (max(costs[1:]) <= max_rung_pairs and sum(costs) <= most_pairs)

"""The ladder of nested samples, and what climbing it costs."""

from collections.abc import Sequence

import numpy as np

from ..storage import ranks

AUTO_EXACT_ROWS = 50_000
GROWTH = 4
_MOST_WITHOUT_RUNGS, _MOST_IN_FIRST_RUNG = 8_000, 2_000
_STRATA = 1000  # The purpose of rung 0's seeded draw. Those of the other rungs follow it.


def full_ladder(rows: int, method: str) -> list[float]:
    """The share of rows sampled up to each rung. Exact counting is a ladder of one."""
    rates = [1.0]
    if rows > {"sampled": _MOST_WITHOUT_RUNGS, "auto": AUTO_EXACT_ROWS}.get(method, rows):
        while rows * rates[0] > _MOST_IN_FIRST_RUNG:
            rates.insert(0, rates[0] / GROWTH)
    return rates


def rung_of(rank: np.ndarray, rates: Sequence[float]) -> np.ndarray:
    """Rungs that are plain random samples. It is len(rates) for a row that is in no rung."""
    return np.searchsorted(rates, rank, side="right").astype(np.int32)


def stratified_rungs(row: np.ndarray, rungs: int, seed: int) -> np.ndarray:
    """The first rung of each of these rows, which are ordered so that consecutive ones are alike.

    Each sample keeps one at random of every four consecutive rows of the next larger one. Every row has the same
    chance, as in a plain sample, but no class or part of the space is drawn too often or too seldom.
    """
    first_rung, kept = np.full(len(row), rungs - 1, np.int32), np.arange(len(row))
    for rung in reversed(range(rungs - 1)):
        draws = ranks.rank(row[kept[::GROWTH]], seed, _STRATA + rung)
        chosen = np.arange(0, len(kept), GROWTH) + (GROWTH * draws).astype(np.intp)
        kept = kept[chosen[chosen < len(kept)]]
        first_rung[kept] = rung
    return first_rung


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

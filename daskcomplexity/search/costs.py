"""About how long counting takes on one core, for the choice of a method, the time left and `plan`."""

import math
from typing import NamedTuple

from . import ladder
from .shells import Cost

# Microseconds for a row, and for each of its values.
_LADDER_STEPS = {"index.scatter": (0.5, 0.04), "index.pages": (0.4, 0.04), "index.order": (1.0, 0.08)}
_PARTITION_STEPS = {"cells.assign": (1.0, 0.015), "cells.fit": (2.0, 0.003)}
_PAGE_STEPS = {"cells.scatter": (0.5, 0.01), "cells.pages": (1.0, 0.01)}
_CHECK_STEPS = {"check.pages": (1.0, 0.06)}
# Nanoseconds for a pair of rows in a product and for each of their values, and for a pair of sketches.
_PRODUCT_PAIR, _PRODUCT_VALUE, _SKETCH_PAIR = 5, 0.05, 9
# A pair that is compared alone costs this many in a product.
_COST_ALONE = 10
# A pair in a cell costs this many in the exact kernel, whose tiles of queries share all their references.
_COST_IN_A_CELL = 2
# The ladder's pilot counts all rows of the boxes in reach. The kernel's sieves leave about this share of that work.
SIEVED_SHARE = 0.35
_ALL_NEEDED = 1000
NEAREST_PILOT_ROWS = 320


class CountingCost(NamedTuple):
    """What counting in a space has cost."""

    cost: Cost
    ladder_pairs: list[float]
    """The pairs a row that each rung should cost, whether or not the ladder was climbed."""
    most_ladder_pairs: int
    near_rows: int | None
    """The budget that the pilot needed, if cells were tried."""
    on_line: bool


class Forecast(NamedTuple):
    search: str
    rungs: int
    seconds: float


def forecast(
    trial: CountingCost, tried: int, rows: int, rates: list[float], max_rung_pairs: int, sample: int
) -> Forecast:
    """Scale the counting of `tried` rows up to a table's, whose ladder has these `rates`."""
    if trial.on_line:
        return Forecast("line", 1, trial.cost.seconds * rows / tried)
    rung_pairs = ladder.rung_costs(rows, rates, trial.ladder_pairs[: len(rates)])
    # In the pairs of the exact kernel, or of the ladder's boxes.
    tried_pairs = sum(trial.ladder_pairs)
    if trial.near_rows is not None:
        tried_pairs = min(cell_pairs(trial.near_rows, sample), tried)
    seconds_per_pair = trial.cost.seconds / (tried * tried_pairs)
    if ladder.is_affordable(rung_pairs, max_rung_pairs, trial.most_ladder_pairs) and trial.near_rows is None:
        return Forecast("ladder" if rates[1:] else "all pairs", len(rates), rows * sum(rung_pairs) * seconds_per_pair)

    # The budget grows as a power of the rows, from a table so small that all of it is needed.
    near_rows = max(min(trial.near_rows or sample, tried), _ALL_NEEDED)
    power = math.log(near_rows / _ALL_NEEDED) / math.log(max(tried / _ALL_NEEDED, 2)) if trial.near_rows else 0
    pairs = cell_pairs(near_rows * (rows / tried) ** power, sample)
    if pairs >= rows:
        return Forecast("all pairs", 1, rows * rows * seconds_per_pair)
    return Forecast("cells", 0, rows * pairs * seconds_per_pair)


def pair_seconds(columns: int) -> float:
    return 1e-9 * (columns + 10) / 15


def cell_pairs(near_rows: float, sampled_rows: int) -> float:
    """The pairs a row of exact counting that would cost as much as counting in cells."""
    return _COST_IN_A_CELL * near_rows + sampled_rows


def ladder_step_seconds(name: str, rows: int, columns: int) -> dict[str, float]:
    return _seconds(_LADDER_STEPS, name, rows, columns)


def cell_step_seconds(name: str, rows: int, columns: int) -> dict[str, float]:
    return _seconds(_PARTITION_STEPS | _PAGE_STEPS | _CHECK_STEPS, name, rows, columns)


def nearest_step_seconds(view: str, rows: int, columns: int) -> dict[str, float]:
    steps = _seconds(_PARTITION_STEPS, view, rows, columns) | _seconds(_PAGE_STEPS, "nearest", rows, columns)
    return steps | {"nearest.truth": search_seconds(rows, columns, NEAREST_PILOT_ROWS)}


def search_seconds(rows: int, columns: int, budget: int, shortlist: int = 0) -> float:
    """For the nearest rows among `budget` others each, by products or else through a shortlist of that length."""
    pair = _PRODUCT_PAIR + _PRODUCT_VALUE * columns
    return 1e-9 * rows * (budget * _SKETCH_PAIR + shortlist * _COST_ALONE * pair if shortlist else budget * pair)


def _seconds(steps: dict[str, tuple[float, float]], name: str, rows: int, columns: int) -> dict[str, float]:
    return {f"{step}.{name}": 1e-6 * rows * (fixed + each * columns) for step, (fixed, each) in steps.items()}

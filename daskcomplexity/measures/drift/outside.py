"""Which new rows lie outside the stored data, so that nothing learned from it can be trusted for them.

Each rule is first tried on the stored rows themselves, so that it passes nearly all rows that are like them. Dates are
left out, since they move on.
"""

from collections.abc import Mapping

import numpy as np

from ...spaces.robust import RobustScales
from ...storage.table import Rows, Table
from .census import Census
from .numbers import rounding_of

Fence = Mapping[str, np.ndarray]
"""The bounds of the stored data, as arrays that a task can read."""

_LANDMARKS, _PROBES = 1024, 4096
_LEAST_MARGIN = 0.25  # Of a column's range.
_LEAST_REACH = 0.15  # Of the stored rows' spread.
_FALSE_ALARMS = 0.02  # The share of rows like the stored ones that a rule may put outside.
# Distances are clipped here, so that float64 can still rank the landmarks. The second is for robust scales.
_FARTHEST, _FARTHEST_RANGES = 1e9, 1e4
_SLAB_ROWS = 256


def build_fence(census: Census, robust: RobustScales, seed: int) -> Fence:
    table, tally = census.table, census.tally
    order = np.random.default_rng(seed).permutation(len(tally.keys))
    sample, half = tally.sample.take(order), tally.keys[order] % np.uint64(2) == 0
    blocks, is_number = _blocks(table, sample, robust), _is_number(table)
    usual_range = np.full(len(is_number), np.nan)
    usual_range[robust.position] = robust.high - robust.low
    usual_range = usual_range[is_number]

    low, high = robust.clipped(np.stack([tally.low, tally.high]), _FARTHEST_RANGES)[:, is_number]
    slack = np.full(len(low), np.inf)
    if np.isfinite(margin := _margin(blocks[0])):
        slack = margin * np.fmin(high - low, usual_range) + 2e-7 * np.maximum(np.abs(low), np.abs(high))
        slack = np.where(high > low, slack, rounding_of(low))
    fence = {"robust": robust.to_matrix(), "low": low - slack, "high": high + slack}

    lone_rows = [rows @ census.lone_levels(column["name"]) for column, rows in zip(table.nominal, tally.level_rows)]
    is_closed_set = _within_budget(np.array(lone_rows, int), table.rows)
    for position, rows in enumerate(tally.level_rows):
        fence[f"unseen_{position}"] = np.append(rows == 0, True) & is_closed_set[position]
    fence["complete"] = (tally.missing == 0) & (np.count_nonzero(tally.missing == 1) <= _FALSE_ALARMS * table.rows)
    for number, block in enumerate(blocks):
        cloud = _cloud(block, half, usual_range if number == 0 else None)
        fence |= {f"{name}_{number}": values for name, values in cloud.items()}
    return fence


def lie_outside(fence: Fence, table: Table, rows: Rows) -> np.ndarray:
    """(rows,) bool. The rows must have the stored table's columns and codes, as they do under `score`."""
    blocks = _blocks(table, rows, RobustScales.from_matrix(fence["robust"]))
    outside = np.asarray(((blocks[0] < fence["low"]) | (blocks[0] > fence["high"])).any(axis=1))
    missing = np.column_stack([np.isnan(rows.numeric), *(np.isnan(block).all(axis=1) for block in blocks[1:])])
    outside |= missing[:, fence["complete"]].any(axis=1)
    for position, codes in enumerate(rows.nominal.T):
        outside |= fence[f"unseen_{position}"].take(codes, mode="clip")
    for number, block in enumerate(blocks):
        if f"reach_{number}" in fence:
            points = _scaled(block, fence[f"centre_{number}"], fence[f"scale_{number}"])
            outside |= _to_nearest(points, fence[f"landmarks_{number}"]) > fence[f"reach_{number}"]
    return outside


def _is_number(table: Table) -> np.ndarray:
    """(numeric columns,) false for a date."""
    return np.array([column["kind"] != "date" for column in table.numeric], bool)


def _blocks(table: Table, rows: Rows, robust: RobustScales) -> list[np.ndarray]:
    """The numbers, and then each vector column."""
    numbers = robust.clipped(rows.numeric, _FARTHEST_RANGES)[:, _is_number(table)]
    return [numbers, *(rows.vectors[:, span] for span in table.vector_spans)]


def _within_budget(false_alarms: np.ndarray, rows: int) -> np.ndarray:
    """Flags the columns, fewest false alarms first, whose false alarms together are a small share of the rows."""
    order, chosen = np.argsort(false_alarms, kind="stable"), np.zeros(len(false_alarms), bool)
    chosen[order] = np.cumsum(false_alarms[order]) <= _FALSE_ALARMS / 2 * rows
    return chosen


def _margin(numbers: np.ndarray) -> float:
    """How far a value may lie beyond its column's range. Few stored rows lie that far beyond the others' range."""
    excess = np.zeros(len(numbers))
    for values in numbers.T:
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        if len(order) > 2:
            for last, second, opposite in (order[[0, 1, -1]], order[[-1, -2, 0]]):
                step, span = abs(values[last] - values[second]), abs(values[second] - values[opposite])
                if step:
                    excess[last] = max(excess[last], step / span if span else np.inf)
    return max(_LEAST_MARGIN, float(np.quantile(excess, 1 - _FALSE_ALARMS, method="lower")))


def _cloud(block: np.ndarray, half: np.ndarray, usual_range: np.ndarray | None) -> dict[str, np.ndarray]:
    """Some stored rows as landmarks, and the distance from the nearest within which nearly all the others lie.

    It is measured from one `half` of the rows to the other, since a copy, or a row of the same group, is too near.
    `usual_range` is None for a vector column, and has NaN for a numeric column that has no robust scale.
    """
    known = ~np.isnan(block).all(axis=1)
    candidates, probes = np.flatnonzero(known & half), np.flatnonzero(known & ~half)[:_PROBES]
    if min(len(candidates), len(probes)) < 2:
        return {}
    block = block[np.concatenate([candidates[:_PROBES], probes])].astype(np.float64)
    block[:, np.isnan(block).all(axis=0)] = 0
    least, low, centre, high, most = np.nanquantile(block, [0, 0.01, 0.5, 0.99, 1], axis=0)
    if usual_range is None:
        scale = np.full(len(centre), np.sqrt(np.nanmean(((block - centre) ** 2).sum(axis=1, where=~np.isnan(block)))))
    else:
        scale = np.fmin(np.where(high > low, high - low, most - least), usual_range)
    scale = np.where(scale > 0, scale, np.inf)
    points, count = _scaled(block, centre, scale), min(_LANDMARKS, len(candidates))
    distances = _to_nearest(points[count:], points[:count])
    usual, far = np.quantile(distances[-len(probes) :], [0.5, 0.99])
    reach = max(far + (far - usual) / 4, _LEAST_REACH)
    # Lone stored rows are landmarks too, since what is near them is not new.
    landmarks = np.concatenate([points[:count], points[count:][distances > reach]])
    return {"centre": centre, "scale": scale, "landmarks": landmarks, "reach": np.array([reach])}


def _scaled(block: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.nan_to_num((block - centre) / scale).clip(-_FARTHEST, _FARTHEST)


def _to_nearest(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """(points,) distances."""
    halved, nearest = (landmarks**2).sum(axis=1) / 2, np.empty(len(points), np.intp)
    for start in range(0, len(points), _SLAB_ROWS):
        closeness = points[start : start + _SLAB_ROWS] @ landmarks.T
        nearest[start : start + _SLAB_ROWS] = np.subtract(closeness, halved, out=closeness).argmax(axis=1)
    return np.linalg.norm(points - landmarks[nearest], axis=1)

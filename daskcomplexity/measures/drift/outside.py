"""Which new rows lie outside the stored data, so that nothing learned from it can be trusted for them.

Each rule is first tried on the stored rows themselves, so that it passes nearly all rows that are like them. Dates are
left out, since they move on.
"""

from collections.abc import Mapping

import numpy as np

from ...storage.table import Rows, Table
from .census import Census

Fence = Mapping[str, np.ndarray]
"""The bounds of the stored data, as arrays that a task can read."""

_LANDMARKS, _PROBES = 1024, 4096
_LEAST_MARGIN = 0.25  # Of a column's range.
_LEAST_REACH = 0.15  # Of the stored rows' spread.
_STRAYS = 0.02  # The share of rows like the stored ones that a rule may put outside.
_FARTHEST = 1e9
_SLAB_ROWS = 256


def build_fence(census: Census, seed: int) -> Fence:
    table, tally = census.table, census.tally
    order = np.random.default_rng(seed).permutation(len(tally.keys))
    sample, half = tally.sample.take(order), tally.keys[order] % np.uint64(2) == 0
    plain = _plain_columns(table)
    low, high, margin = tally.low[plain], tally.high[plain], _margin(sample.numeric[:, plain])
    slack = np.inf if np.isinf(margin) else margin * (high - low) + 2e-7 * np.maximum(np.abs(low), np.abs(high))
    fence = {"low": low - slack, "high": high + slack}
    lone = np.array([rows @ census.lone_levels(own["name"]) for own, rows in zip(table.nominal, tally.level_rows)], int)
    for place, (rows, fixed) in enumerate(zip(tally.level_rows, _within_budget(lone, table.rows))):
        fence[f"unseen_{place}"] = np.append(rows == 0, True) & fixed
    fence["complete"] = (tally.missing == 0) & (np.count_nonzero(tally.missing == 1) <= _STRAYS * table.rows)
    for number, block in enumerate(_blocks(table, sample)):
        fence |= {f"{name}_{number}": values for name, values in _cloud(block, half, is_vector=number > 0).items()}
    return fence


def lie_outside(fence: Fence, table: Table, rows: Rows) -> np.ndarray:
    """(rows,) bool. The rows must have the stored table's columns and codes, as they do under `score`."""
    numbers, blocks = rows.numeric[:, _plain_columns(table)], _blocks(table, rows)
    outside = np.asarray(((numbers < fence["low"]) | (numbers > fence["high"])).any(axis=1))
    missing = np.column_stack([np.isnan(rows.numeric), *(np.isnan(block).all(axis=1) for block in blocks[1:])])
    outside |= missing[:, fence["complete"]].any(axis=1)
    for place, codes in enumerate(rows.nominal.T):
        outside |= fence[f"unseen_{place}"].take(codes, mode="clip")
    for number, block in enumerate(blocks):
        if f"reach_{number}" in fence:
            centre, scale, landmarks, reach = (
                fence[f"{own}_{number}"] for own in ("centre", "scale", "marks", "reach")
            )
            outside |= _to_nearest(_scaled(block, centre, scale), landmarks) > reach
    return outside


def _plain_columns(table: Table) -> np.ndarray:
    return np.array([column["kind"] != "date" for column in table.numeric], bool)


def _blocks(table: Table, rows: Rows) -> list[np.ndarray]:
    """The plain numbers, and then each vector column."""
    return [rows.numeric[:, _plain_columns(table)], *(rows.vectors[:, span] for span in table.vector_spans)]


def _within_budget(strays: np.ndarray, rows: int) -> np.ndarray:
    """The columns, fewest strays first, whose strays together are a small share of the rows."""
    order, chosen = np.argsort(strays, kind="stable"), np.zeros(len(strays), bool)
    chosen[order] = np.cumsum(strays[order]) <= _STRAYS / 2 * rows
    return chosen


def _margin(numbers: np.ndarray) -> float:
    """How far a value may lie beyond its column's range. Few stored rows lie that far beyond the others' range."""
    excess = np.zeros(len(numbers))
    for values in numbers.T:
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        if len(order) > 2:
            for last, second, opposite in (order[[0, 1, -1]], order[[-1, -2, 0]]):
                step, span = abs(values[last] - values[second]), abs(values[second] - values[opposite])
                excess[last] = max(excess[last], step / span if span else np.inf if step else 0)
    return max(_LEAST_MARGIN, float(np.quantile(excess, 1 - _STRAYS, method="lower")))


def _cloud(block: np.ndarray, half: np.ndarray, is_vector: bool) -> dict[str, np.ndarray]:
    """Some stored rows as landmarks, and the distance from the nearest within which nearly all the others lie.

    It is measured from one `half` of the rows to the other, since a copy, or a row of the same group, is too near.
    """
    known = ~np.isnan(block).all(axis=1)
    marks, probes = np.flatnonzero(known & half), np.flatnonzero(known & ~half)[:_PROBES]
    if min(len(marks), len(probes)) < 2:
        return {}
    block = block[np.concatenate([marks[:_PROBES], probes])].astype(np.float64)
    block[:, np.isnan(block).all(axis=0)] = 0
    least, low, centre, high, most = np.nanquantile(block, [0, 0.01, 0.5, 0.99, 1], axis=0)
    scale = np.where(high > low, high - low, most - least)
    if is_vector:
        scale = np.full(len(centre), np.sqrt(np.nanmean(((block - centre) ** 2).sum(axis=1, where=~np.isnan(block)))))
    scale = np.where(scale > 0, scale, np.inf)
    points, count = _scaled(block, centre, scale), min(_LANDMARKS, len(marks))
    distances = _to_nearest(points[count:], points[:count])
    usual, far = np.quantile(distances[-len(probes) :], [0.5, 0.99])
    reach = max(far + (far - usual) / 4, _LEAST_REACH)
    # Lone stored rows are landmarks too, since what is near them is not new.
    landmarks = np.concatenate([points[:count], points[count:][distances > reach]])
    return {"centre": centre, "scale": scale, "marks": landmarks, "reach": np.array([reach])}


def _scaled(block: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.nan_to_num((block - centre) / scale).clip(-_FARTHEST, _FARTHEST)


def _to_nearest(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """(points,) distances."""
    halved, nearest = (landmarks**2).sum(axis=1) / 2, np.empty(len(points), np.intp)
    for start in range(0, len(points), _SLAB_ROWS):
        closeness = points[start : start + _SLAB_ROWS] @ landmarks.T
        nearest[start : start + _SLAB_ROWS] = np.subtract(closeness, halved, out=closeness).argmax(axis=1)
    return np.linalg.norm(points - landmarks[nearest], axis=1)

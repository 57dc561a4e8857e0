"""The inner loops of the search by cells. Lanes are centres or references here, and a query is broadcast to them.

Every sum runs in one fixed order. A BLAS product would round by the CPU and by the shape of the block, and then a row
might land in another cell on another cluster.
"""

from typing import Any

import numpy as np

from ...jit import inline, jit
from .lanes import (
    EIGHT,
    LANES,
    Vector,
    broadcast,
    floats,
    fma,
    load,
    load_bytes,
    round_down,
    smaller,
    sqrt,
    store,
    where_equal,
    words,
)

# Groups are opened until they hold this many times the rows visited so far, and this many more.
_OPEN_RATIO, _OPEN_ROWS = 8, 24_000
_LOW_HALF, _TAKEN = 2**32 - 1, 2**63 - 1
_FOUR = EIGHT[:4]
_ZEROS = np.zeros(4, np.float32)


@jit
def project(rows: np.ndarray, components: np.ndarray, out: np.ndarray) -> None:
    """out = rows @ components, which are in leaves: (leaves, columns, 16). The rows number a multiple of four."""
    columns = rows.shape[1]
    four = 0 * columns, columns, 2 * columns, 3 * columns
    for leaf in range(len(components)):
        for row in range(0, len(rows), 4):
            totals = broadcast(_ZEROS, 0, _FOUR)
            for column in range(columns):
                weights = load(components, (leaf * columns + column) * LANES)
                totals = fma(broadcast(rows, row * columns + column, four), weights, totals)
            for member in range(4):
                store(out, (row + member) * out.shape[1] + leaf * LANES, totals[member])


@inline
def _to_leaf(numeric: np.ndarray, slots: np.ndarray, row: int, centres: Any, leaf: int) -> Vector:
    """The squared distances from a row to 16 centres. Four sums hide the latency of each one's additions."""
    width, positions, costs = numeric.shape[1], centres.numeric, centres.costs
    a = b = c = d = floats(0)
    for column in range(0, width, 4):
        at = (leaf * width + column) * LANES
        first, second, third, fourth = broadcast(numeric, row * width + column, _FOUR)
        first, second = first - load(positions, at), second - load(positions, at + LANES)
        third, fourth = third - load(positions, at + 2 * LANES), fourth - load(positions, at + 3 * LANES)
        a, b, c, d = fma((first, second, third, fourth), (first, second, third, fourth), (a, b, c, d))
    nominal = floats(0)
    for column in range(slots.shape[1]):
        nominal = nominal + load_bytes(costs, (leaf * costs.shape[1] + slots[row, column]) * LANES)
    return fma(nominal, floats(centres.cost_unit), (a + b) + (c + d))


@jit
def to_centres(numeric: np.ndarray, slots: np.ndarray, centres: Any, out: np.ndarray) -> None:
    """Fill `out` (rows, 16 · leaves) with each row's squared distance to each of the `Centres`."""
    for leaf in range(len(centres.numeric)):
        for row in range(len(numeric)):
            store(out, row * out.shape[1] + leaf * LANES, _to_leaf(numeric, slots, row, centres, leaf))


@inline
def _key(distance: float, number: int) -> int:
    """A distance's bits and then the number, so that keys sort by distance and never tie."""
    return np.int64(np.float32(distance).view(np.uint32)) << 32 | number  # type: ignore[return-value]


@inline
def _least(keys: np.ndarray, start: int, stop: int) -> int:
    """A scan has no branch to mispredict, and so beats a heap on lists this short."""
    least = _TAKEN
    for place in range(np.uintp(start), np.uintp(stop)):
        least = min(least, keys[place])
    return least


@jit
def list_visits(
    to_groups: np.ndarray,
    numeric: np.ndarray,
    slots: np.ndarray,
    homes: np.ndarray,
    centres: Any,
    group_starts: np.ndarray,
    rows_before: np.ndarray,
    budget: int,
    scratch: tuple[np.ndarray, ...],
    visits: np.ndarray,
    ends: np.ndarray,
) -> int:
    """List the cells that each row visits, nearest first, until they hold `budget` rows. Returns the rows listed.

    A row's cell in `homes` comes first, unless that is −1. Only the cells of the nearest groups are measured, and more
    groups are opened as the list grows. So a smaller budget's list is the start of a larger one's.
    `rows_before` sums the cells' sizes. It stops early where `visits` might overflow.

    `scratch` has a key for each group, the groups that are open, the key of each one's nearest cell, a key for each
    cell, and a distance for each lane of the centres.
    """
    (groups, opened, nearest, cells, distances), filled = scratch, 0
    for row in range(len(numeric)):
        if filled + len(cells) > len(visits):
            return row
        for group in range(len(groups)):
            groups[group] = _key(to_groups[row, group], group)
        home, open_groups, open_rows, visited = homes[row], 0, 0, 0
        if home >= 0:
            visits[filled], visited = home, rows_before[home + 1] - rows_before[home]
            filled += 1
        while visited < budget:
            while open_groups < len(groups) and open_rows < _OPEN_RATIO * visited + _OPEN_ROWS:
                group = _least(groups, 0, len(groups)) & _LOW_HALF
                first, stop = group_starts[group], group_starts[group + 1]
                for leaf in range(first // LANES, -(-stop // LANES)):
                    store(distances, leaf * LANES, _to_leaf(numeric, slots, row, centres, leaf))
                for cell in range(np.uintp(first), np.uintp(stop)):
                    is_wanted = (np.intp(cell) != home) & (rows_before[cell + np.uintp(1)] > rows_before[cell])
                    cells[cell] = _key(distances[cell], np.intp(cell)) if is_wanted else _TAKEN
                groups[group], opened[open_groups], nearest[open_groups] = _TAKEN, group, _least(cells, first, stop)
                open_groups, open_rows = open_groups + 1, open_rows + rows_before[stop] - rows_before[first]
            key, place = _least(nearest, 0, open_groups), 0
            if key == _TAKEN:
                break
            for other in range(open_groups):
                place += other * (nearest[other] == key)
            cell, group = key & _LOW_HALF, opened[place]
            cells[cell] = _TAKEN
            nearest[place] = _least(cells, group_starts[group], group_starts[group + 1])
            visits[filled] = cell
            filled += 1
            visited += rows_before[cell + 1] - rows_before[cell]
        ends[row] = filled
    return len(numeric)


@jit
def count_page(
    queries: np.ndarray,
    which: np.ndarray,
    targets: np.ndarray,
    leaves: np.ndarray,
    weights: np.ndarray,
    numeric: int,
    mismatch: float,
    bins: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For each of the queries in `which`, add the weights of a page's references to that row of `counts` in `targets`.

    Queries are (rows, columns + 1), with the label last, and `leaves` are as in boxes.py. A row of `counts` holds the
    rivals and the classmates of each shell in turn, and ends with those beyond the last shell. The last row takes what
    spare lanes count. Distances have the bits that counting.py gives them. `bins` is scratch.
    """
    lines, width = queries.shape[1], counts.shape[1]
    flat, beyond, step = counts.reshape(-1), floats(width // 2 - 1), floats(mismatch)
    last, spare = len(which) - 1, len(counts) - 1
    for first in range(0, len(which), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        four = which[first] * lines, which[second] * lines, which[third] * lines, which[fourth] * lines
        a = np.uintp(width * targets[first])
        b = np.uintp(width * (targets[second] if first + 1 <= last else spare))
        c = np.uintp(width * (targets[third] if first + 2 <= last else spare))
        d = np.uintp(width * (targets[fourth] if first + 3 <= last else spare))
        for leaf in range(len(leaves)):
            at, totals = leaf * lines * LANES, broadcast(_ZEROS, 0, _FOUR)
            for column in range(numeric):
                gaps = broadcast(queries, column, four) - load(leaves, at + column * LANES)
                totals = fma(gaps, gaps, totals)
            for column in range(numeric, lines - 1):
                codes = load(leaves, at + column * LANES)
                totals = where_equal(codes, broadcast(queries, column, four), totals, totals + step)
            labels = load(leaves, at + (lines - 1) * LANES)
            classmate = where_equal(labels, broadcast(queries, lines - 1, four), words(1), words(0))
            shells = round_down(smaller(sqrt(totals), beyond))
            store(bins, (4 * leaf + 0) * LANES, shells[0] + shells[0] + classmate[0])
            store(bins, (4 * leaf + 1) * LANES, shells[1] + shells[1] + classmate[1])
            store(bins, (4 * leaf + 2) * LANES, shells[2] + shells[2] + classmate[2])
            store(bins, (4 * leaf + 3) * LANES, shells[3] + shells[3] + classmate[3])
        # The four rows take turns, so that an addition seldom waits for the one before it.
        for leaf in range(len(leaves)):
            for lane in range(LANES):
                weight, at = weights[np.uintp(leaf * LANES + lane)], 4 * leaf * LANES + lane
                flat[a + bins[np.uintp(at)]] += weight
                flat[b + bins[np.uintp(at + LANES)]] += weight
                flat[c + bins[np.uintp(at + 2 * LANES)]] += weight
                flat[d + bins[np.uintp(at + 3 * LANES)]] += weight

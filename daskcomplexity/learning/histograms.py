"""Grow one boosted tree from histograms of binned columns, always splitting the leaf that gains most."""

import numpy as np

from ..jit import inline, jit
from .trees import LUCKY_GAIN

PENALTY = 3.0
_LEAST_GAIN = 0.5


def bin_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """(bins,) float32, rising and ending in infinities: quantiles of a column, and its widest gaps."""
    ordered = np.sort(values)
    steps = np.flatnonzero(ordered[1:] > ordered[:-1])
    if len(steps) >= bins:
        # A small far-off class would share its quantile with other rows.
        widest = np.argpartition(ordered[steps] - ordered[steps + 1], bins // 8)[: bins // 8]
        quantiles = np.linspace(0, len(values), bins - bins // 8 + 1)[1:-1]
        steps = steps[np.union1d(widest, np.searchsorted(steps, quantiles).clip(max=len(steps) - 1))]
    low, high = ordered[steps], ordered[steps + 1]
    middle = low / 2 + high / 2
    return np.append(np.where(middle < high, middle, low), np.full(bins - len(steps), np.inf, np.float32))


@inline
def _fill(
    sums: np.ndarray,
    slot: int,
    binned: np.ndarray,
    slopes: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
    columns: np.ndarray,
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        row = rows[place]
        if slopes.shape[1] == 2:
            slope, curvature = slopes[row, 0], slopes[row, 1]
            for own in range(len(columns)):
                cell = binned[row, columns[own]]
                sums[slot, own, cell, 0] += slope
                sums[slot, own, cell, 1] += curvature
        else:
            for own in range(len(columns)):
                cell = binned[row, columns[own]]
                for channel in range(slopes.shape[1]):
                    sums[slot, own, cell, channel] += slopes[row, channel]


@inline
def _best_split(sums: np.ndarray, slot: int, used: np.ndarray, running: np.ndarray) -> tuple[float, int, int]:
    """The gain, the column's place and the last bin of the lower side. `running` is (2, channels) of scratch."""
    last = sums.shape[3] - 1
    whole = 0.0
    for channel in range(last + 1):
        running[1, channel] = 0
        for cell in range(used[0]):
            running[1, channel] += sums[slot, 0, cell, channel]
        whole += running[1, channel] ** 2 if channel < last else 0.0
    curvature = running[1, last]
    whole /= curvature + PENALTY
    best, best_place, best_cell = whole, 0, 0
    for own in range(len(used)):
        below = 0.0
        for channel in range(last):
            running[0, channel] = 0
        for cell in range(used[own] - 1):
            if sums[slot, own, cell, last] < 1e-7:
                continue
            below += sums[slot, own, cell, last]
            low = high = 0.0
            for channel in range(last):
                running[0, channel] += sums[slot, own, cell, channel]
                low += running[0, channel] ** 2
                high += (running[1, channel] - running[0, channel]) ** 2
            low_weight, high_weight = below + PENALTY, curvature - below + PENALTY
            if low * high_weight + high * low_weight > best * low_weight * high_weight:
                best, best_place, best_cell = low / low_weight + high / high_weight, own, cell
    return best - whole, best_place, best_cell


@jit
def grow(
    binned: np.ndarray,
    edges: np.ndarray,
    slopes: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    used: np.ndarray,
    sums: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    gains: np.ndarray,
) -> int:
    """Fill a blank tree from the given rows and columns, and return its number of nodes.

    `binned` is (all rows, all columns), and `edges` (all columns, bins). `used` counts the bins of each given column.
    `slopes` is (all rows, outputs + 1): the log-likelihood's slope for each output, then its curvature. `sums` is
    scratch of (leaves, columns, bins, outputs + 1). `rows` is reordered, and each column's gain is added to `gains`.
    """
    size = len(child)
    starts, stops, slots = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64)
    gain, places, cells = np.zeros(size), np.zeros(size, np.int64), np.zeros(size, np.int64)
    running, spare = np.zeros((2, slopes.shape[1])), np.zeros(len(rows) + 1, np.uint32)
    flat = sums.reshape(len(sums), -1)
    stops[0], nodes, smaller, larger = len(rows), 1, 0, -1
    while nodes < size:
        # The smaller child is counted, and the larger one is what that leaves of their parent.
        slot = slots[smaller] = nodes // 2
        for place in range(flat.shape[1]):
            flat[slot, place] = 0
        _fill(sums, slot, binned, slopes, rows, starts[smaller], stops[smaller], columns)
        if larger >= 0:
            own, parent = flat[slot], flat[slots[larger]]
            for place in range(len(own)):
                parent[place] -= own[place]
        for node in range(max(nodes - 2, 0), nodes):
            gain[node], places[node], cells[node] = _best_split(sums, slots[node], used, running)
        node = 0
        for other in range(nodes):
            node = other if gain[other] > gain[node] else node
        if gain[node] < _LEAST_GAIN:
            break
        chosen, middle, high = columns[places[node]], starts[node], 0
        for place in range(np.uint64(starts[node]), np.uint64(stops[node])):
            row = rows[place]
            goes_high = binned[row, chosen] > cells[node]
            rows[np.uint64(middle)], spare[np.uint64(high)] = row, row
            middle += 1 - goes_high
            high += goes_high
        for place in range(high):
            rows[middle + place] = spare[place]
        column[node], threshold[node], child[node] = chosen, edges[chosen, cells[node]], nodes
        gains[chosen] += max(gain[node] / 2 - LUCKY_GAIN, 0.0)
        starts[nodes], stops[nodes], starts[nodes + 1], stops[nodes + 1] = starts[node], middle, middle, stops[node]
        smaller, larger = (nodes + 1, nodes) if high < middle - starts[node] else (nodes, nodes + 1)
        slots[larger], gain[node] = slots[node], 0.0
        nodes += 2
    return nodes

"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006). Their cost does not grow with the classes."""

from typing import NamedTuple

import numpy as np

from ..jit import inline, jit
from .sample import ROWS_PER_CLASS
from .trees import LUCKY_GAIN, Trees, blank_tree, first_nodes, join_trees
from .votes import Training, Votes, from_voters

_MOST_TREE_ROWS, _MOST_ROWS_IN_ALL = 12_000, 300_000
_FEWEST_TREES, _MOST_TREES = 6, 64
_LARGEST_LEAF = 5


class Forest(NamedTuple):
    """The classes of node n's rows are labels[starts[n]:starts[n + 1]], in the proportions `parts`."""

    shares: np.ndarray
    gains: np.ndarray
    trees: Trees
    starts: np.ndarray
    labels: np.ndarray
    parts: np.ndarray

    def vote(self, values: np.ndarray) -> Votes:
        leaves = self.trees.leaves(values)
        equal = np.ones(leaves.shape, np.float32)
        return from_voters(leaves, equal, self.starts, self.labels, self.parts, len(self.shares))


def fit_forest(training: Training) -> Forest:
    classes, width = int(training.labels.max()) + 1, training.values.shape[1]
    most = min(len(training.labels), max(_MOST_TREE_ROWS, ROWS_PER_CLASS * classes))
    by_column, gains = np.ascontiguousarray(training.values.T), np.zeros(width)
    tries = int(np.ceil(np.sqrt(width))) + 1
    counts = np.arange(len(training.labels) + 1.0)
    entropies = counts * np.log(np.maximum(counts, 1))
    trees, sizes, labels, parts = [], [], [], []
    for number in range(int(np.clip(_MOST_ROWS_IN_ALL // most, _FEWEST_TREES, _MOST_TREES))):
        rows = training.thinned(most, number).astype(np.uint32)
        tree, size = blank_tree(2 * len(rows) + 1), np.zeros(2 * len(rows) + 1, np.int32)
        label, part = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32)
        state = np.random.default_rng([training.seed, number]).integers(2**63, size=1, dtype=np.uint64)
        work = by_column, training.labels.view(np.uint32), rows, classes, tries, entropies, state
        nodes = _grow(*work, *tree[1:], size, label, part, gains)
        trees.append(first_nodes(tree, nodes))
        sizes.append(size[:nodes])
        labels.append(label[: size.sum()])
        parts.append(part[: size.sum()])
    starts = np.cumsum(np.concatenate([[0], *sizes])).astype(np.int32)
    ballots = starts, np.concatenate(labels), np.concatenate(parts)
    return Forest(training.shares(most), gains, join_trees(trees), *ballots)


@inline
def _random(state: np.ndarray) -> float:
    """Uniform in [0, 1), from the high bits of Knuth's linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(32)) * 2.0**-32


@inline
def _random_cut(
    by_column: np.ndarray, column: int, rows: np.ndarray, start: int, stop: int, state: np.ndarray
) -> np.float32:
    """Between two rows' values, so that a wild value draws few cuts and a gap many. Infinite if all are equal."""
    first = by_column[column, rows[start + int(_random(state) * (stop - start))]]
    place = start + int(_random(state) * (stop - start))
    for _ in range(stop - start):
        second = by_column[column, rows[place]]
        if second != first:
            low, high = min(first, second), max(first, second)
            cut = np.float32(low + _random(state) * (high - low))
            return cut if cut < high else low
        place = place + 1 if place + 1 < stop else start
    return np.float32(np.inf)


@jit
def _grow(
    by_column: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    classes: int,
    tries: int,
    entropies: np.ndarray,
    state: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    leaf_size: np.ndarray,
    leaf_label: np.ndarray,
    leaf_part: np.ndarray,
    gains: np.ndarray,
) -> int:
    """Grow one tree, breadth first, and return its number of nodes. entropies[n] is n log n."""
    starts, stops = np.zeros(len(child), np.int32), np.zeros(len(child), np.int32)
    totals, above, present = np.zeros(classes, np.int32), np.zeros(classes, np.int32), np.zeros(classes + 1, np.int32)
    spare = np.zeros(len(rows) + 1, np.uint32)
    stops[0], nodes, node, entries = len(rows), 1, 0, 0
    while node < nodes:
        start, stop, kinds = np.int64(starts[node]), np.int64(stops[node]), 0
        for place in range(np.uint64(start), np.uint64(stop)):
            label = labels[rows[place]]
            present[kinds] = label
            kinds += totals[label] == 0
            totals[label] += 1
        best, tried = -1.0, 0
        for _ in range(4 * tries if kinds > 1 and stop - start > _LARGEST_LEAF else 0):
            own = int(_random(state) * len(by_column))
            cut = _random_cut(by_column, own, rows, start, stop, state)
            if cut == np.inf:
                continue
            for place in range(np.uint64(start), np.uint64(stop)):
                above[labels[rows[place]]] += by_column[np.uint64(own), rows[place]] > cut
            gain, high = 0.0, 0
            for place in range(kinds):
                label = present[place]
                gain += entropies[above[label]] + entropies[totals[label] - above[label]] - entropies[totals[label]]
                high += above[label]
                above[label] = 0
            gain += entropies[stop - start] - entropies[high] - entropies[stop - start - high]
            if gain > best:
                best, column[node], threshold[node] = gain, own, cut
            tried += 1
            if tried == tries:
                break
        if tried:
            middle, high = start, 0
            for place in range(np.uint64(start), np.uint64(stop)):
                row = rows[place]
                goes_high = by_column[column[node], row] > threshold[node]
                rows[np.uint64(middle)], spare[np.uint64(high)] = row, row
                middle += 1 - goes_high
                high += goes_high
            for place in range(high):
                rows[middle + place] = spare[place]
            starts[nodes], stops[nodes], starts[nodes + 1], stops[nodes + 1] = start, middle, middle, stop
            child[node] = nodes
            nodes += 2
            gains[column[node]] += max(best - LUCKY_GAIN - kinds / 2, 0.0)
        for place in range(kinds):
            label = present[place]
            if not tried:
                leaf_label[entries], leaf_part[entries] = label, totals[label] / (stop - start)
                leaf_size[node] += 1
                entries += 1
            totals[label] = 0
        node += 1
    return nodes

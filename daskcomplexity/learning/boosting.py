"""Gradient-boosted trees. Each round grows one tree, whose leaves hold a step for every class."""

from typing import NamedTuple

import numpy as np

from ..jit import jit
from .histograms import PENALTY, bin_edges, grow
from .trees import Trees, blank_tree, first_nodes, join_trees
from .votes import ALL_LISTED, STRAY, Training, Votes, from_scores, prior_scores

MOST_OUTPUTS = ALL_LISTED
_MOST_ROUNDS, _FEWEST_ROUNDS, _PATIENCE = 300, 15, 12
_LEAST_PROGRESS = 2e-4
_MOST_CELLS = 12_000_000
_ROW_SHARE, _DRAWS = 0.6, 11
_RATE = 0.1
_LONGEST_STEP = 4.0


class Boosted(NamedTuple):
    shares: np.ndarray
    gains: np.ndarray
    trees: Trees
    steps: np.ndarray
    """(nodes, outputs) float32: what a leaf adds to the logits. The first tree's include the classes' shares."""

    def vote(self, values: np.ndarray) -> Votes:
        scores = np.zeros((len(values), self.steps.shape[1]), np.float32)
        _add_steps(self.trees.leaves_by_column(np.ascontiguousarray(values.T)), self.steps, scores)
        return from_scores(scores, len(self.shares))


def fit_boosted(training: Training) -> Boosted:
    width = training.values.shape[1]
    classes = min(int(training.labels.max()) + 1, MOST_OUTPUTS)
    tried = width if width <= 6 else min(max(6, round(0.6 * width)), 32)
    most = _MOST_CELLS // (classes * (tried + 8) // 2)
    kept, shares = training.evened(most)
    values, labels = training.values[kept], np.minimum(training.labels[kept], classes - 1)
    prior = np.append(shares[: classes - 1], shares[classes - 1 :].sum())
    held = training.parts[kept] == 0
    held &= not held.all()
    start = prior_scores(prior)
    scores, slopes = np.tile(start, (len(labels), 1)), np.zeros((len(labels), len(start) + 1), np.float32)
    curvatures = np.zeros_like(scores)

    bins = int(np.clip(len(labels) // 32, 24, 255 if tried * len(start) <= 32 else 48))
    by_column = np.ascontiguousarray(values.T)
    edges = np.array([bin_edges(column, bins) for column in by_column])
    binned, used = _bin(values, edges), np.isfinite(edges).sum(axis=1) + 1
    leaves = int(np.clip(np.sqrt(len(labels)) / 4, 4, 40))
    sums = np.empty((leaves, tried, bins, len(start) + 1), np.float32)
    random = np.random.default_rng(training.seed)
    fitted, checked = np.flatnonzero(~held).astype(np.uint32), np.flatnonzero(held).astype(np.uint32)
    draws = [fitted[random.random(len(fitted)) < _ROW_SHARE] for _ in range(_DRAWS)]
    rate = _RATE * (1.5 if len(labels) > 30_000 else 1)

    trees, steps, gains, least, best = [], [], np.zeros(width), np.inf, 0
    for number in range(_MOST_ROUNDS):
        rows, tree = draws[number % _DRAWS], blank_tree(2 * leaves - 1)
        columns = np.sort(random.permutation(width)[:tried]).astype(np.uint32)
        _differentiate(scores, labels, rows, prior, slopes, curvatures)
        nodes = grow(binned, edges, slopes, rows.copy(), columns, used[columns], sums, *tree[1:], gains)
        trees.append(first_nodes(tree, nodes))
        reached = trees[-1].leaves_by_column(by_column)
        steps.append(_newton_steps(reached[0], rows, slopes, curvatures, nodes, rate))
        _add_steps(reached, steps[-1], scores)
        loss = _differentiate(scores, labels, checked, prior, slopes, curvatures)
        if loss < least - _LEAST_PROGRESS * len(checked) or number < _FEWEST_ROUNDS:
            least, best = loss, number
        elif number >= best + _PATIENCE:
            break
    steps[0] += start
    return Boosted(shares, gains, join_trees(trees[: best + 1]), np.concatenate(steps[: best + 1]))


@jit
def _bin(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    binned = np.empty(values.shape, np.uint8)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            below = 0
            for edge in range(edges.shape[1]):
                below += edges[column, edge] < values[row, column]
            binned[row, column] = below
    return binned


@jit
def _differentiate(
    scores: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    prior: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> float:
    """Set the rows' slopes and curvatures, each scaled by the chance that the label is no stray. Returns the loss."""
    outputs = scores.shape[1]
    first = len(prior) - outputs
    p, loss, product = np.zeros(len(prior)), 0.0, 1.0
    for row in rows:
        total = p[0] = 1.0 * first
        for output in range(outputs):
            p[first + output] = np.exp(min(max(scores[row, output], np.float32(-60)), np.float32(60)))
            total += p[first + output]
        label, unit = labels[row], 1 / total
        earned = (1 - STRAY) * p[label] * unit
        likelihood = earned + STRAY * prior[label]
        trust, summed = earned / likelihood, 0.0
        for output in range(outputs):
            own = p[first + output] * unit
            slopes[row, output] = trust * ((label == first + output) - own)
            curvatures[row, output] = trust * own * (1 - own)
            summed += curvatures[row, output]
        slopes[row, outputs] = summed + 1e-6
        # One logarithm serves many rows.
        product *= likelihood
        if product < 1e-200:
            loss, product = loss - np.log(product), 1.0
    return loss - np.log(product)


@jit
def _newton_steps(
    leaves: np.ndarray, rows: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, nodes: int, rate: float
) -> np.ndarray:
    outputs = curvatures.shape[1]
    sums, steps = np.zeros((nodes, outputs, 2)), np.empty((nodes, outputs), np.float32)
    for row in rows:
        for output in range(outputs):
            sums[np.uint32(leaves[row]), output, 0] += slopes[row, output]
            sums[np.uint32(leaves[row]), output, 1] += curvatures[row, output]
    for node in range(nodes):
        for output in range(outputs):
            step = sums[node, output, 0] / (sums[node, output, 1] + PENALTY)
            steps[node, output] = rate * min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
    return steps


@jit
def _add_steps(leaves: np.ndarray, steps: np.ndarray, scores: np.ndarray) -> None:
    for tree in range(len(leaves)):
        if steps.shape[1] == 1:
            for row in range(len(scores)):
                scores[row, 0] += steps[np.uint32(leaves[tree, row]), 0]
        else:
            for row in range(len(scores)):
                for output in range(steps.shape[1]):
                    scores[row, output] += steps[np.uint32(leaves[tree, row]), output]

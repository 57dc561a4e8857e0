"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), grown by scikit-learn and kept as plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.libraries import load_scikit_learn
from .sample import ROWS_PER_CLASS
from .trees import LUCKY_GAIN, Trees, from_linked_nodes
from .votes import Training, Votes, from_voters

_MOST_TREE_ROWS, _MOST_ROWS_IN_ALL = 12_000, 100_000
_FEWEST_TREES, _MOST_TREES = 6, 24
_LARGEST_LEAF = 5
_MOST_TARGETS = 32


class Forest(NamedTuple):
    """The classes of node n's training rows are labels[starts[n]:starts[n + 1]], in the proportions `fractions`."""

    shares: np.ndarray
    gains: np.ndarray
    trees: Trees
    starts: np.ndarray
    labels: np.ndarray
    fractions: np.ndarray

    def vote(self, values: np.ndarray) -> Votes:
        leaves = self.trees.leaves(values)
        equal = np.ones(leaves.shape, np.float32)
        return from_voters(leaves, equal, self.starts, self.labels, self.fractions, len(self.shares))


def fit_forest(training: Training, trees: int | None = None) -> Forest:
    """Unless the number of `trees` is given, a longer table gets fewer."""
    classes, width = int(training.labels.max()) + 1, training.values.shape[1]
    tree_rows = min(len(training.labels), max(_MOST_TREE_ROWS, ROWS_PER_CLASS * classes))
    # Cuts are drawn evenly between a column's extremes, so wild and missing values would draw nearly all of them.
    squashed = np.arcsinh(np.arcsinh(training.values))
    roots, nodes, leaves, labels, gains = [], [], [], [], np.zeros(width)
    first = 0
    count = trees or int(np.clip(_MOST_ROWS_IN_ALL // tree_rows, _FEWEST_TREES, _MOST_TREES))
    for number in range(count):
        rows = training.thinned(tree_rows, number)
        values, random = squashed[rows], np.random.default_rng([training.seed, number])
        tree = _grow(values, training.labels[rows], classes, random)
        left, right = (np.where(child >= 0, child + first, -1) for child in (tree.children_left, tree.children_right))
        roots.append(first)
        nodes.append((left, right, tree.feature.copy(), np.sinh(np.sinh(tree.threshold))))
        leaves.append(tree.apply(values) + first)
        labels.append(training.labels[rows])
        gains += _gains(tree)
        first += tree.node_count
    arrays, order = from_linked_nodes(np.array(roots), *map(np.concatenate, zip(*nodes)))
    leaf_of_row = np.argsort(order)[np.concatenate(leaves)]
    pairs, counts = np.unique(leaf_of_row * classes + np.concatenate(labels), return_counts=True)
    leaf, label = np.divmod(pairs, classes)
    starts = np.append(0, np.cumsum(np.bincount(leaf, minlength=len(order)))).astype(np.int32)
    fractions = (counts / np.bincount(leaf_of_row)[leaf]).astype(np.float32)
    return Forest(training.shares(tree_rows), gains, arrays, starts, label.astype(np.int32), fractions)


def _grow(values: np.ndarray, labels: np.ndarray, classes: int, random: np.random.Generator) -> Any:
    load_scikit_learn()
    from sklearn import config_context
    from sklearn.tree import ExtraTreeClassifier

    # scikit-learn keeps a number for every class in every node, and warns where most rows have a class to themselves.
    # So each tree separates its own random groups of classes, and its leaves are then given the true ones.
    targets = random.permutation(classes)[labels] % min(_MOST_TARGETS, max(len(labels) // 2, 10))
    tree = ExtraTreeClassifier(
        min_samples_split=_LARGEST_LEAF + 1,
        max_features=min(int(np.ceil(np.sqrt(values.shape[1]))) + 1, values.shape[1]),
        random_state=int(random.integers(2**31)),
    )
    with config_context(skip_parameter_validation=True):
        return tree.fit(values, targets, check_input=False).tree_


def _gains(tree: Any) -> np.ndarray:
    """The log-likelihood that each column's splits gain, beyond what luck would."""
    from scipy.special import entr

    fractions, splits = tree.value[:, 0], np.flatnonzero(tree.children_left >= 0)
    loss = tree.n_node_samples * entr(fractions).sum(axis=1)
    gain = loss[splits] - loss[tree.children_left[splits]] - loss[tree.children_right[splits]]
    luck = LUCKY_GAIN + np.count_nonzero(fractions[splits], axis=1) / 2
    return np.bincount(tree.feature[splits], np.maximum(gain - luck, 0), tree.n_features)

"""The learners for sets. Each gives (rows, labels) float32 log likelihood ratios, which are 0 where it knows nothing.

The forest and the neighbours serve all labels at once. The boosted and the linear learner are those of two classes,
fitted for each label in turn.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from ...engine.libraries import load_scikit_learn
from ...storage.table import Table
from ...storage.target import Target
from ..boosting import Boosted, fit_boosted, join_boosted, no_trees
from ..columns import Plain
from ..linear import fit_linear
from ..neighbours import MOST_POINTS, Neighbours, fit_neighbours
from ..sparse_linear import Weights, fit_yes_or_no
from ..trees import Trees, from_linked_nodes
from ..views import Views, multiply
from ..votes import Training

_LABELS_PER_TASK, _MOST_BOOSTED_LABELS, _FEW_LABELS = 16, 128, 8
_WIDE, _SHORT = 32, 8_000
# Each label's own learner gets its part of so many rows, among which the label's rarer side is kept whole.
_ROWS_FOR_ALL_LABELS, _FEWEST_ROWS_FOR_A_LABEL = 400_000, 3_000
_FEWEST_ON_A_SIDE = 4
_MOST_TREE_ROWS, _MOST_ROWS_IN_ALL, _FEWEST_TREES, _MOST_TREES = 12_000, 150_000, 12, 100
_LARGEST_LEAF, _MOST_TARGETS = 5, 24
# This part of a label's share is added to a vote, so that no learner can rule a label out alone.
_LEAST_RATIO = 0.05


class SetTraining(NamedTuple):
    """A fold's training rows."""

    rows: Training
    """Its labels are the rows' strata, by which they are thinned."""
    members: np.ndarray
    """(rows, labels) bool."""
    all_labels: int
    """The target's number of labels, of which `members` may have only some."""

    def by_label(self) -> Iterator[tuple[int, Training]]:
        """Each label that has rows enough, as a problem of two classes."""
        values, _, parts, seed = self.rows
        most = max(_ROWS_FOR_ALL_LABELS // self.all_labels, _FEWEST_ROWS_FOR_A_LABEL)
        for label, answers in enumerate(self.members.T.astype(np.int32)):
            kept = self.rows._replace(labels=answers).thinned(most, label)
            if np.bincount(answers[kept], minlength=2).min() >= _FEWEST_ON_A_SIDE:
                yield label, Training(values[kept], answers[kept], parts[kept], seed)


class Voters(NamedTuple):
    """Voter v gives fractions[k] of a vote to the label labels[k], for k from starts[v] up to starts[v + 1]."""

    starts: np.ndarray
    labels: np.ndarray
    fractions: np.ndarray
    shares: np.ndarray
    """(labels,) among the training rows."""

    @classmethod
    def of(cls, votes: sparse.csr_array, members: np.ndarray) -> "Voters":
        shares = (members.sum(axis=0) + 0.5) / (len(members) + 1)
        return cls(votes.indptr.astype(np.int32), votes.indices.astype(np.int32), votes.data.astype("f4"), shares)

    def log_ratios(self, voters: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`voters` and `weights` are (rows, voters for each row)."""
        starts, count = np.arange(len(voters) + 1) * voters.shape[1], len(self.starts) - 1
        chosen = sparse.csr_array((weights.ravel(), voters.astype(np.int32).ravel(), starts), (len(voters), count))
        votes = sparse.csr_array((self.fractions, self.labels, self.starts), (count, len(self.shares)))
        p = ((chosen @ votes).toarray() / (chosen @ np.ones(count, np.float32))[:, None]).clip(0, 1)
        p = (p + _LEAST_RATIO * self.shares) / (1 + _LEAST_RATIO)
        return (logit(p) - logit(self.shares)).astype(np.float32)


class SetForest(NamedTuple):
    gains: np.ndarray
    trees: Trees
    leaves: Voters

    def log_ratios(self, values: np.ndarray) -> np.ndarray:
        leaves = self.trees.leaves(values).T
        return self.leaves.log_ratios(leaves, np.ones(leaves.shape, np.float32))


class SetNeighbours(NamedTuple):
    search: Neighbours
    points: Voters

    @property
    def gains(self) -> np.ndarray:
        return self.search.gains

    def log_ratios(self, values: np.ndarray) -> np.ndarray:
        return self.points.log_ratios(*self.search.nearest(values))


class SetBoosted(NamedTuple):
    boosted: Boosted

    @property
    def gains(self) -> np.ndarray:
        return self.boosted.gains

    def log_ratios(self, values: np.ndarray) -> np.ndarray:
        return self.boosted.logits(values).T


class SetLinear(NamedTuple):
    gains: np.ndarray
    weights: np.ndarray
    """(columns, labels) float32."""
    intercepts: np.ndarray

    def log_ratios(self, values: np.ndarray) -> np.ndarray:
        return multiply(values, self.weights) + self.intercepts


class SetSparseLinear(NamedTuple):
    linear: Weights
    shares: np.ndarray

    @property
    def positions(self) -> np.ndarray:
        return self.linear.scaling.positions

    @property
    def gains(self) -> np.ndarray:
        return self.linear.gains(self.shares)

    def log_ratios(self, nonzeros: sparse.csr_array) -> np.ndarray:
        return self.linear.scores(nonzeros) - logit(self.shares).astype(np.float32)


SetModel = SetForest | SetNeighbours | SetBoosted | SetLinear | SetSparseLinear


def fit_set_forest(training: SetTraining, trees: int | None = None) -> SetForest:
    """Extremely randomised trees that split on the variance of all labels together."""
    load_scikit_learn()
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    (values, _, _, seed), members = training.rows, training.members
    width, tree_rows = values.shape[1], min(len(values), _MOST_TREE_ROWS)
    # Cuts are drawn evenly between a column's extremes, so wild and missing values would draw nearly all of them.
    squashed = np.arcsinh(np.arcsinh(values))
    roots, nodes, leaves, drawn, gains, first = [], [], [], [], np.zeros(width), 0
    for number in range(trees or int(np.clip(_MOST_ROWS_IN_ALL // tree_rows, _FEWEST_TREES, _MOST_TREES))):
        rows, random = training.rows.thinned(tree_rows, number), np.random.default_rng([seed, number])
        grower = ExtraTreeRegressor(
            min_samples_split=_LARGEST_LEAF + 1,
            max_features=min(int(np.ceil(np.sqrt(width))) + 1, width),
            random_state=int(random.integers(2**31)),
        )
        with config_context(skip_parameter_validation=True):
            tree = grower.fit(squashed[rows], _targets(members[rows], random), check_input=False).tree_
        left, right = (np.where(child >= 0, child + first, -1) for child in (tree.children_left, tree.children_right))
        roots.append(first)
        nodes.append((left, right, tree.feature.copy(), np.sinh(np.sinh(tree.threshold))))
        leaves.append(tree.apply(squashed[rows]) + first)
        drawn.append(rows)
        gains += _gains(tree)
        first += tree.node_count
    arrays, order = from_linked_nodes(np.array(roots), *map(np.concatenate, zip(*nodes)))
    leaf = np.argsort(order)[np.concatenate(leaves)]
    in_leaf = sparse.csr_array((1 / np.bincount(leaf)[leaf], (leaf, np.concatenate(drawn))), (len(order), len(values)))
    return SetForest(gains, arrays, Voters.of(in_leaf @ sparse.csr_array(members), members[drawn[0]]))


def _targets(members: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A tree's cost follows its targets, so many labels are projected at random, which keeps the sets' distances."""
    if members.shape[1] <= _MOST_TARGETS:
        return members.astype(float)
    return sparse.csr_array(members) @ random.standard_normal((members.shape[1], _MOST_TARGETS))


def _gains(tree: Any) -> np.ndarray:
    """The variance that each column's splits explain, beyond what luck would."""
    splits, squares = np.flatnonzero(tree.children_left >= 0), tree.n_node_samples * tree.impurity
    gain = squares[splits] - squares[tree.children_left[splits]] - squares[tree.children_right[splits]]
    return np.bincount(tree.feature[splits], np.maximum(gain - 5 * tree.impurity[splits], 0), tree.n_features)


def fit_set_neighbours(training: SetTraining) -> SetNeighbours:
    search = fit_neighbours(training.rows)
    members = training.members[training.rows.thinned(MOST_POINTS)]
    return SetNeighbours(search, Voters.of(sparse.csr_array(members), members))


def fit_set_boosted(training: SetTraining) -> SetBoosted:
    # The trees start from the label's share, so without that intercept they give the log likelihood ratio.
    models = [no_trees(np.zeros(1, np.float32), training.rows.values.shape[1], np.ones(1))]
    for label, problem in training.by_label():
        model = fit_boosted(problem)
        models.append(model._replace(outputs=model.outputs + label))
    return SetBoosted(join_boosted(models)._replace(intercepts=np.zeros(training.members.shape[1], np.float32)))


def fit_set_linear(training: SetTraining) -> SetLinear:
    width, labels = training.rows.values.shape[1], training.members.shape[1]
    fitted = SetLinear(np.zeros(width), np.zeros((width, labels), np.float32), np.zeros(labels, np.float32))
    for label, problem in training.by_label():
        model = fit_linear(problem)
        fitted.gains[:] += model.gains
        fitted.weights[:, label] = model.weights[:, 0]
        fitted.intercepts[label] = model.intercepts[0] - logit(model.shares[1])
    return fitted


def fit_set_sparse_linear(training: SetTraining) -> SetSparseLinear:
    (nonzeros, _, parts, seed), members = training.rows, training.members
    shares = (members.sum(axis=0) + 0.5) / (len(members) + 1)
    return SetSparseLinear(fit_yes_or_no(nonzeros, members, parts, seed), shares)


class SetKind(NamedTuple):
    model: type
    fit: Callable[[SetTraining], SetModel]
    view: Callable[[Views, Plain], Any]
    credit: Callable[[Views, np.ndarray], np.ndarray] | None
    """None where the gains are for the `positions` of sparse columns."""
    labels_per_task: int | None = None
    """None where one model serves all labels."""

    def spans(self, labels: int) -> list[tuple[int, int]]:
        """The range of labels that each of its models serves."""
        size = self.labels_per_task or labels
        return [(start, min(start + size, labels)) for start in range(0, labels, size)]


SET_KINDS = {
    "boosted": SetKind(SetBoosted, fit_set_boosted, Views.for_trees, Views.credit_trees, _LABELS_PER_TASK),
    "forest": SetKind(SetForest, fit_set_forest, Views.for_trees, Views.credit_trees),
    "linear": SetKind(SetLinear, fit_set_linear, Views.for_linear, Views.credit_linear, _LABELS_PER_TASK),
    "neighbours": SetKind(SetNeighbours, fit_set_neighbours, Views.for_distances, Views.credit_distances),
    "sparse_linear": SetKind(SetSparseLinear, fit_set_sparse_linear, Views.for_sparse, None),
}


def set_kinds_for(table: Table, target: Target) -> list[str]:
    """On the reduction of sparse columns alone, the dense learners add little. Each label's trees slow every row."""
    only_sparse = len(table.sparse) == len(table.features)
    only_texts = only_sparse and len(table.texts) == len(table.features)
    suits = {
        "boosted": len(target.labels) <= (_FEW_LABELS if only_texts else _MOST_BOOSTED_LABELS),
        "forest": not only_sparse,
        "linear": not only_sparse,
        "neighbours": table.width >= _WIDE or target.labelled <= _SHORT,
        "sparse_linear": bool(table.sparse),
    }
    return [name for name in SET_KINDS if suits[name]]

"""Gradient-boosted trees, grown by LightGBM and kept as plain arrays."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.libraries import load_lightgbm
from .trees import LUCKY_GAIN, Trees, from_linked_nodes, join_trees
from .votes import (
    ALL_LISTED,
    LABEL_NOISE,
    Training,
    Votes,
    from_logits,
    label_likelihoods,
    pooled_shares,
    prior_logits,
    probabilities,
)

MOST_OUTPUTS = ALL_LISTED
_MOST_ROUNDS = 300
# The fall in the validation loss of a row, below which a round has made no progress.
_LEAST_PROGRESS = 3e-4
_MOST_CELLS = 12_000_000
PARAMETERS = {
    "objective": "none",
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "is_enable_sparse": False,
    "enable_bundle": False,
    "verbosity": -1,
    # Views put missing values below all others.
    "use_missing": False,
    # LightGBM refuses a table in which it has filtered out every column.
    "feature_pre_filter": False,
    "bin_construct_sample_cnt": 8_000,
    "min_data_in_leaf": 5,
    "min_data_in_bin": 1,
    "min_gain_to_split": 0.5,
    "lambda_l2": 3.0,
    "max_delta_step": 4.0,
}


class Boosted(NamedTuple):
    shares: np.ndarray
    gains: np.ndarray
    intercepts: np.ndarray
    """(outputs,) float32: the logits before the first tree."""
    trees: Trees
    outputs: np.ndarray
    """(trees,): the first output that each tree adds to."""
    leaf_values: np.ndarray
    """(nodes, outputs of one tree) float32: what a leaf adds to the logits."""

    def logits(self, values: np.ndarray) -> np.ndarray:
        """(outputs, rows) float32."""
        logits = np.repeat(self.intercepts[:, None], len(values), axis=1)
        width = self.leaf_values.shape[1]
        for output, leaves in zip(self.outputs.tolist(), self.trees.leaves(values)):
            logits[output : output + width] += self.leaf_values.take(leaves, axis=0).T
        return logits

    def vote(self, values: np.ndarray) -> Votes:
        return from_logits(self.logits(values), len(self.shares))

    def only(self, trees: slice) -> "Boosted":
        return self._replace(trees=self.trees._replace(roots=self.trees.roots[trees]), outputs=self.outputs[trees])


class BoosterSize(NamedTuple):
    leaves: int
    learning_rate: float
    most_rounds: int
    columns_per_tree: int
    bins: int
    patience: int = 7
    """The rounds without progress after which to stop. Half as many again are always kept."""
    label_noise: float = LABEL_NOISE


def fit_boosted(training: Training) -> Boosted:
    width = training.values.shape[1]
    classes = min(int(training.labels.max()) + 1, MOST_OUTPUTS)
    columns_per_tree = width if width <= 6 else min(max(6, round(0.5 * width)), 32 if classes == 2 else 16)
    kept, shares = training.oversampled(_MOST_CELLS // (classes * (columns_per_tree + 8) // 2))
    labels = np.minimum(training.labels[kept], classes - 1)
    prior = pooled_shares(shares, classes)

    # Each round grows a tree for every class, so with more classes the trees are smaller and the rounds fewer.
    trees_per_round = 1 if classes == 2 else classes
    leaves = int(np.clip(np.sqrt(len(labels) / trees_per_round) / 4, 4, 40))
    rate = 0.3 if classes > 2 else 0.22 if len(labels) > 15_000 else 0.14
    rounds = min(_MOST_ROUNDS, max(600 // trees_per_round, 30))
    bins = int(np.clip(len(labels) // 32, 24, 255 if columns_per_tree * trees_per_round <= 12 else 63))
    effort = BoosterSize(leaves, rate, rounds, columns_per_tree, bins)
    intercepts = prior_logits(prior)
    start = np.repeat(intercepts[:, None], len(labels), axis=1)
    model = boost(training.values[kept], labels, start, training.parts[kept] == 0, prior, effort, training.seed)
    return model._replace(shares=shares, intercepts=intercepts)


def boost(
    values: np.ndarray,
    labels: np.ndarray,
    start: np.ndarray,
    validation: np.ndarray,
    prior: np.ndarray,
    effort: BoosterSize,
    seed: int,
) -> Boosted:
    """Trees that improve on the (outputs, rows) logits in `start`. The `validation` rows only decide when to stop."""
    lightgbm = load_lightgbm()
    validation = validation & ~validation.all()
    fitted, outputs = ~validation, len(start)
    parameters = PARAMETERS | {
        "num_class": outputs,
        "num_leaves": effort.leaves,
        "learning_rate": effort.learning_rate,
        "feature_fraction": effort.columns_per_tree / values.shape[1],
        "max_bin": effort.bins,
        "seed": seed % 2**31,
    }
    if (values[fitted] == values[fitted][0]).all():
        return no_trees(np.zeros(outputs, np.float32), values.shape[1], prior)
    fitted_labels, validation_labels = labels[fitted], labels[validation]
    data = lightgbm.Dataset(values[fitted], init_score=_by_row(start[:, fitted]), params=parameters)
    booster = lightgbm.Booster(parameters, data)
    if validation.any():
        scores = _by_row(start[:, validation])
        booster.add_valid(data.create_valid(values[validation], init_score=scores, params=parameters), "validation")

    def gradients_and_hessians(logits: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        p = probabilities(logits.T.reshape(outputs, -1).astype(np.float32))
        _, trust = label_likelihoods(p, fitted_labels, prior, effort.label_noise)
        hessians = trust * p[-outputs:] * (1 - p[-outputs:]) + np.float32(1e-6)
        gradients = trust * (p[-outputs:] - is_class)
        return _by_row(gradients), _by_row(hessians)

    def validation_loss(logits: np.ndarray, _: Any) -> tuple[str, float, bool]:
        p = probabilities(logits.T.reshape(outputs, -1).astype(np.float32))
        likelihoods, _ = label_likelihoods(p, validation_labels, prior, effort.label_noise)
        return "loss", float(-np.log(likelihoods).mean()), False

    is_class = (fitted_labels == np.arange(len(prior))[-outputs:, None]).astype(np.float32)
    least_loss, best_rounds = np.inf, 0
    for rounds in range(1, effort.most_rounds + 1):
        booster.update(fobj=gradients_and_hessians)
        loss = booster.eval_valid(validation_loss)[0][2] if validation.any() else 0.0
        if loss < least_loss - _LEAST_PROGRESS or rounds <= 1.5 * effort.patience:
            least_loss, best_rounds = loss, booster.current_iteration()
        elif rounds >= best_rounds + effort.patience:
            break
    return stored_trees(booster, best_rounds, outputs, values.shape[1], prior)


def stored_trees(
    booster: Any, rounds: int, outputs: int, width: int, shares: np.ndarray, lucky_gain: float = LUCKY_GAIN
) -> Boosted:
    """LightGBM's first rounds, as arrays."""
    return _as_arrays(list(_read_trees(booster.model_to_string(rounds))), outputs, width, shares, lucky_gain)


def no_trees(intercepts: np.ndarray, width: int, shares: np.ndarray) -> Boosted:
    return _as_arrays([], len(intercepts), width, shares)._replace(intercepts=intercepts)


def join_boosted(models: Sequence[Boosted]) -> Boosted:
    """All the models' trees in turn, with the first one's shares and intercepts."""
    return models[0]._replace(
        gains=np.sum([model.gains for model in models], axis=0),
        trees=join_trees([model.trees for model in models]),
        outputs=np.concatenate([model.outputs for model in models]),
        leaf_values=np.concatenate([model.leaf_values for model in models]),
    )


def _by_row(by_output: np.ndarray) -> np.ndarray:
    """LightGBM takes (rows, outputs), or (rows,) for a single output."""
    return by_output[0] if len(by_output) == 1 else by_output.T


def _read_trees(model: str) -> Iterator[dict[str, str]]:
    """Each tree's fields, from LightGBM's model file. Its JSON dump takes as long to make as the trees do."""
    for text in model.partition("end of trees")[0].split("\nTree=")[1:]:
        yield dict(line.split("=") for line in text.splitlines() if "=" in line)


def _as_arrays(
    trees: list[dict[str, str]], outputs: int, width: int, shares: np.ndarray, lucky_gain: float = 0
) -> Boosted:
    def joined(field: str, dtype: type) -> np.ndarray:
        return np.array(" ".join(tree[field] for tree in trees).split(), dtype)

    # Here the splits of all trees come first, and then all leaves. LightGBM names a tree's leaf k as child −k − 1.
    leaves = joined("num_leaves", int)
    splits = leaves - 1
    first_split, first_leaf = np.cumsum(splits) - splits, splits.sum() + np.cumsum(leaves) - leaves
    tree = np.repeat(np.arange(len(trees)), splits)
    left, right = (
        np.where(child >= 0, first_split[tree] + child, first_leaf[tree] - child - 1)
        for child in (joined("left_child", int), joined("right_child", int))
    )
    column = joined("split_feature", int)
    nodes = (np.append(field, np.full(leaves.sum(), -1)) for field in (left, right, column, joined("threshold", float)))
    arrays, order = from_linked_nodes(np.where(splits > 0, first_split, first_leaf), *nodes)
    leaf_values = np.append(np.zeros(splits.sum()), joined("leaf_value", float))[order, None].astype(np.float32)
    # LightGBM's gain is twice the gain in log-likelihood.
    gains = np.bincount(column, np.maximum(joined("split_gain", float) / 2 - lucky_gain, 0), width).astype(float)
    tree_outputs = np.arange(len(trees), dtype=np.int32) % outputs
    return Boosted(shares, gains, np.zeros(outputs, np.float32), arrays, tree_outputs, leaf_values)

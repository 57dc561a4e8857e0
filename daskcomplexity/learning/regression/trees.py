"""Trees that predict a number: boosted for the mean or the median, and extremely randomised for the mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...engine.libraries import load_lightgbm, load_scikit_learn
from ..boosting import PARAMETERS, Boosted, BoosterSize, no_trees, stored_trees
from ..trees import from_linked_nodes

_NO_SHARES = np.ones(1)
_LEAST_PROGRESS = 2e-4
_FOREST_TREES, _MOST_FOREST_ROWS = 24, 8_000


class Loss(NamedTuple):
    """Each takes the targets and the predictions."""

    derivatives: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    mean: Callable[[np.ndarray, np.ndarray], float]


def robust_weights(residuals: np.ndarray) -> np.ndarray:
    """Those of the pseudo-Huber loss. It is quadratic up to about the typical residual, and linear beyond."""
    sizes = np.abs(residuals[:: len(residuals) // 4096 + 1])
    typical = max(np.median(sizes), 0.2 * sizes.mean(), 1e-9)
    return 1 / np.sqrt(1 + (residuals / (1.5 * typical)) ** 2)


def _robust_derivatives(targets: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = robust_weights(predicted - targets)
    return weights * (predicted - targets), weights


SQUARED = Loss(
    lambda targets, predicted: (predicted - targets, np.ones(len(targets))),
    lambda targets, predicted: float(np.mean((predicted - targets) ** 2)),
)
ROBUST = Loss(_robust_derivatives, lambda targets, predicted: float(np.mean(np.abs(predicted - targets))))


def fit_boosted(loss: Loss, values: np.ndarray, targets: np.ndarray, parts: np.ndarray, seed: int) -> Boosted:
    rows, width = values.shape
    columns_per_tree = width if width <= 12 else min(max(12, round(0.6 * width)), 40)
    leaves, bins = int(np.clip(np.sqrt(rows) / 3, 4, 64)), int(np.clip(rows // 8, 24, 255 if width <= 32 else 63))
    effort = BoosterSize(leaves, 0.14 if rows > 15_000 else 0.1, 300, columns_per_tree, bins, patience=12)
    start = targets.mean() if loss is SQUARED else np.median(targets)
    return from_constant(start, values, targets, parts == 0, loss, effort, seed)


def from_constant(
    start: float,
    values: np.ndarray,
    targets: np.ndarray,
    validation: np.ndarray,
    loss: Loss,
    effort: BoosterSize,
    seed: int,
) -> Boosted:
    model = boost(values, targets, np.full(len(targets), start), validation, loss, effort, seed)
    return model._replace(intercepts=np.array([start], np.float32))


def boost(
    values: np.ndarray,
    targets: np.ndarray,
    start: np.ndarray,
    validation: np.ndarray,
    loss: Loss,
    effort: BoosterSize,
    seed: int,
) -> Boosted:
    """Trees that improve on the predictions in `start`. The `validation` rows only decide when to stop."""
    lightgbm, validation = load_lightgbm(), validation & ~validation.all()
    fitted, width = ~validation, values.shape[1]
    if (values[fitted] == values[fitted][0]).all():
        return no_trees(np.zeros(1, np.float32), width, _NO_SHARES)
    parameters = PARAMETERS | {
        "num_leaves": effort.leaves,
        "learning_rate": effort.learning_rate,
        "feature_fraction": effort.columns_per_tree / width,
        "max_bin": effort.bins,
        "bin_construct_sample_cnt": 40_000,
        "min_data_in_leaf": int(np.clip(np.sqrt(len(targets)) / 6, 2, 20)),
        "min_gain_to_split": 0.0,
        "max_delta_step": 0.0,
        "lambda_l2": 1.0,
        "seed": seed % 2**31,
    }
    data = lightgbm.Dataset(values[fitted], init_score=start[fitted], params=parameters)
    booster = lightgbm.Booster(parameters, data)
    if validation.any():
        booster.add_valid(data.create_valid(values[validation], init_score=start[validation], params=parameters), "")
    fitted_targets, validation_targets = targets[fitted], targets[validation]

    def validation_loss(predicted: np.ndarray, _: Any) -> tuple[str, float, bool]:
        return "loss", loss.mean(validation_targets, predicted), False

    least_loss, best_rounds = np.inf, 0
    for rounds in range(1, effort.most_rounds + 1):
        booster.update(fobj=lambda predicted, _: loss.derivatives(fitted_targets, predicted))
        found = booster.eval_valid(validation_loss)[0][2] if validation.any() else 1 / min(rounds, 50)
        if found < least_loss * (1 - _LEAST_PROGRESS) or rounds <= effort.patience:
            least_loss, best_rounds = found, booster.current_iteration()
        elif rounds >= best_rounds + effort.patience:
            break
    return stored_trees(booster, best_rounds, 1, width, _NO_SHARES, lucky_gain=3 * min(least_loss, 1) ** 2)


def fit_forest(
    values: np.ndarray, targets: np.ndarray, parts: np.ndarray, seed: int, trees: int = _FOREST_TREES
) -> Boosted:
    """Its trees add up as a booster's do, so it is kept as one."""
    load_scikit_learn()
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    # Cuts are drawn evenly between a column's extremes, so wild and missing values would draw nearly all of them.
    squashed, width = np.arcsinh(np.arcsinh(values)), values.shape[1]
    nodes, leaf_values, roots, gains = [], [], [0], np.zeros(width)
    for number in range(trees):
        random = np.random.default_rng([seed, number])
        rows = np.sort(random.permutation(len(targets))[:_MOST_FOREST_ROWS])
        tried = min(width, max(6, width // 3))
        grower = ExtraTreeRegressor(min_samples_leaf=2, max_features=tried, random_state=int(random.integers(2**31)))
        with config_context(skip_parameter_validation=True):
            tree = grower.fit(squashed[rows], targets[rows]).tree_
        children = (np.where(child >= 0, child + roots[-1], -1) for child in (tree.children_left, tree.children_right))
        nodes.append((*children, tree.feature.copy(), np.sinh(np.sinh(tree.threshold))))
        leaf_values.append(np.where(tree.children_left < 0, tree.value[:, 0, 0] / trees, 0))
        gains += _gains(tree)
        roots.append(roots[-1] + tree.node_count)
    arrays, order = from_linked_nodes(np.array(roots[:-1]), *map(np.concatenate, zip(*nodes)))
    ordered = np.concatenate(leaf_values)[order, None].astype(np.float32)
    return Boosted(_NO_SHARES, gains, np.zeros(1, np.float32), arrays, np.zeros(trees, np.int32), ordered)


def _gains(tree: Any) -> np.ndarray:
    """The fall in squared error from each column's splits, beyond what luck would give."""
    splits, error = np.flatnonzero(tree.children_left >= 0), tree.n_node_samples * tree.impurity
    gain = error[splits] - error[tree.children_left[splits]] - error[tree.children_right[splits]]
    return np.bincount(tree.feature[splits], np.maximum(gain - 12 * tree.impurity[splits], 0), tree.n_features)

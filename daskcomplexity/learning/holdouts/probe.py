"""The small model that every holdout fits: a few of the quick model's trees, at a small part of its cost.

Extra trees recall single rows, and so are flattered by whatever flatters the quick model. A booster and a linear
discriminant generalise, and so show what is left once they cannot.
"""

from collections.abc import Collection

import numpy as np
from scipy import sparse

from ...engine.libraries import load_lightgbm
from ...storage.table import MISSING_LEVEL, Rows, Table
from ..columns import fit_columns
from ..folds import part_of
from ..forest import fit_forest
from ..levels import CountedLevels
from ..sparse_linear import fit_sparse_linear
from ..views import fit_views
from ..votes import Training, Votes, from_logits, from_voters

_TREES, _TREES_WITHOUT_BOOSTER = 4, 8
# A booster grows a tree for each class in each round.
_MOST_BOOSTED_CLASSES, _MOST_DISCRIMINATED_CLASSES = 3, 256
_MOST_COLUMNS_PER_TREE = 24
_SHRINKAGE = 0.05
_WEEK = 7 * 86_400
_SEASONS_SHOW_AFTER = 104 * _WEEK


def probe(
    table: Table,
    train: Rows,
    keys: np.ndarray,
    test: Rows,
    seed: int,
    linear: bool,
    counted: CountedLevels | None = None,
    folds: np.ndarray | None = None,
    nonzeros: tuple[sparse.csr_array, sparse.csr_array] | None = None,
) -> Votes:
    """The test rows' likeliest classes, in the table's numbering. Training rows with equal `keys` stay together.

    `nonzeros` are those of the training and the test rows.
    """
    present, positions, sizes = np.unique(train.label, return_inverse=True, return_counts=True)
    largest_first = np.argsort(-sizes, kind="stable")
    labels = np.argsort(largest_first).astype(np.int32)[positions]
    votes = []
    if nonzeros is None or len(table.sparse) < len(table.features) or len(present) <= _MOST_BOOSTED_CLASSES:
        votes = _dense_votes(table, train._replace(label=labels), keys, test, seed, linear, counted, folds)
    if nonzeros is not None:
        model = fit_sparse_linear(Training(nonzeros[0], labels, part_of(keys), seed), quick=True)
        votes += max(len(votes), 1) * [model.vote(nonzeros[1])]
    mean = _mean(votes, len(present))
    return Votes(np.append(present[largest_first], -1).astype(np.int32)[mean.classes], mean.p)


def _dense_votes(
    table: Table,
    train: Rows,
    keys: np.ndarray,
    test: Rows,
    seed: int,
    linear: bool,
    counted: CountedLevels | None,
    folds: np.ndarray | None,
) -> list[Votes]:
    """The training rows' classes are numbered from the largest down."""
    labels, shares = train.label, np.bincount(train.label) / len(train.label)
    columns, training_values = fit_columns(table, train, part_of(keys), counted, folds)
    views, test_values = fit_views(training_values, labels, columns.indicator_columns), columns.plain(test)
    training = Training(views.for_trees(training_values), labels, part_of(keys), seed)
    for_trees, boosted = views.for_trees(test_values), len(shares) <= _MOST_BOOSTED_CLASSES

    forest = fit_forest(training, _TREES if boosted else _TREES_WITHOUT_BOOSTER)
    votes = [_for_shares(forest.vote(for_trees), shares / forest.shares)]
    if boosted:
        # The booster is the steadier model, and gets two votes.
        votes += 2 * [boosted_votes(training, len(shares), for_trees)]
    if linear and len(shares) <= _MOST_DISCRIMINATED_CLASSES:
        votes.append(discriminant_votes(views.for_distances(training_values), labels, views.for_distances(test_values)))
    return votes


def blanked(table: Table, rows: Rows, columns: Collection[str]) -> Rows:
    """The rows with these columns made constant."""
    numeric, nominal = ([column["name"] in columns for column in block] for block in (table.numeric, table.nominal))
    return rows._replace(
        numeric=np.where(numeric, 0, rows.numeric), nominal=np.where(nominal, MISSING_LEVEL, rows.nominal)
    )


def folded_into_a_week(table: Table, rows: Rows, time: str) -> Rows:
    """The rows with a date that tells only the hour and the weekday, unless it spans years enough to tell the season.

    Where single days differ, trees that see the date predict every later row as they would the last day's.
    """
    numeric = rows.numeric.copy()
    for values, column in zip(numeric.T, table.numeric):
        if column["name"] == time and column["kind"] == "date" and np.ptp(values) < _SEASONS_SHOW_AFTER:
            values %= _WEEK
    return rows._replace(numeric=numeric)


def boosted_votes(training: Training, classes: int, test: np.ndarray) -> Votes:
    """The trees are used once and never stored, so LightGBM both fits and predicts."""
    lightgbm, (rows, width) = load_lightgbm(), training.values.shape
    parameters = {
        **({"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}),
        # On a small table its few trees must be large, to recall as much as the quick model's many do.
        "num_leaves": int(max(np.clip(np.sqrt(rows) / 2, 4, 24), min(np.sqrt(rows) / 5, 127))),
        "learning_rate": 0.45,
        "feature_fraction": min(max(_MOST_COLUMNS_PER_TREE / width, 0.25), 1),
        "max_bin": 255 if width <= _MOST_COLUMNS_PER_TREE else 63,
        "min_data_in_leaf": 5,
        "lambda_l2": 2.0,
        "max_delta_step": 4.0,
        # Views put missing values below all others.
        "use_missing": False,
        "feature_pre_filter": False,
        "enable_bundle": False,
        "bin_construct_sample_cnt": max(rows // 10, 2000),
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "verbosity": -1,
        "seed": training.seed % 2**31,
    }
    booster = lightgbm.Booster(parameters, lightgbm.Dataset(training.values, training.labels, params=parameters))
    for _ in range(int(np.clip(np.sqrt(rows) / 7, 14, 60))):
        booster.update()
    logits = booster.predict(test, raw_score=True, num_threads=1).reshape(len(test), -1)
    return from_logits(logits.T.astype(np.float32), classes)


def discriminant_votes(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> Votes:
    """Linear discriminant analysis, which needs no iterations however many classes there are."""
    sizes = np.bincount(labels)
    means = np.column_stack([np.bincount(labels, column) for column in train.T]) / sizes[:, None]
    residuals = train - means[labels]
    covariance = residuals.T @ residuals / len(train)
    ridge = (_SHRINKAGE + len(covariance) / len(train)) * np.diag(covariance).mean() + 1e-6
    weights = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), means.T)
    logits = test @ weights - (means.T * weights).sum(axis=0) / 2 + np.log(sizes)
    return from_logits(logits.T.astype(np.float32), len(sizes))


def _for_shares(votes: Votes, ratios: np.ndarray) -> Votes:
    """Correct the votes of a learner that took fewer of the large classes' rows."""
    p = votes.p * np.append(ratios, 0)[votes.classes]
    return Votes(
        votes.classes, (p / p.sum(axis=1, keepdims=True) * votes.p.sum(axis=1, keepdims=True)).astype(np.float32)
    )


def _mean(votes: list[Votes], classes: int) -> Votes:
    named, p = (np.concatenate(parts) for parts in zip(*votes))
    voters = np.arange(len(p)).reshape(len(votes), -1)
    starts = np.arange(len(p) + 1, dtype=np.int32) * p.shape[1]
    return from_voters(voters, np.ones(voters.shape, np.float32), starts, named.clip(0).ravel(), p.ravel(), classes)

"""The plain columns in the form that suits each learner: for trees, for a linear model, and for distances."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..engine.libraries import load_scikit_learn
from ..jit import jit
from .columns import LARGEST, Plain
from .levels import class_codes

MISSING = -2 * LARGEST
_MOST_TREE_COLUMNS, _TREE_COMPONENTS, _TREE_PAIRS = 96, 24, 3
_MOST_COMPONENTS, _MOST_AXIS_COLUMNS = 96, 2048
_MOST_PAIRS, _MOST_PAIRED_COLUMNS = 48, 256
_MOST_MISSING_FLAGS = 256
_MOST_SCREENED_ROWS = 16_384


class Views(NamedTuple):
    """The columns that one fold chose. Columns are positions in `Plain.values`."""

    width: np.ndarray
    incomplete: np.ndarray
    """The columns in which training rows miss values. Elsewhere, a missing value is taken as the median."""
    indicators: np.ndarray
    """The plain column that each one-hot column comes from."""
    pairs: np.ndarray
    """(pairs, 2): the columns whose product predicts the label, best first. A column paired with itself is squared."""
    tree_columns: np.ndarray
    tree_pairs: np.ndarray
    axis_columns: np.ndarray
    components: np.ndarray
    """(axis columns, components): the principal axes of a wide table. A narrow one has none."""

    @property
    def tree_width(self) -> int:
        return len(self.tree_columns) + len(self.tree_pairs) + min(self.components.shape[1], _TREE_COMPONENTS)

    def for_trees(self, plain: Plain) -> np.ndarray:
        """(rows, columns) float32, with missing values below all others."""
        chosen = plain.values[:, self.tree_columns]
        fill = np.where(np.isin(self.tree_columns, self.incomplete), MISSING, 0).astype(np.float32)
        blocks = [np.where(np.isnan(chosen), fill, chosen), _products(plain.values, self.tree_pairs)]
        if self.components.size:
            squashed = _squashed(plain.values.take(self.axis_columns, axis=1))
            blocks.append(multiply(squashed, self.components[:, :_TREE_COMPONENTS]))
        return np.ascontiguousarray(np.hstack(blocks))

    def for_linear(self, plain: Plain) -> np.ndarray:
        """(rows, columns) float32, all finite and of modest size."""
        indicators = np.zeros((len(plain.indicators), len(self.indicators) + 1), np.float32)
        np.put_along_axis(indicators, plain.indicators, 1, axis=1)
        missing = np.isnan(plain.values[:, self.incomplete[:_MOST_MISSING_FLAGS]])
        blocks = [_squashed(plain.values), _products(plain.values, self.pairs), missing, indicators[:, :-1]]
        return np.ascontiguousarray(np.hstack(blocks))

    def for_distances(self, plain: Plain) -> np.ndarray:
        squashed = _squashed(plain.values.take(self.axis_columns, axis=1))
        return multiply(squashed, self.components) if self.components.size else squashed

    def for_sparse(self, plain: Plain) -> sparse.csr_array:
        assert plain.nonzeros is not None
        return plain.nonzeros

    def credit_trees(self, gains: np.ndarray) -> np.ndarray:
        """Turn a gain for each column of `for_trees` into a gain for each plain column."""
        direct, pairs, axes = np.split(gains, np.cumsum([len(self.tree_columns), len(self.tree_pairs)]))
        credit = np.bincount(self.axis_columns, self.components[:, : len(axes)] ** 2 @ axes, int(self.width))
        np.add.at(credit, self.tree_columns, direct)
        np.add.at(credit, self.tree_pairs, pairs[:, None] / 2)
        return credit

    def credit_linear(self, gains: np.ndarray) -> np.ndarray:
        """The same for `for_linear`."""
        flagged = self.incomplete[:_MOST_MISSING_FLAGS]
        sizes = np.cumsum([int(self.width), len(self.pairs), len(flagged)])
        credit, pairs, missing, levels = np.split(gains.copy(), sizes)
        np.add.at(credit, self.pairs, pairs[:, None] / 2)
        np.add.at(credit, flagged, missing)
        np.add.at(credit, self.indicators, levels)
        return credit

    def credit_distances(self, gains: np.ndarray) -> np.ndarray:
        """The same for `for_distances`."""
        by_column = self.components**2 @ gains if self.components.size else gains
        return np.bincount(self.axis_columns, by_column, int(self.width))


def fit_views(plain: Plain, labels: np.ndarray, indicators: np.ndarray) -> Views:
    width = plain.values.shape[1]
    squashed = _squashed(plain.values)
    ranked = np.argsort(-relevance(squashed, labels), kind="stable") if width > _MOST_TREE_COLUMNS else np.arange(width)
    every = slice(None, None, -(-len(labels) // _MOST_SCREENED_ROWS))
    paired = ranked[:_MOST_PAIRED_COLUMNS]
    pairs = paired[_interacting_pairs(squashed[every][:, paired], labels[every])]
    # With only a few columns, trees find an interaction without help.
    tree_pairs = pairs[pairs[:, 0] != pairs[:, 1]][: _TREE_PAIRS if width > 6 else 0]
    axis_columns = np.sort(ranked[:_MOST_AXIS_COLUMNS])
    wide = width > _MOST_TREE_COLUMNS
    return Views(
        np.array(width),
        np.flatnonzero(np.isnan(plain.values).any(axis=0)),
        indicators,
        pairs,
        np.union1d(ranked[:_MOST_TREE_COLUMNS], tree_pairs),
        tree_pairs,
        axis_columns,
        _principal_axes(squashed[every].take(axis_columns, axis=1)) if wide else np.empty((width, 0), np.float32),
    )


def multiply(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A float32 matrix product. Unlike in BLAS, a row's rounding cannot depend on the rows around it."""
    product = np.zeros((rows.shape[0], matrix.shape[1]), np.float32)
    _add_product(np.ascontiguousarray(rows), np.ascontiguousarray(matrix), product)
    return product


@jit
def _add_product(rows: np.ndarray, matrix: np.ndarray, product: np.ndarray) -> None:
    for row in range(rows.shape[0]):
        for inner in range(matrix.shape[0]):
            value = rows[row, inner]
            for column in range(matrix.shape[1]):
                product[row, column] += value * matrix[inner, column]


def _squashed(values: np.ndarray) -> np.ndarray:
    """Nearly unchanged within ±2, logarithmic beyond, and never outside ±9. Missing values become 0."""
    squashed = np.multiply(values, np.float32(1 / 3), order="C")
    np.arcsinh(squashed.clip(-10, 10, out=squashed), out=squashed)
    squashed[np.isnan(squashed)] = 0
    squashed *= 3
    return squashed


def _products(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return _squashed(values[:, pairs[:, 0]]) * _squashed(values[:, pairs[:, 1]]) / 2


def relevance(squashed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How much of each column's variance, or of its magnitude's, lies between the classes."""
    counts = np.bincount(labels)
    members = sparse.csr_array((counts[labels].astype(np.float32) ** -0.5, (labels, np.arange(len(labels)))))
    relevance = np.zeros(squashed.shape[1])
    for start in range(0, squashed.shape[1], 128):
        block = slice(start, start + 128)
        for values in (squashed[:, block], np.abs(squashed[:, block])):
            centred = values - values.mean(axis=0)
            between = ((members @ centred) ** 2).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-6)
            relevance[block] = np.maximum(relevance[block], between)
    return relevance


def _interacting_pairs(squashed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Pairs whose product correlates with a class, beyond luck. Greedy splits miss a pair if neither helps alone."""
    bounded = squashed.clip(-1.5, 1.5)
    bounded -= bounded.mean(axis=0)
    strength = np.zeros((squashed.shape[1],) * 2, np.float32)
    for code in class_codes(labels, 4).T.astype(np.float32):
        weighted = bounded * code[:, None]
        strength = np.maximum(strength, (weighted.T @ bounded) ** 2 / ((weighted**2).T @ bounded**2 + 1e-6))
    first, second = np.nonzero(np.triu(strength) > 2 * np.log(strength.size) + 4)
    best = np.argsort(-strength[first, second], kind="stable")[:_MOST_PAIRS]
    return np.column_stack([first, second])[best]


def _principal_axes(squashed: np.ndarray) -> np.ndarray:
    load_scikit_learn()
    from sklearn.utils.extmath import randomized_svd

    centred = squashed - squashed.mean(axis=0)
    options = {"n_oversamples": 0, "n_iter": 2, "power_iteration_normalizer": "LU", "random_state": 0}
    return np.ascontiguousarray(randomized_svd(centred, min(_MOST_COMPONENTS, len(centred)), **options)[2].T)

"""The plain columns in the form that suits each learner: for trees, for a linear model, and for distances."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..jit import jit
from .columns import LARGEST, Plain, class_codes

MISSING = -2 * LARGEST
_MOST_TREE_COLUMNS, _TREE_COMPONENTS, _TREE_PAIRS = 96, 24, 3
_MOST_COMPONENTS, _MOST_AXIS_COLUMNS = 96, 2048
_MOST_PAIRS, _MOST_PAIRED_COLUMNS = 48, 256
_MOST_GAPS = 256
_MOST_SCREENED_ROWS = 16_384


class Views(NamedTuple):
    """One fold's choices. Columns are positions in `Plain.values`."""

    width: np.ndarray
    gaps: np.ndarray
    """The columns in which training rows miss values. Elsewhere, a missing value is taken as the median."""
    indicators: np.ndarray
    """The plain column that each indicator of a nominal level comes from."""
    pairs: np.ndarray
    """(pairs, 2): the columns whose product tells of the label, best first. A column twice is its square."""
    tree_columns: np.ndarray
    tree_pairs: np.ndarray
    axis_columns: np.ndarray
    components: np.ndarray
    """(axis columns, components): the principal axes of a wide table. A narrow one has none."""

    def for_trees(self, plain: Plain) -> np.ndarray:
        """(rows, columns) float32, with missing values below all others."""
        chosen = plain.values[:, self.tree_columns]
        fill = np.where(np.isin(self.tree_columns, self.gaps), MISSING, 0).astype(np.float32)
        blocks = [np.where(np.isnan(chosen), fill, chosen), _products(plain.values, self.tree_pairs)]
        if self.components.size:
            blocks.append(
                multiply(
                    _tamed(plain.values.take(self.axis_columns, axis=1)), self.components[:, :_TREE_COMPONENTS].copy()
                )
            )
        return np.ascontiguousarray(np.hstack(blocks))

    def for_linear(self, plain: Plain) -> np.ndarray:
        """(rows, columns) float32, all finite and of modest size."""
        indicators = np.zeros((len(plain.slots), len(self.indicators) + 1), np.float32)
        np.put_along_axis(indicators, plain.slots, 1, axis=1)
        missing = np.isnan(plain.values[:, self.gaps[:_MOST_GAPS]])
        blocks = [_tamed(plain.values), _products(plain.values, self.pairs), missing, indicators[:, :-1]]
        return np.ascontiguousarray(np.hstack(blocks))

    def for_distances(self, plain: Plain) -> np.ndarray:
        tamed = _tamed(plain.values.take(self.axis_columns, axis=1))
        return multiply(tamed, self.components) if self.components.size else tamed

    def credit_trees(self, gains: np.ndarray) -> np.ndarray:
        """Hand the gains of the columns of `for_trees` back to the plain columns."""
        own, pairs, axes = np.split(gains, np.cumsum([len(self.tree_columns), len(self.tree_pairs)]))
        credit = np.bincount(self.axis_columns, self.components[:, : len(axes)] ** 2 @ axes, int(self.width))
        np.add.at(credit, self.tree_columns, own)
        np.add.at(credit, self.tree_pairs, pairs[:, None] / 2)
        return credit

    def credit_linear(self, gains: np.ndarray) -> np.ndarray:
        """The same for `for_linear`."""
        gaps = self.gaps[:_MOST_GAPS]
        sizes = np.cumsum([int(self.width), len(self.pairs), len(gaps)])
        credit, pairs, missing, levels = np.split(gains.copy(), sizes)
        np.add.at(credit, self.pairs, pairs[:, None] / 2)
        np.add.at(credit, gaps, missing)
        np.add.at(credit, self.indicators, levels)
        return credit

    def credit_distances(self, gains: np.ndarray) -> np.ndarray:
        """The same for `for_distances`."""
        own = self.components**2 @ gains if self.components.size else gains
        return np.bincount(self.axis_columns, own, int(self.width))


def fit_views(plain: Plain, labels: np.ndarray, indicators: np.ndarray) -> Views:
    width = plain.values.shape[1]
    tamed = _tamed(plain.values)
    ranked = np.argsort(-relevance(tamed, labels), kind="stable") if width > _MOST_TREE_COLUMNS else np.arange(width)
    every = slice(None, None, -(-len(labels) // _MOST_SCREENED_ROWS))
    paired = ranked[:_MOST_PAIRED_COLUMNS]
    pairs = paired[_telling_pairs(tamed[every][:, paired], labels[every])]
    # Among a few columns, trees come upon a pair by themselves.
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
        _principal_axes(tamed[every].take(axis_columns, axis=1)) if wide else np.empty((width, 0), np.float32),
    )


@jit
def multiply(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A float32 matrix product. Unlike in BLAS, a row's rounding cannot depend on the rows around it."""
    product = np.zeros((rows.shape[0], matrix.shape[1]), np.float32)
    for row in range(rows.shape[0]):
        for inner in range(matrix.shape[0]):
            value = rows[row, inner]
            for column in range(matrix.shape[1]):
                product[row, column] += value * matrix[inner, column]
    return product


def _tamed(values: np.ndarray) -> np.ndarray:
    """Nearly unchanged within ±2, logarithmic beyond, and never outside ±9. Missing values become 0."""
    tamed = np.multiply(values, np.float32(1 / 3), order="C")
    np.arcsinh(tamed.clip(-10, 10, out=tamed), out=tamed)
    tamed[np.isnan(tamed)] = 0
    tamed *= 3
    return tamed


def _products(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return _tamed(values[:, pairs[:, 0]]) * _tamed(values[:, pairs[:, 1]]) / 2


def relevance(tamed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How much of each column's variance, or of its magnitude's, lies between the classes."""
    counts = np.bincount(labels)
    members = sparse.csr_array((counts[labels].astype(np.float32) ** -0.5, (labels, np.arange(len(labels)))))
    relevance = np.zeros(tamed.shape[1])
    for start in range(0, tamed.shape[1], 128):
        own = slice(start, start + 128)
        for values in (tamed[:, own], np.abs(tamed[:, own])):
            centred = values - values.mean(axis=0)
            between = ((members @ centred) ** 2).sum(axis=0) / ((centred**2).sum(axis=0) + 1e-6)
            relevance[own] = np.maximum(relevance[own], between)
    return relevance


def _telling_pairs(tamed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Pairs whose product goes with a class beyond luck. No greedy split sees a pair of which neither tells alone."""
    bounded = tamed.clip(-1.5, 1.5)
    bounded -= bounded.mean(axis=0)
    strength = np.zeros((tamed.shape[1],) * 2, np.float32)
    for code in class_codes(labels, 4).T.astype(np.float32):
        weighted = bounded * code[:, None]
        strength = np.maximum(strength, (weighted.T @ bounded) ** 2 / ((weighted**2).T @ bounded**2 + 1e-6))
    first, second = np.nonzero(np.triu(strength) > 2 * np.log(strength.size) + 4)
    best = np.argsort(-strength[first, second], kind="stable")[:_MOST_PAIRS]
    return np.column_stack([first, second])[best]


def _principal_axes(tamed: np.ndarray) -> np.ndarray:
    centred = tamed - tamed.mean(axis=0)
    axes = np.random.default_rng(0).standard_normal((tamed.shape[1], _MOST_COMPONENTS), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    scores = centred @ axes
    return np.ascontiguousarray(axes @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1])

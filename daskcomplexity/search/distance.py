"""The distance between two rows, by which `nearest` and `lookalikes` go.

Both metrics come from a squared Euclidean distance, called a gap here. Nominal columns count as if they were one-hot.
For cosine, vectors are first scaled to length 1, and the distance is half the gap: unlike 1 − cos, that is exactly 0
for a copy.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..spaces.moments import Moments
from ..spaces.robust import PLAIN, RobustScales
from ..storage.store import Store
from ..storage.table import Rows, Table

# Gaps are rounded to 36 bits, so that rows at one distance tie however their sums were rounded.
DROPPED_BITS = 16
# Rounding leaves less than this between two rows of one direction.
SAME_DIRECTION = 1e-28
# A value lies at most this many ranges beyond its column's usual values. Its row is then still an outlier, and float32
# can still rank that row's neighbours.
_FARTHEST_RANGES = 10
_GROUP = "spaces/nearest"


class Points(NamedTuple):
    """Rows that are ready to be compared: `Rows` without missing numbers, and the factor `shrink` (rows,).

    It multiplies all of a row's coordinates, and is 1 for Euclidean distance. For the cosine of whole rows it is
    1 / length, and 0 for a row of zeros, which is taken to lie at a right angle to every other row.
    """

    row: np.ndarray
    numeric: np.ndarray
    nominal: np.ndarray
    vectors: np.ndarray
    label: np.ndarray
    shrink: np.ndarray

    def take(self, which: Any) -> "Points":
        return Points(*(values[which] for values in self))


class Weighing(NamedTuple):
    """Cosine for a table that has a vector column and more. Each part is scaled alone, so that none drowns another.

    The gap is the mean of the vector columns' gaps, plus `column_weight` times the mean of the other columns' gaps.
    Those are as for Euclidean distance, and are about 2 between unrelated rows, as that of a right angle is.
    """

    vector_widths: list[int]
    column_weight: float


class Distance(NamedTuple):
    """`mean` and `spread` are those of the numeric columns and then of the vectors' coordinates."""

    metric: str
    mean: np.ndarray
    spread: np.ndarray
    robust: RobustScales = PLAIN
    weighing: Weighing | None = None

    @classmethod
    def fit(cls, table: Table, metric: str, moments: Moments, rows: int, robust: RobustScales = PLAIN) -> "Distance":
        if metric == "auto":
            metric = "cosine" if table.vectors else "euclidean"
        if metric == "cosine" and not table.vectors:
            robust = PLAIN  # The row is one vector, whose values are not scaled at all.
        moments = robust.usual_moments(moments)
        # Missing values become the mean, and so add nothing to the sum of squares.
        return cls(metric, moments.mean, moments.spread * np.sqrt(moments.present / rows), robust)

    def save(self, store: Store) -> None:
        arrays = {"mean": self.mean, "spread": self.spread}
        if len(self.robust.position):
            arrays["robust"] = self.robust.to_matrix()
        weighing = self.weighing._asdict() if self.weighing else None
        store.put_group(_GROUP, {"metric": self.metric, "arrays": list(arrays), "weighing": weighing}, arrays)

    @classmethod
    def load(cls, store: Store) -> "Distance":
        attributes = store.attributes(_GROUP)
        mean, spread = store.read(f"{_GROUP}/mean"), store.read(f"{_GROUP}/spread")
        distance = cls(attributes["metric"], mean, spread)
        if "robust" in attributes.get("arrays", ()):
            distance = distance._replace(robust=RobustScales.from_matrix(store.read(f"{_GROUP}/robust")))
        if attributes.get("weighing"):
            distance = distance._replace(weighing=Weighing(**attributes["weighing"]))
        return distance

    @staticmethod
    def is_in(store: Store) -> bool:
        return store.files.exists(f"{_GROUP}/zarr.json")

    @property
    def cosine(self) -> bool:
        return self.metric == "cosine"

    @property
    def _of_whole_rows(self) -> bool:
        """Whether this is the cosine of all of a row's values as they were given."""
        return self.cosine and self.weighing is None

    def weights(self, columns: int) -> np.ndarray:
        """(numeric columns,) what multiplies a difference between two `Points`. It is 0 for a constant column."""
        if self._of_whole_rows or not columns:
            return np.ones(columns)
        fraction = np.frexp(self.spread[:columns])[0]
        return (fraction > 0) / np.maximum(fraction, 0.5)

    def points(self, rows: Rows) -> Points:
        columns, shrink = rows.numeric.shape[1], np.ones(len(rows.row))
        numeric = _filled(self.robust.clipped(rows.numeric, _FARTHEST_RANGES), self.mean[:columns])
        vectors = _filled(rows.vectors, self.mean[columns:])
        if self._of_whole_rows:
            length = np.sqrt(_squared_lengths(numeric) + _squared_lengths(vectors) + rows.nominal.shape[1])
            shrink = np.divide(1, length, out=np.zeros_like(shrink), where=length > 0)
        else:
            # Scaling by a power of two rounds nothing, so equal differences stay equal. `weights` does the rest.
            numeric = np.ldexp(numeric, -np.frexp(self.spread[:columns])[1])
        if self.weighing is not None:
            # Only `shrink` can weigh a nominal column. It shrinks the vectors too, so they are stretched to match.
            widths, column_weight = self.weighing
            factor = np.sqrt(column_weight / max(columns + rows.nominal.shape[1], 1))
            vectors = _of_length(1 / (factor * np.sqrt(len(widths))), vectors, widths, self.mean[columns:])
            shrink *= factor
        return Points(rows.row, numeric, rows.nominal, vectors, rows.label, shrink)

    def gaps(self, first: Points, second: Points) -> np.ndarray:
        """(first rows, second rows), from the differences themselves."""
        gaps = np.zeros((len(first.row), len(second.row)))
        left, right = first.shrink[:, None], second.shrink[:, None]
        if columns := first.numeric.shape[1]:
            gaps += cdist(first.numeric * left, second.numeric * right, "sqeuclidean", w=self.weights(columns) ** 2)
        if first.vectors.shape[1]:
            gaps += cdist(first.vectors * left, second.vectors * right, "sqeuclidean")
        if columns := first.nominal.shape[1]:
            unequal = np.rint(columns * cdist(first.nominal, second.nominal, "hamming"))
            gaps += columns * (left - right.T) ** 2 + 2 * left * right.T * unequal
        if self.cosine:
            gaps += (left == 0) != (right.T == 0)
            gaps[gaps < SAME_DIRECTION] = 0
        return ((gaps.view(np.int64) + (1 << DROPPED_BITS - 1)) >> DROPPED_BITS << DROPPED_BITS).view(np.float64)

    def of_gaps(self, gaps: np.ndarray) -> np.ndarray:
        return gaps / 2 if self.cosine else np.sqrt(gaps)

    def typical_gap(self, table: Table) -> float:
        """About the gap between two rows taken at random. For cosine it is that of a right angle."""
        numeric, vectors = np.split(self.spread, [len(table.numeric)])
        return 2.0 if self.cosine else float(2 * (np.count_nonzero(numeric) + vectors @ vectors) + len(table.nominal))


def _filled(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return np.where(missing, mean.astype(values.dtype), values) if missing.any() else values


def _squared_lengths(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values, dtype=np.float64)


def _of_length(length: float, vectors: np.ndarray, widths: list[int], mean: np.ndarray) -> np.ndarray:
    """Each vector column at that length. A vector of zeros has no direction, so it is taken as missing."""
    scaled, start = np.empty_like(vectors), 0
    for width in widths:
        span, start = slice(start, start + width), start + width
        column = vectors[:, span]
        if (is_zero := ~column.any(axis=1, keepdims=True)).any():
            column = np.where(is_zero, mean[span] if mean[span].any() else 1.0, column)
        scaled[:, span] = column * (length / np.sqrt(_squared_lengths(column)))[:, None]
    return scaled

"""The distance between two rows, by which `nearest` and `lookalikes` go.

Both metrics are a squared Euclidean distance, called a gap here. Nominal columns count as if they were one-hot. For
cosine, rows are first shrunk to length 1, and the distance is half the gap: unlike 1 − cos, that is 0 for a copy.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ..errors import Notice, quoted
from ..spaces.moments import Moments
from ..storage.store import Store
from ..storage.table import Rows, Table

# Gaps are rounded to 36 bits, so that rows at one distance tie however their sums were rounded.
DROPPED_BITS = 16
# Rounding leaves less than this between two rows of one direction.
SAME_DIRECTION = 1e-28
_GROUP = "spaces/nearest"


class Points(NamedTuple):
    """Rows that are ready to be compared: `Rows` without missing numbers, and the factor `shrink` (rows,).

    It is 1 for Euclidean distance. For cosine it is 1 / length, and 0 for a row of zeros, which is taken to lie at a
    right angle to every other row.
    """

    row: np.ndarray
    numeric: np.ndarray
    nominal: np.ndarray
    vectors: np.ndarray
    label: np.ndarray
    shrink: np.ndarray

    def take(self, which: Any) -> "Points":
        return Points(*(values[which] for values in self))


class Distance(NamedTuple):
    """`mean` and `spread` are those of the numeric columns and then of the vectors' coordinates."""

    metric: str
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, table: Table, metric: str, moments: Moments, rows: int) -> "Distance":
        if metric == "auto":
            metric = "cosine" if table.vectors else "euclidean"
        # Missing values become the mean, and so add nothing to the sum of squares.
        return cls(metric, moments.mean, moments.spread * np.sqrt(moments.present / rows))

    def save(self, store: Store) -> None:
        store.put_group(_GROUP, {"metric": self.metric}, {"mean": self.mean, "spread": self.spread})

    @classmethod
    def load(cls, store: Store) -> "Distance":
        return cls(store.attributes(_GROUP)["metric"], store.read(f"{_GROUP}/mean"), store.read(f"{_GROUP}/spread"))

    @staticmethod
    def is_in(store: Store) -> bool:
        return store.files.exists(f"{_GROUP}/zarr.json")

    @property
    def cosine(self) -> bool:
        return self.metric == "cosine"

    def weights(self, columns: int) -> np.ndarray:
        """(numeric columns,) what multiplies a difference between two `Points`. A constant column has none."""
        if self.cosine or not columns:
            return np.ones(columns)
        fraction = np.frexp(self.spread[:columns])[0]
        return (fraction > 0) / np.maximum(fraction, 0.5)

    def points(self, rows: Rows) -> Points:
        columns, shrink = rows.numeric.shape[1], np.ones(len(rows.row))
        numeric, vectors = _filled(rows.numeric, self.mean[:columns]), _filled(rows.vectors, self.mean[columns:])
        if self.cosine:
            squares = sum(np.einsum("ij,ij->i", values, values, dtype=np.float64) for values in (numeric, vectors))
            length = np.sqrt(squares + rows.nominal.shape[1])
            shrink = np.divide(1, length, out=np.zeros_like(shrink), where=length > 0)
        else:
            # Scaling by a power of two rounds nothing, so equal differences stay equal. `weights` does the rest.
            numeric = np.ldexp(numeric, -np.frexp(self.spread[:columns])[1])
        return Points(rows.row, numeric, rows.nominal, vectors, rows.label, shrink)

    def gaps(self, first: Points, second: Points) -> np.ndarray:
        """(first rows, second rows), from the differences themselves."""
        gaps = np.zeros((len(first.row), len(second.row)))
        own, other = first.shrink[:, None], second.shrink[:, None]
        if columns := first.numeric.shape[1]:
            gaps += cdist(first.numeric * own, second.numeric * other, "sqeuclidean", w=self.weights(columns) ** 2)
        if first.vectors.shape[1]:
            gaps += cdist(first.vectors * own, second.vectors * other, "sqeuclidean")
        if columns := first.nominal.shape[1]:
            unequal = np.rint(columns * cdist(first.nominal, second.nominal, "hamming"))
            gaps += columns * (own - other.T) ** 2 + 2 * own * other.T * unequal
        if self.cosine:
            gaps += (own == 0) != (other.T == 0)
            gaps[gaps < SAME_DIRECTION] = 0
        return ((gaps.view(np.int64) + (1 << DROPPED_BITS - 1)) >> DROPPED_BITS << DROPPED_BITS).view(np.float64)

    def of_gaps(self, gaps: np.ndarray) -> np.ndarray:
        return gaps / 2 if self.cosine else np.sqrt(gaps)

    def typical_gap(self, table: Table) -> float:
        """About the gap between two rows taken at random. For cosine it is that of a right angle."""
        numeric, vectors = np.split(self.spread, [len(table.numeric)])
        return 2.0 if self.cosine else float(2 * (np.count_nonzero(numeric) + vectors @ vectors) + len(table.nominal))

    def notices(self, table: Table) -> list[Notice]:
        """Cosine takes values as given, so a column of large numbers can drown a vector column."""
        squares, columns = self.mean**2 + self.spread**2, len(table.numeric)
        if not self.cosine or not table.vectors or squares[:columns].sum() <= 4 * squares[columns:].sum():
            return []
        loud = [own["name"] for own, square in zip(table.numeric, squares) if square >= squares[:columns].mean()]
        text = (
            f"Column {quoted(loud)} holds far larger numbers than the vectors, so cosine distance is nearly blind to "
            "the vectors. Scale it down, leave it out with --drop, or use --metric euclidean, which standardises it."
        )
        return [Notice("drowned_vectors", text)]


def _filled(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return np.where(missing, mean.astype(values.dtype), values) if missing.any() else values

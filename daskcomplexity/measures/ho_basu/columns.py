"""A table's columns as these measures see them: no constant ones, no missing values, and levels one-hot."""

from typing import NamedTuple

import numpy as np

from ... import limits
from ...engine.run import Run
from ...engine.step import Task
from ...spaces.moments import Moments
from ...spaces.survey import load_survey
from ...storage.store import Store
from ...storage.table import Rows, load_table
from ...storage.target import load_target

COLUMNS_STEP = "ho_basu.columns"
_ONE_HOT_COLUMNS = 512
_FEWEST_LEVELS = 64


def _most_levels(nominal_columns: int) -> int:
    """How many of a column's levels get a one-hot column of their own. The rarer ones share another."""
    columns = max(nominal_columns, 1)
    return min(max(_FEWEST_LEVELS, _ONE_HOT_COLUMNS // columns), max(1, limits.ENCODED_COLUMNS // columns - 1))


class VaryingColumns(NamedTuple):
    """The columns that vary among the labelled rows. "Encoded" ones are the numeric columns, then the one-hot ones."""

    numeric: np.ndarray
    """Positions in `Rows.numbers`, where each coordinate of a vector counts as a column."""
    nominal: np.ndarray
    """Positions in `Rows.nominal`."""
    starts: np.ndarray
    slots: np.ndarray
    """Code c of the k-th nominal column sets the encoded column slots[starts[k] + c]."""
    mean: np.ndarray
    extent: np.ndarray
    """Each encoded column's mean, and the length of its range."""
    variance: np.ndarray
    """Each encoded column's variance, in units of its range."""

    @property
    def width(self) -> int:
        return len(self.mean)

    @property
    def relative_extent(self) -> np.ndarray:
        """Takes scaled values back to the columns' own units, but for one factor that keeps their squares finite."""
        return self.extent / self.extent.max()

    def encoded(self, rows: Rows) -> np.ndarray:
        """(rows, width) float64, in the columns' own units."""
        values = np.zeros((len(rows.row), self.width))
        values[:, : len(self.numeric)] = self._filled(rows)
        np.put_along_axis(values, self.slots[rows.nominal[:, self.nominal] + self.starts], 1, axis=1)
        return values

    def scaled(self, encoded: np.ndarray) -> np.ndarray:
        """Centred and in units of the range, where neither a large offset nor a large scale costs precision."""
        scaled = encoded - self.mean
        scaled /= self.extent
        return scaled

    def coordinates(self, rows: Rows) -> np.ndarray:
        """(numeric + nominal columns, rows) float64, for Gower's distance: scaled numbers, then the levels' codes."""
        count = len(self.numeric)
        coordinates = np.empty((count + len(self.nominal), len(rows.row)))
        coordinates[:count], coordinates[count:] = self._filled(rows).T, rows.nominal[:, self.nominal].T
        coordinates[:count] -= self.mean[:count, None]
        coordinates[:count] /= self.extent[:count, None]
        return coordinates

    def _filled(self, rows: Rows) -> np.ndarray:
        numbers = rows.numbers.take(self.numeric, axis=1).astype(np.float64, copy=False)
        np.copyto(numbers, self.mean[: len(self.numeric)], where=np.isnan(numbers))
        return numbers


class EncodedWidth(NamedTuple):
    """The number of encoded columns, and the nominal columns whose rarest levels share one."""

    width: int
    pooled: list[str]


def define_columns(task: Task, run: Run) -> EncodedWidth:
    table, survey = load_table(run.store), load_survey(run)
    columns = _columns_of(survey.moments, survey.level_rows, load_target(run.store).labelled)
    task.store.work.write_arrays(task.name, columns._asdict())
    most = _most_levels(len(columns.nominal))
    pooled = [
        column["name"] for column, rows in zip(table.nominal, survey.level_rows) if np.count_nonzero(rows) > most + 1
    ]
    return EncodedWidth(columns.width, pooled)


def load_columns(store: Store) -> VaryingColumns:
    return VaryingColumns(**store.work.read_arrays(f"{COLUMNS_STEP}/0"))


def _columns_of(moments: Moments, level_rows: list[np.ndarray], rows: int) -> VaryingColumns:
    """`moments` are those of `Rows.numbers`, and `level_rows` counts each code of each nominal column."""
    numeric = np.flatnonzero(moments.high > moments.low)
    nominal = np.array([k for k, counts in enumerate(level_rows) if np.count_nonzero(counts) > 1], np.int64)
    most, width = _most_levels(len(nominal)), len(numeric)
    slots, shares = [np.empty(0, np.int64)], [np.empty(0)]
    for counts in (level_rows[column] for column in nominal):
        frequent = np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
        slot = np.full(len(counts), len(frequent))
        slot[frequent] = np.arange(len(frequent))
        slots.append(width + slot)
        shares.append(np.trim_zeros(np.bincount(slot, counts), "b") / rows)
        width += len(shares[-1])
    share, extent = np.concatenate(shares), (moments.high - moments.low)[numeric]
    # A missing value becomes the mean, and so adds nothing to the sum of squares.
    variance = (moments.spread[numeric] / extent) ** 2 * moments.present[numeric] / rows
    return VaryingColumns(
        numeric,
        nominal,
        starts=np.cumsum([len(slot) for slot in slots])[:-1],
        slots=np.concatenate(slots),
        mean=np.concatenate([moments.mean[numeric], share]),
        extent=np.concatenate([extent, np.ones(len(share))]),
        variance=np.concatenate([variance, share * (1 - share)]),
    )

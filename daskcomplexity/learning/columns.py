"""Stored rows as plain numbers: scaled values, the parts of dates, and the target encodings of nominal levels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..storage.layout import slabs
from ..storage.missing import word_codes
from ..storage.table import Rows, Table
from .far_groups import FarGroups, find_far_groups
from .levels import CountedLevels, LevelEncoding, fit_levels
from .nonzeros import take_rows

DATE_PARTS = ("hour", "weekday", "month")
LARGEST = 1e30
_MOST_SCALING_ROWS = 4096


class Plain(NamedTuple):
    values: np.ndarray
    """(rows, plain columns) float32, about 0 ± 1, and NaN where missing. `sources` lists the columns."""
    indicators: np.ndarray
    """(rows, nominal columns): the one-hot column that each level sets, or −1."""
    nonzeros: sparse.csr_array | None = None
    """The table's sparse columns as `read_nonzeros` gives them, for the learners that use those."""

    def take(self, rows: np.ndarray) -> "Plain":
        return Plain(self.values[rows], self.indicators[rows], take_rows(self.nonzeros, rows))


class Columns(NamedTuple):
    """How one fold turns stored rows into `Plain` ones."""

    dates: np.ndarray
    worded: np.ndarray
    """The numeric columns in which words stand for missing numbers. Each also gives a nominal column, of its words."""
    far_groups: FarGroups
    levels: LevelEncoding
    centre: np.ndarray
    scale: np.ndarray

    @property
    def nominal_columns(self) -> np.ndarray:
        """The first plain column of each nominal column."""
        count, codes = (self.levels.keys >> 32).max(initial=-1) + 1, self.levels.means.shape[1]
        return len(self.centre) - codes * (count - np.arange(count))

    @property
    def indicator_columns(self) -> np.ndarray:
        """For each one-hot column, the first plain column of its nominal column."""
        return self.nominal_columns[self.levels.keys[self.levels.indicators[:-1] >= 0] >> 32]

    def plain(self, rows: Rows, counted: CountedLevels | None = None, folds: np.ndarray | None = None) -> Plain:
        """Training rows give `counted` and their `folds`, so that their own labels stay out of their encodings."""
        found = self.levels.find(nominal_codes(rows, self.worded))
        encoded = self.levels.means[found]
        if counted is not None and folds is not None:
            counted.overwrite(encoded, rows.nominal, folds)
        blocks = _blocks(rows, self.dates, self.far_groups, encoded)
        return Plain(self.scaled(blocks), self.levels.indicators[found])

    def scaled(self, blocks: list[np.ndarray]) -> np.ndarray:
        values = np.empty((len(blocks[0]), len(self.centre)), np.float32)
        with np.errstate(over="ignore"):
            for part in slabs(*values.shape):
                raw = np.hstack([block[part] for block in blocks])
                values[part] = np.clip((raw - self.centre) / self.scale, -LARGEST, LARGEST)
        return values


def fit_columns(
    table: Table, rows: Rows, parts: np.ndarray, counted: CountedLevels | None = None, folds: np.ndarray | None = None
) -> tuple[Columns, Plain]:
    """Also returns the training rows, whose target encodings leave out the labels of their own part or fold."""
    dates = np.flatnonzero([column["kind"] == "date" for column in table.numeric])
    worded, far_groups = np.array(table.worded, np.int64), find_far_groups(rows.numeric)
    nominal = nominal_codes(rows, worded)
    levels, encoded = fit_levels(nominal, rows.label, parts, counted)
    if counted is not None and folds is not None:
        counted.overwrite(encoded, rows.nominal, folds)
    blocks = _blocks(rows, dates, far_groups, encoded)
    centre, scale = map(np.concatenate, zip(*map(_centre_and_scale, blocks)))
    first = len(table.numeric) + len(DATE_PARTS) * len(dates)
    for span in table.vector_spans:
        # One scale for all of a vector's coordinates keeps its geometry.
        vector_scale = scale[first:][span]
        vector_scale[:] = np.sqrt(np.mean(vector_scale**2))
    columns = Columns(dates, worded, far_groups, levels, centre, np.where(scale > 0, scale, 1))
    return columns, Plain(columns.scaled(blocks), levels.indicators[levels.find(nominal)])


def sources(table: Table, columns: Columns) -> list[tuple[str, str]]:
    """The table's column behind each plain column, and the part of a date that it is, or ""."""
    nominal = [*table.nominal, *(table.numeric[position] for position in columns.worded)]
    return [
        *((column["name"], "") for column in table.numeric),
        *((table.numeric[date]["name"], part) for part in DATE_PARTS for date in columns.dates),
        *((column["name"], "") for column in table.vectors for _ in range(column["width"])),
        *((table.numeric[position]["name"], "") for position in columns.far_groups.columns),
        *((column["name"], "") for column in nominal for _ in range(columns.levels.means.shape[1])),
    ]


def nominal_codes(rows: Rows, worded: np.ndarray) -> np.ndarray:
    """(rows, nominal columns + worded columns) int32."""
    return np.hstack([rows.nominal, word_codes(rows.numeric[:, worded])])


def date_parts(seconds: np.ndarray) -> list[np.ndarray]:
    """The DATE_PARTS of seconds since 1970, in UTC."""
    days = np.floor(seconds / 86_400)
    months = np.nan_to_num(days).clip(-1e9, 1e9).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    return [seconds % 86_400 / 3600, (days + 3) % 7, np.where(np.isnan(days), np.nan, months)]


def _blocks(rows: Rows, dates: np.ndarray, far_groups: FarGroups, encoded: np.ndarray) -> list[np.ndarray]:
    levels = encoded.reshape(len(encoded), encoded.shape[1] * encoded.shape[2])
    return [rows.numeric, *date_parts(rows.numeric[:, dates]), rows.vectors, far_groups.offsets(rows.numeric), levels]


@np.errstate(over="ignore")
def _centre_and_scale(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and a standard deviation that wild values cannot inflate. It is 0 for a constant."""
    centre, scale = np.zeros(block.shape[1]), np.zeros(block.shape[1])
    for part in slabs(block.shape[1], _MOST_SCALING_ROWS):
        values = block[:: -(-len(block) // _MOST_SCALING_ROWS), part].T.astype(np.float64)
        centre[part] = _medians(values)
        deviations = np.abs(values - centre[part, None])
        typical = _medians(np.where(deviations > 0, deviations, np.nan))
        ratios = np.minimum(np.nan_to_num(deviations) / np.where(typical > 0, typical, 1)[:, None], 6)
        spread = np.sqrt((ratios**2).sum(axis=1) / np.maximum((deviations >= 0).sum(axis=1), 1))
        scale[part] = typical * np.maximum(spread, 0.25)
    return centre, scale


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each row's values that are not NaN, or 0 where there are none."""
    middle = (~np.isnan(values)).sum(axis=1) // 2
    return np.nan_to_num(np.sort(values, axis=1)[np.arange(len(values)), middle])

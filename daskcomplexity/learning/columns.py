"""Stored rows as plain numbers: scaled values, the parts of dates, and what each nominal level says of the label."""

from typing import NamedTuple

import numpy as np

from ..storage.layout import slabs
from ..storage.table import Rows, Table
from .folds import PARTS

DATE_PARTS = ("hour", "weekday", "month")
LARGEST = 1e30
_FEW_LEVELS, _MOST_INDICATORS = 48, 1024
_PRIOR_ROWS = 10
_MOST_SCALING_ROWS = 4096


class Levels(NamedTuple):
    """The nominal levels that the training rows hold."""

    keys: np.ndarray
    """(levels,) sorted: the column's position × 2³² + the level's code."""
    effects: np.ndarray
    """(levels + 1, class codes): how far the level's rows lie from all rows' mean code. The last serves unseen ones."""
    slots: np.ndarray
    """(levels + 1,): the level's indicator column, or −1 in a column of many levels."""

    def find(self, nominal: np.ndarray) -> np.ndarray:
        """(rows, nominal columns) positions in `effects` and `slots`."""
        wanted = _level_keys(nominal)
        found = np.searchsorted(self.keys, wanted)
        return np.where(np.append(self.keys, -1)[found] == wanted, found, len(self.keys))


class Plain(NamedTuple):
    values: np.ndarray
    """(rows, plain columns) float32, about 0 ± 1, NaN where missing: numbers, date parts, vectors, levels' effects."""
    slots: np.ndarray
    """(rows, nominal columns): the indicator that each level sets, or −1."""

    def take(self, rows: np.ndarray) -> "Plain":
        return Plain(self.values[rows], self.slots[rows])


class Columns(NamedTuple):
    """One fold's way from stored rows to `Plain`."""

    dates: np.ndarray
    levels: Levels
    centre: np.ndarray
    scale: np.ndarray

    @property
    def indicator_columns(self) -> np.ndarray:
        """For each indicator, the first plain column of its nominal column."""
        nominal, codes = self.levels.keys >> 32, self.levels.effects.shape[1]
        first = len(self.centre) - codes * (nominal.max(initial=-1) + 1)
        return first + codes * nominal[self.levels.slots[:-1] >= 0]

    def plain(self, rows: Rows) -> Plain:
        found = self.levels.find(rows.nominal)
        return Plain(self.scaled(_blocks(rows, self.dates, self.levels.effects[found])), self.levels.slots[found])

    def scaled(self, blocks: list[np.ndarray]) -> np.ndarray:
        values = np.empty((len(blocks[0]), len(self.centre)), np.float32)
        with np.errstate(over="ignore"):
            for part in slabs(*values.shape):
                raw = np.hstack([block[part] for block in blocks])
                values[part] = np.clip((raw - self.centre) / self.scale, -LARGEST, LARGEST)
        return values


def fit_columns(table: Table, rows: Rows, parts: np.ndarray) -> tuple[Columns, Plain]:
    """Also returns the training rows, in which no row's own label shows through a level of a many-levelled column."""
    dates = np.flatnonzero([column["kind"] == "date" for column in table.numeric])
    levels, effects = _fit_levels(rows, parts)
    blocks = _blocks(rows, dates, effects)
    centre, scale = map(np.concatenate, zip(*map(_centre_and_scale, blocks)))
    first = len(table.numeric) + len(DATE_PARTS) * len(dates)
    for span in table.vector_spans:
        # One scale for all of a vector's coordinates keeps its geometry.
        own = scale[first:][span]
        own[:] = np.sqrt(np.mean(own**2))
    columns = Columns(dates, levels, centre, np.where(scale > 0, scale, 1))
    return columns, Plain(columns.scaled(blocks), levels.slots[levels.find(rows.nominal)])


def sources(table: Table, columns: Columns) -> list[tuple[str, str]]:
    """The table's column behind each plain column, and the part of a date that it is, or ""."""
    return [
        *((column["name"], "") for column in table.numeric),
        *((table.numeric[date]["name"], part) for part in DATE_PARTS for date in columns.dates),
        *((column["name"], "") for column in table.vectors for _ in range(column["width"])),
        *((column["name"], "") for column in table.nominal for _ in range(columns.levels.effects.shape[1])),
    ]


def class_codes(labels: np.ndarray, most: int) -> np.ndarray:
    """(rows, at most `most`), centred: an indicator for each of a few classes, or a random point for each of many."""
    classes = labels.max() + 1
    if classes <= max(most, 2):
        codes = np.eye(classes)[labels, int(classes == 2) :]
    else:
        codes = np.random.default_rng(0).standard_normal((classes, most))[labels]
    return codes - codes.mean(axis=0)


def _level_keys(nominal: np.ndarray) -> np.ndarray:
    return nominal + (np.arange(nominal.shape[1], dtype=np.int64) << 32)


def _blocks(rows: Rows, dates: np.ndarray, effects: np.ndarray) -> list[np.ndarray]:
    seconds = rows.numeric[:, dates]
    days = np.floor(seconds / 86_400)
    months = np.nan_to_num(days).clip(-1e9, 1e9).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    parts = [seconds % 86_400 / 3600, (days + 3) % 7, np.where(np.isnan(days), np.nan, months)]
    return [rows.numeric, *parts, rows.vectors, effects.reshape(len(effects), effects.shape[1] * effects.shape[2])]


def _fit_levels(rows: Rows, parts: np.ndarray) -> tuple[Levels, np.ndarray]:
    """The levels, and the training rows' effects as (rows, nominal columns, class codes)."""
    width = rows.nominal.shape[1]
    codes = class_codes(rows.label, int(np.clip(64 // max(width, 1), 1, 6)))
    effects = np.empty((len(codes), width, codes.shape[1]), np.float32)
    keys, level_effects, slots, indicators = [np.empty(0, np.int64)], [], [], 0
    for column, column_keys in enumerate(_level_keys(rows.nominal).T):
        seen, level = np.unique(column_keys, return_inverse=True)
        cell, cells = level * PARTS + parts, len(seen) * PARTS
        counts = np.bincount(cell, minlength=cells).reshape(-1, PARTS, 1)
        sums = np.column_stack([np.bincount(cell, code, cells) for code in codes.T]).reshape(len(seen), PARTS, -1)
        whole = sums.sum(axis=1) / (counts.sum(axis=1) + _PRIOR_ROWS)
        if len(seen) <= min(_FEW_LEVELS, _MOST_INDICATORS - indicators, len(codes) / 2):
            # Levels with equal effects stay apart, as they may still matter together with another column.
            whole += 1e-3 * np.arange(len(seen))[:, None] / len(seen)
            effects[:, column] = whole[level]
            slots.append(indicators + np.arange(len(seen)))
            indicators += len(seen)
        else:
            others = sums.sum(axis=1, keepdims=True) - sums
            effects[:, column] = (others / (counts.sum(axis=1, keepdims=True) - counts + _PRIOR_ROWS))[level, parts]
            slots.append(np.full(len(seen), -1))
        keys.append(seen)
        level_effects.append(whole)
    stacked = np.vstack([*level_effects, np.zeros((1, codes.shape[1]))]).astype(np.float32)
    return Levels(np.concatenate(keys), stacked, np.concatenate([*slots, [-1]]).astype(np.int32)), effects


@np.errstate(over="ignore")
def _centre_and_scale(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and a standard deviation that wild values cannot inflate. It is 0 for a constant."""
    centre, scale = np.zeros(block.shape[1]), np.zeros(block.shape[1])
    for part in slabs(block.shape[1], _MOST_SCALING_ROWS):
        values = block[:: -(-len(block) // _MOST_SCALING_ROWS), part].T.astype(np.float64)
        centre[part] = _medians(values)
        gaps = np.abs(values - centre[part, None])
        typical = _medians(np.where(gaps > 0, gaps, np.nan))
        ratios = np.minimum(np.nan_to_num(gaps) / np.where(typical > 0, typical, 1)[:, None], 6)
        spread = np.sqrt((ratios**2).sum(axis=1) / np.maximum((gaps >= 0).sum(axis=1), 1))
        scale[part] = typical * np.maximum(spread, 0.25)
    return centre, scale


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each row's values that are not NaN, or 0 where there are none."""
    middle = (~np.isnan(values)).sum(axis=1) // 2
    return np.nan_to_num(np.sort(values, axis=1)[np.arange(len(values)), middle])

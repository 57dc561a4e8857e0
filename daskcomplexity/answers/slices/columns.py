"""What a rule may ask of a row. Each column is cut into bins, and a condition is a flag for each bin.

The last bin always holds the missing values.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from ...ingest import dates
from ...storage.table import MISSING_LEVEL, Rows, load_levels
from ...storage.view import StoredRun

_QUANTILES = np.linspace(0, 1, 201)[1:-1]
_MOST_LEVELS = 60
_DAY = 86_400
_DATE_PARTS = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "month": [
        *("January", "February", "March", "April", "May", "June"),
        *("July", "August", "September", "October", "November", "December"),
    ],
}


@dataclass(frozen=True, eq=False)
class Column(ABC):
    name: str
    position: int
    """In `Rows.numeric` or `Rows.nominal`."""
    has_gaps: bool

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of bins."""

    @abstractmethod
    def bins(self, rows: Rows) -> np.ndarray:
        """(rows,) each row's bin."""

    @abstractmethod
    def words(self, flags: np.ndarray) -> str:
        """The condition that a row is in one of the flagged bins."""

    def _with_missing(self, flags: np.ndarray, of_present: Callable[[np.ndarray], str]) -> str:
        if not flags[:-1].any():
            return f"{self.name} is missing"
        if flags[:-1].all():
            return f"{self.name} is not missing"
        text = of_present(flags[:-1])
        return f"({text} or missing)" if flags[-1] and self.has_gaps else text


@dataclass(frozen=True, eq=False)
class Ordered(Column):
    """A number, a date or a boolean. Bin k holds the values above cuts[k − 1], up to and including cuts[k]."""

    kind: str
    cuts: np.ndarray

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def bins(self, rows: Rows) -> np.ndarray:
        values = rows.numeric[:, self.position]
        return np.where(np.isnan(values), self.size - 1, np.searchsorted(self.cuts, values))

    def words(self, flags: np.ndarray) -> str:
        return self._with_missing(flags, self._range)

    def _range(self, flags: np.ndarray) -> str:
        first, last = np.flatnonzero(flags)[[0, -1]]
        if self.kind == "boolean":
            return f"{self.name} is {'true' if first else 'false'}"
        if last == len(self.cuts):
            return f"{self.name} > {self._spelled(first - 1)}"
        return f"{self._spelled(first - 1) + ' < ' if first else ''}{self.name} <= {self._spelled(last)}"

    def _spelled(self, cut: int) -> str:
        value = float(self.cuts[cut])
        if self.kind == "date":
            return str(dates.from_seconds(np.array([value]))[0].item()).removesuffix(" 00:00:00")
        return repr(value + 0.0).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class DatePart(Column):
    """A date's hour, weekday or month. It is cyclic: its last value is next to its first."""

    part: str

    @property
    def size(self) -> int:
        return len(_DATE_PARTS[self.part]) + 1

    def bins(self, rows: Rows) -> np.ndarray:
        seconds = rows.numeric[:, self.position]
        days, within = np.divmod(np.nan_to_num(seconds), _DAY)
        if self.part == "month":
            found = days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
        else:
            found = within // 3600 % 24 if self.part == "hour" else (days + 3) % 7  # Day 0 was a Thursday.
        return np.where(np.isnan(seconds), self.size - 1, found).astype(np.int64)

    def words(self, flags: np.ndarray) -> str:
        return self._with_missing(flags, self._runs)

    def _runs(self, flags: np.ndarray) -> str:
        names, phrases = _DATE_PARTS[self.part], []
        for chosen, run in groupby(np.roll(np.arange(len(flags)), -int(flags.argmin())), flags.__getitem__):
            if chosen:
                named = [names[k] for k in run]
                phrases += [f"{named[0]} to {named[-1]}"] if named[2:] else named
        return f"{self.part} of {self.name} is {' or '.join(phrases)}"


@dataclass(frozen=True, eq=False)
class NominalColumn(Column):
    """A nominal column. Its commonest levels have a bin each, and all others share the next."""

    codes: np.ndarray
    """Sorted."""
    levels: list[str]
    has_others: bool

    @property
    def size(self) -> int:
        return len(self.codes) + 2

    def bins(self, rows: Rows) -> np.ndarray:
        codes = rows.nominal[:, self.position]
        found = np.searchsorted(self.codes, codes)
        known = np.append(self.codes, -1)[found] == codes
        return np.where(codes == MISSING_LEVEL, self.size - 1, np.where(known, found, len(self.codes)))

    def words(self, flags: np.ndarray) -> str:
        names = np.array([*self.levels, "", "(missing)"], object)
        real = np.array([*[True] * len(self.levels), False, self.has_gaps])
        inside, outside = names[flags & real], names[~flags & real]
        if flags[-2] and (self.has_others or len(inside) > max(len(outside), 3)):
            return f"{self.name} not in {{{', '.join(sorted(outside))}}}"
        return f"{self.name} in {{{', '.join(sorted(inside))}}}"


def candidate_columns(stored: StoredRun, rows: Rows, importance: Mapping[str, float], most: int) -> Iterator[Column]:
    """The `most` columns that matter most, binned by the given rows. A vector makes no readable rule."""
    target = stored.target
    table, gaps = stored.table, stored.summary["reading"]["missing"]
    names = [column["name"] for column in (*table.numeric, *table.nominal)]
    chosen = set(sorted(names, key=lambda name: -importance.get(name, 0))[:most])
    # `missing` counts labelled rows alone.
    unsure = target.labelled < table.rows
    for position, (column, values) in enumerate(zip(table.numeric, rows.numeric.T)):
        if (name := column["name"]) not in chosen:
            continue
        common = name, position, name in gaps or (unsure and bool(np.isnan(values).any()))
        if column["kind"] == "date":
            yield from (DatePart(*common, part) for part in _DATE_PARTS)
        yield Ordered(*common, column["kind"], _cuts(np.sort(values[~np.isnan(values)]), column["kind"] == "date"))
    for position, (column, levels) in enumerate(zip(table.nominal, load_levels(stored.store))):
        if (name := column["name"]) not in chosen:
            continue
        seen = pd.Series(rows.nominal[:, position]).value_counts(sort=False).sort_index()
        has_gaps = name in gaps or MISSING_LEVEL in seen.index
        codes = np.sort(seen.drop(MISSING_LEVEL, errors="ignore").nlargest(_MOST_LEVELS).index.to_numpy())
        yield NominalColumn(name, position, has_gaps, codes, list(levels[codes - 1]), len(codes) < len(levels))


def _cuts(ordered: np.ndarray, is_date: bool) -> np.ndarray:
    """Round values near the quantiles of the sorted values, so that the rule as printed is the rule as measured."""
    if not len(ordered):
        return ordered
    edges = np.unique([ordered[0], *np.quantile(ordered, _QUANTILES, method="lower"), ordered[-1]])
    low, high = edges[:-1], edges[1:]
    cuts = low.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        if is_date:
            rounded = [np.ceil(low / unit) * unit for unit in (1, 60, 3600, _DAY)]
        else:
            digits = np.floor(np.log10(high / 2 - low / 2 + 1e-300)).clip(-20, 20)
            rounded = [_rounded_up(low, digits + more) for more in (-1, 0, 1, 2)]
    for values in rounded:
        cuts = np.where((low <= values) & (values < high), values, cuts)
    return cuts


def _rounded_up(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """To a multiple of 10 to that power. Dividing by a whole power of ten gives the float nearest to the decimal."""
    up, down = 10.0 ** np.maximum(exponents, 0), 10.0 ** np.maximum(-exponents, 0)
    return np.ceil(np.round(values * down / up, 6)) * up / down

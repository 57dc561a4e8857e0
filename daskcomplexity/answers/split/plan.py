"""What a split goes by: the columns whose rows stay together, and the order in which the test rows come last."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError, suggestion
from ...ingest.dates import from_seconds
from ...learning.holdouts.findings import failed
from ...options import refuse
from ...settings import Settings
from ...storage.table import MISSING_LEVEL, Table
from ...storage.view import StoredRun
from ..families import require_families
from ..names import input_names

_MISSING_DATE = np.iinfo(np.int64).min


class SplitColumn(NamedTuple):
    """Where a column is stored. `kind` is a feature's kind or a carried column's type."""

    name: str
    array: str
    kind: str
    position: int | None = None

    def read(self, stored: StoredRun, span: slice) -> tuple[np.ndarray, np.ndarray]:
        """The values, and whether each is present."""
        values = stored.read(self.array, span)
        if self.position is not None:
            values = values[:, self.position]
        if values.dtype.kind == "f":
            return values + 0.0, ~np.isnan(values)
        if self.kind == "text":
            return values.astype(object), values != ""
        return values, values != (MISSING_LEVEL if self.kind == "nominal" else _MISSING_DATE)

    def shown(self, value: float) -> str | float:
        """A time as the user knows it."""
        if self.kind == "date":
            return str(pd.Timestamp(from_seconds(np.array([value]))[0])).removesuffix(" 00:00:00")
        if self.kind.startswith("timestamp"):
            return str(pd.Timestamp(int(value), unit=self.kind.split()[1])).removesuffix(" 00:00:00")
        return int(value) if value.is_integer() else value


FILE_ORDER = SplitColumn("", "", "row")


class Plan(NamedTuple):
    test_size: float
    seed: int
    groups: list[SplitColumn]
    time: SplitColumn | None
    reasons: list[str]
    """Sentences on the columns that the holdouts have called for."""

    def times(self, stored: StoredRun, span: slice) -> np.ndarray:
        """(rows,) float64, and NaN where a row has no time."""
        if self.time is None or self.time == FILE_ORDER:
            return np.r_[span].astype(float)
        values, present = self.time.read(stored, span)
        return np.where(present, values, np.nan)


def plan_split(stored: StoredRun, test_size: Any, time: Any, group: Any, random_state: Any) -> Plan:
    if isinstance(test_size, bool) or not isinstance(test_size, Real) or not 0 < float(test_size) < 1:
        refuse("test_size", test_size, "a share above 0 and below 1, such as 0.2")
    require_families(stored)
    seed = stored.settings.random_state if random_state is None else Settings(random_state=random_state).random_state
    table, columns, reasons = stored.table, _columns(stored.table), []
    failures = [holdout for holdout in failed(stored.summary.get("holdouts", [])) if holdout["decides"]]

    groups = [SplitColumn(table.group, "table/group", "hash")] if table.group is not None and group is not False else []
    if group is None:
        entities = (found["columns"][0] for found in failures if found["kind"] == "new")
        if group := next((name for name in entities if name != table.group), None):
            reasons.append(f'The score falls for new values of "{group}".')
    if group is not None and group is not False and group != table.group:
        groups.append(_named(table, columns, "group", group))

    order = None
    if time is None and table.time is not None:
        time = table.time
    if time is not None and time is not False:
        order = _named(table, columns, "time", time)
        if order.kind in ("nominal", "text"):
            raise InputError(f'The column "{time}" holds text, which gives no order. Give a date or a number as time.')
    elif time is None and (in_order := [found for found in failures if found["kind"] in ("later", "order")]):
        worst = min(in_order, key=lambda found: found["kind"] != "later")
        order = FILE_ORDER if worst["columns"] in ([], [table.counter]) else columns[worst["columns"][0]]
        reasons.append("The score falls on later rows." if worst["kind"] == "later" else "The rows' order matters.")
    return Plan(float(test_size), seed, groups, order, reasons)


def _columns(table: Table) -> dict[str, SplitColumn]:
    columns = [SplitColumn(table.time, "table/time", "number")] if table.time else []
    columns += [SplitColumn(column["name"], column["array"], column["type"]) for column in table.carried]
    for block, features in (("numeric", table.numeric), ("nominal", table.nominal)):
        columns += [
            SplitColumn(column["name"], f"table/{block}", column["kind"], k) for k, column in enumerate(features)
        ]
    # A time that is written as text is a number only in its own array.
    return {
        column.name: column
        for column in columns
        if column.name and not (column.name == table.time and column.kind in ("nominal", "text"))
    }


def _named(table: Table, columns: dict[str, SplitColumn], option: str, name: Any) -> SplitColumn:
    if name is True:
        refuse(option, name, "a column, False, or None to go by the run")
    stored_names = {str(shown): stored for stored, shown in input_names(table).items()}
    if (column := columns.get(stored_names.get(str(name), str(name)))) is None:
        raise InputError(f'The run holds no column "{name}" to use as {option}. {suggestion(str(name), columns)}')
    return column

"""Compare each column of two tables: whether it is there, its type, its missing values, and then its values."""

from typing import Any

import numpy as np

from ...storage.table import MISSING_LEVEL
from .census import Census
from .changes import Change, percent
from .evidence import Pair, Shares
from .levels import level_changes
from .numbers import date_change, number_change, vector_change
from .sparse_columns import sparse_change
from .texts import text_change

_OF_VALUES = {"number": number_change, "boolean": number_change, "date": date_change, "vector": vector_change}
_LARGEST = 4.0  # No two shares are this far apart.


def column_changes(pair: Pair) -> list[Change]:
    old, new = ({column["name"]: column for column in census.table.features} for census in (pair.before, pair.after))
    # A column that only one of the runs took for a key is in both tables all the same.
    carried = (*pair.before.table.carried, *pair.after.table.carried)
    keys = {column["name"] for column in carried if column["role"] == "key"}
    gone = [name for name in old if name not in new and name not in keys]
    added = [name for name in new if name not in old and name not in keys]
    changes = [Change(name, "gone", f'Column "{name}" is gone.', size=_LARGEST) for name in gone]
    changes += [Change(name, "added", f'Column "{name}" is new.', size=_LARGEST) for name in added]
    pair = pair.split(2 * len(new))
    for name in filter(old.__contains__, new):
        changes += _changes_in(pair, old[name], new[name])
    return sorted(changes, key=lambda change: -change.size)


def _changes_in(pair: Pair, old: dict[str, Any], new: dict[str, Any]) -> list[Change]:
    name, changes = new["name"], []
    (was, was_marks), (now, now_marks) = _missing(pair.before, old), _missing(pair.after, new)
    missing = Shares(was, pair.before.table.rows, now, pair.after.table.rows)
    if pair.differs(missing) and pair.holds_for_groups(was_marks, now_marks):
        where = "every row" if missing.now == 1 else f"{percent(missing.now)} of the rows"
        text = f'Column "{name}" is missing in {where} ({now:,}), against {percent(missing.was)} before.'
        figures = {"before": float(missing.was), "after": float(missing.now), "rows": now}
        changes.append(Change(name, "missing", text, figures, missing.effect))
    if 1 in (missing.was, missing.now):  # A column without values has no type to speak of.
        return changes
    if (held := _holds(old)) != (holds := _holds(new)):
        text = f'Column "{name}" held {held}, and now holds {holds}.'
        return [*changes, Change(name, "type", text, {"before": held, "after": holds}, _LARGEST)]
    if new["kind"] == "nominal":
        return changes + level_changes(pair, name)
    compare = text_change if "text" in new else sparse_change if "sparse" in new else _OF_VALUES[new["kind"]]
    return changes + list(filter(None, [compare(pair, name)]))


def _missing(census: Census, column: dict[str, Any]) -> tuple[int, np.ndarray]:
    """The rows without a value in the whole table, and a mark for each sampled row."""
    name, tally = column["name"], census.tally
    place = census.position[name]
    if column["kind"] == "nominal":
        return int(tally.level_rows[place][MISSING_LEVEL]), census.codes(name) == MISSING_LEVEL
    if column["kind"] == "vector":
        return int(tally.missing[len(census.table.numeric) + place]), np.isnan(census.vectors(name)).all(axis=1)
    return int(tally.missing[place]), np.isnan(census.numbers(name))


def _holds(column: dict[str, Any]) -> str:
    if "text" in column:
        return "text"
    if "sparse" in column:
        return "sparse vectors"
    if column["kind"] == "vector":
        return f"vectors of {column['width']:,} numbers"
    return {"nominal": "categories", "date": "dates"}.get(column["kind"], "numbers")


def steady_columns(pair: Pair, changes: list[Change]) -> list[dict[str, Any]]:
    """The columns that both tables hold alike. Dates move on, so they are not among them."""
    changed = {change.subject for change in changes}
    new = {column["name"]: column for column in pair.after.table.features if column["name"] not in changed}
    kept = (column for column in pair.before.table.features if column["name"] in new and column["kind"] != "date")
    return [column for column in kept if _holds(column) == _holds(new[column["name"]])]

"""Find the columns that only number or name the rows. They are carried to the outputs, and are no features.

In a table that is sorted by its label, such a column would separate the classes and hide that nothing else does.
"""

import re
from typing import Any

from ..engine.executor import Executor
from ..settings import Reading
from ..storage.store import Store
from .pieces import Pieces
from .profiles import DROPS_DIGITS, Profile
from .sketches import WORDS_OF_FREE_TEXT, Sketch, sketch_columns

FEWEST_ROWS = 20
"""In fewer rows, ordinary columns are distinct or evenly spaced by chance."""
_FEWEST_ROWS_FOR_RANGE = 50
# A few rows of a table may be repeated, and their keys with them.
_DISTINCT_KEYS, _DISTINCT_IN_RANGE = 0.9, 0.99
_SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|")
_NAME_OF_KEY = re.compile(
    r"(?i:index|idx|row|rownames|rowid|level_0|(.*[\W_])?(id|uid|key))|.*[a-z](Id|ID|Key)|(?i:id)[\W_].*"
)


def find_keys(
    executor: Executor,
    store: Store,
    step: str,
    pieces: Pieces,
    columns: dict[str, dict[str, Any]],
    unnamed: str | None,
    reading: Reading,
) -> dict[str, str]:
    """Those of the `columns` that are keys, each with the reason as a clause.

    `unnamed` is the name that stands in for a blank first header.
    """
    if pieces.rows < FEWEST_ROWS:
        return {}
    found, least_distinct = {}, {}
    for key, column in columns.items():
        profile, name = pieces.profiles[key], column["name"]
        if column["kind"] == "number" and profile.integers:
            if profile.integers.counts_rows:
                found[key] = "it counts the rows"
            elif name == unnamed or _SAVED_INDEX.fullmatch(name):
                found[key] = "it is a saved index"
            elif share := _share_for_integer_keys(name, profile):
                least_distinct[key] = share
        elif _may_be_text_keys(column, profile):
            least_distinct[key] = _DISTINCT_KEYS
    if least_distinct:
        as_text = [
            key for key in least_distinct if columns[key]["kind"] == "nominal" or not pieces.profiles[key].integers
        ]
        for key, sketch in sketch_columns(
            executor, store, step, pieces, list(least_distinct), as_text, reading
        ).items():
            if _are_keys(sketch, least_distinct[key], pieces.rows):
                found[key] = "it holds distinct keys"
    return {key: found[key] for key in columns if key in found}


def _share_for_integer_keys(name: str, profile: Profile) -> float | None:
    """The share of distinct values from which whole numbers are keys, or None where they may be measurements.

    Measurements over a wide range are distinct too. They do not fill their range without repeats, as keys do.
    """
    assert profile.integers is not None
    span = profile.integers.high - profile.integers.low + 1
    if span < _DISTINCT_KEYS * profile.rows:
        return None
    if _NAME_OF_KEY.fullmatch(name):
        return _DISTINCT_KEYS
    return _DISTINCT_IN_RANGE if profile.rows >= _FEWEST_ROWS_FOR_RANGE and span <= 2 * profile.rows else None


def _may_be_text_keys(column: dict[str, Any], profile: Profile) -> bool:
    """Whole numbers too long for int64 count as text."""
    if column["kind"] != "nominal":
        is_long = column["kind"] == "number" and DROPS_DIGITS in profile.traits
        return is_long and bool(_NAME_OF_KEY.fullmatch(column["name"]))
    # Dates, and measurements that stray text has made nominal, are distinct but are no keys.
    has_strays = profile.count("word") and profile.count("number") > profile.rows / 2
    are_dates = profile.count("date", "local_date", "period") > profile.rows / 2
    return profile.most_distinct > _DISTINCT_KEYS * profile.rows and not has_strays and not are_dates


def _are_keys(sketch: Sketch, least_distinct: float, table_rows: int) -> bool:
    """A missing value has no words, and counts as one value that is repeated."""
    present = sketch.words > 0
    sampled = sketch.rows[present].sum()
    if not sampled or sketch.words[present].mean() >= WORDS_OF_FREE_TEXT:
        return False
    # The number of distinct values shows one that fills many rows but is not in the sample. Its error needs a margin.
    covers_table = sketch.distinct > (least_distinct if sketch.is_complete else 0.85) * table_rows
    return bool(covers_table and present.sum() > least_distinct * sampled)

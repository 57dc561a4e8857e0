"""Find the columns that only number or name the rows. They are carried to the outputs, and are no features.

In a table that is sorted by its label, such a column would separate the classes and hide that nothing else does.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..engine.executor import Executor, groups
from ..engine.step import Task
from ..settings import Reading
from ..storage.store import Store
from . import exact, values
from .pieces import Pieces, read_as_given, read_with_text
from .profiles import DROPS_DIGITS, Profile

FEWEST_ROWS = 20
"""In fewer rows, ordinary columns are distinct or evenly spaced by chance."""
WORDS_OF_FREE_TEXT = 3
_FEWEST_ROWS_FOR_RANGE = 50
# A few rows of a table may be repeated, and their keys with them.
_DISTINCT_KEYS, _DISTINCT_IN_RANGE = 0.9, 0.99
_SKETCH_SIZE = 4096
_CHINESE_OR_JAPANESE, _THAI = re.compile("[\u3040-\u9fff]"), re.compile("[\u0e00-\u0e7f]")
_SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|")
_NAME_OF_KEY = re.compile(
    r"(?i:index|idx|row|rownames|rowid|level_0|(.*[\W_])?(id|uid|key))|.*[a-z](Id|ID|Key)|(?i:id)[\W_].*"
)

Sketch = dict[str, np.ndarray]
"""The `hash`, `rows` and `words` of the values with the smallest hashes: a sample that holds all of a value's rows."""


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
        for key, sketch in _sketch(executor, store, step, pieces, list(least_distinct), as_text, reading).items():
            if _are_keys(sketch, least_distinct[key], pieces.rows):
                found[key] = "it holds distinct keys"
    return {key: found[key] for key in columns if key in found}


def word_count(text: str) -> float:
    # Chinese, Japanese and Thai put no spaces between words, which are about two and four characters long.
    return len(text.split()) + len(_CHINESE_OR_JAPANESE.findall(text)) / 2 + len(_THAI.findall(text)) / 4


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
    present = sketch["words"] > 0
    sampled = sketch["rows"][present].sum()
    if not sampled or sketch["words"][present].mean() >= WORDS_OF_FREE_TEXT:
        return False
    # The k-th smallest of n uniform hashes lies near k / n of their range.
    # That shows a value that fills many rows but is not in the sample. Its error of 2% calls for a margin.
    is_complete = len(present) < _SKETCH_SIZE
    distinct = len(present) if is_complete else _SKETCH_SIZE * 2.0**64 / float(sketch["hash"][-1])
    covers_table = distinct > (least_distinct if is_complete else 0.85) * table_rows
    return bool(covers_table and present.sum() > least_distinct * sampled)


def _sketch(
    executor: Executor, store: Store, step: str, pieces: Pieces, keys: list[str], as_text: list[str], reading: Reading
) -> dict[str, Sketch]:
    jobs = [([pieces.names[piece] for piece in group], keys, as_text, reading) for group in groups(len(pieces.names))]
    executor.step(store, step, _sketch_pieces, jobs)
    sketches: dict[str, Sketch] = {}
    for number in range(len(jobs)):
        arrays = store.work.read_arrays(f"{step}/{number}")
        for key in keys:
            part = {field: arrays[f"{key} {field}"] for field in ("hash", "rows", "words")}
            sketches[key] = _merged(sketches[key], part) if key in sketches else part
    return sketches


def _sketch_pieces(task: Task, pieces: Sequence[str], keys: list[str], as_text: list[str], reading: Reading) -> None:
    sketches: dict[str, Sketch] = {}
    for piece in pieces:
        batch = read_with_text(task.store, piece, as_text, reading)
        given = read_as_given(task.store, piece, batch, [key for key in keys if key not in as_text])
        for key in keys:
            if key in as_text:
                cells = values.plain(batch[key]).cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False)
            else:
                cells = exact.integers(given.get(key, batch[key]), batch[key].to_numpy())
            hashes, first, rows = np.unique(pd.util.hash_array(cells), return_index=True, return_counts=True)
            words = np.array([word_count(str(cell)) for cell in cells[first[:_SKETCH_SIZE]]])
            part = {"hash": hashes[:_SKETCH_SIZE], "rows": rows[:_SKETCH_SIZE], "words": words}
            sketches[key] = _merged(sketches[key], part) if key in sketches else part
    arrays = {f"{key} {field}": array for key, sketch in sketches.items() for field, array in sketch.items()}
    task.store.work.write_arrays(task.name, arrays)


def _merged(first: Sketch, second: Sketch) -> Sketch:
    both = {field: np.concatenate([first[field], second[field]]) for field in first}
    hashes, places, inverse = np.unique(both["hash"], return_index=True, return_inverse=True)
    merged = {"hash": hashes, "rows": np.bincount(inverse, both["rows"]), "words": both["words"][places]}
    return {field: array[:_SKETCH_SIZE] for field, array in merged.items()}

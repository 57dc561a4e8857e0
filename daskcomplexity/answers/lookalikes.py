"""The exact nearest rows to a few given ones, from one pass over the stored table."""

from collections.abc import Iterable
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine.executor import Executor, groups
from ..errors import InputError
from ..search.distance import Distance, Points
from ..spaces.moments import Moments, merge, moments_of
from ..storage.table import Rows, join_rows
from ..storage.view import StoredRun
from .rows import frame_of, id_columns, require_count, with_columns

MOST_GIVEN = 1_000
_MOST_CANDIDATES = 2_000_000
_VALUES_AT_ONCE = 2**19


class _Nearest(NamedTuple):
    """(given rows, candidates) each. A gap is infinite where there is no row."""

    gap: np.ndarray
    row: np.ndarray


def lookalikes(executor: Executor, stored: StoredRun, rows: Any, k: int = 5) -> pd.DataFrame:
    """A line for each of the k nearest labelled rows to each given row, nearest first. Ties go to the earlier row.

    `query` is the given row, and `rank` counts from 1. `row`, the id, `label`, `distance`, the scores and the features
    are the lookalike's.
    """
    given, k = _row_numbers(rows, stored.table.rows), min(require_count("k", k, 1), stored.table.rows)
    stored.check_unchanged()
    distance = _distance_of(executor, stored)
    found = _Nearest(np.empty((0, k)), np.empty((0, k), np.int64))
    if len(given):
        queries = distance.points(_fetch(executor, stored, given))
        parts = groups(len(stored.table.chunks), max(2, _MOST_CANDIDATES // (k * len(given))))
        found = _best(executor.run("lookalikes", [(_search, stored, distance, queries, k, part) for part in parts]), k)
    query, rank = np.nonzero(np.isfinite(found.gap))
    frame = frame_of(executor, stored, found.row[query, rank])
    after_label = 2 + len(id_columns(stored.table))
    frame = with_columns(frame, after_label, "lookalikes", distance=distance.of_gaps(found.gap[query, rank]))
    frame = with_columns(frame, 0, "lookalikes", query=given[query], rank=rank + 1)
    frame.attrs["metric"] = distance.metric
    return frame


def _row_numbers(rows: Any, count: int) -> np.ndarray:
    if isinstance(rows, pd.DataFrame):
        if "row" not in rows:
            raise InputError('rows is a frame without a column "row". Give row numbers, or use `score` for new rows.')
        rows = rows["row"]
    rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
    listed = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, str) else [rows]
    for row in listed:
        if isinstance(row, bool) or not isinstance(row, Integral) or not 0 <= int(row) < count:
            raise InputError(f"{row!r} is not a row. Give positions in the input, from 0 to {count - 1:,}.")
    if len(listed) > MOST_GIVEN:
        raise InputError(
            f"{len(listed):,} rows were given, and lookalikes takes {MOST_GIVEN:,} at most. "
            'For every row\'s nearest rows, add "nearest" to the measures.'
        )
    return np.array(listed, np.int64)


def _candidates(stored: StoredRun, chunk: int) -> Rows:
    rows = stored.rows(chunk)
    return rows.labelled() if stored.target.labelled else rows


def _distance_of(executor: Executor, stored: StoredRun) -> Distance:
    """A store that does not hold its columns' moments takes a pass to find them."""
    if Distance.is_in(stored.store):
        return Distance.load(stored.store)
    table = stored.table
    parts = executor.run("lookalikes", [(_moments, stored, chunks) for chunks in groups(len(table.chunks))])
    return Distance.fit(table, stored.settings.metric, reduce(merge, parts), stored.target.labelled or table.rows)


def _moments(stored: StoredRun, chunks: range) -> Moments:
    return reduce(merge, (moments_of(_candidates(stored, chunk).numbers) for chunk in chunks))


def _fetch(executor: Executor, stored: StoredRun, rows: np.ndarray) -> Rows:
    chunks, within = np.divmod(rows, stored.table.chunk_rows)
    jobs = [(_take, stored, int(chunk), within[chunks == chunk]) for chunk in np.unique(chunks)]
    return join_rows(executor.run("rows", jobs)).take(np.argsort(np.argsort(chunks, kind="stable")))


def _take(stored: StoredRun, chunk: int, which: np.ndarray) -> Rows:
    return stored.rows(chunk).take(which)


def _search(stored: StoredRun, distance: Distance, queries: Points, k: int, chunks: range) -> _Nearest:
    best = _Nearest(np.full((len(queries.row), k), np.inf), np.full((len(queries.row), k), -1))
    at_once = max(1, _VALUES_AT_ONCE // max(len(queries.row), stored.table.width))
    for chunk in chunks:
        points = distance.points(_candidates(stored, chunk))
        for start in range(0, len(points.row), at_once):
            others = points.take(slice(start, start + at_once))
            gaps = distance.gaps(queries, others)
            gaps[queries.row[:, None] == others.row] = np.inf
            nearer = np.flatnonzero((gaps < best.gap[:, -1:]).any(axis=0))
            rows = np.broadcast_to(others.row[nearer], (len(gaps), len(nearer)))
            best = _best([best, _Nearest(gaps[:, nearer], rows)], k)
    return best


def _best(parts: list[_Nearest], k: int) -> _Nearest:
    """The parts come in row order, so a stable sort gives ties to the earlier row."""
    gap, row = (np.hstack(arrays) for arrays in zip(*parts))
    order = np.argsort(gap, axis=1, kind="stable")[:, :k]
    return _Nearest(np.take_along_axis(gap, order, 1), np.take_along_axis(row, order, 1))

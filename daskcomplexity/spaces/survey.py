"""One pass over the labelled rows: each column's moments and levels, and the sample that later stages decide on."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, reduce_now, reduced
from ..engine.run import Run
from ..errors import InputError
from ..storage import ranks
from ..storage.layout import CHUNK_BYTES
from ..storage.store import Store
from ..storage.table import Rows, Table, load_table, read_rows, reference_rows
from .moments import Moments, merge, moments_of

_MOST_SAMPLED = 2**18
_STEP = "spaces.survey"


class Survey(NamedTuple):
    moments: Moments
    """Of the numeric columns, and then of the vector columns' coordinates."""
    level_rows: list[np.ndarray]
    """For each nominal column, the rows that have each code."""
    constant: list[str]
    """The columns that do not vary."""


def survey(executor: Executor, run: Run) -> Survey:
    table = load_table(run.store)
    nothing = moments_of(np.empty((0, table.width - len(table.nominal))))._asdict()
    reduction = Reduction(partial(_survey_chunk, run), _merged, start=nothing)
    surveyed = _as_survey(table, reduce_now(executor, run.store, _STEP, len(table.chunks), reduction))
    if len(surveyed.constant) == len(table.features):
        raise InputError("No column varies: all labelled rows are identical. Add a column that tells them apart.")
    return surveyed


def load_survey(run: Run) -> Survey:
    return _as_survey(load_table(run.store), reduced(run.store, _STEP))


def load_sample(run: Run, rate: float) -> Rows:
    """The labelled rows that rank below the rate, in row order. `sample_rate` gives the rates that can be had."""
    arrays = reduced(run.store, _STEP)
    return _below(Rows(*(arrays[name] for name in Rows._fields)), rate, run.settings.random_state)


def rate_that_fits(store: Store, width: int, most: int = _MOST_SAMPLED) -> float:
    """The share of rows that a task can hold, at `width` numbers each."""
    return min(1.0, min(most, CHUNK_BYTES // (8 * width)) / max(reference_rows(store), 1))


def sample_rate(store: Store, width: int, most: int = _MOST_SAMPLED) -> float:
    """The same, for a task that holds the rows' features too."""
    return rate_that_fits(store, max(width, load_table(store).width), most)


def rows_below(store: Store, chunk: int, rate: float, seed: int) -> Rows:
    """A chunk's part of the seeded sample at that rate."""
    return _below(read_rows(store, chunk).labelled(), rate, seed)


def _below(rows: Rows, rate: float, seed: int) -> Rows:
    return rows.take(ranks.rank(rows.row, seed) < rate)


def _level_starts(table: Table) -> np.ndarray:
    return np.cumsum([0] + [column["levels"] + 1 for column in table.nominal])


def _survey_chunk(run: Run, chunk: int) -> Iterator[Arrays]:
    table, rows = load_table(run.store), read_rows(run.store, chunk).labelled()
    starts, sample = _level_starts(table), _below(rows, sample_rate(run.store, 1), run.settings.random_state)
    levels = np.bincount((rows.nominal + starts[:-1]).ravel(), minlength=starts[-1])
    yield {**moments_of(rows.numbers)._asdict(), **sample._asdict(), "levels": levels}


def _merged(first: Arrays, second: Arrays) -> Arrays:
    moments = merge(_moments(first), _moments(second))._asdict()
    if "levels" not in first:
        return second | moments
    sample = {name: np.concatenate([first[name], second[name]]) for name in Rows._fields}
    return {**moments, **sample, "levels": first["levels"] + second["levels"]}


def _moments(arrays: Arrays) -> Moments:
    return Moments(*(arrays[name] for name in Moments._fields))


def _as_survey(table: Table, arrays: Arrays) -> Survey:
    moments, level_rows = _moments(arrays), np.split(arrays["levels"], _level_starts(table)[1:])[:-1]
    varies = moments.high > moments.low
    varying = {column["name"] for column, is_varying in zip(table.numeric, varies) if is_varying}
    varying |= {column["name"] for column, rows in zip(table.nominal, level_rows) if np.count_nonzero(rows) > 1}
    varying |= {
        column["name"]
        for column, span in zip(table.vectors, table.vector_spans)
        if varies[len(table.numeric) :][span].any()
    }
    return Survey(moments, level_rows, [column["name"] for column in table.features if column["name"] not in varying])


def vector_coordinates(table: Table) -> list[slice]:
    """Where each vector column lies among the moments, and in `Rows.numbers`."""
    return [slice(len(table.numeric) + span.start, len(table.numeric) + span.stop) for span in table.vector_spans]

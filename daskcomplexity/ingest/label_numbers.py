"""What the numbers in a label column are like, from one pass over its pieces."""

import heapq
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.executor import Executor, groups
from ..engine.run import Run
from ..engine.step import Task
from ..settings import Reading
from ..storage import ranks
from . import values
from .conversion import LABEL
from .evidence import Evidence, add_evidence, sighting
from .pieces import Pieces, read_piece

MOST_RATINGS = 20
"""So many whole numbers are classes, whether or not their order matters."""
_SAMPLED_ROWS = 50_000
_PURPOSE = 41
# Sums of squares must not overflow.
_LARGEST = 1e100
FRACTION, LEADING_ZERO, TOO_LARGE = "fraction", "leading zero", "too large"
"""Sorts of evidence whose values are also counted as numbers."""


class LabelSample(NamedTuple):
    """The rows with the lowest seeded ranks among those whose label is a number, in the order of those ranks."""

    rank: np.ndarray
    row: np.ndarray
    value: np.ndarray


class LabelNumbers(NamedTuple):
    seen: Evidence
    extremes: list[float]
    """The smallest and the largest number, if there is any."""
    sample: LabelSample
    other_spellings: list[str]
    """The distinct labels that are no plain numbers, up to one more than MOST_RATINGS."""

    @property
    def strays(self) -> Evidence:
        """The labels that are no numbers."""
        numeric = ("number", "infinite", FRACTION, LEADING_ZERO, TOO_LARGE)
        return {sort: found for sort, found in self.seen.items() if sort not in numeric}


class _Found(NamedTuple):
    seen: Evidence
    extremes: list[float]
    other_spellings: list[str]


def survey_label(executor: Executor, run: Run, step: str, pieces: Pieces, reading: Reading) -> LabelNumbers:
    jobs = [
        ([(pieces.names[piece], int(pieces.starts[piece])) for piece in group], reading, run.settings.random_state)
        for group in groups(len(pieces.names))
    ]
    seen: Evidence = {}
    extremes, spellings = [], []
    for found in executor.step(run.store, step, _survey, jobs):
        add_evidence(seen, found.seen, 0)
        extremes += found.extremes
        spellings += found.other_spellings
    sample = reduce(_lowest, (LabelSample(**arrays) for arrays in run.store.work.read_step(step, len(jobs))))
    return LabelNumbers(seen, [min(extremes), max(extremes)] if extremes else [], sample, _first_few(spellings))


def label_numbers(labels: pa.Array, reading: Reading) -> np.ndarray:
    """(rows,) float64 from a piece's label column, and NaN where it holds no number."""
    if pa.types.is_dictionary(labels.type):
        return np.append(label_numbers(labels.dictionary, reading), np.nan)[labels.indices.fill_null(-1).to_numpy()]
    # Adding 0 turns −0 into 0.
    return values.without_markers(values.parse(values.cells(labels), "number", reading), reading) + 0.0


def _survey(task: Task, pieces: list[tuple[str, int]], reading: Reading, seed: int) -> _Found:
    seen: Evidence = {}
    extremes: list[float] = []
    spellings: list[str] = []
    sample = LabelSample(np.empty(0), np.empty(0, np.int64), np.empty(0))
    for name, first_row in pieces:
        cells = values.cells(read_piece(task.store, name)[LABEL])
        found, numbers = values.evidence(cells, reading)
        numbers = values.without_markers(numbers, reading) + 0.0
        padded = pc.match_substring_regex(cells, r"^0\d+$").fill_null(False).to_numpy(zero_copy_only=False)
        traits = {FRACTION: np.abs(numbers - numbers.clip(-_LARGEST, _LARGEST).round()) > 0, LEADING_ZERO: padded}
        traits[TOO_LARGE] = np.abs(numbers) > _LARGEST
        found |= {sort: sighting(flags, cells) for sort, flags in traits.items() if flags.any()}
        add_evidence(seen, found, first_row)
        spellings = _first_few(spellings + cells.filter(np.isnan(numbers)).drop_null().unique().to_pylist())
        if len(rows := np.flatnonzero(np.isfinite(numbers))):
            extremes += [float(numbers[rows].min()), float(numbers[rows].max())]
            rank = ranks.rank(rows + first_row, seed, _PURPOSE)
            sample = _lowest(sample, LabelSample(rank, rows + first_row, numbers[rows]))
    task.store.work.write_arrays(task.name, sample._asdict())
    return _Found(seen, [min(extremes), max(extremes)] if extremes else [], spellings)


def _first_few(spellings: list[str]) -> list[str]:
    return heapq.nsmallest(MOST_RATINGS + 1, set(spellings))


def _lowest(first: LabelSample, second: LabelSample) -> LabelSample:
    both = LabelSample(*map(np.append, first, second))
    kept = np.argsort(both.rank, kind="stable")[:_SAMPLED_ROWS]
    return LabelSample(*(array[kept] for array in both))

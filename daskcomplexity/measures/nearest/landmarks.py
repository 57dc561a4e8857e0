"""What a row's ten nearest cannot show: that all of them are near copies, or that all lie far from the table.

For that, the row is also compared with a few hundred seeded rows of the table, called landmarks.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.reduction import Arrays, Reduction, joined, reduced, start_reduction
from ...engine.run import Run
from ...engine.step import Step
from ...search.distance import Distance, Points
from ...search.exact import Seeker
from ...spaces.survey import rows_below
from ...storage.layout import CHUNK_BYTES, slabs
from ...storage.table import Rows, load_table, reference_rows
from .formulas import SCALE_ROWS, Spacing

_STEP = "nearest.landmarks"
_LANDMARKS = 512
# A clump holds at most this many rows, within these bounds on its share. Anything larger is a part of the table.
_CLUMP_ROWS, _CLUMP_SHARES = 40, (0.025, 0.05)
_MOST_DIMENSIONS = 5


class CrowdShape(NamedTuple):
    widest_gap: float
    least_jump: float
    """The empty space around it ends at least this many times as far out as it begins."""
    least_missing: float
    """It would hold this many landmarks at the crowd's density."""


def draw_landmarks(executor: Executor, run: Run) -> Step:
    """Start the pass. The reference's rows and the seed decide, so `score` draws the same ones again."""
    table = load_table(run.reference)
    rate = min(_LANDMARKS, CHUNK_BYTES // (8 * table.width)) / reference_rows(run.reference)
    return start_reduction(executor, run.store, _STEP, len(table.chunks), Reduction(partial(_draw, run, rate), joined))


def _draw(run: Run, rate: float, chunk: int) -> Iterator[Arrays]:
    yield rows_below(run.reference, chunk, rate, run.settings.random_state)._asdict()


class Landmarks(NamedTuple):
    distance: Distance
    points: Points
    table_rows: int

    @classmethod
    def load(cls, run: Run, distance: Distance) -> "Landmarks":
        rows = Rows(**reduced(run.store, _STEP))
        return cls(distance, distance.points(rows), reference_rows(run.reference))

    @property
    def clump_share(self) -> float:
        return float(np.clip(_CLUMP_ROWS / self.table_rows, *_CLUMP_SHARES))

    def reach(self, queries: Points) -> np.ndarray:
        """(rows,) the distance within which there are more rows than a clump can hold. For cosine it is a chord."""
        rank = math.floor(self.clump_share * len(self.points.row)) + 1
        # A rare flag is many standard deviations from 0, yet the rows that have it are no clump. So flags are left out.
        spread = self.distance.spread.copy()
        steps = np.count_nonzero(np.diff(np.sort(self.points.numeric, axis=0), axis=0), axis=0)
        spread[np.flatnonzero(steps <= 1)] = 0
        return np.sqrt(
            Seeker(self.distance._replace(spread=spread), rank, False).among(queries, [self.points]).gap[:, -1]
        )

    def crowd_share(self, queries: Points, gaps: np.ndarray, shape: CrowdShape) -> np.ndarray:
        """(rows,) about the share of the table in each row's crowd, or NaN for a row that is in none.

        A crowd holds the row and its ten nearest, whose `gaps` must not all be 0. It has empty space around it, which
        tells it from a dense place, where the rows thin out gradually.
        """
        shares, count = np.full(len(gaps), np.nan), len(self.points.row)
        last, dimensions = Spacing.of(gaps).last[:, None], _cautious_dimensions(gaps)[:, None]
        for slab in slabs(len(gaps), count):
            outwards = np.maximum(np.sort(self.distance.gaps(queries.take(slab), self.points)), last[slab])
            inner = np.hstack([last[slab], outwards[:, :-1]])
            inside = np.maximum(np.arange(count), SCALE_ROWS * count / self.table_rows)
            jump = np.sqrt(outwards / inner).clip(max=1e30)
            missing = inside * (jump ** dimensions[slab] - 1)
            is_edge = (inner <= shape.widest_gap) & (jump > shape.least_jump) & (missing > shape.least_missing)
            shares[slab] = np.where(is_edge.any(axis=1), is_edge.argmax(axis=1) / count, np.nan)
        return shares


def _cautious_dimensions(gaps: np.ndarray) -> np.ndarray:
    """(rows,) half the maximum-likelihood estimate of the local dimension, from 1 up. Exact copies are left out."""
    counted = (gaps > 0) & np.isfinite(gaps)
    logs = np.log(np.divide(Spacing.of(gaps).last[:, None], gaps, out=np.ones_like(gaps), where=counted))
    return np.clip((counted.sum(axis=1) - 1) / np.maximum(logs.sum(axis=1), 1e-9), 1, _MOST_DIMENSIONS)

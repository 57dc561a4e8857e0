"""The coordinates in which cells are drawn. Views of one name are equal, so a run partitions its rows once for each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...engine.run import Run
from ...spaces.loading import load_space
from ...spaces.space import Space
from ...storage.layout import slabs
from ...storage.store import Store
from ...storage.table import MISSING_LEVEL, Rows, load_table
from ..exact import Seeker
from ..kernels.closest import origin_at

LARGEST = 1e15  # Sums of its squares fit float32.


class Coordinates(NamedTuple):
    """`numeric` is float32, around an origin among the rows. An unequal code adds `mismatch` to a squared distance."""

    numeric: np.ndarray
    codes: np.ndarray
    mismatch: np.ndarray
    """(rows,)"""


@dataclass(frozen=True, eq=False)
class View(ABC):
    name: str
    width: int
    """The number of numeric coordinates."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @abstractmethod
    def coordinates(self, run: Run, source: Store, rows: Rows) -> Coordinates:
        """For some rows of one chunk of `source`."""


@dataclass(frozen=True, eq=False)
class SpaceView(View):
    """The run's stored space of that name, unless a `space` is given."""

    space: Space | None = None

    def coordinates(self, run: Run, source: Store, rows: Rows) -> Coordinates:
        space = self.space or load_space(run.store, self.name)
        numeric = np.empty((len(rows.row), space.numeric), np.float32)
        for slab in [slice(None)] if space.by_chunk else slabs(len(numeric), space.numeric):
            np.clip(space.coordinates(run, source, rows.take(slab)), -LARGEST, LARGEST, out=numeric[slab])
        return Coordinates(numeric, rows.nominal[:, space.nominal], np.ones(len(numeric)))


@dataclass(frozen=True, eq=False)
class DistanceView(View):
    """The distance by which `nearest` goes, in units of that between unrelated rows."""

    seeker: Seeker

    @classmethod
    def of(cls, seeker: Seeker) -> "DistanceView":
        return cls("nearest", len(seeker.distance.mean) + 1, seeker)

    def coordinates(self, run: Run, source: Store, rows: Rows) -> Coordinates:
        table, distance = load_table(run.reference), self.seeker.distance
        numeric, vectors = np.split(distance.mean[None], [len(table.numeric)], axis=1)
        nominal, zero = np.full((1, len(table.nominal)), MISSING_LEVEL, np.int32), np.zeros(1, np.int32)
        origin = origin_at(distance.points(Rows(zero.astype(np.int64), numeric, nominal, vectors.astype("f4"), zero)))

        points, unit = distance.points(rows), np.sqrt(distance.typical_gap(table)) or 1.0
        points = points._replace(shrink=points.shrink / unit)
        centred = np.empty((len(rows.row), self.width), np.float32)
        if np.isnan(self.seeker.centre(points, np.arange(len(centred)), origin / unit, centred)).any():
            centred = centred.clip(-LARGEST, LARGEST)
        return Coordinates(centred, rows.nominal, 2 * points.shrink**2)

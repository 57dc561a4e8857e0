"""A space with its shells and rungs: what turns rows into the kernel's points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..errors import Notice
from ..spaces.loading import load_space
from ..spaces.space import Fitted, Space
from ..storage.layout import slabs
from ..storage.old_formats import updated_geometry
from ..storage.store import Store
from ..storage.table import Rows
from .shells import Tolerance

# A distance this far above an edge (relative) counts as on it, so that grid data lands where exact arithmetic puts it.
EDGE_TOLERANCE = 1e-5
_FARTHEST = 1e15
_BACKGROUND = -1


class Shells(NamedTuple):
    """The width of a shell, the number of shells, and any warnings about them."""

    step: float
    number: int
    notices: list[Notice]


@dataclass(frozen=True)
class Search:
    """What a measure wants counted: in which space, and in which shells."""

    name: str
    fit_space: Callable[[Executor, Run, str], Fitted]
    """Saves a space under that name."""
    choose_shells: Callable[[Run, Space, np.ndarray], Shells]
    """Is given the (rows, coordinates) of a sample."""
    reaches_all: bool
    """Whether the shells go on to the farthest row, or end near each row."""
    tolerance: Tolerance
    most_ladder_pairs: int
    """Where the ladder would cost more pairs a row than this, near cells and a sample are cheaper."""

    @property
    def priority(self) -> int:
        """Only the summary waits for shells that reach all rows, while regions wait for the other search."""
        return _BACKGROUND if self.reaches_all else 0


@dataclass(frozen=True)
class Geometry:
    """`step` is a shell's width. `rates` is the share of rows sampled up to each rung of the ladder.

    With `in_cells`, near cells and a sample take the ladder's place, and the one rung serves where exact counting
    turns out cheaper. `checked` says that sampled counts are held to the search's tolerance. Rungs are
    `stratified` samples, or else plain ones. Two classes `on_line` are counted by sorting.
    """

    space: Space
    origin: np.ndarray
    step: float
    shells: int
    rates: list[float]
    in_cells: bool = False
    checked: bool = True
    stratified: bool = True
    on_line: bool = False

    @property
    def per_unit(self) -> float:
        return 1 / (self.step * (1 + EDGE_TOLERANCE))

    @property
    def metric(self) -> tuple[int, float]:
        """The kernel's `numeric` and `mismatch`."""
        return self.space.numeric, min(self.per_unit**2, _FARTHEST)

    def in_shells(self, coordinates: np.ndarray) -> np.ndarray:
        """Coordinates in shell widths, from an origin among the rows, where float32 is most precise."""
        return np.clip((coordinates - self.origin) * self.per_unit, -_FARTHEST, _FARTHEST).astype(np.float32)

    def points(self, run: Run, store: Store, rows: Rows) -> np.ndarray:
        """(rows, columns) float32 for the kernel: coordinates in units of a shell, then nominal codes."""
        space = self.space
        points = np.empty((len(rows.row), space.columns), np.float32)
        width = max(space.numeric, rows.numeric.shape[1] + rows.vectors.shape[1])
        for slab in [slice(None)] if space.by_chunk else slabs(len(points), width):
            points[slab, : space.numeric] = self.in_shells(space.coordinates(run, store, rows.take(slab)))
        points[:, space.numeric :] = rows.nominal[:, space.nominal]
        return points

    def save(self, store: Store) -> None:
        attributes = {"origin": self.origin.tolist(), "step": self.step, "shells": self.shells, "rates": self.rates}
        attributes |= {"in_cells": self.in_cells, "checked": self.checked}
        attributes |= {"stratified": self.stratified, "on_line": self.on_line}
        store.write_attributes(f"spaces/{self.space.name}/geometry", attributes)


@lru_cache(maxsize=4)
def load_geometry(store: Store, name: str) -> Geometry:
    attributes = updated_geometry(store.attributes(f"spaces/{name}/geometry"))
    return Geometry(load_space(store, name), np.array(attributes.pop("origin")), **attributes)

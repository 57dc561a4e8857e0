"""Which cells a row searches.

It searches its own first, which gives a radius that its nearest rows lie within. Another cell can hold a nearer row
only if the plane halfway between the two centres cuts that sphere. So cells are ranked by their `depth`: the distance
to that plane, in radii. Searching to a depth of 1 is exact, and in many dimensions a far smaller depth finds nearly
everything. A row in the middle of its cell, or among its own copies, then searches no other cell.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..distance import Points
from ..exact import NO_ROW, Best, Comparison
from .blocks import Blocks
from .centres import Cells

RECALL = 0.97
_STANDARD_ERRORS = 2.5
_COST_OF_A_CAP = 1.05
_FEWEST_TELLING = 50


class Reach(NamedTuple):
    """Search the cells up to this `depth`, but only the `most` shallowest, so that no outlier reads the whole table."""

    depth: float
    most: int


class Prober(Comparison):
    """Searches the reference's cells for some queries, whose own cells are `homes`."""

    def __init__(self, cells: Cells, reference: Blocks, queries: Points, homes: np.ndarray) -> None:
        super().__init__(cells.sketch.seeker, queries)
        self._cells, self._reference, self._homes = cells, reference, homes
        pages = reference.catalogue()
        self._pages = pages[pages["searched"] == 1]
        self.sizes = np.bincount(self._pages["cell"], self._pages["rows"], len(cells.centres))
        self._first = {home: self._enough_around(home) for home in np.unique(homes).tolist()}
        wanted = self._no_cells()
        for home, first in self._first.items():
            wanted[first] |= np.packbits(homes == home)
        self._visit(wanted)

    def depths(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Slabs of queries, and their (queries, cells) depths: −inf for cells searched first, inf for empty ones."""
        for slab in self._cells.slabs(len(self._homes)):
            homes, home_of = np.unique(self._homes[slab], return_inverse=True)
            closeness = self._cells.closeness(self._cells.sketch(self.queries, slab))
            depths = closeness[np.arange(len(slab)), self._homes[slab], None] - closeness
            with np.errstate(all="ignore"):
                depths /= self._cells.between(homes)[home_of]
                depths /= np.sqrt(self.best.gap[slab, -1:]).astype(np.float32)
            # Rounding can make two centres one, and nothing then parts their cells.
            depths = np.fmax(depths, 0)
            depths[self.best.gap[slab, -1] == 0] = depths[:, self.sizes == 0] = np.inf
            for at, home in enumerate(homes.tolist()):
                depths[np.ix_(home_of == at, self._first[home])] = -np.inf
            yield slab, depths

    def widen(self, reach: Reach) -> None:
        wanted = self._no_cells()
        for slab, depths in self.depths():
            chosen = depths <= reach.depth
            capped = np.flatnonzero(chosen.sum(axis=1) > reach.most)
            chosen[capped] = depths[capped] <= np.partition(depths[capped], reach.most - 1)[:, [reach.most - 1]]
            wanted[:, slab[0] // 8 : slab[-1] // 8 + 1] = np.packbits(chosen & (depths >= 0), axis=0).T
        self._visit(wanted)

    def _no_cells(self) -> np.ndarray:
        """(cells, queries / 8): a bit for each query that is to search each cell."""
        return np.zeros((len(self.sizes), -(-len(self._homes) // 8)), np.uint8)

    def _enough_around(self, home: int) -> np.ndarray:
        """A cell, or where that has too few rows to fill a list, the nearest cells that do."""
        if self.sizes[home] > self.seeker.k:
            return np.array([home])
        order = np.argsort(self._cells.between(np.array([home]))[0], kind="stable")
        return order[: np.searchsorted(np.cumsum(self.sizes[order]), self.seeker.k + 1) + 1]

    def _visit(self, wanted: np.ndarray) -> None:
        pages = self._pages[np.bitwise_or.reduce(wanted, axis=1).astype(bool)[self._pages["cell"]]]
        for cell, page in zip(pages["cell"], self._reference.read(pages)):
            self.meet(np.flatnonzero(np.unpackbits(wanted[cell]).view(bool)), page)


def tune(pilot: Prober, truth: Best) -> Reach:
    """The cheapest reach at which the pilot's recall is safely above RECALL. `truth` has cells for labels.

    Rows among their own copies find them for nothing. They are left out, or a crowd would hide the others' misses.
    """
    telling, exact = truth.gap[:, -1] > 0, Reach(1.0, len(pilot.sizes))
    if telling.sum() < _FEWEST_TELLING:
        return exact
    depths, truth = (
        np.concatenate([slab for _, slab in pilot.depths()])[telling],
        Best(*(values[telling] for values in truth)),
    )
    places, real = _places(depths), truth.row != NO_ROW
    true_depths, true_places = (np.take_along_axis(values, truth.label, 1) for values in (depths, places))
    cells, costs = len(pilot.sizes), {}
    for most in sorted({min(cells, round(2 ** (step / 2))) for step in range(4, 2 * cells.bit_length() + 1)}):
        needed = np.where(true_places < most, true_depths, np.inf)
        for depth in np.unique(np.quantile(needed[real].clip(0, 2), np.linspace(RECALL, 1, 31), method="higher")):
            recall, error = mean_and_error(((needed <= depth) & real).sum(axis=1) / real.sum(axis=1))
            if depth <= 1 and recall - _STANDARD_ERRORS * error >= RECALL:
                costs[Reach(float(depth), most)] = (((depths <= depth) & (places < most)) @ pilot.sizes).sum()
                break
    return next((reach for reach, cost in costs.items() if cost <= _COST_OF_A_CAP * min(costs.values())), exact)


def mean_and_error(recalls: np.ndarray) -> tuple[float, float]:
    return float(recalls.mean()), float(recalls.std() / np.sqrt(len(recalls)))


def _places(depths: np.ndarray) -> np.ndarray:
    """For each row and cell, the number of shallower cells."""
    return np.array([np.searchsorted(np.sort(row), row) for row in depths], np.int32)

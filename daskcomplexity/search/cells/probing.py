"""The cells that rows visit: for each row the nearest ones, until they hold a budget of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...storage.layout import slabs
from ...storage.store import Store
from ..kernels.cells import list_visits
from ..kernels.lanes import LANES
from .pages import ROW_PAGES, CellQueries, Paged

_VISITS_AT_ONCE = 2**21


class Visits(NamedTuple):
    """Query `first` + k visits cells[starts[k] : starts[k + 1]], nearest first."""

    first: int
    cells: np.ndarray
    starts: np.ndarray

    @property
    def queries(self) -> np.ndarray:
        """The query that makes each visit."""
        return np.repeat(np.arange(self.first, self.first + len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))


class Prober:
    """A task's view of the references' cells and pages."""

    def __init__(self, store: Store, references: Paged) -> None:
        self._store, self._references, partition = store, references, references.partition
        self._sketcher, self._groups = partition.sketcher(store), partition.group_centres(store)
        self._centres, self._group_starts = partition.cell_centres(store)
        self.catalogue = references.catalogue(store)
        self.sizes = np.zeros(self._group_starts[-1], np.int64)
        """The rows that a visit to each cell compares."""
        self.sizes[self.catalogue["cell"]] = self.catalogue["rows"]
        self.positions = np.append(0, np.cumsum(self.sizes))
        """Where each cell's rows start, with all pages laid end to end."""
        self.mismatch = float(self._sketcher.mismatch)

    def visits(self, queries: CellQueries, budget: int) -> Iterator[Visits]:
        """For as many queries at a time as fit in memory."""
        cells, by_group = len(self.sizes), np.empty((3, len(self._group_starts) - 1), np.int64)
        scratch = *by_group, np.empty(cells, np.int64), np.empty(cells + LANES, np.float32)
        index = self._centres, self._group_starts, self.positions, budget, scratch
        listed, starts = np.empty(_VISITS_AT_ONCE + cells, np.int32), np.zeros(len(queries.homes) + 1, np.int64)
        first = done = 0
        for slab in slabs(len(queries.homes), len(self._group_starts) // 2):
            while done < slab.stop:
                sketches, filled = queries.sketches.take(slice(done, slab.stop)), starts[done]
                to_groups, slots = (
                    self._sketcher.distances(sketches, self._groups),
                    self._sketcher.fine.of(sketches.codes),
                )
                rows = to_groups, sketches.numeric, slots, queries.homes[done:]
                count = list_visits(*rows, *index, listed[filled:], starts[done + 1 :])
                starts[done + 1 : done + 1 + count] += filled
                done += count
                if done < slab.stop or done == len(queries.homes):
                    yield Visits(first, listed[: starts[done]].copy(), starts[first : done + 1].copy())
                    first, starts[done] = done, 0

    def rows_before(self, visits: Visits) -> np.ndarray:
        """For each visit, the rows of the query's earlier ones. Any budget above that makes the visit."""
        totals = np.append(0, np.cumsum(self.sizes[visits.cells]))
        return totals[:-1] - np.repeat(totals[visits.starts[:-1]], np.diff(visits.starts))

    def cells_at(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.positions, positions, side="right") - 1

    def pages(
        self, cells: np.ndarray, queries: np.ndarray, kind: int = ROW_PAGES
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Given a cell and a query for each visit, yields each visited cell once, with its visitors and its page."""
        shape = len(self.sizes), queries.max(initial=0) + 1
        by_cell = csr_array((np.ones(len(cells), bool), (cells, queries)), shape)
        visitors, starts = by_cell.indices.astype(np.intp), by_cell.indptr
        lines = self.catalogue if kind == ROW_PAGES else self._references.catalogue(self._store, kind)
        lines = lines[np.diff(starts)[lines["cell"]] > 0]
        for cell, page in zip(lines["cell"].tolist(), self._references.read(self._store, lines)):
            yield cell, visitors[starts[cell] : starts[cell + 1]], page

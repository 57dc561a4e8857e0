"""The exact nearest rows: compare queries with pages of rows, by a matrix product, and keep the closest."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..engine.executor import Executor, groups
from ..engine.run import Run
from ..engine.step import Task
from ..storage.label_sets import read_keyed_rows
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import NO_LABEL
from .costs import search_seconds
from .distance import Distance, Points
from .kernels.closest import centre, keep_closest, keep_listed, origin_at, scratch_for

NO_ROW = -1
_TILE = 256, 1024  # Queries, and rows of a page.
_TILE_VALUES = 2**22
_TASKS = 32


class Best(NamedTuple):
    """(queries, k) each, closest first, with ties going to the earlier row. An empty place has an infinite gap."""

    gap: np.ndarray
    row: np.ndarray
    label: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> "Best":
        shape = queries, k
        return cls(np.full(shape, np.inf), np.full(shape, NO_ROW, np.int32), np.full(shape, NO_LABEL, np.int32))

    def merged(self, other: "Best") -> "Best":
        both = Best(*map(np.hstack, zip(self, other)))
        order = np.lexsort((both.row, both.gap))[:, : self.gap.shape[1]]
        return Best(*(np.take_along_axis(values, order, 1) for values in both))


class Seeker(NamedTuple):
    """What is sought: the `k` nearest by a distance. `same_table` says that queries are among the rows searched."""

    distance: Distance
    k: int
    same_table: bool

    def points(self, store: Store, chunk: int, labelled: bool = False) -> Points:
        rows = read_keyed_rows(store, chunk)
        return self.distance.points(rows.labelled() if labelled else rows)

    def centre(self, points: Points, which: np.ndarray, origin: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill `out` with some points' float32 coordinates around an origin. Returns their squared lengths."""
        lengths = np.empty(len(which), np.float32)
        centre(points, which, origin, self.distance.weights(points.numeric.shape[1]), out, lengths)
        return lengths

    def among(self, queries: Points, pages: Iterable[Points]) -> Best:
        search = Comparison(self, queries)
        for page in pages:
            spare = self.spare_copies(page)
            search.meet(np.arange(len(queries.row)), page.take(~spare) if spare.any() else page)
        return search.best

    def spare_copies(self, points: Points) -> np.ndarray:
        """Flags the rows that follow k + 1 identical ones. Ties go to earlier rows, so these are no one's nearest."""
        blocks, spare = (points.numeric, points.nominal, points.vectors), np.zeros(len(points.row), bool)
        with np.errstate(all="ignore"):
            sums = sum(np.einsum("ij->i", values) for values in blocks)
        alike = pd.factorize(sums, use_na_sentinel=False)[0]
        if len(common := np.flatnonzero(np.bincount(alike)[alike] > self.k + 1)):
            content = np.hstack([values[common].view(np.uint8) for values in blocks if values.size])
            kinds = pd.factorize(content.view(f"V{content.shape[1]}").ravel().astype(object))[0]
            spare[common] = pd.Series(kinds).groupby(kinds).cumcount() > self.k
        return spare


class Comparison:
    """Some queries, the `best` rows that they have met so far, and the number of `pairs` that took."""

    def __init__(self, seeker: Seeker, queries: Points) -> None:
        self.seeker, self.queries, self.best, self.pairs = seeker, queries, Best.empty(len(queries.row), seeker.k), 0
        weights = seeker.distance.weights(queries.numeric.shape[1])
        self._options = weights, seeker.distance.cosine, seeker.same_table, self.best
        # Tiles are made once: a Dask worker hands freed memory back, and fresh memory costs as much as the product.
        width = len(seeker.distance.mean) + 1
        self._query_tile, self._page_tile = (
            np.empty((min(rows, _TILE_VALUES // width), width), np.float32) for rows in _TILE
        )
        self._products = np.empty(len(self._query_tile) * len(self._page_tile), np.float32)

    def meet_listed(self, which: np.ndarray, page: Points, places: np.ndarray) -> None:
        """Compare each chosen query with one of a page's rows."""
        keep_listed(self.queries, which, page, places, *self._options)

    def meet(self, which: np.ndarray, page: Points) -> None:
        """Compare the chosen queries with a page's rows."""
        seeker, queries = self.seeker, self.queries
        self.pairs += len(which) * len(page.row)
        for start in range(0, len(page.row), len(self._page_tile)):
            tile = page.take(slice(start, start + len(self._page_tile)))
            # Coordinates around one of the tile's rows lose the least to cancellation.
            origin, scratch, others = origin_at(tile), scratch_for(tile, seeker.k), self._page_tile[: len(tile.row)]
            other_lengths = seeker.centre(tile, np.arange(len(others)), origin, others)
            for first in range(0, len(which), len(self._query_tile)):
                chosen = which[first : first + len(self._query_tile)]
                centred, products = self._query_tile[: len(chosen)], self._products[: len(chosen) * len(others)]
                lengths = seeker.centre(queries, chosen, origin, centred)
                with np.errstate(all="ignore"):
                    products = np.matmul(centred, others.T, out=products.reshape(len(centred), -1))
                keep_closest(products, lengths, other_lengths, queries, chosen, tile, *self._options, scratch)


class Parts(NamedTuple):
    """The tasks that hold a chunk's nearest rows, each from a part of the reference."""

    tasks: list[str]

    def best(self, store: Store) -> Best:
        best = Best(**store.work.read_arrays(self.tasks[0]))
        for task in self.tasks[1:]:
            best = best.merged(Best(**store.work.read_arrays(task)))
        return best


def search_exactly(executor: Executor, run: Run, seeker: Seeker) -> list[Parts]:
    """Compare each of the run's chunks with every labelled row of the reference."""
    table = load_table(run.store)
    chunks, seconds = table.chunks, search_seconds(table.rows, table.width, load_table(run.reference).rows)
    executor.tracker.expect({"nearest.search": 0, "nearest.exact": seconds})
    parts = groups(len(load_table(run.reference).chunks), max(1, _TASKS // len(chunks)))
    executor.step(
        run.store, "nearest.exact", _search, [(run, seeker, chunk, part) for chunk in chunks for part in parts]
    )
    return [Parts([f"nearest.exact/{chunk * len(parts) + part}" for part in range(len(parts))]) for chunk in chunks]


def _search(task: Task, run: Run, seeker: Seeker, chunk: int, others: range) -> None:
    pages = (seeker.points(run.reference, other, labelled=True) for other in others)
    task.store.work.write_arrays(task.name, seeker.among(seeker.points(run.store, chunk), pages)._asdict())

"""Count the rows of each row's nearest cells exactly, and a seeded sample of all other rows.

A sampled row outside the visited cells stands for its share of the rows there. So the counts are unbiased whichever
cells are visited, and a neighbour that is missed only adds to their variance. Every row is compared with the whole
sample, and the sampled rows of its visited cells are then taken off.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...engine.run import Run
from ...storage import ranks
from ...storage.layout import CHUNK_BYTES, slabs
from ...storage.store import Store
from ...storage.table import Rows
from ...storage.target import load_target
from ..check import pilot_rate
from ..geometry import Geometry, load_geometry
from ..kernels import counting
from ..kernels.boxes import to_leaves
from ..kernels.cells import count_page
from ..kernels.lanes import LANES
from ..kernels.products import count_by_products, products_pay_for
from ..kernels.tally import empty_counts
from ..shells import Cost, Counted, Counts
from .centres import distinct_rows
from .pages import ROW_PAGES, Block, Cargo, CellQueries, Page, Paged
from .probing import Prober

SAMPLED_PER_NEIGHBOR = 16
RANK_BINS = 32
# A reference's weight is the number of its copies, plus this for each of them that is in the sample.
_SAMPLED_COPY = 2**32
_FAR = 44  # The purpose of the seeded draw.


@dataclass(frozen=True)
class PointCargo(Cargo):
    """Labelled rows as the kernel's points in the space of that name. A page holds copies of a row once."""

    name: str

    def fields(self, run: Run) -> list[tuple[str, str, tuple[int, ...]]]:
        columns = load_geometry(run.store, self.name).space.columns
        return [("row", "i4", ()), ("label", "i4", ()), ("point", "f4", (columns,))]

    def values(self, run: Run, source: Store, rows: Rows) -> dict[str, np.ndarray]:
        rows = rows.labelled()
        points = load_geometry(run.store, self.name).points(run, source, rows)
        return {"row": rows.row, "label": rows.label, "point": points}

    def pages(self, run: Run, block: CellQueries) -> Iterator[Page]:
        """A page is the int64 weights of whole leaves, and then the leaves."""
        records, cell = block.records, block.homes
        first, places = distinct_rows(cell, records["label"], records["point"])
        sampled = np.bincount(places[self.sampled(run, records["row"])], minlength=len(first))
        weights = np.bincount(places) + _SAMPLED_COPY * sampled
        cells, starts = np.unique(cell[first], return_index=True)
        for number, members, page_weights in zip(cells, np.split(first, starts[1:]), np.split(weights, starts[1:])):
            leaves = to_leaves(records["point"][members], records["label"][members])
            content = page_weights.tobytes().ljust(8 * LANES * len(leaves), b"\0") + leaves.tobytes()
            yield Page(ROW_PAGES, number, len(members), content)

    def pilot_rates(self, run: Run, block: Block, rows: np.ndarray) -> np.ndarray | float:
        return pilot_rate(run, load_geometry(run.store, self.name).shells)

    def sampled(self, run: Run, rows: np.ndarray) -> np.ndarray:
        size = sample_size(run.settings.min_neighbors, load_geometry(run.store, self.name).space.columns)
        return ranks.rank(rows, run.settings.random_state, _FAR) < size / load_target(run.reference).labelled


def sample_size(min_neighbors: int, columns: int) -> int:
    return min(SAMPLED_PER_NEIGHBOR * min_neighbors, CHUNK_BYTES // (4 * columns))


class PageCounter:
    """Some rows' `counts` among the pages that they have met: (targets, shells + 1, rivals and classmates) weights."""

    def __init__(self, geometry: Geometry, records: np.ndarray, targets: int) -> None:
        self._queries = np.column_stack([records["point"], records["label"].astype(np.float32)])
        self._flat = np.zeros((targets + 1, 2 * (geometry.shells + 1)), np.int64)
        self._metric, self._bins = geometry.metric, np.empty(0, np.uint32)
        self.counts = self._flat[:-1].reshape(targets, geometry.shells + 1, 2)

    def meet(self, which: np.ndarray, targets: np.ndarray, page: np.ndarray) -> None:
        lines = self._queries.shape[1]
        lanes = len(page) // (8 + 4 * lines)
        weights, leaves = page[: 8 * lanes].view(np.int64), page[8 * lanes :].view(np.float32).reshape(-1, lines, LANES)
        if len(self._bins) < 4 * lanes:
            self._bins = np.empty(4 * lanes, np.uint32)
        count_page(self._queries, which, targets, leaves, weights, *self._metric, self._bins, self._flat)


class Estimator:
    """Turns counts among the visited cells into estimates among all references."""

    def __init__(self, run: Run, references: Paged) -> None:
        self._geometry, sample = load_geometry(run.store, references.cargo.name), references.sample(run.store)
        self._leaves, self.sample_rows = to_leaves(sample["point"], sample["label"]), len(sample)
        self._references = load_target(run.reference).labelled
        self._itself = int(references.partition.source == run.store)

    def count_sample(self, records: np.ndarray) -> np.ndarray:
        """(rows, 2, shells): all sampled rows in each shell, and then the classmates among them."""
        shells, metric = self._geometry.shells, self._geometry.metric
        reach, counts = np.full(len(records), shells, np.int32), empty_counts(len(records), shells)
        queries = counting.Queries.with_reach(records["point"].copy(), records["label"].copy(), reach)
        if products_pay_for(queries, self._leaves, None, *metric):
            count_by_products(queries, self._leaves, *metric, counts)
        else:
            counting.count_directly(queries, self._leaves, None, *metric, counts)
        return counts[:, :, :shells]

    def estimate(self, records: np.ndarray, near: np.ndarray, sampled: np.ndarray) -> tuple[Counts, np.ndarray]:
        """From a `PageCounter`'s counts and those of the sample. Also flags where missed rows would not be noticed."""
        both = near[:, :, 0] + near[:, :, 1]
        totals, both, rivals = both.sum(axis=1, keepdims=True), both[:, :-1], near[:, :-1, 0]
        far_rows, far_sampled = self._references - _copies(totals), self.sample_rows - _sampled_copies(totals)
        stands_for = far_rows / np.maximum(far_sampled, 1)

        far = np.rint(stands_for * (sampled[:, 0] - _sampled_copies(both)))
        far_rivals = np.rint(stands_for * (sampled[:, 0] - sampled[:, 1] - _sampled_copies(rivals)))
        neighbors = _copies(both) + far
        neighbors[:, 0] -= self._itself
        scales = 1 + far * np.maximum(stands_for - 1, 0) / np.maximum(neighbors, 1)
        others = self._references - self._itself
        counts = Counts(records["row"], records["label"], neighbors, _copies(rivals) + far_rivals, scales, others)
        return counts, (far == 0) & (far_rows > 0)


def rank_bins(neighbors: np.ndarray) -> np.ndarray:
    """(rows, shells): log₂ of the neighbours out to each shell, rounded down. Farther ones are missed more often."""
    return np.frexp(np.maximum(np.cumsum(neighbors, axis=1), 1))[1].clip(max=RANK_BINS) - 1


def with_misses(counts: Counts, unseen: np.ndarray, odds: np.ndarray) -> Counts:
    """Add the variance from missed neighbours, given how many the pilot missed for each one found, by rank bin."""
    return counts._replace(scales=counts.scales + unseen * odds[rank_bins(counts.neighbors)])


class CellSlice(NamedTuple):
    """One of so many even `parts` of a block's rows, and how they are to be counted."""

    references: Paged
    block: Block
    part: int
    parts: int
    budget: int
    odds: list[float]

    def counted(self, run: Run) -> Counted:
        began, queries = time.perf_counter(), self.block.queries(run.store, self.part, self.parts)
        records = queries.records
        first, places = distinct_rows(queries.homes, records["label"], records["point"], *queries.sketches)
        distinct, estimator = queries.take(first), Estimator(run, self.references)
        (near, pairs), sampled = self._count_near(run, distinct), estimator.count_sample(distinct.records)

        def estimated(slab: slice) -> Counts:
            counts, unseen = estimator.estimate(records[slab], near[places[slab]], sampled[places[slab]])
            return with_misses(counts, unseen, np.array(self.odds))

        cost = Cost(pairs + len(first) * estimator.sample_rows, seconds=time.perf_counter() - began)
        return Counted(len(records), map(estimated, slabs(len(records), near.shape[1])), cost)

    def _count_near(self, run: Run, queries: CellQueries) -> tuple[np.ndarray, int]:
        """The counts, and the pairs that they took."""
        geometry, prober = load_geometry(run.store, self.references.cargo.name), Prober(run.store, self.references)
        counter, pairs = PageCounter(geometry, queries.records, len(queries.records)), 0
        for visits in prober.visits(queries, self.budget):
            pairs += int(prober.sizes[visits.cells].sum())
            for _, visitors, page in prober.pages(visits.cells, visits.queries):
                counter.meet(visitors, visitors, page)
        return counter.counts, pairs


def _copies(weights: np.ndarray) -> np.ndarray:
    return weights & (_SAMPLED_COPY - 1)


def _sampled_copies(weights: np.ndarray) -> np.ndarray:
    return weights >> 32

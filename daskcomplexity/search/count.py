"""Count each query block's neighbours and rivals, rung by rung. Each slice of a block's distinct rows is a task."""

import time
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..engine.run import Run
from ..storage.layout import slabs
from ..storage.target import load_target
from .blocks import OrderedBlock, is_small
from .geometry import Geometry, Search, load_geometry
from .kernels.counting import Queries, count_directly
from .kernels.plain import count_plainly
from .kernels.products import count_by_products, products_pay_for
from .kernels.settling import scale_up, unsettled_shells, without_itself
from .kernels.tally import empty_counts
from .kernels.tree import boxes_in_reach
from .line import count_on_line
from .pages import Catalogue, References, load_references
from .shells import Cost, Counted, Counts


class LadderSlice(NamedTuple):
    """One of an ordered block's slices. A shell is settled once its sphere holds `enough` sampled rows."""

    search: Search
    catalogue: Catalogue
    number: int
    enough: int

    def counted(self, run: Run, block: OrderedBlock) -> Counted:
        began, search = time.perf_counter(), self.search
        geometry, references = load_geometry(run.store, search.name), load_references(self.catalogue)
        (queries, copies), small = block.read_slice(run.store, geometry, self.number), is_small(run, geometry)
        if geometry.on_line and not small:
            counts = count_on_line(references, queries["point"][:, 0], queries["label"].copy(), geometry.shells)
            reaches, pairs = np.empty((0, len(queries)), np.int32), 0
        else:
            counts, reaches, pairs = _climb(search, geometry, references, queries, self.enough, small)
        sizes = np.cumsum([rung.rows for rung in references.rungs])
        others, exact = load_target(run.reference).labelled - int(block.same_table), geometry.rates == [1.0]

        def estimated(rows: np.ndarray, which: slice | np.ndarray) -> Counts:
            if exact:
                estimates = without_itself(counts[which, :, : geometry.shells], block.same_table)
            else:
                entry_rung = queries["rung"][which].copy()
                estimates = scale_up(counts[which], entry_rung, reaches[:, which].copy(), sizes, others)
            return Counts(rows, queries["label"][which], *estimates, others, exact)

        distinct = (estimated(queries["row"][slab], slab) for slab in slabs(len(queries), geometry.shells))
        copied = (estimated(copies["row"][slab], copies["of"][slab]) for slab in slabs(len(copies), geometry.shells))
        cost = Cost(pairs, time.perf_counter() - began)
        return Counted(len(queries) + len(copies), chain(distinct, copied), cost)


def _climb(
    search: Search, geometry: Geometry, references: References, queries: np.ndarray, enough: int, small: bool
) -> tuple[np.ndarray, np.ndarray, int]:
    """Sampled counts per shell, the (rungs, rows) shells that each rung was searched for, and the pairs evaluated."""
    points, labels, entry_rung = queries["point"].copy(), queries["label"].copy(), queries["rung"].copy()
    shells, last = geometry.shells, len(references.rungs) - 1
    reaches, counts = np.zeros((last + 1, len(points)), np.int32), empty_counts(len(points), shells)
    reaches[0] = shells
    pairs = 0

    def near(boxes: np.ndarray) -> np.ndarray:
        return boxes_in_reach(unsettled.tiles, boxes, *geometry.metric)

    for number, rung in enumerate(references.rungs):
        unsettled = Queries.with_reach(points, labels, reaches[number], geometry.metric)
        if not len(unsettled.rows):
            break
        # Shells that reach every row leave nothing to prune until some are settled.
        prune = not small and (number > 0 or not search.reaches_all)
        for leaves, tree in references.batches(rung, near if prune else None):
            if small:
                pairs += count_plainly(unsettled, leaves, *geometry.metric, counts)
            elif products_pay_for(unsettled, leaves, tree, *geometry.metric):
                pairs += count_by_products(unsettled, leaves, *geometry.metric, counts)
            else:
                pairs += count_directly(unsettled, leaves, tree, *geometry.metric, counts)
        if number < last:
            reaches[number + 1] = unsettled_shells(counts, entry_rung <= number, enough, reaches[number])
    return counts, reaches, pairs

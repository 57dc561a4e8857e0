"""For long vectors: rank the rows of the visited cells by their short sketches, and compare only the best in full."""

import numpy as np

from ..kernels.boxes import to_leaves
from ..kernels.lanes import LANES
from ..kernels.shortlist import EMPTY, shortlist_page
from .centres import Sketches
from .pages import SKETCH_PAGES, CellQueries
from .probing import Prober, Visits

NO_POSITION = EMPTY & 2**32 - 1


def sketch_page(sketches: Sketches) -> bytes:
    """A reference is (−2 r, 1, |r|²) and a query (q, |q|², 1). Their product takes half the steps of a distance."""
    numeric, ones = sketches.numeric, np.ones(len(sketches.numeric))
    columns = np.column_stack([-2 * numeric, ones, _squared_lengths(numeric), sketches.codes])
    return to_leaves(columns, ones)[:, :-1].tobytes()


def shortlists(prober: Prober, queries: CellQueries, visits: Visits, length: int) -> np.ndarray:
    """(visiting queries, length): the positions of the references with the nearest sketches, nearest first."""
    numeric, codes = queries.sketches.take(slice(visits.first, visits.first + len(visits.starts) - 1))
    lengths = _squared_lengths(numeric)[:, None]
    points = np.hstack([numeric, lengths, np.ones_like(lengths), codes], dtype=np.float32)
    heaps, scratch = np.full((len(points), length), EMPTY), np.empty(LANES, np.float32)
    metric = numeric.shape[1] + 2, prober.mismatch
    for cell, visitors, page in prober.pages(visits.cells, visits.queries - visits.first, SKETCH_PAGES):
        leaves = page.view(np.float32).reshape(-1, points.shape[1], LANES)
        shortlist_page(points, visitors, leaves, prober.positions[cell], *metric, scratch, heaps)
    heaps.sort(axis=1)
    return heaps & NO_POSITION


def _squared_lengths(numeric: np.ndarray) -> np.ndarray:
    """A running sum has one order, and so the same bits on every CPU."""
    return np.cumsum(numeric * numeric, axis=1)[:, -1]

"""For long vectors: rank the rows of the visited cells by their short sketches, and compare only the best in full."""

import numpy as np

from ..kernels.boxes import to_leaves
from ..kernels.lanes import LANES
from ..kernels.shortlist import EMPTY, shortlist_page
from .centres import Sketches
from .pages import SKETCH_PAGES, Queries
from .probing import Prober, Visits

NO_POSITION = EMPTY & 2**32 - 1


def sketch_page(sketches: Sketches) -> bytes:
    return to_leaves(_as_floats(sketches), np.zeros(len(sketches.numeric)))[:, :-1].tobytes()


def shortlists(prober: Prober, queries: Queries, visits: Visits, length: int) -> np.ndarray:
    """(visiting queries, length): the positions of the references with the nearest sketches, nearest first."""
    points = _as_floats(queries.sketches.take(slice(visits.first, visits.first + len(visits.starts) - 1)))
    heaps, scratch = np.full((len(points), length), EMPTY), np.empty(LANES, np.float32)
    metric = queries.numeric.shape[1], prober.mismatch
    for cell, visitors, page in prober.pages(visits.cells, visits.queries - visits.first, SKETCH_PAGES):
        leaves = page.view(np.float32).reshape(-1, points.shape[1], LANES)
        shortlist_page(points, visitors, leaves, prober.positions[cell], *metric, scratch, heaps)
    heaps.sort(axis=1)
    return heaps & NO_POSITION


def _as_floats(sketches: Sketches) -> np.ndarray:
    return np.column_stack([sketches.numeric, sketches.codes.astype(np.float32)])

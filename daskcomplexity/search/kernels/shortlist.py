"""Keep each query's nearest sketches. A shortlist is a max-heap of keys: a distance's bits, and then a position."""

import numpy as np

from ...jit import inline, jit
from .lanes import EIGHT, LANES, any_less, broadcast, floats, fma, larger, load, store, where_equal

EMPTY = 0x7F7FFFFF_FFFFFFFF  # The largest float32, at no position.
_FOUR = EIGHT[:4]
_ZEROS = np.zeros(4, np.float32)


@inline
def _replace_farthest(heap: np.ndarray, key: int) -> None:
    place, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] > heap[child]
        if heap[child] <= key:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = key


@jit
def shortlist_page(
    queries: np.ndarray,
    which: np.ndarray,
    leaves: np.ndarray,
    first_position: int,
    numeric: int,
    mismatch: float,
    scratch: np.ndarray,
    heaps: np.ndarray,
) -> None:
    """Offer a page's sketches to the heaps of the queries in `which`. `leaves` is (leaves, columns, 16).

    The product of the first `numeric` columns is a squared distance. The others are nominal codes.
    """
    columns, last, step = queries.shape[1], len(which) - 1, floats(mismatch)
    for first in range(0, len(which), 4):
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        four = which[first] * columns, which[second] * columns, which[third] * columns, which[fourth] * columns
        for leaf in range(len(leaves)):
            at, totals = leaf * columns * LANES, broadcast(_ZEROS, 0, _FOUR)
            for column in range(numeric):
                totals = fma(broadcast(queries, column, four), load(leaves, at + column * LANES), totals)
            for column in range(numeric, columns):
                codes = load(leaves, at + column * LANES)
                totals = where_equal(codes, broadcast(queries, column, four), totals, totals + step)
            for member in range(min(4, len(which) - first)):
                heap = heaps[which[first + member]]
                # The next float up, because an equal distance at an earlier position still enters.
                limit = np.uint32((heap[0] >> 32) + 1).view(np.float32)
                if not any_less(totals[member], floats(limit)):
                    continue
                store(scratch, 0, larger(floats(0), totals[member]))
                for lane in range(LANES):
                    key = (
                        np.int64(np.float32(scratch[lane]).view(np.uint32)) << 32 | first_position + leaf * LANES + lane
                    )
                    if scratch[lane] < limit and key < heap[0]:
                        _replace_farthest(heap, key)

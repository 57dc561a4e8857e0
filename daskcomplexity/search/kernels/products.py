"""Count in wide data from a matrix product, with the same counts as `count_directly`.

A product gives |q|² + |r|² − 2 q·r, which rounds otherwise than the direct sum. So each pair gets an interval that
must hold the direct sum. Where an interval spans a shell's edge, that reference is measured again, directly.
"""

import numpy as np

from ...jit import jit
from .boxes import leaf_boxes
from .counting import Queries, Scratch, add_picked, room_to_measure
from .lanes import (
    LANES,
    any_less,
    broadcast,
    floats,
    floor,
    larger,
    load,
    prefetch,
    smaller,
    sqrt,
    store,
    value_at,
    where_equal,
)
from .tally import OTHERS, Tallies, add_all, empty_tallies, read_out
from .tree import boxes_in_reach

_FEWEST_COLUMNS, _FEWEST_TILES, _LEAST_SHARE = 128, 8, 0.4
# One product of so many tiles and leaves stays in the cache. An odd number spreads its lines over the cache's sets.
_TILES, _LEAVES = 31, 48
_ROWS_AHEAD = 24


def products_pay(numeric: int, columns: int) -> bool:
    """Whether a product beats the direct sum, where no box is pruned. A nominal column costs what six others save."""
    return numeric - 6 * (columns - numeric) >= _FEWEST_COLUMNS


def products_pay_for(
    queries: Queries, leaves: np.ndarray, tree: np.ndarray | None, numeric: int, mismatch: float
) -> bool:
    """The same for these rows. Wide rows may still lie in clusters or near a surface, where pruning does better."""
    tiles = queries.tiles
    if len(tiles) < _FEWEST_TILES or not products_pay(numeric, tiles.shape[1] - 2):
        return False
    if tree is None:
        return True
    tried, boxes = (tiles[len(tiles) * k // 3 :][:1] for k in (1, 2)), leaf_boxes(leaves)
    reached = [np.count_nonzero(boxes_in_reach(tile, boxes, numeric, mismatch)) for tile in tried]
    return bool(np.mean(reached) > _LEAST_SHARE * len(leaves))


def count_by_products(queries: Queries, leaves: np.ndarray, numeric: int, mismatch: float, counts: np.ndarray) -> int:
    """As `count_directly` without a tree. At least one column must be numeric."""
    tiles, lines = queries.tiles, leaves.shape[1]
    points = tiles[:, :numeric].transpose(0, 2, 1).reshape(-1, numeric)
    lengths, doubled = np.vecdot(points, points), -2 * points
    rate, tallies = _error_rate(numeric, lines - 1 - numeric), empty_tallies(queries.reach.max(initial=1))
    scratch = np.empty((_LEAVES + 1) * LANES, np.uint32), room_to_measure()
    room = np.empty(_TILES * _LEAVES * LANES**2, np.float32)
    for first in range(0, len(leaves), _LEAVES):
        rows = leaves[first : first + _LEAVES].transpose(0, 2, 1).copy()
        references = rows.reshape(-1, lines)
        with np.errstate(invalid="ignore"):  # Padding is NaN.
            reference_lengths = np.vecdot(references[:, :numeric], references[:, :numeric])
            for tile in range(0, len(tiles), _TILES):
                some = slice(tile * LANES, (tile + _TILES) * LANES)
                products = room[: len(references) * len(lengths[some])].reshape(len(references), -1)
                np.matmul(references[:, :numeric], doubled[some].T, out=products)
                group = tiles[tile : tile + _TILES], queries.rows[some], queries.reach, lengths[some]
                page = rows, reference_lengths, products
                _count_products(*group, *page, rate, numeric, mismatch, *scratch, tallies, counts)
    return len(points) * int(np.count_nonzero(~np.isnan(leaves[:, -1])))


def _error_rate(numeric: int, nominal: int) -> float:
    """The direct sum is within rate × (2 S + P) of the product's P, where S is |q|² + |r|².

    A sum of n products, in any order, is off by at most n roundings of the sum of their sizes (Higham, Accuracy and
    Stability of Numerical Algorithms, 3.1). That sum is S for the lengths, at most S for 2 q·r, and about P for the
    direct sum. Both sides round once more for each nominal column. Eight more roundings cover the differences and
    the interval's own arithmetic, and the divisor covers errors of errors.
    """
    roundings = (numeric + 2 * nominal + 8) * 2.0**-24
    return roundings / (1 - 4 * roundings)


@jit
def _count_products(
    tiles: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    lengths: np.ndarray,
    references: np.ndarray,
    reference_lengths: np.ndarray,
    products: np.ndarray,
    rate: float,
    numeric: int,
    mismatch: float,
    doubtful: np.ndarray,
    scratch: Scratch,
    tallies: Tallies,
    counts: np.ndarray,
) -> None:
    """`references` is (leaves, 16, columns + 1), and `products` holds −2 q·r as (references, lanes of all tiles)."""
    columns, step = tiles.shape[1] - 2, floats(mismatch)
    lines, (distances, labels) = columns + 1, scratch
    # Typed as any other value, so that numba does not compile each step again for a literal.
    kind, mixed, stride, none_like_first = np.intp(OTHERS), np.bool_(True), np.intp(1), np.intp(0)
    for number in range(len(tiles)):
        tile, count = tiles[number], np.intp(0)
        length, label, limit = load(lengths, number * LANES), load(tile, columns * LANES), load(tile, lines * LANES)
        for first in range(0, len(products), len(labels)):
            size = min(len(products) - first, len(labels))
            for other in range(first, first + size):
                prefetch(products, (other + _ROWS_AHEAD) * products.shape[1] + number * LANES)
                both = length + broadcast(reference_lengths, other, 0)
                square = both + load(products, other * products.shape[1] + number * LANES)
                for column in range(numeric, columns):
                    code = broadcast(references, other * lines, column)
                    square = where_equal(load(tile, column * LANES), code, square, square + step)
                slack = floats(rate) * (both + both + square)
                # Shells keep the order of squares. So the shell is certain if both ends are in it, or beyond reach.
                shell = floor(sqrt(smaller(square + slack, limit)))
                if any_less(larger(floats(0), square - slack), shell * shell):
                    doubtful[count], shell = other * lines, floats(np.nan)
                    count += 1
                store(distances, (other - first) * LANES, shell)
                labels[other - first] = value_at(references, other * lines + columns)
            add_all(tallies, kind, mixed, distances, size, label, labels)
        add_picked(tile, references, stride, doubtful, count, numeric, mismatch, kind, mixed, scratch, tallies)
        read_out(tallies, none_like_first, mixed, rows[number * LANES : (number + 1) * LANES], reach, counts)

"""The inner loops: distances from a tile to its leaves, tallied by shell."""

import numpy as np

from ...jit import inline, jit
from .boxes import fill_tile, sieve, walk
from .lanes import (
    LANES,
    Vector,
    any_less,
    broadcast,
    floats,
    fma,
    larger,
    load,
    one_hot,
    round_down,
    smaller,
    sqrt,
    where_equal,
    words,
)
from .tally import TALLY, WINDOW, add_carry, add_eight, add_lane, clear, read_out

Eight = tuple[Vector, ...]
# The default probe space. Given as a constant, it lets the compiler unroll the loops over columns.
_USUAL_COLUMNS = 5


def empty_counts(rows: int, shells: int) -> np.ndarray:
    """rows × 2 × shells (padded to whole vectors): all references per shell, then those with the row's label."""
    return np.zeros((rows, 2, -(-shells // LANES) * LANES), np.uint32)


@inline
def _add_square(total: Vector, query: Vector, leaves: np.ndarray, at: int) -> Vector:
    difference = query - broadcast(leaves, at)
    return fma(difference, difference, total)


@inline
def _add_mismatch(total: Vector, query: Vector, leaves: np.ndarray, at: int, step: Vector) -> Vector:
    return where_equal(query, broadcast(leaves, at), total, total + step)


@inline
def _start(position: int, real: int) -> Vector:
    return floats(0 if position < real else np.nan)


@inline
def _eight(picked: np.ndarray, first: int) -> tuple[int, ...]:
    own = picked[np.uintp(first) :]
    return own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]


@inline
def _distances(
    tile: np.ndarray, leaves: np.ndarray, rows: tuple[int, ...], real: int, columns: int, numeric: int, step: Vector
) -> Eight:
    """From the tile to eight references, and NaN for those after the first `real`.

    Eight sums stay in registers, and each query column is loaded once.
    """
    a = b = c = d = e = f = g = h = floats(0)
    if real < 8:
        b, c, d, e = _start(1, real), _start(2, real), _start(3, real), _start(4, real)
        f, g, h = _start(5, real), _start(6, real), _start(7, real)
    for column in range(numeric):
        query, at = load(tile, column * LANES), column * LANES
        a, b = _add_square(a, query, leaves, at + rows[0]), _add_square(b, query, leaves, at + rows[1])
        c, d = _add_square(c, query, leaves, at + rows[2]), _add_square(d, query, leaves, at + rows[3])
        e, f = _add_square(e, query, leaves, at + rows[4]), _add_square(f, query, leaves, at + rows[5])
        g, h = _add_square(g, query, leaves, at + rows[6]), _add_square(h, query, leaves, at + rows[7])
    for column in range(numeric, columns):
        query, at = load(tile, column * LANES), column * LANES
        a, b = _add_mismatch(a, query, leaves, at + rows[0], step), _add_mismatch(b, query, leaves, at + rows[1], step)
        c, d = _add_mismatch(c, query, leaves, at + rows[2], step), _add_mismatch(d, query, leaves, at + rows[3], step)
        e, f = _add_mismatch(e, query, leaves, at + rows[4], step), _add_mismatch(f, query, leaves, at + rows[5], step)
        g, h = _add_mismatch(g, query, leaves, at + rows[6], step), _add_mismatch(h, query, leaves, at + rows[7], step)
    return sqrt(a), sqrt(b), sqrt(c), sqrt(d), sqrt(e), sqrt(f), sqrt(g), sqrt(h)


@inline
def _meets_window(distances: Eight, window: int) -> bool:
    nearest, farthest = floats(np.inf), floats(0)
    for distance in distances:
        nearest, farthest = smaller(distance, nearest), larger(distance, farthest)
    return any_less(nearest, floats((window + 1) * WINDOW)) and any_less(floats(window * WINDOW - 1), farthest)


@inline
def _word(distance: Vector, window: int) -> Vector:
    # A spare reference is NaN, and comes out of `smaller` as the first shell beyond the window.
    return one_hot(round_down(smaller(distance, floats((window + 1) * WINDOW))) - words(window * WINDOW))


@inline
def _if_same(word: Vector, label: Vector, leaves: np.ndarray, at: int) -> Vector:
    return where_equal(label, broadcast(leaves, at), word, words(0))


@inline
def _tally(
    distances: Eight,
    window: int,
    label: Vector,
    leaves: np.ndarray,
    rows: tuple[int, ...],
    tallies: np.ndarray,
    earlier: int,
) -> None:
    """Add eight references to the window's two tallies."""
    at = (leaves.shape[1] - 1) * LANES
    a, b, c, d, e, f, g, h = distances
    a, b, c, d = _word(a, window), _word(b, window), _word(c, window), _word(d, window)
    e, f, g, h = _word(e, window), _word(f, window), _word(g, window), _word(h, window)
    same = (
        _if_same(a, label, leaves, at + rows[0]), _if_same(b, label, leaves, at + rows[1]),
        _if_same(c, label, leaves, at + rows[2]), _if_same(d, label, leaves, at + rows[3]),
        _if_same(e, label, leaves, at + rows[4]), _if_same(f, label, leaves, at + rows[5]),
        _if_same(g, label, leaves, at + rows[6]), _if_same(h, label, leaves, at + rows[7]),
    )  # fmt: skip
    tally = 2 * window * TALLY
    add_carry(tallies, tally, add_eight(tallies, tally, (a, b, c, d, e, f, g, h)), earlier)
    add_carry(tallies, tally + TALLY, add_eight(tallies, tally + TALLY, same), earlier)


@inline
def _count_tile(
    tile: np.ndarray,
    leaves: np.ndarray,
    tree: np.ndarray,
    columns: int,
    numeric: int,
    mismatch: float,
    prune: bool,
    windows: int,
    scratch: tuple[np.ndarray, ...],
) -> int:
    """Tally the references that the tile may reach, and return how many they are."""
    found, box, picked, tallies, carries = scratch
    start, count = 0, len(leaves)
    if prune:
        start, count = walk(tile, tree, columns, numeric, mismatch, found)
    step, label = floats(mismatch), load(tile, (columns + 1) * LANES)
    # One column is enough to drop the padding.
    kept = sieve(tile, leaves, found[start : start + count], columns if prune else 1, numeric, mismatch, box, picked)
    eights = -(-kept // 8)
    for eight in range(eights):
        references = _eight(picked, 8 * eight)
        distances = _distances(tile, leaves, references, kept - 8 * eight, columns, numeric, step)
        if windows == 1:
            _tally(distances, 0, label, leaves, references, tallies, eight)
            continue
        for window in range(windows):
            if _meets_window(distances, window):
                _tally(distances, window, label, leaves, references, tallies, carries[window])
                carries[window] += 1
    if windows == 1:
        carries[0] = eights
    return kept


@inline
def _aligned(buffer: np.ndarray) -> int:
    """How many 4-byte values to skip, so that no vector straddles two cache lines."""
    return np.intp(-np.intp(buffer.ctypes.data) % 64) // 4  # type: ignore[return-value]


@jit
def count_shells(
    points: np.ndarray,
    labels: np.ndarray,
    reach: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    tree: np.ndarray,
    numeric: int,
    mismatch: float,
    prune: bool,
    counts: np.ndarray,
) -> int:
    """Add the references in `leaves` to the first reach[row] shells of counts[row], for each of `rows`.

    `points` is queries × columns, `counts` comes from `empty_counts`, and `rows` is fastest in kd order.
    Returns the number of pairs evaluated.
    """
    columns = points.shape[1]
    windows = -(-counts.shape[2] // WINDOW)
    tile_space = np.empty((columns + 3) * LANES, np.float32)
    tile = tile_space[_aligned(tile_space) :][: (columns + 2) * LANES].reshape(columns + 2, LANES)
    tally_space = np.zeros(2 * windows * TALLY + LANES, np.uint32)
    tallies = tally_space[_aligned(tally_space) :]
    carries = np.zeros(windows, np.int64)
    found = np.arange(len(tree) + 2, dtype=np.int32)
    box, picked = np.empty((2, columns), np.float32), np.empty((len(leaves) + 1) * LANES, np.uint32)
    scratch, pairs = (found, box, picked, tallies, carries), 0

    for first in range(0, len(rows), LANES):
        fill_tile(tile, points, reach, rows, first)
        lanes = min(LANES, len(rows) - first)
        used = 0
        for lane in range(lanes):
            tile[columns + 1, lane] = labels[rows[first + lane]]
            used = max(used, -(-reach[rows[first + lane]] // WINDOW))

        if prune and columns == numeric == _USUAL_COLUMNS:
            kept = _count_tile(tile, leaves, tree, _USUAL_COLUMNS, _USUAL_COLUMNS, mismatch, True, used, scratch)
        else:
            kept = _count_tile(tile, leaves, tree, columns, numeric, mismatch, prune, used, scratch)
        pairs += kept * LANES

        for window in range(used):
            for kind in range(2 if carries[window] else 0):
                tally = (2 * window + kind) * TALLY
                planes = read_out(tallies, tally, carries[window])
                for lane in range(lanes):
                    row = rows[first + lane]
                    target = (2 * row + kind) * counts.shape[2] + window * WINDOW
                    if reach[row] > window * WINDOW:
                        add_lane(tallies, tally + lane, planes, reach[row] - window * WINDOW, counts, target)
                clear(tallies, tally, planes)
            carries[window] = 0
    return pairs

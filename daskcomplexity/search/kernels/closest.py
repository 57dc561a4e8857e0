"""Keep each query's closest rows, given a float32 matrix product of the queries with a page of rows.

The product only says which pairs cannot be among the closest: its rounding is bounded, and allowed for. The few pairs
that are left get their gap from the stored values in float64, so no result depends on how the product was rounded.
`queries` and `page` are `Points` (search/distance.py), and `weights` is `Distance.weights`.
"""

from typing import Any

import numpy as np

from ...jit import inline, jit, summing
from ..distance import DROPPED_BITS, SAME_DIRECTION

_STRIDE = 32
_UNDERFLOW, _OVERFLOW = 1e-33, 1e36


@summing
def _squared_length(values: np.ndarray) -> float:
    total = np.float32(0)
    for column in range(len(values)):
        total += values[column] * values[column]
    return float(total)


def origin_at(points: Any) -> np.ndarray:
    """The first of some points, as the origin of `centre`."""
    shrink = points.shrink[0]
    return np.concatenate([points.numeric[0], points.vectors[0], [np.sqrt(points.nominal.shape[1])]]) * shrink


@jit
def centre(
    points: Any, which: np.ndarray, origin: np.ndarray, weights: np.ndarray, out: np.ndarray, lengths: np.ndarray
) -> None:
    """Fill `out` (chosen rows, numeric columns + coordinates + 1) with coordinates around `origin`, which is as wide.

    `lengths` gets their squared lengths, or NaN where float32 might overflow.
    """
    columns, width = len(weights), points.vectors.shape[1]
    vector_origin = origin[columns:]
    for at in range(len(which)):
        row = which[at]
        shrink, vector, target = points.shrink[row], points.vectors[row], out[at][columns:]
        for column in range(columns):
            out[at, column] = (points.numeric[row, column] * shrink - origin[column]) * weights[column]
        for column in range(width):
            target[column] = vector[column] * shrink - vector_origin[column]
        # The last holds what nominal columns add where their codes agree, and sets a row of zeros at its right angle.
        target[width] = np.sqrt(points.nominal.shape[1]) * shrink + (shrink == 0) - vector_origin[width]
        length = _squared_length(out[at])
        lengths[at] = length if length < _OVERFLOW else np.nan


@summing
def _vector_gap(first: np.ndarray, first_shrink: float, second: np.ndarray, second_shrink: float) -> float:
    total = 0.0
    for column in range(len(first)):
        total += (first[column] * first_shrink - second[column] * second_shrink) ** 2
    return total


@inline
def _gap(queries: Any, query: int, page: Any, row: int, weights: np.ndarray, cosine: bool) -> float:
    """As `Distance.gaps` gives it."""
    query_shrink, row_shrink, nominal = queries.shrink[query], page.shrink[row], page.nominal.shape[1]
    gap = _vector_gap(queries.vectors[query], query_shrink, page.vectors[row], row_shrink)
    for column in range(len(weights)):
        gap += (
            (queries.numeric[query, column] * query_shrink - page.numeric[row, column] * row_shrink) * weights[column]
        ) ** 2
    for column in range(nominal):
        gap += 2 * query_shrink * row_shrink * (queries.nominal[query, column] != page.nominal[row, column])
    gap += nominal * (query_shrink - row_shrink) ** 2 + ((query_shrink == 0) != (row_shrink == 0))
    if cosine and gap < SAME_DIRECTION:
        return 0.0
    bits = np.float64(gap).view(np.int64) + (1 << DROPPED_BITS - 1)
    return np.int64(bits >> DROPPED_BITS << DROPPED_BITS).view(np.float64)


@inline
def _insert(best: Any, query: int, gap: float, row: int, label: int) -> None:
    gaps, rows, labels = best.gap[query], best.row[query], best.label[query]
    place = len(gaps)
    while place and (gap < gaps[place - 1] or (gap == gaps[place - 1] and row < rows[place - 1])):
        place -= 1
        if place + 1 < len(gaps):
            gaps[place + 1], rows[place + 1], labels[place + 1] = gaps[place], rows[place], labels[place]
    if place < len(gaps):
        gaps[place], rows[place], labels[place] = gap, row, label


@inline
def _lower_the_last(bounds: np.ndarray, bound: float) -> None:
    """Put a bound among the sorted ones, and drop the highest."""
    place = len(bounds) - 1
    while place and bounds[place - 1] > bound:
        bounds[place] = bounds[place - 1]
        place -= 1
    bounds[place] = bound


@inline
def _all_above(values: np.ndarray, limit: float) -> bool:
    above, single = 0, np.float32(limit)
    for at in range(len(values)):
        above += values[at] > single
    return above == len(values)


def scratch_for(page: Any, k: int) -> tuple[np.ndarray, ...]:
    """What `keep_closest` works in. Making arrays in compiled code would double the time to compile it."""
    rows = len(page.row)
    return page.nominal.T.copy(), np.zeros(rows, np.int32), np.empty(rows, np.int64), np.empty(k)


@jit
def keep_closest(
    products: np.ndarray,
    query_lengths: np.ndarray,
    page_lengths: np.ndarray,
    queries: Any,
    which: np.ndarray,
    page: Any,
    weights: np.ndarray,
    cosine: bool,
    same_table: bool,
    best: Any,
    scratch: tuple[np.ndarray, ...],
) -> None:
    """Improve `best` for the queries in `which`. `products` is (chosen queries, page rows), and is used up.

    With `same_table`, queries and page are of one table, and a row is not its own neighbour.
    """
    rows, nominal = len(page.row), page.nominal.shape[1]
    # A float32 sum of n products is within n · 2**-24 of the two squared lengths. This is twice that.
    slack = (len(weights) + page.vectors.shape[1] + nominal + 16) * 2.0**-23
    shortened, (codes, unequal, waiting, bounds) = np.float32(1 - slack), scratch
    for at in range(len(which)):
        query, floors, length = which[at], products[at], query_lengths[at]
        short_length = np.float32(length * shortened - _UNDERFLOW)
        for row in range(rows):
            floors[row] = short_length + page_lengths[row] * shortened - (floors[row] + floors[row])
        if nominal:
            for column in range(nominal):
                code, others = queries.nominal[query, column], codes[column]
                for row in range(rows):
                    unequal[row] += others[row] != code
            each = 2 * queries.shrink[query] * (1 - slack)
            for row in range(rows):
                floors[row] += each * page.shrink[row] * unequal[row]
                unequal[row] = 0

        # The lowest ceilings stand in for gaps, so that hardly any gap is worked out only to be displaced.
        for place in range(len(bounds)):
            bounds[place] = best.gap[query, place]
        count, itself = 0, queries.row[query] if same_table else -1
        for start in range(0, rows, _STRIDE):
            if _all_above(floors[start : start + _STRIDE], bounds[-1]):
                continue
            for row in range(start, min(start + _STRIDE, rows)):
                if floors[row] > bounds[-1] or page.row[row] == itself:
                    continue
                waiting[count] = row
                count += 1
                ceiling = floors[row] + 2 * (slack * (length + page_lengths[row] + abs(floors[row])) + _UNDERFLOW)
                if ceiling < bounds[-1]:
                    _lower_the_last(bounds, ceiling)
        for place in range(count):
            row = waiting[place]
            if not floors[row] > bounds[-1]:
                _insert(best, query, _gap(queries, query, page, row, weights, cosine), page.row[row], page.label[row])


@jit
def keep_listed(
    queries: Any,
    which: np.ndarray,
    page: Any,
    places: np.ndarray,
    weights: np.ndarray,
    cosine: bool,
    same_table: bool,
    best: Any,
) -> None:
    """Improve `best` by comparing each of the queries in `which` with the page's row at that entry of `places`."""
    for at in range(len(which)):
        query, row = which[at], places[at]
        if not same_table or page.row[row] != queries.row[query]:
            _insert(best, query, _gap(queries, query, page, row, weights, cosine), page.row[row], page.label[row])

"""Sets of one class's rows, at a bit for each: who is joined to whom in the graph, and whom each sphere covers.

A set is (words,) uint64, and row k is bit k % 64 of word k // 64. One set for each row makes (rows, words).
"""

import heapq
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic
from scipy.linalg import eigh_tridiagonal

from ...jit import jit

_MOST_LANCZOS_STEPS = 400


def empty_sets(count: int, rows: int) -> np.ndarray:
    return np.zeros((count, -(-rows // 64)), np.uint64)


def fill(sets: np.ndarray, members: np.ndarray) -> None:
    """Write (sets, rows) booleans into empty sets."""
    packed = np.packbits(members, axis=1, bitorder="little")
    sets.view(np.uint8)[:, : packed.shape[1]] = packed


def sizes(sets: np.ndarray) -> np.ndarray:
    return np.bitwise_count(sets).sum(axis=-1, dtype=np.int64)


def spheres_needed(covers: np.ndarray) -> int:
    """Keep the sphere that covers the most rows left, take those rows and their spheres away, and repeat."""
    left = np.full(covers.shape[1], 2**64 - 1, np.uint64)
    queue = sorted((-size, row) for row, size in enumerate(sizes(covers).tolist()))
    kept = 0
    while queue:
        # A size only ever falls, so a sphere whose noted size is still right is the largest.
        noted, row = heapq.heappop(queue)
        if int(left[row // 64]) >> row % 64 & 1:
            if (size := int(sizes(covers[row] & left))) == -noted:
                left &= ~covers[row]
                kept += 1
            else:
                heapq.heappush(queue, (-size, row))
    return kept


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@jit
def joined_neighbours(graph: np.ndarray) -> np.ndarray:
    """(rows,) how many ordered pairs of each row's neighbours are joined to each other."""
    rows, words = graph.shape
    pairs, one = np.zeros(rows, np.int64), np.uint64(1)
    # The 64 rows of one word stay in cache while every earlier row meets them.
    for word in range(words):
        for row in range(min(rows, 64 * word + 64)):
            joined, neighbours = graph[row], graph[row, word]
            while neighbours:
                other = 64 * word + np.int64(_count_bits((neighbours ^ (neighbours - one)) >> one))
                neighbours &= neighbours - one
                if other > row:
                    other_joined, common = graph[other], np.uint64(0)
                    for k in range(words):
                        common += _count_bits(joined[k] & other_joined[k])
                    pairs[row] += np.int64(common)
                    pairs[other] += np.int64(common)
    return pairs


class Hubs(NamedTuple):
    """A graph's largest eigenvalue, and (rows,) the part of a vector of ones that lies along its eigenvectors."""

    eigenvalue: float
    scores: np.ndarray


def hubs(graph: np.ndarray) -> Hubs:
    """Lanczos's method from a vector of ones, so that two parts of the graph that are alike get the same scores."""
    rows = len(graph)
    basis = np.empty((min(rows, _MOST_LANCZOS_STEPS), rows))
    vector, diagonal = np.full(rows, rows**-0.5), []
    off_diagonal: list[float] = []
    for step in range(len(basis)):
        basis[step] = vector
        known = basis[: step + 1]
        image = _neighbour_sums(graph.view(np.uint8), vector)
        diagonal.append(image @ vector)
        for _ in range(2):
            image -= known.T @ (known @ image)
        values, vectors = eigh_tridiagonal(diagonal, off_diagonal, select="i", select_range=(step, step))
        length = float(np.linalg.norm(image))
        if length * abs(vectors[-1, 0]) <= 1e-11 * values[0]:
            break
        off_diagonal.append(length)
        vector = image / length
    leading = known.T @ vectors[:, 0]
    return Hubs(float(values[0]), leading * leading.sum())


@jit
def _neighbour_sums(graph: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The adjacency matrix times `values`. `graph` is seen as bytes, and each byte's sum is looked up in a table."""
    rows, width = graph.shape
    sums, table = np.zeros(rows), np.zeros((64, 256))
    for start in range(0, width, 64):
        count = min(64, width - start)
        for byte in range(count):
            for bit in range(min(8, rows - 8 * (start + byte))):
                for lower in range(1 << bit):
                    table[byte, (1 << bit) + lower] = table[byte, lower] + values[8 * (start + byte) + bit]
        for row in range(rows):
            row_bytes, even, odd = graph[row, start:], 0.0, 0.0
            for byte in range(0, count, 2):
                even += table[byte, row_bytes[byte]]
                odd += table[byte + 1, row_bytes[byte + 1]]
            sums[row] += even + odd
    return sums

"""Trees as arrays, and the leaves that rows reach in them."""

from typing import NamedTuple

import numpy as np

from ..jit import jit

# A split that gains less log-likelihood than this could be luck, and earns its column no importance.
LUCKY_GAIN = 6.0


class Trees(NamedTuple):
    """A row goes to node `child`, or to the next if its value in `column` is above `threshold`.

    A leaf is its own child, with an infinite threshold.
    """

    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    child: np.ndarray

    def leaves(self, values: np.ndarray) -> np.ndarray:
        """(trees, rows): the leaf that each of the (rows, columns) float32 values reaches."""
        return _walk(values, *self)

    def leaves_by_column(self, by_column: np.ndarray) -> np.ndarray:
        """The same from (columns, rows) values. It tries every node, and is the quicker way for small trees."""
        return _sweep(by_column, *self)


def blank_tree(nodes: int) -> Trees:
    """Room for one tree, all leaves."""
    children = np.arange(nodes, dtype=np.int32)
    return Trees(np.zeros(1, np.int32), np.zeros(nodes, np.int32), np.full(nodes, np.inf, np.float32), children)


def first_nodes(tree: Trees, nodes: int) -> Trees:
    return Trees(tree.roots, *(values[:nodes].copy() for values in tree[1:]))


def join_trees(trees: list[Trees]) -> Trees:
    roots = np.cumsum([0] + [len(tree.child) for tree in trees[:-1]]).astype(np.int32)
    return Trees(
        roots,
        np.concatenate([tree.column for tree in trees]),
        np.concatenate([tree.threshold for tree in trees]),
        np.concatenate([tree.child + root for tree, root in zip(trees, roots)]),
    )


@jit
def _walk(
    values: np.ndarray, roots: np.ndarray, column: np.ndarray, threshold: np.ndarray, child: np.ndarray
) -> np.ndarray:
    # Rows go down a level at a time, without branches, so that their loads overlap. Unsigned indices need no checks.
    leaves, moving = np.empty((len(roots), len(values)), np.int32), np.empty(256, np.uint32)
    for tree in range(len(roots)):
        nodes = leaves[tree]
        for start in range(0, len(values), len(moving)):
            count = min(len(moving), len(values) - start)
            for place in range(count):
                moving[place], nodes[start + place] = start + place, roots[tree]
            while count:
                still = np.uint64(0)
                for place in range(count):
                    row = moving[np.uint64(place)]
                    node = np.uint32(nodes[row])
                    node = np.uint32(child[node] + (values[row, np.uint32(column[node])] > threshold[node]))
                    nodes[row], moving[still] = node, row
                    still += np.uint64(child[node] != node)
                count = int(np.int64(still))
    return leaves


@jit
def _sweep(
    by_column: np.ndarray, roots: np.ndarray, column: np.ndarray, threshold: np.ndarray, child: np.ndarray
) -> np.ndarray:
    # A node comes before its children, so one pass over the nodes takes all rows down, many in each instruction.
    leaves = np.empty((len(roots), by_column.shape[1]), np.int32)
    for start in range(0, by_column.shape[1], 2048):
        for tree in range(len(roots)):
            nodes = leaves[tree, start : start + 2048]
            for row in range(len(nodes)):
                nodes[row] = roots[tree]
            for node in range(roots[tree], roots[tree + 1] if tree + 1 < len(roots) else len(child)):
                here, low, cut = np.int32(node), child[node], threshold[node]
                if low != here:
                    values, high = by_column[column[node], start : start + 2048], np.int32(low + 1)
                    for row in range(len(nodes)):
                        onward, now = high if values[row] > cut else low, nodes[row]
                        nodes[row] = onward if now == here else now
    return leaves

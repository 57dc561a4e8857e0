"""Decision trees as plain arrays, whichever library grew them, and the leaves that rows reach in them."""

from typing import NamedTuple

import numpy as np

from ..jit import jit

# A split that gains less log-likelihood than this could be luck, and earns its column no importance.
LUCKY_GAIN = 6.0
_ROWS_AT_ONCE = 256


class Trees(NamedTuple):
    """A row goes to node `child`, or to the node after it if its value in `column` is above `threshold`.

    A leaf has an infinite threshold.
    """

    roots: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    child: np.ndarray

    def leaves(self, values: np.ndarray) -> np.ndarray:
        """(trees, rows): the leaf that each row of the (rows, columns) float32 values reaches."""
        leaves = np.empty((len(self.roots), len(values)), np.uint32)
        nodes = self.roots.view(np.uint32), self.column.view(np.uint32), self.threshold, self.child.view(np.uint32)
        _walk(np.ascontiguousarray(values), *nodes, np.empty(_ROWS_AT_ONCE, np.uint32), leaves)
        return leaves


def from_linked_nodes(
    roots: np.ndarray, left: np.ndarray, right: np.ndarray, column: np.ndarray, threshold: np.ndarray
) -> tuple[Trees, np.ndarray]:
    """Lay out nodes that name their two children breadth first. Also returns the given number of each new node.

    `left` is negative at a leaf. A row goes left if its value is at most the float64 `threshold`.
    """
    levels = [roots]
    while len(splits := levels[-1][left[levels[-1]] >= 0]):
        levels.append(np.column_stack([left[splits], right[splits]]).ravel())
    order = np.concatenate(levels)
    is_split = left[order] >= 0
    # Rounding down keeps every float32 value on its side of the threshold.
    rounded = threshold[order].astype(np.float32)
    rounded = np.where(rounded > threshold[order], np.nextafter(rounded, -np.inf), rounded)
    trees = Trees(
        np.arange(len(roots), dtype=np.int32),
        np.where(is_split, column[order], 0).astype(np.int32),
        np.where(is_split, rounded, np.inf),
        (len(roots) + 2 * (np.cumsum(is_split) - is_split)).astype(np.int32),
    )
    return trees, order


def join_trees(parts: list[Trees]) -> Trees:
    firsts = np.cumsum([0, *(len(part.child) for part in parts)]).tolist()
    moved = [part._replace(roots=part.roots + first, child=part.child + first) for part, first in zip(parts, firsts)]
    return Trees(*map(np.concatenate, zip(*moved)))


@jit
def _walk(
    values: np.ndarray,
    roots: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    moving: np.ndarray,
    leaves: np.ndarray,
) -> None:
    # A batch of rows goes down one level at a time, without branches, so that their memory loads overlap. `moving`
    # lists the rows that are not yet at a leaf. Unsigned indices spare numba its checks for negative ones.
    for start in range(0, len(values), len(moving)):
        for tree in range(len(roots)):
            count = 0
            while count < len(moving) and start + count < len(values):
                moving[count], leaves[tree, start + count] = start + count, roots[tree]
                count += 1
            while count and threshold[roots[tree]] < np.inf:
                still_moving = 0
                for place in range(count):
                    row = moving[np.uint32(place)]
                    node = leaves[np.uint32(tree), row]
                    node = np.uint32(child[node] + (values[row, column[node]] > threshold[node]))
                    leaves[np.uint32(tree), row], moving[np.uint32(still_moving)] = node, row
                    still_moving += threshold[node] < np.inf
                count = still_moving

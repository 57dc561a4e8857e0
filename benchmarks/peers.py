"""Other ways to count neighbours and rivals per shell. Points are in units of one shell, and nominal columns one-hot.

Each takes (points, labels, shells), and returns a function from query rows to counts of shape rows × 2 × shells.
"""

import numba
import numpy as np
from scipy.spatial import cKDTree
from sklearn.neighbors import KDTree


def _binned(found, distances, labels, label, shells):
    keys = np.minimum(distances, shells - 1).astype(np.intp) + shells * (labels[found] != label)
    return np.bincount(keys, minlength=2 * shells).reshape(2, shells)


def sklearn_kdtree(points, labels, shells):
    tree = KDTree(points)

    def count(rows):
        found, distances = tree.query_radius(points[rows], shells, return_distance=True)
        return np.array([_binned(*pair, labels, labels[row], shells) for row, *pair in zip(rows, found, distances)])

    return count


def scipy_ckdtree(points, labels, shells):
    """One dual-tree pass for each class gives all radii at once."""
    trees, radii = [cKDTree(points[labels == label]) for label in np.unique(labels)], np.arange(1.0, shells + 1)

    def count(rows):
        queries = [cKDTree(points[[row]]) for row in rows]
        by_class = np.array(
            [[query.count_neighbors(tree, radii, cumulative=False) for tree in trees] for query in queries]
        )
        same = by_class[np.arange(len(rows)), labels[rows]]
        return np.stack([same, by_class.sum(axis=1) - same], axis=1)

    return count


def faiss_range_search(points, labels, shells):
    import faiss

    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)

    def count(rows):
        edges, squares, found = index.range_search(points[rows], float(shells**2))
        spans, distances = map(slice, edges[:-1].tolist(), edges[1:].tolist()), np.sqrt(np.abs(squares))
        return np.array([_binned(found[s], distances[s], labels, labels[row], shells) for row, s in zip(rows, spans)])

    return count


def numpy_tiles(points, labels, shells):
    """References are sorted by class, and one product gives a tile's squared distances."""
    lengths = np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones_like(lengths)
    left, right = np.hstack([-2 * points, lengths, ones]), np.hstack([points, ones, lengths])
    tiles = [
        (label, np.ascontiguousarray(tile.T))
        for label in np.unique(labels)
        for tile in np.array_split(right[labels == label], np.sum(labels == label) // 2048 + 1)
    ]

    def count(rows):
        counts = np.zeros((len(rows), 2, shells), np.int64)
        for part in np.array_split(np.arange(len(rows)), len(rows) // 64 + 1):
            queries, offsets = left[rows[part]], (np.arange(len(part)) * shells)[:, None]
            for label, tile in tiles:
                squares = queries @ tile
                if squares.max() < shells**2:
                    keys = (np.sqrt(np.abs(squares, out=squares), out=squares).astype(np.intp) + offsets).ravel()
                else:
                    inside = np.flatnonzero(squares < shells**2)
                    near = np.minimum(np.sqrt(np.abs(squares.ravel()[inside])), shells - 1)
                    keys = near.astype(np.intp) + inside // tile.shape[1] * shells
                binned = np.bincount(keys, minlength=len(part) * shells).reshape(-1, shells)
                counts[part, (labels[rows[part]] != label).astype(int)] += binned
        return counts

    return count


@numba.njit(fastmath=True)
def _double_loop(points, labels, shells, rows):
    counts = np.zeros((len(rows), 2, shells), np.int64)
    for at, row in enumerate(rows):
        for other in range(len(points)):
            square = np.float32(0)
            for column in range(points.shape[1]):
                square += (points[row, column] - points[other, column]) ** 2
            if square < shells * shells:
                counts[at, int(labels[row] != labels[other]), min(int(np.sqrt(square)), shells - 1)] += 1
    return counts


def numba_loop(points, labels, shells):
    return lambda rows: _double_loop(points, labels, shells, rows)


ALL = (sklearn_kdtree, scipy_ckdtree, faiss_range_search, numpy_tiles, numba_loop)

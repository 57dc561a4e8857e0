"""Sketches of rows, and k-means on them.

A nominal column is never one-hot in memory. Its codes are folded onto slots, and a centre holds a cost for each slot,
so the column adds one term to a distance however many levels it has.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...storage.layout import slabs
from ..kernels.cells import project, to_centres
from ..kernels.lanes import LANES
from .views import Coordinates

# Coordinates beyond the first number are projected onto the second number of principal directions.
WIDEST_SKETCH, _COMPONENTS = 160, 96
_ROWS_FOR_COMPONENTS, _POWER_ITERATIONS = 2048, 2
# k-means groups rows best by a few slots. Choosing among cells goes best by many, which tell if a level is in a cell.
_COARSE_SLOTS, FINE_SLOTS, ALL_SLOTS = 32, 2048, 4096
# A cell costs this share of a mismatch for each factor of e by which a level is rare in it.
_COST_OF_RARITY = 0.06
_FULL_COST = 255


class Sketches(NamedTuple):
    """(rows, a multiple of four) float32, and the (rows, nominal columns) codes."""

    numeric: np.ndarray
    codes: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Sketches":
        return Sketches(self.numeric[which], self.codes[which])


class Centres(NamedTuple):
    """In leaves of 16, as the kernels take them. Spare lanes are infinitely far."""

    numeric: np.ndarray
    """(leaves, width, 16) float32"""
    costs: np.ndarray
    """(leaves, slots, 16) uint8: what a row in that slot adds to its squared distance, in units of `cost_unit`."""
    cost_unit: float

    @classmethod
    def pack(cls, numeric: np.ndarray, costs: np.ndarray, mismatch: float) -> "Centres":
        """From arrays with a row for each centre."""
        return cls(_in_leaves(numeric, np.inf), _in_leaves(costs, 0), float(mismatch) / _FULL_COST)


class Slots(NamedTuple):
    """How many slots each nominal column has."""

    sizes: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def of(self, codes: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(codes % self.sizes + self.starts, np.int32)

    def shares(self, codes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """(clusters, slots): the share of each cluster's rows that is in each slot."""
        rows, slots = np.bincount(clusters), int(self.sizes.sum())
        counts = np.bincount((self.of(codes) + slots * clusters[:, None]).ravel(), minlength=slots * len(rows))
        return counts.reshape(len(rows), slots) / rows[:, None]


class Sketcher(NamedTuple):
    """Maps a view's coordinates to sketches, and measures those against centres."""

    components: np.ndarray
    """In leaves. It is empty where the coordinates are few enough to keep."""
    levels: np.ndarray
    mismatch: np.ndarray

    @classmethod
    def fit(cls, sample: Coordinates) -> "Sketcher":
        components = np.empty((0, 0, LANES), np.float32)
        if sample.numeric.shape[1] > WIDEST_SKETCH:
            components = _in_leaves(_principal_directions(sample.numeric[:_ROWS_FOR_COMPONENTS]).T, 0)
        return cls(components, sample.codes.max(axis=0) + 1, np.array(np.median(sample.mismatch)))

    @property
    def coarse(self) -> Slots:
        return Slots(np.minimum(self.levels, np.clip(ALL_SLOTS // max(len(self.levels), 1), 2, _COARSE_SLOTS)))

    @property
    def fine(self) -> Slots:
        coarse = self.coarse.sizes
        folded = int(np.count_nonzero(self.levels > coarse)) or 1
        return Slots(np.maximum(coarse, np.minimum(self.levels, min(FINE_SLOTS, ALL_SLOTS // folded))))

    def __call__(self, coordinates: Coordinates) -> Sketches:
        rows, columns = coordinates.numeric.shape
        if not len(self.components):
            return Sketches(np.pad(coordinates.numeric, ((0, 0), (0, -columns % 4))), coordinates.codes)
        numeric = np.empty((rows + 3, LANES * len(self.components)), np.float32)
        for slab in slabs(rows, columns):
            some = coordinates.numeric[slab]
            project(np.pad(some, ((0, -len(some) % 4), (0, 0))), self.components, numeric[slab.start :])
        return Sketches(numeric[:rows], coordinates.codes)

    def distances(self, sketches: Sketches, centres: Centres) -> np.ndarray:
        """(rows, 16 · leaves) squared distances to centres that `means` made."""
        out = np.empty((len(sketches.numeric), LANES * len(centres.numeric)), np.float32)
        to_centres(np.ascontiguousarray(sketches.numeric), self.coarse.of(sketches.codes), centres, out)
        return out

    def nearest(self, sketches: Sketches, centres: Centres) -> np.ndarray:
        """(rows,) the nearest centre."""
        nearest = np.empty(len(sketches.numeric), np.intp)
        for slab in slabs(len(nearest), LANES * len(centres.numeric) // 2):
            nearest[slab] = self.distances(sketches.take(slab), centres).argmin(axis=1)
        return nearest

    def means(self, sketches: Sketches, clusters: np.ndarray) -> Centres:
        """The clusters' means, as if nominal columns were one-hot. Clusters are numbered from 0, and none is empty."""
        slots = self.coarse
        costs = shares = slots.shares(sketches.codes, clusters)
        if shares.size:
            squared_lengths = np.repeat(np.add.reduceat(shares**2, slots.starts, axis=1), slots.sizes, axis=1)
            costs = (1 + squared_lengths) / 2 - shares
        return Centres.pack(numeric_means(sketches.numeric, clusters), _as_bytes(costs), float(self.mismatch))

    def rarity(self, codes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """(clusters, fine slots) uint8 costs by which to choose among cells: a full mismatch only for an absent level.

        The distance to a mean hardly tells a cell with one row of a rare level from a cell with none. Yet that one
        row may be the nearest by far.
        """
        shares = self.fine.shares(codes, clusters)
        costs, present = np.ones_like(shares), shares > 0
        costs[present] = -_COST_OF_RARITY * np.log(shares[present])
        return _as_bytes(costs)

    def k_means(self, sketches: Sketches, clusters: int, iterations: int) -> np.ndarray:
        """Each row's cluster, by Lloyd's algorithm from the first rows. The rows should be distinct and shuffled."""
        start = sketches.take(slice(clusters))
        members = _renumbered(self.nearest(sketches, self.means(start, np.arange(len(start.numeric)))))
        for _ in range(iterations if clusters > 1 else 0):
            members = _renumbered(self.nearest(sketches, self.means(sketches, members)))
        return members


def numeric_means(numeric: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    rows = len(clusters)
    membership = csr_array((np.ones(rows, np.float32), clusters, np.arange(rows + 1))).T
    return (membership @ numeric / np.bincount(clusters)[:, None]).astype(np.float32)


def distinct_rows(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, in order, and each row's place among those. Values are four bytes wide."""
    content = np.ascontiguousarray(np.column_stack([values.view(np.int32) for values in arrays]))
    _, first, kinds = np.unique(content.view(f"V{4 * content.shape[1]}").ravel(), True, True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[kinds]


def _principal_directions(sample: np.ndarray) -> np.ndarray:
    """(columns, components) float32, by subspace iteration.

    Unlike an eigenvector, its result moves as little as the rounding does. So once it is rounded, it is the same on
    any CPU. The ridge keeps that so where the sample has fewer dimensions than are sought.
    """
    centred = sample - sample.mean(axis=0, dtype=np.float64)
    ridge = 1e-6 * np.vdot(centred, centred) or 1.0
    basis = np.random.default_rng(0).standard_normal((sample.shape[1], _COMPONENTS))
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(centred.T @ (centred @ basis) + ridge * basis)[0]
    return (np.rint(basis * 2**12) / 2**12).astype(np.float32)


def _renumbered(clusters: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(clusters) > 0) - 1)[clusters]


def _as_bytes(costs: np.ndarray) -> np.ndarray:
    return np.rint(_FULL_COST * costs.clip(0, 1)).astype(np.uint8)


def _in_leaves(rows: np.ndarray, spare: float) -> np.ndarray:
    padded = np.full((-(-len(rows) // LANES) * LANES, rows.shape[1]), spare, rows.dtype)
    padded[: len(rows)] = rows
    return np.ascontiguousarray(padded.reshape(len(padded) // LANES, LANES, rows.shape[1]).transpose(0, 2, 1))

"""Connect all rows that are near each other without comparing all pairs, in memory.

Two rows are near if their gap is within the limits of both. Rows are first covered by balls, each made of a leader and
rows that are near it. A set of thousands of copies is then a few balls. By the triangle inequality, only balls whose
reaches overlap can hold near rows, and only those that are not yet connected are compared row by row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...search.distance import Distance, Points
from ...storage import ranks

_BATCH_ROWS, _TILE_BALLS, _PAIRS_AT_ONCE = 160, 2048, 2**18
# Margins for rounding, relative to a squared distance and to a row's length.
_GAP_MARGIN, _LENGTH_MARGIN = 1e-9, 1e-12
_LEVELS = 47  # The purpose of a seeded hash.


class Balls(NamedTuple):
    """The members of ball k are `points[starts[k]:starts[k + 1]]`, and the first of them is its leader."""

    points: Points
    limit: np.ndarray
    """(rows,) gaps."""
    starts: np.ndarray
    key: np.ndarray
    """(balls,) the leaders' `sorting_keys`, rising."""
    reach: np.ndarray
    """(balls,) the distance from the leader to its farthest member, plus half the widest limit."""

    @property
    def leaders(self) -> Points:
        return self.points.take(self.starts[:-1])

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row and its leader."""
        return self.points.row, np.repeat(self.points.row[self.starts[:-1]], np.diff(self.starts))

    def members(self, balls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of their members, and the ball of each."""
        sizes = self.starts[balls + 1] - self.starts[balls]
        offsets = np.repeat(self.starts[balls] - (np.cumsum(sizes) - sizes), sizes)
        return offsets + np.arange(len(offsets)), np.repeat(balls, sizes)


def coordinates(distance: Distance, points: Points) -> np.ndarray:
    """(rows, values) float64, in which no two rows are farther apart than they really are.

    A level becomes a number from 0 to 1, so two levels differ by less than their one-hot forms.
    """
    numeric = points.numeric * distance.weights(points.numeric.shape[1])
    return np.hstack([numeric, points.vectors, ranks.rank(points.nominal, 0, _LEVELS)]) * points.shrink[:, None]


def sorting_keys(positions: np.ndarray) -> np.ndarray:
    """(rows,) from `coordinates`: the place along one fixed direction, in which near rows are near too."""
    direction = np.random.default_rng(0).standard_normal(positions.shape[1])
    return positions @ (direction / np.linalg.norm(direction))


def cover(distance: Distance, points: Points, limit: np.ndarray) -> Balls:
    positions = coordinates(distance, points)
    order = np.argsort(key := sorting_keys(positions), kind="stable")
    points, limit, positions, key = points.take(order), limit[order], positions[order], key[order]
    margin = _LENGTH_MARGIN * np.sqrt(np.einsum("ij,ij->i", positions, positions))
    leader, gap, recent = np.arange(len(key)), np.zeros(len(key)), np.empty(0, int)
    for batch in np.split(np.arange(len(key)), range(_BATCH_ROWS, len(key), _BATCH_ROWS)):
        recent = recent[key[recent] >= key[batch[0]] - np.sqrt(limit[batch].max()) - margin[batch[0]]][-_TILE_BALLS:]
        proposed = _propose_leaders(positions, limit, batch, recent)
        followers, proposed = batch[proposed != batch], proposed[proposed != batch]
        leaders, which = np.unique(proposed, return_inverse=True)
        gaps = distance.gaps(points.take(followers), points.take(leaders))[np.arange(len(followers)), which]
        is_near = gaps <= np.minimum(limit[followers], limit[proposed])
        leader[followers[is_near]], gap[followers[is_near]] = proposed[is_near], gaps[is_near]
        recent = np.r_[recent, batch[leader[batch] == batch]]

    # A leader comes before its members, and a stable sort keeps it there.
    order = np.argsort(leader, kind="stable")
    leaders, starts = np.unique(leader[order], return_index=True)
    radius, widest = (np.sqrt(np.maximum.reduceat(gaps[order], starts)) for gaps in (gap, limit))
    reach = (radius + widest / 2) * (1 + _GAP_MARGIN) + margin[leaders]
    return Balls(points.take(order), limit[order], np.r_[starts, len(order)], key[leaders], reach)


def _propose_leaders(positions: np.ndarray, limit: np.ndarray, batch: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """(batch,) an earlier leader that each row may be near, or else the row itself."""

    def may_be_near(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return _least_gaps(positions[rows], positions[others]) <= np.minimum.outer(limit[rows], limit[others])

    proposed = batch.copy()
    if len(recent):
        is_close = may_be_near(batch, recent)
        proposed = np.where(is_close.any(axis=1), recent[is_close.argmax(axis=1)], batch)
    if len(left := np.flatnonzero(proposed == batch)):
        is_close, is_free = np.triu(may_be_near(batch[left], batch[left]), 1), np.ones(len(left), bool)
        for place in np.flatnonzero(is_close.any(axis=1)):
            if is_free[place]:
                proposed[left[is_close[place] & is_free]] = batch[left[place]]
                is_free &= ~is_close[place]
    return proposed


def _least_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(first, second) squared distances by a matrix product, lowered by more than its rounding."""
    first, second = first - first[0], second - first[0]
    gaps = (-2 * first) @ second.T
    gaps += (1 - _GAP_MARGIN) * np.einsum("ij,ij->i", first, first)[:, None]
    gaps += (1 - _GAP_MARGIN) * np.einsum("ij,ij->i", second, second)
    return gaps


def links_between(distance: Distance, first: Balls, second: Balls) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of leaders that connect all balls with near rows. Give one object twice for the links within it."""
    offset = 0 if first is second else len(first.key)
    parent, pairs = np.arange(offset + len(second.key)), []
    for ball, others in _overlapping(distance, first, second):
        root, roots = _roots(parent, np.array([ball]))[0], _roots(parent, offset + others)
        if not (roots != root).any():
            continue
        touched = _touched(distance, first, ball, second, others[roots != root])
        roots, chosen = np.unique(_roots(parent, offset + touched), return_index=True)
        parent[np.r_[roots, root]] = roots.min(initial=root)
        pairs += [(ball, other) for other in touched[chosen]]
    balls, others = np.array(pairs, int).reshape(-1, 2).T
    return first.points.row[first.starts[balls]], second.points.row[second.starts[others]]


def _roots(parent: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Union-find's search, for many nodes at once and with path compression."""
    roots = parent[nodes]
    while (parent[roots] != roots).any():
        roots = parent[roots]
    parent[nodes] = roots
    return roots


def _overlapping(distance: Distance, first: Balls, second: Balls) -> Iterator[tuple[int, np.ndarray]]:
    """Balls of the first, each with some of the second that may hold a row near one of its own."""
    positions, other_positions = (coordinates(distance, balls.leaders) for balls in (first, second))
    other_low, other_high = second.key - second.reach, second.key + second.reach
    for tile in np.split(np.arange(len(first.key)), range(_BATCH_ROWS, len(first.key), _BATCH_ROWS)):
        key, reach = first.key[tile], first.reach[tile]
        in_range = np.flatnonzero((other_high >= (key - reach).min()) & (other_low <= (key + reach).max()))
        if first is second:
            in_range = in_range[in_range > tile[0]]
        for start in range(0, len(in_range), _TILE_BALLS):
            others = in_range[start : start + _TILE_BALLS]
            widest = np.add.outer(reach, second.reach[others]) ** 2
            overlaps = _least_gaps(positions[tile], other_positions[others]) <= widest
            if first is second:
                overlaps &= tile[:, None] < others
            for place in np.flatnonzero(overlaps.any(axis=1)):
                yield tile[place], others[overlaps[place]]


def _touched(distance: Distance, first: Balls, ball: int, second: Balls, others: np.ndarray) -> np.ndarray:
    """Those of the second's balls `others` that hold a row near one of the first's `ball`."""
    start, stop = first.starts[ball : ball + 2]
    members, owners = second.members(others)
    to_leader = distance.gaps(first.points.take([start]), second.points.take(members))[0]
    is_open = np.sqrt(to_leader) <= first.reach[ball] + np.sqrt(second.limit[members]) / 2
    touched = [np.empty(0, int)]
    while start < stop and is_open.any():
        members, owners = members[is_open], owners[is_open]
        rows = slice(start, min(stop, start + max(1, _PAIRS_AT_ONCE // len(members))))
        gaps = distance.gaps(first.points.take(rows), second.points.take(members))
        is_near = gaps <= np.minimum.outer(first.limit[rows], second.limit[members])
        touched.append(owners[is_near.any(axis=0)])
        start, is_open = rows.stop, ~np.isin(owners, touched[-1])
    return np.concatenate(touched)

"""N1 to N4, T1, LSC, Density, ClsCoef and Hubs: the measures of who is near whom, on rows that one task holds."""

from typing import NamedTuple

import numpy as np

from . import bitsets
from .estimates import StandardEstimate, exact, share_of_points, undefined
from .gower import UNIT, Nearest, distance_blocks, nearest_rows
from .sampling import points_between

JOINED_BELOW = 0.15
# A radius is a sum and difference of rounded distances. A row within this many units of it lies on the sphere.
_ON_THE_SPHERE = 16


class _Class(NamedTuple):
    """What one class adds. Nothing inside a sphere or a local set is a rival, and the graph joins only classmates."""

    spheres: int
    in_local_sets: int
    degrees: int
    clustering: float
    hubs: bitsets.Hubs


def neighbourhood(
    coordinates: np.ndarray, numeric: int, label: np.ndarray, random: np.random.Generator
) -> dict[str, StandardEstimate]:
    """`coordinates` is (columns, rows), with the `numeric` columns first. `label` holds two classes or more."""
    rows, nearest = len(label), nearest_rows(coordinates, label)
    radius, order = _radii(nearest), np.argsort(label, kind="stable")
    classes = [
        _within_class(coordinates.take(members, axis=1), nearest.to_rival[members], radius[members])
        for members in np.split(order, np.flatnonzero(np.diff(label[order])) + 1)
    ]
    crossing = np.flatnonzero(label != label[nearest.parent])
    tied = nearest.to_rival == nearest.to_classmate
    misled = np.where(tied, nearest.rival < nearest.classmate, nearest.to_rival < nearest.to_classmate)
    return {
        "N1": exact(len(np.union1d(crossing, nearest.parent[crossing])) / rows, rows),
        "N2": _n2(nearest),
        "N3": exact(misled.mean(), rows),
        "N4": _n4(coordinates, numeric, label, random),
        "T1": exact(sum(part.spheres for part in classes) / rows, rows),
        "LSC": exact(1 - sum(part.in_local_sets for part in classes) / rows**2, rows),
        "Density": exact(1 - sum(part.degrees for part in classes) / (rows * (rows - 1)), rows),
        "ClsCoef": exact(1 - sum(part.clustering for part in classes) / rows, rows),
        "Hubs": _hubs([part.hubs for part in classes], rows),
    }


def _n2(nearest: Nearest) -> StandardEstimate:
    paired = np.isfinite(nearest.to_classmate)
    rows, classmates, rivals = paired.sum(), nearest.to_classmate[paired].sum(), nearest.to_rival[paired].sum()
    if not rows:
        return undefined("no class has two rows", len(paired))
    if not classmates + rivals:
        return undefined("every row has a copy in its own class and in another", rows)
    return exact(classmates / (classmates + rivals), rows)


def _n4(coordinates: np.ndarray, numeric: int, label: np.ndarray, random: np.random.Generator) -> StandardEstimate:
    other, along = points_between(label, random)
    points = coordinates.take(other, axis=1)
    points -= coordinates
    points[:numeric] *= along
    points[numeric:] *= along > 0.5  # Levels are those of the nearer end.
    points += coordinates
    blocks = distance_blocks(points, coordinates)
    wrong = sum(np.count_nonzero(label[distances.argmin(axis=1)] != label[block]) for block, distances in blocks)
    return share_of_points(wrong / len(label), len(label))


def _radii(nearest: Nearest) -> np.ndarray:
    """(rows,) radii. Two rows that are each other's nearest rival meet halfway. Any other sphere meets its rival's."""
    rival, distance = nearest.rival, nearest.to_rival
    radius = np.where(rival[rival] == np.arange(len(rival)), distance / 2, np.nan)
    # Ties go to the earliest row, so every chain of nearest rivals ends in such a pair.
    while len(waiting := np.flatnonzero(np.isnan(radius))):
        radius[waiting] = distance[waiting] - radius[rival[waiting]]
    return radius


def _within_class(coordinates: np.ndarray, to_rival: np.ndarray, radius: np.ndarray) -> _Class:
    rows, in_local_sets = len(radius), 0
    graph, covers = bitsets.empty_sets(rows, rows), bitsets.empty_sets(rows, rows)
    for block, distances in distance_blocks(coordinates, coordinates):
        in_local_sets += int(np.count_nonzero(distances < to_rival[block, None]))
        covered, joined = distances < radius[block, None] - _ON_THE_SPHERE, distances < np.rint(JOINED_BELOW * UNIT)
        np.fill_diagonal(covered[:, block], True)
        np.fill_diagonal(joined[:, block], False)
        bitsets.fill(covers[block], covered)
        bitsets.fill(graph[block], joined)
    degree = bitsets.sizes(graph)
    clustering = bitsets.joined_neighbours(graph) / np.maximum(degree * (degree - 1), 1)
    return _Class(bitsets.spheres_needed(covers), in_local_sets, degree.sum(), clustering.sum(), bitsets.hubs(graph))


def _hubs(classes: list[bitsets.Hubs], rows: int) -> StandardEstimate:
    """The whole graph's leading eigenvector is zero outside the classes that have the largest eigenvalue."""
    largest = max(part.eigenvalue for part in classes)
    if not largest:
        return undefined(f"no two rows of one class are nearer than {JOINED_BELOW}", rows)
    scores = np.concatenate([part.scores for part in classes if part.eigenvalue >= largest * (1 - 1e-9)])
    return exact(max(0, 1 - scores.sum() / scores.max() / rows), rows)

"""Classes that are a few ordered whole numbers, such as ratings: whether their order matters, and how far off the
mistakes are. See docs/guides/ratings.md."""

from typing import NamedTuple, TypedDict

import numpy as np

from ...engine.reduction import Arrays
from ...learning.predictions import Probabilities
from ...storage.target import NO_LABEL, Target
from .tallies import PARTS, confused_pairs

_MOST_CLASSES, _FEWEST_MISTAKES = 64, 20
# One affinity is clearly above another when it is so by this share, and by this many standard errors.
_CLEAR_EXCESS, _STANDARD_ERRORS = 0.1, 2
# Where classes are numbered in no order, as much affinity speaks against the order as for it.
_KEPT_OVER_BROKEN = 3
_MOST_OUT_OF_PLACE = 0.25


class OrdinalFindings(TypedDict):
    """summary["model"]["ordinal"]. A step leads from one class to the next in order."""

    rows_by_steps: list[int]
    """The labelled rows that the quick model gets right, that it misses by one step, by two, and so on."""
    one_step_off: float
    further_off: float
    mean_distance: float
    """In the label's own units, over all labelled rows."""
    baseline_distance: float
    """The same for always guessing `median`."""
    median: int
    far_suspects: int
    """The suspects whose suggested label is two steps or more from the given one."""


def may_be_ordinal(target: Target) -> bool:
    return 2 < len(target.classes) <= _MOST_CLASSES and all(type(label) is int for label in target.classes)


def steps_between(target: Target) -> np.ndarray:
    """(classes, classes). Classes that only scored rows have come last in the target, and take their place here."""
    place = np.argsort(np.argsort(np.array(target.classes, float)))
    return np.abs(place[:, None] - place)


def tally(probabilities: Probabilities, labels: np.ndarray, scores: Arrays, target: Target) -> Arrays:
    """By the given label, (classes, classes) each: the suspects' suggestions, and the other rows' probabilities."""
    if not may_be_ordinal(target):
        return {}
    size = len(target.classes)
    rows, places = np.nonzero((probabilities.classes >= 0) & ((labels != NO_LABEL) & ~scores["suspect"])[:, None])
    # Whole parts add up to the same bits however the rows are chunked.
    parts = np.rint(probabilities.p[rows, places].astype(np.float64) * PARTS)
    mass = np.bincount(labels[rows] * size + probabilities.classes[rows, places], parts, size**2)
    suspects = np.bincount((labels * size + scores["suggested"])[scores["suspect"]], minlength=size**2)
    return {"soft_confusion": mass.astype(np.int64).reshape(size, size), "suspect_pairs": suspects.reshape(size, size)}


def shows_order(totals: Arrays, target: Target) -> bool:
    """Whether classes are as a rule the less alike, the further apart they are in the order."""
    if not may_be_ordinal(target) or target.labelled - totals["right"].sum() < _FEWEST_MISTAKES:
        return False
    present = sorted(np.flatnonzero(target.class_rows), key=target.classes.__getitem__)
    affinities = _Affinities.of(totals["soft_confusion"][np.ix_(present, present)] / PARTS)
    low, middle, high = np.indices((len(present),) * 3).reshape(3, -1)
    low, middle, high = (classes[(low < middle) & (middle < high)] for classes in (low, middle, high))
    inner_pairs, outer = ((low, middle), (middle, high)), (low, high)
    kept = np.array([affinities.excess(inner, outer) for inner in inner_pairs])
    broken = np.array([affinities.excess(outer, inner) for inner in inner_pairs])
    # One pair of neighbours that are much alike makes no scale, so some classes must lie between two others.
    between = np.unique(middle[kept.all(axis=0)])
    return bool(
        len(between) >= max(len(present) / 2 - 1, 1)
        and kept.sum() >= _KEPT_OVER_BROKEN * broken.sum()
        and affinities.out_of_place().mean() <= _MOST_OUT_OF_PLACE
    )


class _Affinities(NamedTuple):
    """(classes, classes): the probability that two classes' rows get for each other, over that for their own class.

    The likeliest class would not do, since a model leans to the largest, wherever that lies in the order.
    """

    value: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, mass: np.ndarray) -> "_Affinities":
        # Wrong labels make even the ends of a scale look alike. Without the suspects, that is so in one direction only.
        mass = np.minimum(mass, mass.T)
        scale = np.maximum(np.outer(mass.diagonal(), mass.diagonal()), 1e-12)
        # Both directions are evidence, and a sum of probabilities varies less than a count of that size.
        return cls(mass / np.sqrt(scale), (mass + 1) / 2 / scale)

    def excess(self, first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]) -> np.ndarray:
        """How far the first pairs' affinity is above the second's, or 0 where that is not clear."""
        gap, error = self.value[first] - self.value[second], np.sqrt(self.variance[first] + self.variance[second])
        return gap * (gap > np.maximum(_CLEAR_EXCESS * self.value[second], _STANDARD_ERRORS * error))

    def out_of_place(self) -> np.ndarray:
        """(classes,) whether a class is clearly more like a distant one than like either of its neighbours."""
        place = np.arange(len(self.value))
        steps = np.abs(place[:, None] - place)
        near, far = (np.where(pairs, self.value, -1).argmax(axis=1) for pairs in (steps == 1, steps > 0))
        return self.excess((place, far), (place, near)) > 0


def findings(totals: Arrays, target: Target, stored: Target) -> dict[str, OrdinalFindings]:
    """For the model's part of the summary. The baseline guesses the median of the `stored` rows."""
    if not may_be_ordinal(target) or not target.labelled:
        return {}
    values, steps = np.array(target.classes, float), steps_between(target)
    label, other, rows = confused_pairs(totals).T
    by_steps = np.bincount(steps[label, other], rows, 2).astype(np.int64)
    by_steps[0] = totals["right"].sum()
    in_order = np.argsort(values[: len(stored.classes)])
    median = in_order[np.searchsorted(np.cumsum(np.array(stored.class_rows)[in_order]), stored.labelled / 2)]
    found = OrdinalFindings(
        rows_by_steps=by_steps.tolist(),
        one_step_off=float(by_steps[1] / target.labelled),
        further_off=float(by_steps[2:].sum() / target.labelled),
        mean_distance=float(rows @ np.abs(values[label] - values[other]) / target.labelled),
        baseline_distance=float(target.shares @ np.abs(values - values[median])),
        median=target.classes[median],
        far_suspects=int(totals["suspect_pairs"][steps > 1].sum()),
    )
    return {"ordinal": found}

"""Classes that are a few ordered whole numbers, such as ratings: whether their order matters, and how far off the
mistakes are. See docs/guides/ratings.md."""

from typing import TypedDict

import numpy as np

from ...engine.reduction import Arrays
from ...learning.predictions import Probabilities
from ...storage.target import NO_LABEL, Target
from .tallies import PARTS, confused_pairs

_MOST_CLASSES, _FEWEST_MISTAKES = 64, 20
# One affinity is clearly above another when it is so by this share, and by this many standard errors.
_CLEAR_EXCESS, _STANDARD_ERRORS = 0.2, 2
# Where classes are numbered in no order, as much affinity speaks against the order as for it.
_KEPT_OVER_BROKEN = 3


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
    """Whether, of three classes in order, the outer two are as a rule the least alike.

    Two classes' affinity is the probability that each one's rows get for the other, over what their sizes alone would
    give. The likeliest class would not do, since a model leans to the largest, wherever that lies in the order.
    """
    if not may_be_ordinal(target) or target.labelled - totals["right"].sum() < _FEWEST_MISTAKES:
        return False
    present = sorted(np.flatnonzero(target.class_rows), key=target.classes.__getitem__)
    mass, sizes = totals["soft_confusion"][np.ix_(present, present)] / PARTS, np.array(target.class_rows)[present]
    # Wrong labels make even the ends of a scale look alike. Without the suspects, that shows in one direction alone.
    mass, by_size = 2 * np.minimum(mass, mass.T), np.outer(sizes, sizes.astype(float))
    # A sum of probabilities varies less than a count of that size, so this variance errs on the safe side.
    affinity, variance = mass / by_size, (mass + 1) / by_size**2

    def excess(first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]) -> np.ndarray:
        """How far the first pairs' affinity is above the second's, or 0 where that is not clear."""
        gap, error = affinity[first] - affinity[second], np.sqrt(variance[first] + variance[second])
        return gap * (gap > np.maximum(_CLEAR_EXCESS * affinity[second], _STANDARD_ERRORS * error))

    low, middle, high = np.indices((len(present),) * 3).reshape(3, -1)
    low, middle, high = (classes[(low < middle) & (middle < high)] for classes in (low, middle, high))
    inner_pairs, outer = ((low, middle), (middle, high)), (low, high)
    kept = np.array([excess(inner, outer) for inner in inner_pairs])
    broken = np.array([excess(outer, inner) for inner in inner_pairs])
    # One pair of neighbours that are much alike makes no scale, so some classes must lie between two others.
    between = np.unique(middle[kept.all(axis=0)])
    return bool(len(between) >= max(len(present) / 2 - 1, 1) and kept.sum() >= _KEPT_OVER_BROKEN * broken.sum())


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

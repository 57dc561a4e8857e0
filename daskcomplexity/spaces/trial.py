"""Does PCA's space mislead on this table? The quick model and a vote of neighbours are tried on the same rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, joined, reduced, start_reduction
from ..engine.run import Run
from ..engine.step import Task
from ..errors import quoted
from ..learning.folds import class_rates
from ..learning.predictions import read_probabilities
from ..storage import ranks
from ..storage.store import Store
from ..storage.table import load_table, read_rows
from ..storage.target import NO_LABEL, Target, load_target
from .radius import is_blurred, largest_radius
from .space import Space
from .survey import rate_that_fits

_SAMPLE = "spaces.trial.sample"
_MOST_VOTERS, _MOST_TESTED, _VOTERS_OF_A_RARE_CLASS = 2**16, 8000, 200
_VOTES, _NEAREST = 15, 30
_STANDARD_ERRORS = 3
_FEWEST_IN_CLASS, _RARE_SHARE = 5, 0.05


def fault_of(executor: Executor, run: Run, space: Space) -> str | None:
    """A sentence on how the space misleads, or None where it does not. The predictions must have been stored."""
    reduction = Reduction(partial(_draw, run, space), joined)
    sample = start_reduction(executor, run.store, _SAMPLE, len(load_table(run.store).chunks), reduction)
    return executor.step(run.store, "spaces.trial", _judge, [(run,)], after=[sample])[0]


def _rates(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """The share of each class that is tested, and the share that votes. A rare class always has voters."""
    sizes = np.array(load_target(store).class_rows)
    tested, voting = class_rates(sizes, _MOST_TESTED), rate_that_fits(store, 1, _MOST_VOTERS)
    return tested, np.maximum(voting, np.minimum(tested, _VOTERS_OF_A_RARE_CLASS / sizes))


def _draw(run: Run, space: Space, chunk: int) -> Iterator[Arrays]:
    rows = read_rows(run.store, chunk)
    rank = np.where(rows.label == NO_LABEL, 1, ranks.rank(rows.row, run.settings.random_state))
    is_tested, is_voter = (rank < rates[rows.label] for rates in _rates(run.store))
    is_drawn = is_tested | is_voter
    yield {
        "points": space.coordinates(run, run.store, rows.take(is_drawn)),
        "label": rows.label[is_drawn],
        "is_tested": is_tested[is_drawn],
        "is_voter": is_voter[is_drawn],
        "predicted": read_probabilities(run.store, chunk).classes[is_tested, 0],
    }


def _judge(task: Task, run: Run) -> str | None:
    target, sample = load_target(task.store), reduced(task.store, _SAMPLE)
    tested, voters = np.flatnonzero(sample["is_tested"]), np.flatnonzero(sample["is_voter"])
    if len(voters) <= _VOTES + 1:
        return None
    points, labels, predicted = sample["points"], sample["label"][tested], sample["predicted"]
    radius = largest_radius(points[voters[:: 1 + len(voters) // 1000]], run.settings.coverage, 0)[0]
    if radius and is_blurred(points[voters], radius / run.settings.n_radii):
        return "Groups of rows lie so far apart in PCA's space that float32 would blur the spheres within them."

    distances, nearest = KDTree(points[voters]).query(points[tested], min(_NEAREST + 1, len(voters)))
    # Leave out the row itself, or its farthest neighbour if the row is no voter.
    others = np.argsort(voters[nearest] == tested[:, None], axis=1, kind="stable")[:, :-1]
    is_inside = np.take_along_axis(distances, others, 1) <= radius
    neighbor_labels = sample["label"][voters[np.take_along_axis(nearest, others, 1)]]
    voted, weight = _vote(neighbor_labels[:, :_VOTES]), 1 / _rates(task.store)[0][labels]
    return _more_errors(target, labels, weight, predicted, voted) or _looks_hard(
        target, labels, predicted, is_inside, neighbor_labels != labels[:, None]
    )


def _vote(labels: np.ndarray) -> np.ndarray:
    """The commonest label in each row of (rows, voters). A tie goes to the nearest."""
    return labels[np.arange(len(labels)), (labels[:, :, None] == labels[:, None, :]).sum(axis=2).argmax(axis=1)]


def _more_errors(
    target: Target, labels: np.ndarray, weight: np.ndarray, predicted: np.ndarray, voted: np.ndarray
) -> str | None:
    """The model makes a quarter fewer errors than the vote, over all rows or in one class, and significantly so.

    Each tested row stands for `weight` rows of the table.
    """
    classes, model_errs, vote_errs = len(target.classes), predicted != labels, voted != labels
    # Bonferroni's correction, for one test over all rows and one in each class.
    critical_z = -ndtri(ndtr(-_STANDARD_ERRORS) / (classes + 1))
    gain, error = weight @ vote_errs - weight @ model_errs, np.sqrt(weight**2 @ vote_errs + weight**2 @ model_errs)
    if gain > max(weight @ vote_errs / 4, critical_z * error):
        errors = (np.average(errs, weights=weight) for errs in (vote_errs, model_errs))
        return "Neighbours in PCA's space get {:.1%} of rows wrong, and a quick model {:.1%}.".format(*errors)

    def by_class(which: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(np.maximum(which, 0), weights, classes)

    model_misses, vote_misses = by_class(labels, model_errs), by_class(labels, vote_errs)
    gains = vote_misses - model_misses
    is_better = gains > np.maximum(vote_misses / 4, critical_z * np.sqrt(vote_misses + model_misses))
    # Guessing a class more often also misses it less often, so its false positives are counted too.
    model_errors, vote_errors = (
        by_class(labels, weight * errs) + by_class(guess, weight * errs)
        for guess, errs in ((predicted, model_errs), (voted, vote_errs))
    )
    is_better &= model_errors < 0.85 * vote_errors
    if not is_better.any():
        return None
    worst, rows = int(np.argmax(np.where(is_better, gains, 0))), np.bincount(labels, minlength=classes)
    return (
        f"Neighbours in PCA's space get {vote_misses[worst] / rows[worst]:.1%} of class "
        f"{quoted([target.classes[worst]])} wrong, and a quick model {model_misses[worst] / rows[worst]:.1%}."
    )


def _looks_hard(
    target: Target, labels: np.ndarray, predicted: np.ndarray, is_inside: np.ndarray, is_rival: np.ndarray
) -> str | None:
    """The model gets 90% of a class right, yet it is hard or isolated here. The flags are (rows, nearest rows)."""
    shares, rows = target.shares, np.bincount(labels, minlength=len(target.classes))
    # This is the formula for hardness, with a shell for each neighbour.
    remaining = 10 / (10 + np.arange(is_inside.shape[1] + 1))
    beyond = np.where(is_inside[:, -1], is_rival.mean(axis=1), 1 - shares[labels])
    hardness = (is_rival & is_inside) @ -np.diff(remaining) + remaining[is_inside.sum(axis=1)] * beyond
    right, hard, isolated = (
        np.bincount(labels, values, len(rows)) / np.maximum(rows, 1)
        for values in (predicted == labels, hardness, ~is_inside[:, 0])
    )
    # A rare class of a dozen rows that lie apart has a hardness of just under 0.5, so its limit is lower.
    misled = (hard > np.where(shares < _RARE_SHARE, 0.4, 0.5)) | (isolated > 0.2)
    if not (found := np.flatnonzero((rows >= _FEWEST_IN_CLASS) & (right >= 0.9) & misled)).size:
        return None
    return (
        f"A quick model gets {right[found[0]]:.0%} of class {quoted([target.classes[found[0]]])} right, yet in PCA's "
        f"space its rows {'are often isolated' if isolated[found[0]] > 0.2 else 'look hard'}."
    )

"""Does PCA's space mislead on this table? The learners and a vote of neighbours are tried on the same seeded rows."""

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
from ..learning.folds import class_rates, read_groups
from ..learning.learner import load_learner
from ..storage import ranks
from ..storage.table import NO_LABEL, Table, load_table, read_rows
from .radius import largest_radius
from .space import Space
from .survey import rate_that_fits

_SAMPLE = "spaces.trial.sample"
_REFERENCES, _QUERIES, _OF_A_RARE_CLASS = 2**16, 8000, 200
_VOTERS, _NEAREST = 15, 30
_LUCK = 3
_FEWEST_IN_CLASS, _RARE_SHARE = 5, 0.05


def fault_of(executor: Executor, run: Run, space: Space) -> str | None:
    """A sentence on how the space misleads, or None where it does not. The learner must have been fitted."""
    reduction = Reduction(partial(_draw, run, space), joined)
    sample = start_reduction(executor, run.store, _SAMPLE, len(load_table(run.store).chunks), reduction)
    return executor.step(run.store, "spaces.trial", _judge, [(run,)], after=[sample])[0]


def _rates(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The share of each class that is tried, and the share that votes. A rare class is never left without voters."""
    sizes = np.array(table.class_rows)
    tried = class_rates(sizes, _QUERIES)
    return tried, np.maximum(rate_that_fits(table, 1, _REFERENCES), np.minimum(tried, _OF_A_RARE_CLASS / sizes))


def _draw(run: Run, space: Space, chunk: int) -> Iterator[Arrays]:
    rows, groups = read_rows(run.store, chunk), read_groups(run.store, chunk)
    rank = np.where(rows.label == NO_LABEL, 1, ranks.rank(rows.row, run.settings.random_state))
    tried, votes = (rank < rates[rows.label] for rates in _rates(load_table(run.store)))
    likeliest = load_learner(run.store).predict(rows.take(tried), None if groups is None else groups[tried]).classes
    drawn = rows.take(tried | votes)
    yield {
        "points": space.coordinates(run, run.store, drawn),
        "label": drawn.label,
        "tried": tried[tried | votes],
        "votes": votes[tried | votes],
        "suggested": likeliest[:, 0],
    }


def _judge(task: Task, run: Run) -> str | None:
    table, sample = load_table(task.store), reduced(task.store, _SAMPLE)
    tried, voters = np.flatnonzero(sample["tried"]), np.flatnonzero(sample["votes"])
    if len(voters) <= _VOTERS + 1:
        return None
    points, labels = sample["points"], sample["label"][tried]
    distances, nearest = KDTree(points[voters]).query(points[tried], min(_NEAREST + 1, len(voters)))
    # Leave each row itself out, or else its farthest neighbour.
    others = np.argsort(voters[nearest] == tried[:, None], axis=1, kind="stable")[:, :-1]
    distances, theirs = (
        np.take_along_axis(distances, others, 1),
        sample["label"][voters[np.take_along_axis(nearest, others, 1)]],
    )
    radius = largest_radius(points[voters[:: 1 + len(voters) // 1000]], run.settings.coverage, 0)[0]
    return _more_errors(table, labels, sample["suggested"], _vote(theirs[:, :_VOTERS])) or _looks_hard(
        table, labels, sample["suggested"], distances <= radius, theirs != labels[:, None]
    )


def _vote(labels: np.ndarray) -> np.ndarray:
    """The commonest label in each row of (rows, voters). A tie goes to the nearest."""
    return labels[np.arange(len(labels)), (labels[:, :, None] == labels[:, None, :]).sum(axis=2).argmax(axis=1)]


def _more_errors(table: Table, labels: np.ndarray, suggested: np.ndarray, voted: np.ndarray) -> str | None:
    """The learners make a quarter fewer errors than the vote, over all rows or in one class, beyond luck."""
    weight, classes = 1 / _rates(table)[0][labels], len(table.classes)
    ours, theirs = suggested != labels, voted != labels
    # Each count of errors has its own standard error, and there is a test for all rows and one for each class.
    luck = -ndtri(ndtr(-_LUCK) / (classes + 1))
    gain, error = weight @ theirs - weight @ ours, np.sqrt(weight**2 @ theirs + weight**2 @ ours)
    if gain > max(weight @ theirs / 4, luck * error):
        errors = (np.average(wrong, weights=weight) for wrong in (theirs, ours))
        return "Neighbours in PCA's space get {:.1%} of rows wrong, and a quick model {:.1%}.".format(*errors)

    def by_class(which: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(np.maximum(which, 0), weights, classes)

    missed, missed_by_vote = by_class(labels, ours), by_class(labels, theirs)
    better = missed_by_vote - missed > np.maximum(missed_by_vote / 4, luck * np.sqrt(missed_by_vote + missed))
    # Guessing a class more often also misses it less often, so the false alarms must not eat up the gain.
    with_alarms = [
        by_class(labels, weight * wrong) + by_class(guess, weight * wrong)
        for guess, wrong in ((suggested, ours), (voted, theirs))
    ]
    if not (better := better & (with_alarms[0] < 0.85 * with_alarms[1])).any():
        return None
    worst, rows = int(np.argmax(better * (missed_by_vote - missed))), np.bincount(labels, minlength=classes)
    return (
        f"Neighbours in PCA's space get {missed_by_vote[worst] / rows[worst]:.1%} of class "
        f"{quoted([table.classes[worst]])} wrong, and a quick model {missed[worst] / rows[worst]:.1%}."
    )


def _looks_hard(
    table: Table, labels: np.ndarray, suggested: np.ndarray, inside: np.ndarray, rival: np.ndarray
) -> str | None:
    """The learners get 90% of a class right, yet it is hard or isolated here. The flags are (rows, nearest rows)."""
    shares, rows = np.array(table.class_rows) / table.labelled, np.bincount(labels, minlength=len(table.classes))
    left = 10 / (10 + np.arange(inside.shape[1] + 1))  # As in hardness, with a shell for each neighbour.
    rest = np.where(inside[:, -1], rival.mean(axis=1), 1 - shares[labels])
    hardness = (rival & inside) @ -np.diff(left) + left[inside.sum(axis=1)] * rest
    right, hard, isolated = (
        np.bincount(labels, values, len(rows)) / np.maximum(rows, 1)
        for values in (suggested == labels, hardness, ~inside[:, 0])
    )
    # A dozen rows of a rare class, all alone together, come to just under 0.5.
    misled = (hard > np.where(shares < _RARE_SHARE, 0.4, 0.5)) | (isolated > 0.2)
    if not (found := np.flatnonzero((rows >= _FEWEST_IN_CLASS) & (right >= 0.9) & misled)).size:
        return None
    return (
        f"A quick model gets {right[found[0]]:.0%} of class {quoted([table.classes[found[0]]])} right, yet in PCA's "
        f"space its rows {'are often isolated' if isolated[found[0]] > 0.2 else 'look hard'}."
    )

"""Would more rows help? Each answer compares a learner with the same learner on a quarter of its rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.run import Run
from ..engine.step import Task
from ..storage.store import Store
from .blend import fit_blend
from .encoding import fit_and_vote, judged_rows, load_classes, load_judged, prepare
from .level_totals import load_totals
from .sample import load_fold

# A gain matters if it is this share of the loss that is left, or of what has been learned, whichever is less.
_SHARE_OF_LOSS, _SHARE_OF_SKILL, _LEAST_GAIN = 0.05, 0.12, 0.005
_ERRORS_FOR_YES, _ERRORS_FOR_NO = 3, 1


class Gain(NamedTuple):
    """A fall in the mean log loss."""

    value: float
    error: float
    loss: float
    """The loss before the fall."""


def gain_over(before: np.ndarray, after: np.ndarray, worth: np.ndarray) -> Gain:
    """From two learners' losses on the same rows, and each row's weight as evidence."""
    value = np.average(before - after, weights=worth)
    error = np.sqrt(np.average((before - after - value) ** 2, weights=worth) / worth.sum())
    return Gain(float(value), float(error), float(np.average(before, weights=worth)))


def more_rows_help(gain: Gain, baseline_loss: float) -> bool | None:
    """None where the gain from four times the rows can be told neither from none nor from one that matters."""
    skill = baseline_loss - (gain.loss - gain.value)
    matters = max(min(_SHARE_OF_LOSS * gain.loss, _SHARE_OF_SKILL * skill), _LEAST_GAIN)
    if gain.value > matters:
        return True if gain.value > _ERRORS_FOR_YES * gain.error else None
    return False if gain.value + _ERRORS_FOR_NO * gain.error < matters else None


def fit_quarter(task: Task, run: Run, kind: str, fold: int, counted: bool, whole_sample: bool) -> None:
    """Fit a learner again, with its encodings, on a quarter of the table. `counted` is as for `encode_fold`.

    Of a table that is far longer than the sample, a quarter still fills the sample, which `whole_sample` says.
    """
    rows, keys = load_fold(run, fold, training=True)
    classes = load_classes(task.store, fold)
    rows = rows._replace(label=classes.number(rows.label))
    kept = whole_sample | ((keys >> np.uint64(48)) % np.uint64(4) == 0)
    kept[np.unique(rows.label, return_index=True)[1]] = True
    levels = load_totals(task.store).encodings(fold, quarter=True) if counted else None
    _, prepared = prepare(task.store, rows.take(kept), keys[kept], judged_rows(run, fold, classes)[0], levels)
    fit_and_vote(task, run.settings.random_state, kind, fold, prepared)


def beats_a_quarter(store: Store, folds: Sequence[int], whole: Sequence[str], quarter: Sequence[str]) -> bool | None:
    """`whole` and `quarter` name the task that fitted each fold's learner. Each learner is calibrated first."""
    losses = []
    for tasks in (quarter, whole):
        judged = [load_judged(store, fold, [task])[0] for fold, task in zip(folds, tasks)]
        blend = fit_blend(judged)
        losses.append(np.concatenate([fold.losses(blend.p(fold.candidates), fold.rates) for fold in judged]))
    worth = np.concatenate([fold.worth for fold in judged])
    baseline = np.concatenate([fold.losses(fold.candidates.prior, fold.rates) for fold in judged])
    return more_rows_help(gain_over(losses[0], losses[1], worth), float(np.average(baseline, weights=worth)))

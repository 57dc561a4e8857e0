"""Weigh the learners by how they do on the labels as first given, where reviews have corrected many.

A review mends the lone mistakes first, so those that are left lie together. Learners that look at a row's neighbours
then seem to predict them, would get most of the weight, and would pass them for a pattern.
"""

import numpy as np

from ..engine.run import Run
from ..engine.step import Task
from ..storage.reviews import load_reviewed
from ..storage.store import Store
from ..storage.target import load_target
from .blend import fit_blend
from .encoding import fit_and_vote, judged_rows, load_classes, load_judged, load_prepared
from .sample import load_fold

# Fewer corrections leave nearly all mistakes where chance put them, and are not worth a second fit.
_LEAST_CORRECTED_SHARE = 0.005


def has_many_corrections(store: Store) -> bool:
    reviewed = load_reviewed(store)
    corrected = np.count_nonzero(reviewed.is_judged & reviewed.is_relabelled)
    return bool(corrected > _LEAST_CORRECTED_SHARE * load_target(store).labelled)


def fit_as_given(task: Task, run: Run, kind: str, fold: int) -> None:
    prepared, rows = load_prepared(task.store, fold), load_fold(run, fold, training=True)[0]
    labels = _given_labels(task.store, fold, rows.row, prepared.labels)
    fit_and_vote(task, run.settings.random_state, kind, fold, prepared._replace(labels=labels))


def weights_as_given(run: Run, tasks_by_fold: dict[int, list[str]]) -> np.ndarray:
    """The blend's weights, from the tasks of `fit_as_given`."""
    folds = []
    for fold, tasks in tasks_by_fold.items():
        judged, rows = load_judged(run.store, fold, tasks)[0], judged_rows(run, fold, load_classes(run.store, fold))[0]
        folds.append(judged._replace(labels=_given_labels(run.store, fold, rows.row, judged.labels)))
    return fit_blend(folds).weights


def _given_labels(store: Store, fold: int, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """In the fold's numbering. A row keeps its review if it had no known label, or if its class would have no row."""
    classes = load_classes(store, fold)
    given = classes.number(load_reviewed(store).as_given(rows, classes.known[labels]))
    if not np.isin(labels, given).all():
        given[np.unique(labels, return_index=True)[1]] = -1
    return np.where(given >= 0, given, labels)

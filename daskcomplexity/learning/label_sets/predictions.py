"""Fill and read the store's probabilities of each label."""

from functools import partial

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import load_table, read_rows
from ...storage.target import load_target
from ..folds import read_groups
from ..nonzeros import read_nonzeros
from ..predictions import GROUP, read_report, save_report
from ..product import LEARNER, PREDICTIONS
from ..report import LearnerReport, load_report
from .fitting import fit_set_learner
from .learner import load_set_learner

LABEL_P = f"{GROUP}/labels"
"""(rows, labels that the model knows) float32."""


def predict_sets_out_of_fold(executor: Executor, run: Run) -> LearnerReport:
    """Predict each row by learners that were fitted on the other folds, unless the user's own are in the store."""

    def make() -> LearnerReport:
        report = LEARNER.made_once(run.store, partial(fit_set_learner, executor, run))
        return _predict_with(executor, run, run.store, report)

    return PREDICTIONS.made_once(run.store, make)


def predict_scored_sets(executor: Executor, run: Run) -> LearnerReport:
    """Predict new rows by the stored run's learner, unless their probabilities were given and are stored."""
    if run.settings.probabilities is not None:
        return read_report(run.store)
    return _predict_with(executor, run, run.reference, load_report(run.reference))


def declare_label_p(store: Store, labels: int) -> None:
    store.create_all({LABEL_P: load_table(store).array_of("f4", ("label", labels))})


def read_label_p(store: Store, span: slice) -> np.ndarray:
    return store.read(LABEL_P, span)


def _predict_with(executor: Executor, run: Run, fitted_in: Store, report: LearnerReport) -> LearnerReport:
    save_report(run.store, report)
    declare_label_p(run.store, len(load_target(fitted_in).labels))
    executor.step(run.store, "learning.predict", _predict, [(fitted_in, k) for k in load_table(run.store).chunks])
    return report


def _predict(task: Task, fitted_in: Store, chunk: int) -> None:
    store, learner = task.store, load_set_learner(fitted_in)
    p = learner.predict(read_rows(store, chunk), read_groups(store, chunk), read_nonzeros(store, chunk))
    store.write_chunk(load_table(store).span(chunk).start, {LABEL_P: p})

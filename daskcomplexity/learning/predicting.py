"""Fill the store's predictions. Measures and spaces ask for them as a shared need, and never for a learner."""

from collections.abc import Callable
from functools import partial

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..storage.store import Store
from ..storage.table import load_table, read_rows
from ..storage.target import load_target
from .fitting import fit_learner
from .folds import read_groups
from .learner import load_learner
from .nonzeros import read_nonzeros
from .predictions import declare_predictions, read_report, save_report, write_probabilities
from .product import LEARNER, PREDICTIONS
from .regression.predictions import fit_quantity, predict_values
from .report import LearnerReport, load_report


def predict_out_of_fold(executor: Executor, run: Run) -> LearnerReport:
    """Predict each row by learners that were fitted on the other folds, unless `store_given` has come first."""

    def make() -> LearnerReport:
        fit, predict = _learning(run)
        return predict(
            executor, run, run.store, LEARNER.made_once(run.store, partial(fit, executor, run), LearnerReport)
        )

    return PREDICTIONS.made_once(run.store, make)


def predict_scored_rows(executor: Executor, run: Run) -> LearnerReport:
    """Predict new rows by the stored run's learner, unless their probabilities were given and are stored."""
    if run.settings.probabilities is not None:
        return read_report(run.store)
    return _learning(run)[1](executor, run, run.reference, load_report(run.reference))


def _learning(run: Run) -> tuple[Callable[..., LearnerReport], Callable[..., LearnerReport]]:
    """How to fit, and how to predict. A quantity's predictions include the probabilities of its bands."""
    return (fit_quantity, predict_values) if load_target(run.store).is_quantity else (fit_learner, _predict_with)


def _predict_with(executor: Executor, run: Run, fitted_in: Store, report: LearnerReport) -> LearnerReport:
    save_report(run.store, report)
    declare_predictions(run.store, len(load_target(fitted_in).classes))
    jobs = [(fitted_in, chunk) for chunk in load_table(run.store).chunks]
    executor.step(run.store, "learning.predict", _predict, jobs)
    return report


def _predict(task: Task, fitted_in: Store, chunk: int) -> None:
    rows, groups = read_rows(task.store, chunk), read_groups(task.store, chunk)
    probabilities = load_learner(fitted_in).predict(rows, groups, read_nonzeros(task.store, chunk))
    write_probabilities(task.store, chunk, probabilities)

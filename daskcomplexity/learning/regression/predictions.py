"""The store's out-of-fold predictions of a quantity. They lie beside the probabilities of its bands."""

from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...storage import ranks
from ...storage.store import Store
from ...storage.table import load_table, read_rows
from ...storage.target import load_target, read_values
from .. import report as learner_report
from ..folds import read_groups
from ..nonzeros import read_nonzeros
from ..predictions import GROUP, declare_predictions, likeliest, save_report, write_probabilities
from ..report import LearnerReport
from .bands import band_probabilities, in_spreads
from .fitting import fit_regressor
from .regressor import load_regressor

GIVEN_VALUES = f"{GROUP}/given"
"""The user's own predictions, as float64. NaN, which only a row without a label may have, counts as the mean."""
GIVEN_REGRESSOR = f"{GROUP}/regressor"
_PURPOSE = 72


class ValuePredictions(NamedTuple):
    """Each is (rows,) float64."""

    value: np.ndarray
    spread: np.ndarray
    """The usual size of the error on rows like this one, in the quantity's units."""
    deviation: np.ndarray
    """The spreads by which the row's value lies above what is expected of rows like it. NaN without a value."""
    swapped_deviation: np.ndarray
    """The same if it had the value of a random row."""


def read_value_predictions(store: Store, chunk: int) -> ValuePredictions:
    span = load_table(store).span(chunk)
    return ValuePredictions(*(store.read(f"{GROUP}/{name}", span) for name in ValuePredictions._fields))


def fit_quantity(executor: Executor, run: Run) -> LearnerReport:
    fit_regressor(executor, run, learner_report.GROUP)
    return learner_report.load_report(run.store)


def predict_values(executor: Executor, run: Run, fitted_in: Store, report: LearnerReport) -> LearnerReport:
    _write_all(executor, run, fitted_in, learner_report.GROUP, report)
    return report


def predict_around_given(executor: Executor, run: Run) -> LearnerReport:
    """Complete the predictions once GIVEN_VALUES is stored. The spread is fitted here, or under `score` was already."""
    if run.store == run.reference:
        fit_regressor(executor, run, GIVEN_REGRESSOR, GIVEN_VALUES)
    report = LearnerReport(**run.reference.attributes(GIVEN_REGRESSOR)["report"])
    _write_all(executor, run, run.reference, GIVEN_REGRESSOR, report)
    return report


def _write_all(executor: Executor, run: Run, fitted_in: Store, group: str, report: LearnerReport) -> None:
    table = load_table(run.store)
    save_report(run.store, report)
    declare_predictions(run.store, len(load_target(fitted_in).classes))
    run.store.create_all({f"{GROUP}/{name}": table.array_of("f8") for name in ValuePredictions._fields})
    executor.step(run.store, "learning.predict", _predict, [(fitted_in, group, chunk) for chunk in table.chunks])


def _predict(task: Task, fitted_in: Store, group: str, chunk: int) -> None:
    store, regressor, target = task.store, load_regressor(fitted_in, group), load_target(fitted_in)
    rows, span, scale = read_rows(store, chunk), load_table(store).span(chunk), regressor.scale
    given = np.nan_to_num(store.read(GIVEN_VALUES, span), nan=float(scale.mean)) if group == GIVEN_REGRESSOR else None
    suggested, median, spreads = regressor.predict(rows, read_groups(store, chunk), read_nonzeros(store, chunk), given)
    swapped = scale.quantiles[ranks.bits(rows.row, regressor.plan.seed, _PURPOSE) % np.uint64(len(scale.quantiles))]
    half_width = (scale.from_compressed(median + spreads[1]) - scale.from_compressed(median - spreads[0])) / 2
    judged_by = np.maximum(spreads, regressor.least_for_suspects)
    # A value is no suspect for lying near either the median or the suggestion, which differ on odd rows.
    expected = np.sort([median, scale.compressed(suggested.clip(*scale.fences))], axis=0)
    compared = scale.compressed(read_values(store, span)), scale.compressed(swapped)
    found = ValuePredictions(
        suggested,
        np.hypot(half_width, suggested - scale.from_compressed(median)),
        *(in_spreads(points, points.clip(*expected), judged_by) for points in compared),
    )
    store.write_chunk(span.start, {f"{GROUP}/{name}": values for name, values in found._asdict().items()})
    p = band_probabilities(target, scale, median, spreads)
    if not regressor.report.beats_chance:
        p[:] = target.shares
    write_probabilities(store, chunk, likeliest(p, rows.label))

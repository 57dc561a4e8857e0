"""Store the user's own predictions of a quantity, and see whether they are too good to be out of fold."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...ingest.predicted_values import require_values_for_labelled, share_values, values_by_chunk
from ...ingest.probabilities import Share
from ...ingest.readers.source import Source
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import load_target, read_values
from ..encoding import load_preprocessor
from ..folds import part_of
from ..given_copy import Batches, begin_group, copy_given
from ..planning import load_fold_plan
from ..predictions import GROUP
from ..report import LearnerReport
from .blend import fit_blend
from .kinds import KINDS, kinds_for
from .predictions import GIVEN_REGRESSOR, GIVEN_VALUES, predict_around_given
from .regressor import load_regressor
from .sample import load_part, load_scale, read_at

_CHECK = f"{GROUP}/check"
_FEWEST_TEST_ROWS, _ENOUGH_TEST_ROWS, _MOST_TRAINING_ROWS = 50, 3000, 40_000
_TOO_GOOD, _STANDARD_ERRORS = 0.6, 3


class ComparedErrors(NamedTuple):
    """The mean absolute errors of the given predictions and of a quick model, on the same rows."""

    given: float
    quick_model: float


def store_given_values(executor: Executor, run: Run, source: Source) -> LearnerReport:
    table = load_table(run.store)
    shares, column = share_values(executor, source, table.rows, len(table.chunks))
    begin_group(run.store)
    table.declare(run.store, GIVEN_VALUES, "f8")
    copy_given(executor, run.store, shares, partial(_predictions, run.store, column))
    report = predict_around_given(executor, run)
    if run.store == run.reference:
        errors = None
        if report.beats_chance:
            [errors] = executor.step(run.store, "learning.given_check", _compare, [(run.settings.random_state,)])
        run.store.write_attributes(_CHECK, {"too_good": errors})
    return report


def too_good(store: Store) -> ComparedErrors | None:
    """The errors, if the given predictions are far better than a quick model that has not seen the rows."""
    errors = store.attributes(_CHECK)["too_good"]
    return ComparedErrors(*errors) if errors else None


def _predictions(store: Store, column: str, share: Share) -> Batches:
    table = load_table(store)
    values_of = lru_cache(maxsize=1)(lambda chunk: read_values(store, table.span(chunk)))
    for chunk, within, predicted in values_by_chunk(column, share.rows, share.parts, table.chunk_rows):
        require_values_for_labelled(predicted, values_of(chunk)[within], table.span(chunk).start + within.start)
        yield chunk, {GIVEN_VALUES.removeprefix(f"{GROUP}/"): predicted}


def _compare(task: Task, seed: int) -> ComparedErrors | None:
    store, scale, table = task.store, load_scale(task.store), load_table(task.store)
    kinds = [KINDS[name] for name in kinds_for(table, load_target(store).labelled)]
    ours, given, values = [], [], np.empty(0)
    for fold in load_regressor(store, GIVEN_REGRESSOR).folds:
        if len(values) >= _ENOUGH_TEST_ROWS:
            break
        views = load_preprocessor(store, fold).views
        training, judged = load_part(store, fold, training=True), load_part(store, fold, training=False)
        kept = np.arange(0, len(training.row), len(training.row) // _MOST_TRAINING_ROWS + 1)
        tested = np.arange(len(judged.row))
        # The user's folds may part copies, which is no fault of the kind sought here.
        if table.group is None and not load_fold_plan(store).split_copies:
            _, first, copies = np.unique(judged.keys, return_index=True, return_counts=True)
            tested = np.sort(first[copies == 1])
        predicted = []
        for kind in kinds:
            view, targets = kind.view(views, training.plain.take(kept)), kind.targets(scale, training.values[kept])
            model = kind.fit(view, targets, part_of(training.keys[kept]), seed)
            predicted.append(kind.predict(model, scale, views, judged.plain.take(tested)))
        ours.append(np.array(predicted))
        given.append(read_at(store, GIVEN_VALUES, judged.row[tested]))
        values = np.append(values, judged.values[tested])
    if len(values) < _FEWEST_TEST_ROWS:
        return None
    quick = fit_blend(scale, np.hstack(ours), values).suggested(scale, np.hstack(ours))
    given_errors, quick_errors = np.abs(np.concatenate(given) - values), np.abs(quick - values)
    gains, errors = quick_errors - given_errors, ComparedErrors(float(given_errors.mean()), float(quick_errors.mean()))
    is_clear = gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    return errors if is_clear and errors.given < _TOO_GOOD * errors.quick_model else None

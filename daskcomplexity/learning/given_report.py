"""Judge the user's own probabilities on a seeded sample: do they beat chance, and are they too good to be true?

They are calibrated first, as one learner of a blend is, so a model that is too sure or too timid is judged fairly.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, joined, reduced, start_reduction
from ..engine.run import Run
from ..engine.step import Step, Task
from ..storage import ranks
from ..storage.table import Rows, Table, load_table, read_rows
from ..storage.target import NO_LABEL, Target, load_target
from . import evidence
from .blend import Judged, fit_blend, gather
from .columns import fit_columns
from .curve import gain_over
from .folds import SAMPLE, FoldPlan, class_rates, fold_keys, part_of, read_groups
from .kinds import ALL_KINDS, kinds_for
from .learner import Classes, FoldLearner, Preprocessor
from .nonzeros import read_nonzeros_of, take_rows
from .predictions import read_probabilities
from .report import LearnerReport
from .views import fit_views
from .votes import Training, Votes

MOST_SAMPLED_ROWS = 40_000
_MOST_CELLS, _FEWEST_ROWS = 8_000_000, 1000
_ENOUGH_TEST_ROWS, _STANDARD_ERRORS = 3000, 3
_SAMPLE, _CHECK = "learning.given_sample", "learning.given_check"
# Too good is under this part of the quick model's loss and so much lower, both as shares of the baseline's loss.
_TOO_GOOD = ((0.6, 0.1), (0.2, 0.03))


class ComparedLosses(NamedTuple):
    """The log losses of the given probabilities and of a quick model on the same rows, as shares of the baseline's."""

    given: float
    quick_model: float


def report_on_given(executor: Executor, run: Run) -> LearnerReport:
    sample = _draw_sample(executor, run, _SAMPLE, with_features=False)
    return executor.step(run.store, "learning.given_report", _report, [()], after=[sample])[0]


def too_good(executor: Executor, run: Run, report: LearnerReport) -> ComparedLosses | None:
    """The losses, if the given probabilities are far better than a quick model that has not seen the rows."""
    if not report.beats_chance or report.loss_left >= _TOO_GOOD[0][0]:
        return None
    sample = _draw_sample(executor, run, f"{_CHECK}.sample", with_features=True)
    return executor.step(run.store, _CHECK, _compare, [(run,)], after=[sample])[0]


def _draw_sample(executor: Executor, run: Run, name: str, with_features: bool) -> Step[Any]:
    reduction = Reduction(partial(_draw, run, with_features), joined)
    return start_reduction(executor, run.store, name, len(load_table(run.store).chunks), reduction)


def _rates(table: Table, target: Target) -> np.ndarray:
    most = min(MOST_SAMPLED_ROWS, max(_MOST_CELLS // table.width, _FEWEST_ROWS))
    return class_rates(np.array(target.class_rows), most)


def _draw(run: Run, with_features: bool, chunk: int) -> Iterator[Arrays]:
    rows, groups, seed = read_rows(run.store, chunk), read_groups(run.store, chunk), run.settings.random_state
    rates = _rates(load_table(run.store), load_target(run.store))
    drawn = (rows.label != NO_LABEL) & (ranks.rank(rows.row, seed, SAMPLE) < rates[rows.label])
    rows, given = rows.take(drawn), read_probabilities(run.store, chunk).take(drawn)
    keys = fold_keys(rows, None if groups is None else groups[drawn], seed, split_copies=False)
    features = rows._asdict() if with_features else {}
    yield {"label": rows.label, "keys": keys, "classes": given.classes, "p": given.p, **features}


def _given(sample: Arrays, rows: np.ndarray, table: Table, target: Target) -> Judged:
    labels, shares = sample["label"][rows], target.shares
    candidates = gather([Votes(sample["classes"][rows], sample["p"][rows])], [shares], shares)
    worth = evidence.independence_weights(sample["keys"][rows], labels)
    return Judged(candidates, labels, shares, _rates(table, target), worth)


def _weighed(folds: list[Judged], labels: np.ndarray) -> evidence.Evidence:
    return evidence.weigh(fit_blend(folds), folds, labels)


def _report(task: Task) -> LearnerReport:
    sample = reduced(task.store, _SAMPLE)
    everything = _given(sample, np.arange(len(sample["label"])), load_table(task.store), load_target(task.store))
    found = _weighed([everything], everything.labels)
    beats_chance = bool(found.gain > evidence.BEYOND_LUCK)
    return LearnerReport(
        beats_chance=beats_chance,
        enough_rows=found.enough_rows,
        loss_left=found.loss_left if beats_chance else 1.0,
        balanced_loss_left=found.balanced_loss_left if beats_chance else 1.0,
        used_copies=False,
        more_rows_help=None,
        sampled_rows=0,
        weights={},
        importance={},
        date_parts={},
    )


def _compare(task: Task, run: Run) -> ComparedLosses | None:
    table, target, sample = load_table(task.store), load_target(task.store), reduced(task.store, f"{_CHECK}.sample")
    rows, keys = Rows(*(sample[name] for name in Rows._fields)), sample["keys"]
    # The user's folds may part copies, which is no fault of the kind sought here, so ours do the same.
    if table.group is None:
        keys = sample["keys"] = fold_keys(rows, None, run.settings.random_state, split_copies=True)
    nonzeros = read_nonzeros_of(task.store, rows.row)
    quick, tested = [], np.empty(0, np.int64)
    for training, test in FoldPlan(run.settings.random_state).splits(keys):
        if len(np.unique(rows.label[training])) < 2 or len(tested) >= _ENOUGH_TEST_ROWS:
            continue
        learner = _fit(
            table, target, rows.take(training), take_rows(nonzeros, training), keys[training], run.settings.random_state
        )
        known, labels = learner.classes.known, learner.classes.number(rows.label)
        if len(test := np.flatnonzero(test & (labels >= 0))):
            worth, rates = evidence.independence_weights(keys[test], labels[test]), _rates(table, target)[known]
            candidates = learner.candidates(rows.take(test), take_rows(nonzeros, test))
            quick.append(Judged(candidates, labels[test], learner.classes.shares, rates, worth))
            tested = np.append(tested, test)
    if not quick:
        return None
    given, labels = [_given(sample, tested, table, target)], rows.label[tested]
    losses = ComparedLosses(_weighed(given, labels).loss_left, _weighed(quick, labels).loss_left)
    far = any(losses.given < min(part * losses.quick_model, losses.quick_model - gap) for part, gap in _TOO_GOOD)
    gain = gain_over(_row_losses(quick), _row_losses(given), given[0].worth)
    return losses if far and gain.value > _STANDARD_ERRORS * gain.error else None


def _row_losses(folds: list[Judged]) -> np.ndarray:
    blend = fit_blend(folds)
    return np.concatenate([fold.losses(blend.p(fold.candidates), fold.rates) for fold in folds])


def _fit(
    table: Table, target: Target, rows: Rows, nonzeros: sparse.csr_array | None, keys: np.ndarray, seed: int
) -> FoldLearner:
    """Every kind of learner that suits the table, on these rows."""
    present = np.unique(rows.label)
    known = present[np.argsort(-target.shares[present], kind="stable")]
    classes = Classes(known, target.shares[known] / target.shares[known].sum())
    labels, parts = classes.number(rows.label), part_of(keys)
    columns, plain = fit_columns(table, rows._replace(label=labels), parts)
    plain = plain._replace(nonzeros=nonzeros)
    views = fit_views(plain, labels, columns.indicator_columns)
    kinds = {name: ALL_KINDS[name] for name in kinds_for(table, target)}
    models = {name: kind.fit(Training(kind.view(views, plain), labels, parts, seed)) for name, kind in kinds.items()}
    return FoldLearner(classes, Preprocessor(columns, views), models)

"""The label audit of a quantity: how far each value lies from those of like rows. See docs/method/quantities.md."""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from ....engine.executor import Executor
from ....engine.reduction import Arrays, Reduction, added, reduce_now
from ....engine.run import Run
from ....learning.folds import read_groups
from ....learning.predicting import predict_out_of_fold, predict_scored_rows
from ....learning.regression.predictions import read_value_predictions
from ....learning.report import LearnerReport
from ....storage.missing import empty_rows
from ....storage.store import Store
from ....storage.table import load_table, read_rows
from ....storage.target import load_target, read_values
from ...base import Findings, Measure, RowArray, Total
from .. import batches, figures, tallies
from ..holdouts import with_stored_holdouts
from ..reviewed import settled
from . import errors, mixture
from .findings import QuantityFindings
from .given import given_notices
from .holdouts import with_holdouts
from .verdict import judge

# With fewer labelled rows than this, scored rows are judged by the stored run's mixture.
_ENOUGH_TO_REFIT = 300


def _compute(executor: Executor, run: Run) -> Findings[QuantityFindings]:
    return _audit(executor, run, executor.shared(predict_out_of_fold, run), refit=True)


def _score(executor: Executor, run: Run) -> Findings[QuantityFindings]:
    report = executor.shared(predict_scored_rows, run)
    return _audit(executor, run, report, refit=load_target(run.store).labelled >= _ENOUGH_TO_REFIT)


def _audit(executor: Executor, run: Run, report: LearnerReport, refit: bool) -> Findings[QuantityFindings]:
    store, chunks = run.store, len(load_table(run.store).chunks)
    with executor.stage("measures", "model"):
        fitted = mixture.NO_SIGNAL
        if report.beats_chance and refit:
            counts = reduce_now(executor, store, "measures.noise", chunks, Reduction(partial(_count, store), added))
            fitted = mixture.fit(counts["given"], counts["swapped"])
        elif report.beats_chance:
            fitted = mixture.Mixture(**run.reference.attributes(mixture.GROUP))
        store.write_attributes(mixture.GROUP, fitted._asdict())
        totals = reduce_now(executor, store, "measures.model", chunks, Reduction(partial(_write, run, fitted), added))
    judged, suspects = int(totals["judged"]), int(totals["suspects"])
    is_known = fitted.reason is None and judged > 0
    summary: dict[str, Any] = {
        **errors.reached(totals["errors"]),
        "without_suspects": errors.reached(totals["errors_without_suspects"]),
        "suspects": suspects,
        "unlikely_labels": 0 if is_known else suspects,
        "unjudged": load_target(store).labelled - judged,
        "wrong_labels": float(totals["chance_wrong"] / tallies.PARTS / judged) if is_known else None,
        "wrong_labels_reason": fitted.reason if judged or fitted.reason else "No row has a label.",
        "given_probabilities": run.settings.probabilities is not None,
        **figures.learned(report),
    }
    del summary["balanced_loss_left"]
    model = cast(QuantityFindings, summary)
    return Findings(model, [figures.USED_COPIES] * report.used_copies + given_notices(run, model))


def _deviations(store: Store, chunk: int, deviation: np.ndarray) -> np.ndarray:
    """Their sizes, and NaN for a row that has no value, or nothing to be judged by."""
    return np.where(empty_rows(load_table(store), read_rows(store, chunk)), np.nan, np.abs(deviation))


def _count(store: Store, chunk: int) -> Iterator[Arrays]:
    predicted = read_value_predictions(store, chunk)
    sizes = _deviations(store, chunk, predicted.deviation)
    swapped = np.abs(predicted.swapped_deviation)[~np.isnan(sizes)]
    yield {"given": mixture.histogram(sizes[~np.isnan(sizes)]), "swapped": mixture.histogram(swapped)}


def _write(run: Run, fitted: mixture.Mixture, chunk: int) -> Iterator[Arrays]:
    store, span = run.store, load_table(run.store).span(chunk)
    predicted, values = read_value_predictions(store, chunk), read_values(store, span)
    scores = {"suggested": predicted.value, "residual": values - predicted.value, "spread": predicted.spread}
    scores = settled(store, chunk, scores | fitted.scores(_deviations(store, chunk, predicted.deviation)))
    store.write_chunk(span.start, scores)
    groups = read_groups(store, chunk)
    batch = batches.batch_of(np.arange(span.start, span.stop) if groups is None else groups)
    centred = values - load_target(run.reference).median
    yield {
        "errors": errors.tally(centred, scores["residual"], batch),
        "errors_without_suspects": errors.tally(
            np.where(scores["suspect"], np.nan, centred), scores["residual"], batch
        ),
        "suspects": scores["suspect"].sum(),
        "judged": (~np.isnan(scores["suspicion"])).sum(),
        "chance_wrong": tallies.exact_sum(scores["chance_wrong"]),
    }


MEASURE = Measure(
    name="model",
    compute=partial(with_holdouts, _compute),
    score=partial(with_stored_holdouts, _score),
    judge=judge,
    arrays=(
        RowArray("suggested", "f8"),
        RowArray("residual", "f8"),
        RowArray("spread", "f8", Total.MEAN),
        RowArray("suspicion", "f8"),
        RowArray("chance_wrong", "f8"),
        RowArray("suspect", "?", Total.COUNT),
    ),
    members=(mixture.GROUP,),
    ranks_by="suspicion",
)

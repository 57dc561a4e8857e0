"""The label audit: what a model that never saw a row's label makes of it. See docs/method/wrong-labels.md."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from ...engine.executor import Executor
from ...engine.product import Resources, Workload
from ...engine.reduction import Arrays, Reduction, reduce_now
from ...engine.run import Run
from ...errors import Notice
from ...learning.folds import read_groups
from ...learning.predicting import predict_out_of_fold, predict_scored_rows
from ...learning.predictions import Probabilities, read_probabilities
from ...learning.product import PREDICTIONS
from ...learning.report import LearnerReport
from ...storage.table import load_table
from ...storage.target import NO_LABEL, load_target, read_labels
from ...storage.view import StoredRun
from ..base import Findings, Measure, RowArray, Summary, Total
from . import batches, figures, histograms, label_noise, label_sets, ordinal, quantity, tallies
from .copies import compare_copies, read_copies
from .findings import ModelFindings
from .formulas import SUSPECT_CHANCE, plain_scores, row_scores
from .given import given_notices
from .holdouts import MOST_ROWS_BY_STEP, holdout_seconds, with_holdouts, with_stored_holdouts
from .label_noise import LabelNoise
from .reviewed import as_given, settled
from .wrong_labels import CHANGED, NO_ESTIMATE, NO_SIGNAL, OVERLAP, estimated, not_estimated

Scorer = Callable[[int, Probabilities, np.ndarray], dict[str, np.ndarray]]
"""From a chunk's number, probabilities and labels to the measure's arrays."""


class _Audit(NamedTuple):
    totals: Arrays
    """What the pass that wrote the rows' scores has counted."""
    wrong_labels: Summary


def _compute(executor: Executor, run: Run) -> Findings[ModelFindings]:
    report = executor.shared(predict_out_of_fold, run)
    with executor.stage("measures", "model"):
        if report.beats_chance:
            copies_disagree = compare_copies(executor, run)
            noise = label_noise.estimate(_histograms(executor, run, report))
            audit = _with_noise(executor, run, noise, copies_disagree, OVERLAP)
        else:
            audit = _without_noise(executor, run, report, NO_SIGNAL)
        is_ordinal = report.beats_chance and ordinal.shows_order(audit.totals, load_target(run.store))
        return _findings(run, report, audit, is_ordinal, given_notices(executor, run, report, audit.totals))


def _score(executor: Executor, run: Run) -> Findings[ModelFindings]:
    """The stored run's noise rates hold for the new rows, unless those show others."""
    report, stored = executor.shared(predict_scored_rows, run), StoredRun(run.reference).summary["model"]
    with executor.stage("measures", "model"):
        if stored.get("wrong_labels_at_most") is None:
            audit = _without_noise(executor, run, report, NO_ESTIMATE if report.beats_chance else NO_SIGNAL)
        else:
            copies_disagree = compare_copies(executor, run, [run.reference] if stored["copies_disagree"] else [])
            counts = _histograms(executor, run, report)
            noise, changed = label_noise.for_scored_rows(counts, label_noise.load_label_noise(run.reference))
            audit = _with_noise(executor, run, noise, copies_disagree, CHANGED if changed else OVERLAP)
        return _findings(run, report, audit, "ordinal" in stored, [])


def _histograms(executor: Executor, run: Run, report: LearnerReport) -> Arrays:
    reduction = Reduction(partial(_count_chunk, run, report.used_copies), histograms.merge)
    counts = reduce_now(executor, run.store, "measures.noise", len(load_table(run.store).chunks), reduction)
    if "rows_by_batch" not in counts:
        return counts
    # A few groups that the model gets wrong throughout must not pass for many mistakes.
    return histograms.divided(counts, batches.design_effect(counts["rows_by_batch"]))


def _count_chunk(run: Run, used_copies: bool, chunk: int) -> Iterator[Arrays]:
    probabilities, labels = _read_chunk(run, chunk)
    copies = read_copies(run.store, chunk, labels)
    probabilities, labels = as_given(run.store, chunk, probabilities, labels)
    weights = np.ones(len(labels)) if used_copies else copies.weights
    judged = ~np.isnan(probabilities.label_p) & ~copies.empty
    probabilities, labels, shares = probabilities.take(judged), labels[judged], _shares(run)
    counts = histograms.count(probabilities, labels, weights[judged], shares)
    if (groups := read_groups(run.store, chunk)) is not None:
        batch = batches.batch_of(groups[judged])
        counts["rows_by_batch"] = batches.rows_by_batch(probabilities, labels, batch, len(shares))
    yield counts


def _read_chunk(run: Run, chunk: int) -> tuple[Probabilities, np.ndarray]:
    return read_probabilities(run.store, chunk), read_labels(run.store, load_table(run.store).span(chunk))


def _shares(run: Run) -> np.ndarray:
    """Those of the classes that the model knows."""
    return load_target(run.reference).shares


def _with_noise(executor: Executor, run: Run, noise: LabelNoise, copies_disagree: bool, doubt: str) -> _Audit:
    label_noise.save_label_noise(run.store, noise)
    totals = _write_scores(executor, run, partial(_scores_by_noise, run))
    wrong_labels = estimated(noise, totals, load_target(run.reference).classes, doubt)
    return _Audit(totals, wrong_labels | {"copies_disagree": copies_disagree})


def _without_noise(executor: Executor, run: Run, report: LearnerReport, reason: str) -> _Audit:
    totals = _write_scores(executor, run, partial(_plain_scores, run, report.beats_chance))
    return _Audit(totals, not_estimated(reason) | {"copies_disagree": None})


def _scores_by_noise(run: Run, chunk: int, probabilities: Probabilities, labels: np.ndarray) -> dict[str, np.ndarray]:
    noise, copies = label_noise.load_label_noise(run.store), read_copies(run.store, chunk, labels)
    return row_scores(probabilities, labels, _shares(run), noise, copies)


def _plain_scores(
    run: Run, beats_chance: bool, chunk: int, probabilities: Probabilities, labels: np.ndarray
) -> dict[str, np.ndarray]:
    return plain_scores(probabilities, labels, _shares(run), beats_chance)


def _write_scores(executor: Executor, run: Run, scorer: Scorer) -> Arrays:
    reduction = Reduction(partial(_write_chunk, run, scorer), tallies.merge)
    totals = reduce_now(executor, run.store, "measures.model", len(load_table(run.store).chunks), reduction)
    run.store.put("confusion", tallies.confused_pairs(totals), "confused_pair", "confusion_field")
    return totals


def _write_chunk(run: Run, scorer: Scorer, chunk: int) -> Iterator[Arrays]:
    probabilities, labels = _read_chunk(run, chunk)
    scores = settled(run.store, chunk, scorer(chunk, probabilities, labels))
    run.store.write_chunk(load_table(run.store).span(chunk).start, scores)
    shares, classes, labelled = _shares(run), len(load_target(run.store).classes), labels != NO_LABEL
    totals = tallies.tally(probabilities, labels, shares, classes)
    totals |= ordinal.tally(probabilities, labels, scores, load_target(run.store))
    if (groups := read_groups(run.store, chunk)) is not None:
        batch = batches.batch_of(groups[labelled])
        totals |= batches.tally(probabilities.take(labelled), labels[labelled], batch, shares, classes)
    yield totals | {
        "suspects": scores["suspect"].sum(),
        "likely_wrong": (scores["chance_wrong"] > SUSPECT_CHANCE).sum(),
        "judged": (~np.isnan(scores["suspicion"])).sum(),
        "chance_wrong": tallies.exact_sum(scores["chance_wrong"]),
    }


def _findings(
    run: Run, report: LearnerReport, audit: _Audit, is_ordinal: bool, notices: list[Notice]
) -> Findings[ModelFindings]:
    reached = figures.reached(audit.totals, load_target(run.store), load_target(run.reference).baseline, report)
    if is_ordinal:
        reached |= ordinal.findings(audit.totals, load_target(run.store), load_target(run.reference))
    given = {"given_probabilities": run.settings.probabilities is not None}
    summary = cast(ModelFindings, reached | audit.wrong_labels | figures.learned(report) | given)
    return Findings(summary, [figures.USED_COPIES, *notices] if report.used_copies else notices)


def _resources(workload: Workload) -> Resources:
    seconds = {"measures.copies": 0.5 * workload.millions * workload.widening, "measures.model": workload.millions}
    return Resources(disk_bytes_per_row=60, seconds=seconds | holdout_seconds(workload), most_rows=MOST_ROWS_BY_STEP)


MEASURE = Measure(
    name="model",
    compute=partial(with_holdouts, _compute),
    score=partial(with_stored_holdouts, _score),
    needs=lambda settings: (PREDICTIONS,),
    arrays=(
        RowArray("suggested", "i4", labels=True),
        RowArray("confidence", "f8"),
        RowArray("suspicion", "f8"),
        RowArray("chance_wrong", "f8"),
        RowArray("ambiguity", "f8", Total.MEAN),
        RowArray("suspect", "?", Total.COUNT),
    ),
    members=("confusion", label_noise.GROUP),
    resources=_resources,
    ranks_by="suspicion",
    variants={"regression": quantity.MEASURE, "multilabel": label_sets.MEASURE},
)

"""The label audit: what a quick model, which never saw a row's label, makes of that row. See docs/model.md."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import cast

import numpy as np

from ...engine.executor import Executor
from ...engine.reduction import Arrays, Reduction, reduce_now
from ...engine.run import Run
from ...errors import Notice
from ...learning.predicting import predict_out_of_fold, predict_scored_rows
from ...learning.predictions import read_probabilities
from ...learning.product import PREDICTIONS
from ...learning.report import LearnerReport
from ...storage.table import load_table
from ..base import Findings, Measure, RowArray, Summary, Total
from . import tallies
from .findings import ModelFindings
from .formulas import row_scores

_MOST_COLUMNS_NAMED = 20


def _compute(executor: Executor, run: Run) -> Findings[ModelFindings]:
    report = executor.shared(predict_out_of_fold, run)
    if not report.beats_chance:
        reason = "The quick model does no better than chance, so no label can be checked."
    elif report.wrong_labels is None:
        reason = "The classes overlap everywhere, so a wrong label cannot be told from an unlikely right one."
    else:
        reason = None
    return _audit(executor, run, report, reason)


def _score(executor: Executor, run: Run) -> Findings[ModelFindings]:
    reason = "The share of wrong labels is estimated while a model is fitted, and these rows were only scored."
    return _audit(executor, run, executor.shared(predict_scored_rows, run), reason)


def _audit(executor: Executor, run: Run, report: LearnerReport, reason: str | None) -> Findings[ModelFindings]:
    """`reason` says why there is no estimate of the share of wrong labels."""
    chunks = len(load_table(run.store).chunks)
    reduction = Reduction(partial(_score_chunk, run, report.beats_chance), tallies.merge)
    with executor.stage("measures", "model"):
        totals = reduce_now(executor, run.store, "measures.model", chunks, reduction)
    run.store.put("confusion", tallies.confused_pairs(totals), "confused_pair", "confusion_field")
    summary = cast(ModelFindings, _reached(run, totals) | _learned(report, reason))
    copies = Notice(
        "few_distinct_rows",
        "The table has few distinct rows, as a truth table does, so the quick model judged each row by the labels of "
        "its other copies. That shows whether copies agree, and nothing about rows that the table lacks.",
    )
    return Findings(summary, [copies] if report.used_copies else [])


def _score_chunk(run: Run, beats_chance: bool, chunk: int) -> Iterator[Arrays]:
    table, stored = load_table(run.store), load_table(run.reference)
    span, shares = table.span(chunk), np.array(stored.class_rows) / stored.labelled
    found, labels = read_probabilities(run.store, chunk), run.store.read("table/label", span)
    scores = row_scores(found, labels, shares, beats_chance)
    run.store.write_chunk(span.start, scores)
    yield {**tallies.tally(found, labels, shares, len(table.classes)), "suspects": scores["suspect"].sum()}


def _reached(run: Run, totals: Arrays) -> Summary:
    """Figures over all of this store's labelled rows."""
    rows = np.array(load_table(run.store).class_rows)
    largest = np.argmax(load_table(run.reference).class_rows)
    estimates = {
        "accuracy": tallies.mean_share(totals["right"].sum(keepdims=True), rows.sum(keepdims=True)),
        "balanced_accuracy": tallies.mean_share(totals["right"], rows),
        "auc": tallies.auc(totals["curves"]),
        "baseline_accuracy": tallies.mean_share(rows[[largest]], rows.sum(keepdims=True)),
    }
    return {
        **{key: figure for name, own in estimates.items() for key, figure in zip((name, f"{name}_error"), own)},
        "suspects": int(totals["suspects"]),
        "unjudged": int(totals["unjudged"]),
    }


def _learned(report: LearnerReport, reason: str | None) -> Summary:
    """What fitting found, which under `score` describes the stored run."""
    important = islice(((name, share) for name, share in report.importance.items() if share), _MOST_COLUMNS_NAMED)
    return {
        "wrong_labels": None if reason else report.wrong_labels,
        "wrong_labels_reason": reason,
        "more_rows_help": report.more_rows_help,
        "beats_chance": report.beats_chance,
        "enough_rows": report.enough_rows,
        "loss_left": report.loss_left,
        "balanced_loss_left": report.balanced_loss_left,
        "used_copies": report.used_copies,
        "sampled_rows": report.sampled_rows,
        "weights": report.weights,
        "importance": dict(important),
    }


MEASURE = Measure(
    name="model",
    compute=_compute,
    score=_score,
    needs=lambda settings: (PREDICTIONS,),
    arrays=(
        RowArray("suggested", "i4", labels=True),
        RowArray("confidence", "f8"),
        RowArray("suspicion", "f8"),
        RowArray("ambiguity", "f8", Total.MEAN),
        RowArray("suspect", "?", Total.COUNT),
    ),
    members=("confusion",),
    ranks_by="suspicion",
)

"""The summary's figures on how well the model predicts, and on what fitting it found."""

from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from ...engine.reduction import Arrays
from ...errors import Notice
from ...learning.report import LearnerReport
from ...storage.target import Target
from ..base import Summary
from . import tallies
from .batches import jackknife_error
from .tallies import Estimate

_MOST_COLUMNS_NAMED = 20
USED_COPIES = Notice(
    "few_distinct_rows",
    "The table has few distinct rows, as a truth table does, so the quick model judged each row by the labels of "
    "its other copies. That shows whether copies agree, and nothing about rows that the table lacks.",
)


def reached(totals: Arrays, target: Target, baseline: int, report: LearnerReport) -> Summary:
    """Figures over all labelled rows, with their standard errors. `baseline` is the class that guessing picks."""
    by_class = np.array([totals["right"], target.class_rows])

    def estimated(figure: Callable[[np.ndarray], Estimate], counts: np.ndarray, by_batch: str) -> Estimate:
        value, error = figure(counts)
        if error is not None and by_batch in totals:
            # Where the groups are few, their estimate of the error can be too low by luck.
            error = max(error, jackknife_error(lambda part: figure(part).value, totals[by_batch]))
        return Estimate(value, error)

    estimates = {
        "accuracy": estimated(tallies.accuracy, by_class, "rows_by_batch"),
        "balanced_accuracy": estimated(tallies.balanced_accuracy, by_class, "rows_by_batch"),
        "auc": estimated(tallies.auc, totals["curves"], "curves_by_batch"),
        "baseline_accuracy": estimated(partial(tallies.class_share, baseline), by_class, "rows_by_batch"),
    }
    if report.weights and not any(report.weights.values()) and estimates["auc"].value is not None:
        # Each fold's rows got the other folds' class shares. That ranks no row, but pooled it would score below 0.5.
        estimates["auc"] = estimates["auc"]._replace(value=0.5)
    return {
        **{key: figure for name, pair in estimates.items() for key, figure in zip((name, f"{name}_error"), pair)},
        "suspects": int(totals["suspects"]),
        "unlikely_labels": int(totals["suspects"] - totals["likely_wrong"]),
        "unjudged": int(target.labelled - totals["judged"]),
    }


def learned(report: LearnerReport) -> Summary:
    """What fitting found, which under `score` describes the stored run."""
    important = islice(((name, share) for name, share in report.importance.items() if share), _MOST_COLUMNS_NAMED)
    return {
        "more_rows_help": report.more_rows_help,
        "beats_chance": report.beats_chance,
        "enough_rows": report.enough_rows,
        "loss_left": report.loss_left,
        "balanced_loss_left": report.balanced_loss_left,
        "used_copies": report.used_copies,
        "sampled_rows": report.sampled_rows,
        "counted_columns": report.counted_columns,
        "zoned_by": report.zoned_by,
        "weights": report.weights,
        "importance": dict(important),
    }

"""summary["model"] for sets of labels, from counts that merge."""

from typing import Any, TypedDict

import numpy as np

from ....engine.reduction import Arrays
from ....learning.report import LearnerReport
from ....storage.target import Target
from .. import tallies
from ..batches import BATCHES, jackknife_error
from ..histograms import BINS, bin_of_log_odds
from ..wrong_labels import NO_SIGNAL, not_estimated
from .companions import log_odds_of
from .noise import SetNoise, count_bins

# The standard error of the mean AUC comes from so many curves, which the labels share.
_CURVES = 4
# A label with fewer rows than this would add only noise to a mean over the labels.
_FEWEST_ROWS = 5
_OVERLAP = "The labels are too uncertain to tell a wrong one from an unlikely right one."
_NOT_JUDGED = "No row has a set of labels to check."


class LabelFigures(TypedDict):
    """One label's. The model predicts a label where its probability passes ½. A figure that lacks rows is None."""

    label: Any
    rows: int
    share: float | None
    auc: float | None
    auc_error: float | None
    average_precision: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    beats_chance: bool
    to_add: int
    """The suspects that name it as the label to add."""
    to_remove: int
    missing_rate: float | None
    """The estimated share of the rows that should have it and do not. None where overlap hides that."""
    spurious_rate: float | None
    """The estimated share of the rows that should lack it and have it."""


def is_bulky(target: Target) -> bool:
    """Whether a chunk's histograms are too large to be written before they are merged."""
    return len(target.labels) > 100


def tally(p: np.ndarray, members: np.ndarray, shares: np.ndarray, batch: np.ndarray) -> Arrays:
    """Of labelled rows, and the labels that the model knows. `batch` is equal for the rows of a group."""
    log_odds, wrong = log_odds_of(p), ((p > 0.5) != members).sum(axis=1)
    curve = (batch[:, None] * _CURVES + np.arange(len(shares)) % _CURVES) * 2 + members
    cells = curve * BINS + bin_of_log_odds(log_odds - log_odds_of(shares))
    by_batch = np.bincount(cells.ravel(), minlength=BATCHES * _CURVES * 2 * BINS)
    return {
        # A probability of exactly ½ predicts no label.
        "curves": count_bins(log_odds - 1e-9, members),
        "curves_by_batch": by_batch.astype(np.int32).reshape(BATCHES, _CURVES, 2, BINS),
        "errors": errors_by_batch(wrong, batch),
        "baseline_errors": errors_by_batch(((shares > 0.5) != members).sum(axis=1), batch),
        "exact": (wrong == 0).sum(),
    }


def errors_by_batch(wrong: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """(batches, 3): the rows, the sum of their numbers of wrong labels, and the sum of those numbers' squares."""
    return np.column_stack([np.bincount(batch, wrong**power, BATCHES) for power in range(3)]).astype(np.int64)


def _mean_errors(by_batch: np.ndarray) -> tuple[float, float, float]:
    """The mean of `errors_by_batch`, with its standard error by rows and by batches."""
    rows, total, squares = by_batch.sum(axis=0) / max(by_batch[:, 0].sum(), 1)
    by_rows = float(np.sqrt(max(squares - total**2, 0) / max(by_batch[:, 0].sum(), 1))) * rows
    return float(total), by_rows, jackknife_error(lambda sums: sums[1] / sums[0] if sums[0] else None, by_batch)


def design_effect(by_batch: np.ndarray) -> float:
    """How many rows are worth one independent row, going by how the model's errors cluster in groups."""
    _, by_rows, by_groups = _mean_errors(by_batch)
    return max(by_groups / by_rows, 1) ** 2 if by_rows else 1.0


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def predicted_figures(curve: np.ndarray) -> dict[str, Any]:
    """From a label's (2, bins) rows. Rows in one bin count as ties."""
    from_top, (false, found) = np.cumsum(curve[:, ::-1], axis=1), curve[:, BINS // 2 :].sum(axis=1)
    rows, (auc, error) = curve[1].sum(), tallies.auc(curve[None])
    return {
        "auc": auc,
        "auc_error": error,
        "average_precision": _ratio(curve[1, ::-1] @ (from_top[1] / np.maximum(from_top.sum(axis=0), 1)), rows),
        "precision": _ratio(found, found + false),
        "recall": _ratio(found, rows),
        "f1": _ratio(2 * found, rows + found + false),
    }


def by_label(totals: Arrays, target: Target, report: LearnerReport, noise: SetNoise | None) -> list[LabelFigures]:
    """Labels that only scored rows have come last, with nothing but their rows."""
    figures: list[Any] = []
    for position, (label, rows) in enumerate(zip(target.labels, target.label_rows)):
        is_known = position < len(totals["curves"])
        rates = [None, None]
        if noise and is_known:
            sides = zip(noise.by_label.rate[position].tolist(), noise.by_label.set_aside[position])
            rates = [None if hidden or not totals["judged"] else rate for rate, hidden in sides]
        to_add, to_remove = totals["changes"][:, position].tolist() if is_known else (0, 0)
        figures.append(
            {"label": label, "rows": rows, "share": _ratio(rows, target.labelled)}
            | predicted_figures(totals["curves"][position] if is_known else np.zeros((2, BINS), int))
            | {"beats_chance": position in report.labels_beating_chance, "to_add": to_add, "to_remove": to_remove}
            | {"missing_rate": rates[1], "spurious_rate": rates[0]}
        )
    return figures


def averaged_labels(sizes: np.ndarray) -> np.ndarray:
    """From (labels, 2) rows, the positions of the labels that count in a mean."""
    smaller = sizes.min(axis=1)
    return np.flatnonzero(smaller >= (_FEWEST_ROWS if smaller.max() >= _FEWEST_ROWS else 1))


def reached(totals: Arrays, by_groups: bool) -> dict[str, Any]:
    """The figures of all labels together."""
    curves = totals["curves"]
    sizes, predicted = curves.sum(axis=2), curves[:, :, BINS // 2 :].sum(axis=2)
    counted, rows = averaged_labels(sizes), int(sizes[0].sum())
    each = [predicted_figures(curves[label]) for label in counted]

    def mean(values: Any) -> float | None:
        return float(np.mean(values)) if len(counted) else None

    auc, error = tallies.auc(curves[counted])
    if error is not None:
        error = max(error, jackknife_error(lambda part: tallies.auc(part).value, totals["curves_by_batch"]))
    figures: dict[str, Any] = {"auc": auc, "auc_error": error}
    for name, errors in (("accuracy", "errors"), ("baseline_accuracy", "baseline_errors")):
        wrong, by_rows, by_batches = (value / len(curves) for value in _mean_errors(totals[errors]))
        figures[name] = 1 - wrong if rows else None
        figures[f"{name}_error"] = max(by_rows, by_batches * by_groups) if rows else None
    rates = predicted[counted] / sizes[counted]
    variances = (rates * (1 - rates) / sizes[counted]).sum(axis=1) / 4
    return figures | {
        "balanced_accuracy": mean((1 - rates[:, 0] + rates[:, 1]) / 2),
        "balanced_accuracy_error": float(np.sqrt(variances.sum()) / len(counted)) if len(counted) else None,
        "average_precision": mean([found["average_precision"] for found in each]),
        "baseline_average_precision": mean(sizes[counted, 1] / max(rows, 1)),
        "macro_f1": mean([found["f1"] for found in each]),
        "micro_f1": _ratio(2 * predicted[:, 1].sum(), sizes[:, 1].sum() + predicted.sum()),
        "exact_match": _ratio(int(totals["exact"]), rows),
    }


def wrong_sets(totals: Arrays, target: Target, noise: SetNoise | None, beats_chance: bool) -> dict[str, Any]:
    """`wrong_labels` is the mean of `chance_wrong`: the share of rows whose set has a mistake."""
    if noise is None or not totals["judged"]:
        return not_estimated(_NOT_JUDGED if noise else _OVERLAP if beats_chance else NO_SIGNAL)
    share = float(totals["chance_wrong"] / tallies.PARTS / totals["judged"])
    at_most = max(float(1 - (1 - noise.by_label.share_at_most[noise.checked]).prod()), share)
    if noise.by_label.set_aside.all():
        return not_estimated(_OVERLAP) | {"wrong_labels_at_most": at_most}
    return {
        "wrong_labels": share,
        "wrong_labels_reason": None,
        "wrong_labels_at_most": at_most,
        "wrong_labels_leave_out": [target.labels[k] for k in np.flatnonzero(noise.by_label.set_aside.any(axis=1))],
    }

"""How well a user's probabilities rank the rows, beside the stored predictions: ROC AUC and average precision."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..learning.folds import read_groups
from ..learning.holdouts.findings import where_tested
from ..learning.predictions import Probabilities, likeliest, read_probabilities
from ..learning.product import PREDICTIONS
from ..measures.model import batches, tallies
from ..measures.verdict import Verdict
from ..storage.target import NO_LABEL
from ..storage.view import StoredRun
from .holdouts import Doubts
from .predictions import Batch

METRICS = ("auc", "average_precision")
_STANDARD_ERRORS = 3
# A holdout tests other rows than the user's model was tested on, so a gap this small means nothing.
_LEAST_GAP = 0.02


class Curves(NamedTuple):
    """Histograms of one model's scores. Those of several tasks add up."""

    whole: np.ndarray
    """(curves, 2, bins), as `tallies.score_counts` gives them."""
    by_batch: np.ndarray
    """(batches, curves, 2, bins), in which many classes share a curve."""

    @classmethod
    def of(cls, probabilities: Probabilities, labels: np.ndarray, batch: np.ndarray, shares: np.ndarray) -> "Curves":
        whole = tallies.score_counts(probabilities, labels, shares)
        return cls(whole, batches.curves_by_batch(probabilities, labels, batch, shares))

    def plus(self, other: "Curves") -> "Curves":
        return Curves(self.whole + other.whole, self.by_batch + other.by_batch)


def figures(curves: Curves, shares: np.ndarray) -> dict[str, float | None]:
    auc, error = tallies.auc(curves.whole)
    if error is not None:
        error = max(error, batches.jackknife_error(partial(_metric, "auc", shares), curves.by_batch))
    return {"auc": auc, "auc_error": error, "average_precision": _average_precision(curves.whole, shares)}


def _metric(name: str, shares: np.ndarray, curves: np.ndarray) -> float | None:
    return tallies.auc(curves).value if name == "auc" else _average_precision(curves, shares)


def _average_precision(curves: np.ndarray, shares: np.ndarray) -> float | None:
    """The mean over the classes. Of two classes it is that of the rarer, as the commoner's says little."""
    if len(shares) == 2 and shares[0] < shares[1]:
        curves = curves[:, ::-1, ::-1]
    from_top = curves[curves.sum(axis=2).all(axis=1), :, ::-1]
    if not len(from_top):
        return None
    found = np.cumsum(from_top, axis=2)
    precision = found[:, 1] / np.maximum(found.sum(axis=1), 1)
    return float(((precision * from_top[:, 1]).sum(axis=1) / found[:, 1, -1]).mean())


def lead_over(theirs: Curves, ours: Curves, shares: np.ndarray) -> dict[str, float | None]:
    """How far the first is ahead in each metric on the same rows, with the standard error of that."""

    def lead(metric: str, *both: np.ndarray) -> float | None:
        first, second = (_metric(metric, shares, curves) for curves in both)
        return None if first is None or second is None else first - second

    found = {}
    for metric in METRICS:
        found[metric] = lead(metric, theirs.whole, ours.whole)
        error = batches.jackknife_error(partial(lead, metric), theirs.by_batch, ours.by_batch)
        found[f"{metric}_error"] = None if found[metric] is None else error
    return found


def lead_over_summary(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, float | None]:
    """Stores of format 2 hold no predictions, but only their AUC."""
    error = math.hypot(theirs["auc_error"], ours["auc_error"])
    return {"auc": theirs["auc"] - ours["auc"], "auc_error": error} | dict.fromkeys(
        ("average_precision", "average_precision_error")
    )


def standing(
    theirs: dict[str, Any], ours: dict[str, Any] | None, lead: dict[str, Any] | None, doubts: Doubts
) -> Verdict:
    """The same words as for classes, from how the probabilities rank the rows."""
    opening = f"Your model has {_in_words(theirs)}"
    if theirs["auc"] - 0.5 <= _STANDARD_ERRORS * theirs["auc_error"]:
        rival = "" if ours is None else f" Our quick model has {_in_words(ours)}."
        return Verdict("no_better_than_baseline", f"{opening}, which does not clearly beat guessing.{rival}")
    if ours is None or lead is None:
        return Verdict("beats_baseline", f"{opening}, which beats guessing.")
    clear = {
        np.sign(lead[metric])
        for metric in METRICS
        if lead.get(f"{metric}_error") is not None and abs(lead[metric]) > _STANDARD_ERRORS * lead[f"{metric}_error"]
    }
    rival = f"Our quick model has {_in_words(ours)}"
    if clear == {1}:
        return Verdict("ahead", f"{opening}. {rival}, so yours is ahead.")
    if clear == {-1} and doubts.unheeded:
        return _against_holdout(opening, theirs, ours, doubts)
    if clear == {-1}:
        return Verdict("behind", f"{opening}. {rival}, so the data is not all to blame.")
    return Verdict(
        "level", f"{opening}. {rival}, {'so neither is simply better' if clear else 'which is level within luck'}."
    )


def _against_holdout(opening: str, theirs: dict[str, Any], ours: dict[str, Any], doubts: Doubts) -> Verdict:
    """The user's model may have been tested more honestly than ours, so it is held to the holdout's AUC."""
    holdout = doubts.unheeded[0]
    caveat = (
        f"Our quick model's AUC of {ours['auc']:.3f} may flatter it: "
        f"{where_tested(holdout['kind'], holdout['columns'])}, a small model has {holdout['auc']:.3f}."
    )
    error = math.hypot(holdout["auc_error"], theirs["auc_error"])
    if holdout["auc"] - theirs["auc"] > max(_STANDARD_ERRORS * error, _LEAST_GAP):
        return Verdict("behind", f"{opening}. {caveat} Yours is below even that, so the data is not all to blame.")
    return Verdict("level", f"{opening}. {caveat} If yours was tested in that way, it is not behind.")


def _in_words(found: dict[str, Any]) -> str:
    precision = found["average_precision"]
    return f"an AUC of {found['auc']:.3f}" + (
        "" if precision is None else f" and an average precision of {precision:.3f}"
    )


def judge(theirs: Curves, ours: Curves | None, stored: StoredRun) -> tuple[dict[str, Any], Verdict | None]:
    """The `ranking` of an evaluation, and the verdict. There is none where the rows have only one class."""
    shares, model = smoothed_shares(stored), stored.summary.get("model")
    found: dict[str, Any] = {"model": figures(theirs, shares), "learner": None, "lead": None}
    if found["model"]["auc"] is None:
        return found, None
    if ours is not None:
        found |= {"learner": figures(ours, shares), "lead": lead_over(theirs, ours, shares)}
    elif model and model["auc"] is not None:
        learner = {"auc": model["auc"], "auc_error": model["auc_error"], "average_precision": None}
        found |= {"learner": learner, "lead": lead_over_summary(found["model"], learner)}
    return found, standing(found["model"], found["learner"], found["lead"], Doubts.of(stored.summary, stored.scored))


def curves_of(stored: StoredRun, batch: Batch) -> tuple[Curves, Curves | None]:
    """The curves of a batch of the user's probabilities, and those of the stored predictions for the same rows."""
    assert batch.p is not None
    labels, groups, stored_predictions = _chunk(stored, batch.chunk)
    rows = np.arange(batch.within.start, batch.within.stop)
    labelled = labels[rows] != NO_LABEL
    rows = rows[labelled]
    count = partial(
        Curves.of, labels=labels[rows], batch=batches.batch_of(groups[rows]), shares=smoothed_shares(stored)
    )
    ours = None if stored_predictions is None else count(stored_predictions.take(rows))
    return count(likeliest(batch.p[labelled], labels[rows])), ours


def added(
    first: tuple[Curves, Curves | None] | None, second: tuple[Curves, Curves | None]
) -> tuple[Curves, Curves | None]:
    if first is None:
        return second
    return first[0].plus(second[0]), None if first[1] is None or second[1] is None else first[1].plus(second[1])


def smoothed_shares(stored: StoredRun) -> np.ndarray:
    """Scored rows may lack a class, whose share must not be 0 here."""
    rows = np.array(stored.target.class_rows) + 0.5
    return rows / rows.sum()


@lru_cache(maxsize=2)
def _chunk(stored: StoredRun, chunk: int) -> tuple[np.ndarray, np.ndarray, Probabilities | None]:
    span, groups = stored.table.span(chunk), read_groups(stored.store, chunk)
    has_predictions = "model" in stored.settings.measures and PREDICTIONS.name in stored.header["members"]
    return (
        stored.labels(span),
        np.arange(span.start, span.stop) if groups is None else groups,
        read_probabilities(stored.store, chunk) if has_predictions else None,
    )

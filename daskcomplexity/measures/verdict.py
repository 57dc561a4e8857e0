"""The verdict on a whole table, from the counts and the learners. Noise is said only on evidence.

Both give a ratio that is 0 for cleanly separated classes and 1 for noise: MRI ÷ chance, and the share of the
baseline's loss that the learners leave.
"""

from collections.abc import Collection
from typing import NamedTuple

from ..engine.run import Run
from ..learning.predictions import read_report
from ..learning.product import PREDICTIONS
from ..learning.report import LearnerReport
from . import products_of
from .base import Summary


class Verdict(NamedTuple):
    word: str
    sentence: str


class _Evidence(NamedTuple):
    ratio: float
    beyond_luck: bool


_WEAK, _INVERTED, _LUCK = 0.85, 1.15, 3.5
_BANDS = (
    (0.15, Verdict("easy", "The classes are cleanly separated.")),
    (0.5, Verdict("moderate", "The classes are mostly separated, and overlap in places.")),
    (_WEAK, Verdict("hard", "The classes overlap widely.")),
    (float("inf"), Verdict("hard", "The classes overlap nearly everywhere: the signal is weak, but it is real.")),
)
_FEWEST_IN_SECOND_CLASS, _FEWEST_OUTSIDE_LARGEST = 20, 100


def judge(run: Run, summary: Summary, warning_codes: Collection[str]) -> Verdict | None:
    """None where neither MRCA nor the model was among the measures, or no row has a label."""
    if not summary["labelled_rows"] or (summary["mri"] is None and "model" not in summary):
        return None
    # The report is about the stored rows' labels, and says nothing of scored ones.
    report = read_report(run.store) if not run.scoring and PREDICTIONS in products_of(run.settings) else None
    if summary["mri"] is None:
        found = _from_learners(summary, report)
    else:
        found = _from_counts(summary) if report is None else _from_both(summary, report)
    if found.word != "easy" and (loss := summary["probe_loss"]):
        return _undecided(
            f"These scores overstate the difficulty: a model on all columns is {loss['accuracy_all']:.0%} right, "
            "using columns that the probe space has lost. Follow the warning, and run again."
        )
    if found.word != "easy" and "free_text" in warning_codes:
        return _undecided("A column of free text could not be used, and may hold the answer. Embed it, and run again.")
    if "projection_too_good" in warning_codes:
        return _undecided(
            "The projection separates the classes far better than any model that has not seen these labels. "
            "If it was fitted on these rows, the scores mean nothing."
        )
    return found


def _counts(summary: Summary) -> _Evidence:
    gap = abs(summary["mri"] - summary["mri_chance"])
    return _Evidence(summary["mri_ratio"], gap > _LUCK * summary["mri_chance_error"])


def _from_counts(summary: Summary) -> Verdict:
    counts = _counts(summary)
    if counts.beyond_luck and counts.ratio < 1:
        return band(counts.ratio)
    if counts.beyond_luck and counts.ratio > _INVERTED:
        return Verdict("inverted", "Rows lie among other classes more often than chance would have them.")
    return _nothing_found(summary, "neighbours agree no more than chance would have them")


def _from_learners(summary: Summary, report: LearnerReport | None) -> Verdict:
    if report is None:
        learners = _learners_on_new_rows(summary)
    elif report.used_copies and report.loss_left < _BANDS[0][0]:
        return _FEW_POINTS
    else:
        learners = _Evidence(report.loss_left, report.beats_chance)
    if learners.beyond_luck:
        return band(learners.ratio)
    return _nothing_found(summary, "a quick model does no better than the classes' shares", report)


def _learners_on_new_rows(summary: Summary) -> _Evidence:
    model, shares = summary["model"], [own["rows"] / summary["labelled_rows"] for own in summary["classes"]]
    errors_by_chance = 1 - sum(share**2 for share in shares)
    if model.get("auc") is None or not errors_by_chance:
        return _Evidence(1, False)
    # Where a model errs as often as its probabilities say, its loss is about 1.5 times its errors, both against chance.
    ratio = max(1.5 * (1 - model["accuracy"]) / errors_by_chance, 2 * (1 - model["auc"]))
    return _Evidence(ratio, model["auc"] - 0.5 > 3 * (model.get("auc_error") or 0))


def _from_both(summary: Summary, report: LearnerReport) -> Verdict:
    counts, by_counts = _counts(summary), _from_counts(summary)
    counts_see_signal = counts.beyond_luck and counts.ratio < 1
    if report.used_copies and report.loss_left < _BANDS[0][0]:
        return _FEW_POINTS
    if not report.beats_chance:
        if by_counts.word == "inverted" or (counts_see_signal and not _enough_rows(summary)):
            return by_counts
        if counts_see_signal:
            return _undecided(
                "Neighbours agree more than chance would have them, yet models that never see a copy of a row, or a "
                "row of its group, find nothing. If the repeats are an accident, the labels look like noise. If the "
                "repeated points are the data, as in a truth table, go by the counts."
            )
        return _nothing_found(summary, "neither neighbours nor a quick model do better than chance", report)
    by_learners = band(report.loss_left)
    if _repeats_flatter(summary, report, counts.ratio):
        return by_learners._replace(
            sentence=f"{by_learners.sentence} Repeated or related rows make MRI look better, so this goes by a model "
            "that never sees them."
        )
    if counts.ratio > report.loss_left + 0.3 and by_learners != band(counts.ratio):
        return by_learners._replace(
            sentence=f"{by_learners.sentence} A quick model shows that, though MRI does not, since its spheres mix "
            "the classes."
        )
    return band(counts.ratio)


def _repeats_flatter(summary: Summary, report: LearnerReport, ratio: float) -> bool:
    copies = summary.get("duplicates", {}).get("rows", summary["rows"]) / summary["rows"]
    repeats = (copies > 0.1 or "group" in summary["reading"]) and not report.used_copies
    return repeats and ratio < report.loss_left - 0.25 and band(ratio) != band(report.loss_left)


def _enough_rows(summary: Summary) -> bool:
    others = sorted((own["rows"] for own in summary["classes"]), reverse=True)[1:]
    return sum(others[:1]) >= _FEWEST_IN_SECOND_CLASS or sum(others) >= _FEWEST_OUTSIDE_LARGEST


def _nothing_found(summary: Summary, evidence: str, report: LearnerReport | None = None) -> Verdict:
    if _enough_rows(summary) and (report is None or report.enough_rows):
        return Verdict("noise", f"The labels look like noise: {evidence}.")
    return _undecided("No signal shows, but there are too few distinct rows outside the largest class to rule one out.")


def band(ratio: float) -> Verdict:
    return next(verdict for limit, verdict in _BANDS if ratio < limit)


def _undecided(sentence: str) -> Verdict:
    return Verdict("undecided", sentence)


_FEW_POINTS = _undecided(
    "The table is a few distinct rows, repeated, and copies nearly always share their label. If those points are the "
    "data, as in a truth table, the classes are cleanly separated. If the copies are an accident, too few rows are "
    "left to tell."
)

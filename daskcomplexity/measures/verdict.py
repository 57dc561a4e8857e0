"""The verdict on a whole table, from the neighbour counts, the learners and the holdouts. Noise needs evidence too.

Counts and learners each give a ratio that is 0 for cleanly separated classes and 1 for noise: MRI ÷ chance, and the
share of the baseline's loss that the learners leave. Both take rows as independent, so a failed holdout overrules them.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..learning.holdouts.findings import HoldoutFindings, failed, where_tested
from ..learning.report import LearnerReport
from .base import Summary


class Verdict(NamedTuple):
    word: str
    sentence: str


class _Evidence(NamedTuple):
    ratio: float
    beyond_luck: bool


_EASY, _MODERATE, _WEAK, _INVERTED = 0.15, 0.5, 0.85, 1.15
_STANDARD_ERRORS_OF_MRI, _STANDARD_ERRORS = 3.5, 3
_FEWEST_IN_SECOND_CLASS, _FEWEST_OUTSIDE_LARGEST = 20, 100
_GOOD_AUC, _WEAK_AUC = 0.78, 0.65
# For two normal classes of equal size and spread, the AUC and the share of the baseline's log loss that goes with it.
_AUCS = (0.5, 0.6, 0.65, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_LOSSES_LEFT = (1, 0.977, 0.948, 0.907, 0.781, 0.568, 0.401, 0.157, 0)
# Holdouts whose AUCs are this close are equally weak, and the verdict leads with the one that is easiest to act on.
_ALIKE, _KINDS_BY_CLARITY = 0.04, ("later", "new", "order")


def judge(summary: Summary, warning_codes: Collection[str], report: LearnerReport | None) -> Verdict | None:
    """None where neither MRCA nor the model was among the measures, or no row has a label.

    `report` is of a model that was fitted on these rows, and None for scored rows or where there is no model.
    """
    if not summary["labelled_rows"] or (summary["mri"] is None and "model" not in summary):
        return None
    failures = failed(summary.get("holdouts", [])) if report else []
    if deciding := [holdout for holdout in failures if holdout["decides"]]:
        verdict = _from_holdouts(summary, deciding)
    else:
        verdict = _from_mixed_rows(summary, warning_codes, report)
    if verdict.word != "easy" and "free_text" in warning_codes:
        unused = "A column of free text was read as categories, and may hold the answer. Name it with --text."
        verdict = _undecided(f"{verdict.sentence} {unused}" if deciding else unused)
    remarks = [holdout["sentence"] for holdout in failures if not holdout["decides"]]
    return verdict._replace(sentence=" ".join([verdict.sentence, *remarks]))


def leading_failure(failures: Sequence[Any], figure: str, chance: float) -> tuple[Any, list[Any]]:
    """The holdout that the verdict leads with, and all that it names. `failures` has the weakest by `figure` first."""
    # Beside a test of later rows on a large sample, that of the file's order was only screened, and scores too low.
    later_rows = max((holdout["sampled_rows"] for holdout in failures if holdout["kind"] == "later"), default=0)
    failures = [
        holdout for holdout in failures if holdout["kind"] != "order" or holdout["sampled_rows"] > later_rows / 2
    ]
    lowest = max(failures[0][figure], chance)
    weakest = [holdout for holdout in failures if holdout[figure] <= lowest + max(_ALIKE, holdout[f"{figure}_error"])]
    return min(weakest, key=lambda holdout: _KINDS_BY_CLARITY.index(holdout["kind"])), failures


def _from_holdouts(summary: Summary, failures: Sequence[HoldoutFindings]) -> Verdict:
    leading, failures = leading_failure(failures, "auc", 0.5)
    auc, error = leading["auc"], leading["auc_error"]
    if auc - 0.5 > _STANDARD_ERRORS * error and summary["model"]["beats_chance"]:
        ratio = ratio_at_auc(auc)
        if (classes := len(summary["classes"])) > 2:
            # With many classes, AUC is high while many rows are still wrong.
            ratio = max(ratio, _ratio_from_errors(1 - leading["balanced_accuracy"], 1 - 1 / classes))
        word, sentence = band(ratio, auc)
        conclusion = f"Judged so, {sentence[0].lower()}{sentence[1:]}"
    elif auc + 2 * error < _WEAK_AUC:
        word, conclusion = "noise", "That is within luck of guessing, so no signal holds up."
    else:
        word, conclusion = "undecided", "Too few of the rows are independent to show a signal, or to rule one out."
    others = [
        f"to {holdout['auc']:.2f} {where_tested(holdout['kind'], holdout['columns'])}"
        for holdout in failures
        if holdout is not leading
    ]
    also = f" AUC also falls {', and '.join(others)}." if others else ""
    return Verdict(word, f"{leading['sentence']} {conclusion}{also}")


def _from_mixed_rows(summary: Summary, warning_codes: Collection[str], report: LearnerReport | None) -> Verdict:
    if summary["mri"] is None:
        verdict = _from_learners(summary, report)
    else:
        verdict = _from_counts(summary, None) if report is None else _from_both(summary, report)
    if verdict.word != "easy" and (loss := summary["probe_loss"]):
        return _undecided(
            f"These scores overstate the difficulty: a model on all columns is {loss['accuracy_all']:.0%} right, "
            "using columns that the probe space has lost. Follow the warning, and run again."
        )
    if doubt := doubt_about_probabilities(warning_codes):
        return doubt
    if "projection_too_good" in warning_codes:
        return _undecided(
            "The projection separates the classes far better than any model that has not seen these labels. "
            "If it was fitted on these rows, the scores mean nothing."
        )
    return verdict


def doubt_about_probabilities(warning_codes: Collection[str]) -> Verdict | None:
    if "probabilities_mismatch" in warning_codes:
        return _undecided("Your probabilities do not fit these labels, so they show nothing. See the warning.")
    if "probabilities_too_good" in warning_codes:
        return _undecided(
            "Your probabilities are far better than those of a model that has not seen these labels. If your model "
            "was fitted on these rows, the figures mean nothing."
        )
    return None


def ratio_at_auc(auc: float) -> float:
    """The share of the baseline's loss that goes with an AUC."""
    return float(np.interp(auc, _AUCS, _LOSSES_LEFT))


def _auc(summary: Summary, report: LearnerReport | None) -> float | None:
    """The model's, or else the one that goes with the loss of a learner that was fitted only for MRCA's space."""
    if "model" in summary:
        return summary["model"]["auc"]
    return None if report is None else float(np.interp(report.balanced_loss_left, _LOSSES_LEFT[::-1], _AUCS[::-1]))


def _ratio_from_errors(errors: float, errors_by_chance: float) -> float:
    """Where a model errs as often as its probabilities say, its loss is about 1.5 times its errors, against chance."""
    return 1.5 * errors / errors_by_chance


def _counts(summary: Summary) -> _Evidence:
    gap = abs(summary["mri"] - summary["mri_chance"])
    return _Evidence(summary["mri_ratio"], gap > _STANDARD_ERRORS_OF_MRI * summary["mri_chance_error"])


def _from_counts(summary: Summary, report: LearnerReport | None) -> Verdict:
    counts = _counts(summary)
    if counts.beyond_luck and counts.ratio < 1:
        return band(counts.ratio, _auc(summary, report))
    if counts.beyond_luck and counts.ratio > _INVERTED:
        return Verdict("inverted", "Rows lie among other classes more often than chance would have them.")
    return _nothing_found(summary, "neighbours agree no more than chance would have them")


def _from_learners(summary: Summary, report: LearnerReport | None) -> Verdict:
    if report is None:
        learners = _learners_on_new_rows(summary)
    elif report.used_copies and report.loss_left < _EASY:
        return _FEW_POINTS
    else:
        learners = _Evidence(report.loss_left, report.beats_chance)
    if learners.beyond_luck:
        return band(learners.ratio, _auc(summary, report))
    return _nothing_found(summary, "a quick model does no better than the classes' shares", report)


def _learners_on_new_rows(summary: Summary) -> _Evidence:
    model, shares = summary["model"], [label["rows"] / summary["labelled_rows"] for label in summary["classes"]]
    errors_by_chance = 1 - sum(share**2 for share in shares)
    if model.get("auc") is None or not errors_by_chance:
        return _Evidence(1, False)
    ratio = max(_ratio_from_errors(1 - model["accuracy"], errors_by_chance), 2 * (1 - model["auc"]))
    return _Evidence(ratio, model["auc"] - 0.5 > _STANDARD_ERRORS * (model.get("auc_error") or 0))


def _from_both(summary: Summary, report: LearnerReport) -> Verdict:
    counts, by_counts, auc = _counts(summary), _from_counts(summary, report), _auc(summary, report)
    counts_see_signal = counts.beyond_luck and counts.ratio < 1
    if report.used_copies and report.loss_left < _EASY:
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
    by_learners = band(report.loss_left, auc)
    if _repeats_flatter(summary, report, counts.ratio):
        return by_learners._replace(
            sentence=f"{by_learners.sentence} Repeated or related rows make MRI look better, so this goes by a model "
            "that never sees them."
        )
    if counts.ratio > report.loss_left + 0.3 and by_learners != band(counts.ratio, auc):
        return by_learners._replace(
            sentence=f"{by_learners.sentence} A quick model shows that, though MRI does not, since its spheres mix "
            "the classes."
        )
    return band(counts.ratio, auc)


def _repeats_flatter(summary: Summary, report: LearnerReport, ratio: float) -> bool:
    copies = summary.get("duplicates", {}).get("rows", summary["rows"]) / summary["rows"]
    repeats = (copies > 0.1 or "group" in summary["reading"]) and not report.used_copies
    return repeats and ratio < report.loss_left - 0.25 and band(ratio) != band(report.loss_left)


def _enough_rows(summary: Summary) -> bool:
    others = sorted((label["rows"] for label in summary["classes"]), reverse=True)[1:]
    return sum(others[:1]) >= _FEWEST_IN_SECOND_CLASS or sum(others) >= _FEWEST_OUTSIDE_LARGEST


def _nothing_found(summary: Summary, evidence: str, report: LearnerReport | None = None) -> Verdict:
    if _enough_rows(summary) and (report is None or report.enough_rows):
        return Verdict("noise", f"The labels look like noise: {evidence}.")
    return _undecided("No signal shows, but there are too few distinct rows outside the largest class to rule one out.")


def band(ratio: float, auc: float | None = None) -> Verdict:
    """The ratio gives the word. It is near 1 for a rare class that a model ranks well, so `auc` qualifies "hard"."""
    if ratio < _EASY:
        return Verdict("easy", "The classes are cleanly separated.")
    if ratio < _MODERATE:
        return Verdict("moderate", "The classes are mostly separated, and overlap in places.")
    if ratio >= _WEAK if auc is None else auc < _WEAK_AUC:
        return Verdict("hard", "The classes overlap nearly everywhere: the signal is weak, but it is real.")
    if auc is None:
        return Verdict("hard", "The classes overlap widely.")
    if auc < _GOOD_AUC:
        return Verdict("hard", "The classes overlap widely, but there is a clear signal.")
    return Verdict("hard", "The classes overlap widely, but a model ranks the rows well.")


def _undecided(sentence: str) -> Verdict:
    return Verdict("undecided", sentence)


_FEW_POINTS = _undecided(
    "The table is a few distinct rows, repeated, and copies nearly always share their label. If those points are the "
    "data, as in a truth table, the classes are cleanly separated. If the copies are an accident, too few rows are "
    "left to tell."
)

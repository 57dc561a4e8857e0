"""The verdict on sets of labels. Its words and its thresholds are those of two classes, taken over all labels."""

from collections.abc import Collection

from ....errors import quoted
from ....learning.holdouts.findings import HoldoutFindings, failed
from ...base import Summary
from ...verdict import Verdict, band, doubt_about_probabilities, ratio_at_auc
from .findings import SetFindings

_STANDARD_ERRORS, _GOOD_AUC, _WEAK_AUC = 3, 0.78, 0.65
_FEWEST_ROWS, _LABELS_NAMED = 20, 3


def judge(summary: Summary, warning_codes: Collection[str], scored: bool) -> Verdict | None:
    if not summary["labelled_rows"]:
        return None
    failures = [] if scored else failed(summary["holdouts"])
    if deciding := [holdout for holdout in failures if holdout["decides"]]:
        verdict = _from_holdout(deciding[0])
    else:
        verdict = doubt_about_probabilities(warning_codes) or _from_mixed_rows(summary, scored)
    remarks = [holdout["sentence"] for holdout in failures if not holdout["decides"]]
    return verdict._replace(sentence=" ".join([verdict.sentence, *remarks]))


def _from_holdout(holdout: HoldoutFindings) -> Verdict:
    auc, error = holdout["auc"], holdout["auc_error"]
    if auc - 0.5 > _STANDARD_ERRORS * error:
        word, sentence = _graded(ratio_at_auc(auc), auc)
        conclusion = f"Judged so, {sentence[0].lower()}{sentence[1:]}"
    elif auc + 2 * error < _WEAK_AUC:
        word, conclusion = "noise", "That is within luck of guessing, so no signal holds up."
    else:
        word, conclusion = "undecided", "Too few of the rows are independent to show a signal, or to rule one out."
    return Verdict(word, f"{holdout['sentence']} {conclusion}")


def _from_mixed_rows(summary: Summary, scored: bool) -> Verdict:
    model: SetFindings = summary["model"]
    auc, rows = model["auc"] or 0.5, summary["labelled_rows"]
    tested = [label for label in model["labels"] if min(label["rows"], rows - label["rows"]) >= _FEWEST_ROWS]
    if scored:
        # What fitting found is about the stored rows.
        has_signal, enough_rows = auc - 0.5 > _STANDARD_ERRORS * (model["auc_error"] or 0), bool(tested)
        ratio = ratio_at_auc(auc)
    else:
        has_signal, enough_rows, ratio = model["beats_chance"], model["enough_rows"], model["loss_left"]
    if not has_signal and enough_rows:
        return Verdict("noise", "The labels look like noise: a quick model does no better than their shares.")
    if not has_signal:
        return Verdict("undecided", "No signal shows, but no label has enough distinct rows to rule one out.")
    word, sentence = _graded(ratio, auc)
    if model["used_copies"] and word == "easy" and not scored:
        return Verdict(
            "undecided",
            "The table is a few distinct rows, repeated, and copies nearly always share their labels. If the copies "
            "are an accident, too few rows are left to tell.",
        )
    hopeless = [label["label"] for label in tested if not label["beats_chance"] and (label["auc"] or 0) < _WEAK_AUC]
    if hopeless and not scored:
        sentence += f" They show nothing of {quoted(hopeless, _LABELS_NAMED)}."
    return Verdict(word, sentence)


def _graded(ratio: float, auc: float) -> Verdict:
    word = band(ratio, auc).word
    if word != "hard":
        return Verdict(word, f"The columns {'settle' if word == 'easy' else 'mostly settle'} which labels a row has.")
    if auc < _WEAK_AUC:
        return Verdict(word, "The columns say little of which labels a row has: the signal is weak, but it is real.")
    but = "there is a clear signal" if auc < _GOOD_AUC else "a model ranks the rows well"
    return Verdict(word, f"The columns leave many of a row's labels open, but {but}.")

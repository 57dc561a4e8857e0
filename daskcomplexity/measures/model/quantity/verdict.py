"""The verdict on a quantity. It goes by R², on the weakest holdout if one failed. MRI on bands has no say."""

from collections.abc import Collection, Sequence
from typing import Any

from ....errors import r2_text
from ....learning.holdouts.findings import failed, where_tested
from ...base import Summary
from ...verdict import Verdict, leading_failure
from .findings import QuantityFindings, few_suspects_hide_signal

_EASY, _MODERATE, _CLEAR = 0.9, 0.6, 0.15
_STANDARD_ERRORS = 3
# Shuffled values give a good model an R² of −1, so anything well below that has another cause.
_COPIES_AGREE, _FAR_BELOW_GUESSING = 0.99, -1.5
_ENOUGH_SCORED_ROWS = 30


def judge(summary: Summary, warning_codes: Collection[str], scored: bool) -> Verdict | None:
    if not summary["labelled_rows"]:
        return None
    failures: list[Any] = [] if scored else failed(summary.get("holdouts", []))
    if deciding := [holdout for holdout in failures if holdout["decides"]]:
        verdict = _from_holdouts(deciding, summary["model"])
    else:
        verdict = _from_mixed_rows(summary["model"], summary["labelled_rows"], scored)
    remarks = [holdout["sentence"] for holdout in failures if not holdout["decides"]]
    return verdict._replace(sentence=" ".join([verdict.sentence, *remarks]))


def _band(r2: float) -> Verdict:
    if r2 >= _EASY:
        return Verdict("easy", "The columns all but settle the value")
    if r2 >= _MODERATE:
        return Verdict("moderate", "The columns explain most of the value")
    if r2 >= _CLEAR:
        return Verdict("hard", "The columns leave much of the value open, but there is a clear signal")
    return Verdict("hard", "The columns leave nearly all of the value open: the signal is weak, but it is real")


def _from_mixed_rows(model: QuantityFindings, labelled: int, scored: bool) -> Verdict:
    r2, others = model["r2"], model["without_suspects"]["r2"]
    if r2 is None or (scored and labelled < _ENOUGH_SCORED_ROWS):
        return Verdict("undecided", "These rows are too few, or their values too alike, to judge a model by.")
    if not model["beats_chance"]:
        if model["given_probabilities"]:
            return Verdict("undecided", "Your predictions do not follow these values, so they show nothing.")
        if not model["enough_rows"]:
            return Verdict("undecided", "No signal shows, but there are too few distinct rows to rule one out.")
        return Verdict("noise", "The values look like noise: a quick model does no better than guessing one number.")
    if model["used_copies"] and r2 > _COPIES_AGREE and not scored:
        return Verdict(
            "undecided",
            "The table is a few distinct rows, repeated, and copies nearly share their value. If those points are the "
            "data, the columns settle the value. If the copies are an accident, too few rows are left to tell.",
        )
    if others is not None and few_suspects_hide_signal(model, labelled):
        word, sentence = _band(others)
        return Verdict(
            word, f"{sentence}. R² is {r2_text(others)} without a few suspect values, and {r2_text(r2)} with them."
        )
    if scored and r2 < _STANDARD_ERRORS * (model["r2_error"] or 0):
        if r2 + 2 * (model["r2_error"] or 0) > _CLEAR:
            return Verdict("undecided", f"R² is {r2_text(r2)}, but these rows are too few to tell that from luck.")
        shifted = " The values may have shifted, or be in other units." * (r2 < _FAR_BELOW_GUESSING)
        return Verdict(
            "noise", f"On these rows the stored model is no better than guessing: R² is {r2_text(r2)}.{shifted}"
        )
    word, sentence = _band(r2)
    return Verdict(word, f"{sentence}. R² is {r2_text(r2)}.")


def _from_holdouts(failures: Sequence[Any], model: QuantityFindings) -> Verdict:
    leading, failures = leading_failure(failures, "r2", 0.0)
    r2, error = leading["r2"], leading["r2_error"]
    if r2 > _STANDARD_ERRORS * error and model["beats_chance"]:
        word, sentence = _band(r2)
        conclusion = f"Judged so, {sentence[0].lower()}{sentence[1:]}."
    elif r2 <= 0 or r2 + 2 * error < _CLEAR:
        word, conclusion = "noise", "That is no better than guessing one number, so no signal holds up."
    else:
        word, conclusion = "undecided", "Too few of the rows are independent to show a signal, or to rule one out."
    others = [
        f"to {r2_text(holdout['r2'])} {where_tested(holdout['kind'], holdout['columns'])}"
        for holdout in failures
        if holdout is not leading
    ]
    also = f" R² also falls {', and '.join(others)}." if others else ""
    return Verdict(word, f"{leading['sentence']} {conclusion}{also}")

"""Words for MRI ÷ chance: 0 is cleanly separated, 1 is noise, and above 1 is rows among the wrong class."""

from typing import NamedTuple

from ..engine.run import Run
from ..errors import Notice
from .base import Summary

_BANDS = (
    (0.15, "easy", "The classes are cleanly separated."),
    (0.5, "moderate", "The classes are mostly separated, and overlap in places."),
    (0.85, "hard", "The classes overlap widely."),
    (1.15, "noise", "The labels look like noise: neighbours agree no more than chance would have them."),
    (float("inf"), "inverted", "Rows lie among other classes more often than chance would have them."),
)


class Verdict(NamedTuple):
    word: str
    sentence: str


def verdict(ratio: float) -> Verdict:
    return next(Verdict(word, sentence) for limit, word, sentence in _BANDS if ratio < limit)


def judge(run: Run, summary: Summary, notices: list[Notice]) -> Verdict | None:
    if summary["mri"] is None:
        return None
    found, loss = verdict(summary["mri_ratio"]), summary["probe_loss"]
    if loss is None or found.word == "easy":
        return found
    return Verdict(
        "undecided",
        f"These scores overstate the difficulty: a model on all columns is {loss['accuracy_all']:.0%} right, "
        "using columns that the probe space has lost. Follow the warning, and run again.",
    )

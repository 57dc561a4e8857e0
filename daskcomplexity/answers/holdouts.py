"""What the holdouts mean for the other answers: whether the quick model's figures can be taken at their word."""

import math
from typing import NamedTuple

from ..learning.holdouts.findings import HoldoutFindings, failed, where_tested
from ..measures.base import Summary
from ..measures.verdict import Verdict

_STANDARD_ERRORS = 3
# A holdout tests other rows than the user's model was tested on, so a gap this small means nothing.
_LEAST_GAP = 0.02
# A model that gets this much of what a column adds, or any of it where nothing else tells, must be using the column.
_PART_THAT_SHOWS_USE, _NO_SIGNAL_AUC = 1 / 3, 0.55


class Doubts(NamedTuple):
    """The failed holdouts, with the weakest of those that decide the verdict first."""

    failed: list[HoldoutFindings]
    unheeded: list[HoldoutFindings]
    """Those that the quick model's own figures do not allow for. Its folds go by the group, and scored rows are new."""

    @classmethod
    def of(cls, summary: Summary, scored: bool) -> "Doubts":
        failures, by_group = failed(summary.get("holdouts", [])), ("new", [summary["reading"].get("group")])
        unheeded = [holdout for holdout in failures if (holdout["kind"], holdout["columns"]) != by_group]
        return cls(failures, [holdout for holdout in unheeded if holdout["kind"] == "without" or not scored])

    @property
    def flattered(self) -> bool:
        """Whether related rows make the quick model look better than it would be in use."""
        return any(holdout["decides"] for holdout in self.unheeded)

    @property
    def leak(self) -> HoldoutFindings | None:
        return next((holdout for holdout in self.unheeded if holdout["kind"] == "without"), None)

    @property
    def condition(self) -> str:
        """What to put after "a quick model is right on 90% of rows"."""
        if self.flattered:
            return " when they are mixed, which flatters it"
        return " with the help of a possible leak" if self.leak else ""


def only_relatives_tell(summary: Summary, scored: bool) -> str | None:
    """What to say of the suspects, where nothing but related rows predicts the label."""
    if not Doubts.of(summary, scored).flattered or summary["verdict"]["word"] not in ("noise", "undecided"):
        return None
    return (
        "No label is known to be wrong. The model predicts only from related rows, so a suspect is a row that differs "
        "from those. That shows a mistake only if related rows must have one label."
    )


def allowing_for_doubts(standing: Verdict, doubts: Doubts, accuracy: float, ours: float, rows: int) -> Verdict:
    """The standing of a user's model, which may have been tested more honestly than ours. `ours` is our accuracy."""
    if not doubts.unheeded:
        return standing
    holdout = doubts.unheeded[0]
    honest, where = holdout["accuracy"], where_tested(holdout["kind"], holdout["columns"])
    if holdout["decides"]:
        caveat = f"Mixed rows flatter our quick model ({ours:.1%}): {where}, a small model is right on {honest:.1%}."
    elif holdout["auc"] < _NO_SIGNAL_AUC or accuracy > honest + _PART_THAT_SHOWS_USE * (ours - honest):
        return standing
    else:
        caveat = (
            f"Our quick model ({ours:.1%}) may have an unfair lead: {where}, a small model is right on {honest:.1%}."
        )
    if standing.word != "behind":
        return standing._replace(sentence=f"{standing.sentence} {caveat}")
    opening = f"Your model is right on {accuracy:.1%} of rows. {caveat}"
    error = math.hypot(holdout["accuracy_error"], math.sqrt(accuracy * (1 - accuracy) / rows))
    if honest - accuracy > max(_STANDARD_ERRORS * error, _LEAST_GAP):
        return Verdict("behind", f"{opening} Yours is below even that, so the data is not all to blame.")
    return Verdict("level", f"{opening} If yours was tested in that way, it is not behind.")

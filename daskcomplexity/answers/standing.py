"""Where a user's model stands against the baseline and our learner, judged on the same rows.

`outcomes` is always (2, 2, 2): labelled rows by whether the model, the baseline and our learner are right on them.
`by_class` is (3, classes): the rows that have each class, that are predicted as it, and both.
"""

import math
from typing import Any

import numpy as np

from ..measures.verdict import Verdict

_STANDARD_ERRORS = 3


def against_others(outcomes: np.ndarray, has_learner: bool) -> dict[str, Any]:
    """The three accuracies, and the rows on which only one of the model and our learner is right."""
    rows = int(outcomes.sum())

    def share(right: np.ndarray) -> float | None:
        return float(right.sum() / rows) if rows else None

    ours = {
        "learner_accuracy": share(outcomes[..., 1]),
        "only_learner_right": int(outcomes[0, :, 1].sum()),
        "only_model_right": int(outcomes[1, :, 0].sum()),
    }
    theirs = {"rows": rows, "accuracy": share(outcomes[1]), "baseline_accuracy": share(outcomes[:, 1])}
    return theirs | (ours if has_learner else dict.fromkeys(ours))


def clearly_more(first: int, second: int) -> bool:
    """McNemar's test, on the rows where only the first of two is right and those where only the second is."""
    return first - second > _STANDARD_ERRORS * math.sqrt(first + second)


def standing(outcomes: np.ndarray, theirs: np.ndarray, ours: np.ndarray | None, largest: Any) -> Verdict:
    """The words are no_better_than_baseline, beats_baseline (with no learner to compare), behind, level and ahead."""
    figures = against_others(outcomes, ours is not None)
    opening, guess = f"Your model is right on {figures['accuracy']:.1%} of rows", f'always guessing "{largest}"'
    baseline = f"{guess} ({figures['baseline_accuracy']:.1%})"
    recall, error = _mean_recall(theirs)
    chance = 1 / np.count_nonzero(theirs[0])
    if clearly_more(outcomes[1, 0].sum(), outcomes[0, 1].sum()):
        opening += f", which beats {baseline}."
    elif recall - chance > _STANDARD_ERRORS * error:
        opening += (
            f", which does not clearly beat {baseline}. But it finds the smaller classes: its balanced accuracy is "
            f"{recall:.1%}, against {chance:.1%}."
        )
    else:
        rival = "" if ours is None else f" Our quick model reaches {figures['learner_accuracy']:.1%}."
        how = "does not clearly beat" if figures["accuracy"] > figures["baseline_accuracy"] else "is no better than"
        return Verdict("no_better_than_baseline", f"{opening}, which {how} {baseline}.{rival}")
    if ours is None:
        return Verdict("beats_baseline", opening)

    reached, (our_recall, our_error) = f"{figures['learner_accuracy']:.1%}", _mean_recall(ours)
    if clearly_more(figures["only_model_right"], figures["only_learner_right"]):
        return Verdict("ahead", f"{opening} It also beats our quick model ({reached}).")
    if not clearly_more(figures["only_learner_right"], figures["only_model_right"]):
        return Verdict("level", f"{opening} It is level with our quick model ({reached}), within luck.")
    if recall - our_recall > _STANDARD_ERRORS * math.hypot(error, our_error):
        return Verdict(
            "level",
            f"{opening} Our quick model is right more often ({reached}), but has a lower balanced accuracy "
            f"({our_recall:.1%}), so neither is simply better.",
        )
    return Verdict("behind", f"{opening} Our quick model reaches {reached}, so the data is not all to blame.")


def _mean_recall(by_class: np.ndarray) -> tuple[float, float]:
    """Balanced accuracy and its standard error, which stays above 0 for a class that is all right or all wrong."""
    actual, _, right = by_class[:, by_class[0] > 0]
    smoothed = (right + 0.5) / (actual + 1)
    return float(np.mean(right / actual)), math.sqrt((smoothed * (1 - smoothed) / actual).sum()) / len(actual)

"""What the figures on wrong labels come to, in the same words for the command and the report."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import counted
from ..measures.model.findings import ModelFindings
from .ordinal import far_suspects

# Wrong labels are worth a search when they are this share of rows, or this share of the model's errors.
_MATERIAL_SHARE, _SHARE_OF_ERRORS, _FEWEST_WRONG = 0.01, 0.5, 3
_LOW_SHARE = 0.02
# A search must be able to find at least this part of them.
_FOUND_PART = 0.15
# Where no share can be given, a review is advised if so many labels are unlikely and so many may be wrong.
_MANY_UNLIKELY, _HIGH_BOUND = 0.02, 0.1


class Answer(NamedTuple):
    estimate: str
    """How many labels are wrong, as far as that can be told."""
    suspects: str
    """How many suspects there are, and what is known of them."""
    shows_wrong_labels: bool = False
    needs_a_sample: bool = False
    """Whether many labels may be wrong, and only a review can tell."""


def answer(model: ModelFindings, labelled: int, share: Callable[[float], str], named: Callable[[Any], str]) -> Answer:
    """For a model that beats chance. `share` and `named` spell a share and a class."""
    wrong, at_most, suspects = model["wrong_labels"], model.get("wrong_labels_at_most"), _suspects(model)
    if wrong is None:
        estimate = model["wrong_labels_reason"] or ""
        if at_most is not None:
            estimate += f" Anything from none to about {_bound(at_most, share)} of the labels may be wrong."
        many_unlikely = model["suspects"] >= max(_MANY_UNLIKELY * labelled, _FEWEST_WRONG)
        needs_a_sample = many_unlikely and (at_most or 0) >= _HIGH_BOUND
        return Answer(estimate, suspects, needs_a_sample=needs_a_sample)

    wrong_rows = wrong * labelled
    material = wrong >= min(_MATERIAL_SHARE, _SHARE_OF_ERRORS * (1 - (model["accuracy"] or 0)))
    likely_wrong = model["suspects"] - model.get("unlikely_labels", 0)
    shows = material and wrong_rows >= _FEWEST_WRONG and likely_wrong >= max(_FOUND_PART * wrong_rows, 1)
    if shows:
        estimate = f"About {share(wrong)} of the labels look wrong, or roughly {roughly(wrong_rows)} rows."
    elif wrong >= _LOW_SHARE and wrong_rows < _FEWEST_WRONG:
        estimate = f"Fewer than {_FEWEST_WRONG} of the labels look wrong."
    elif wrong >= _LOW_SHARE:
        estimate = f"About {share(wrong)} of the labels may be wrong, but few of those can be singled out."
    else:
        estimate = f"There is no sign that many labels are wrong: the estimate is {share(wrong)}."
    for label in model.get("wrong_labels_leave_out", []):
        estimate += (
            f" That leaves out rows that are truly {named(label)} and have the other label, since they cannot be told "
            f"from overlap. With them, it is at most about {_bound(at_most or wrong, share)}."
        )
    return Answer(estimate, suspects, shows)


def _bound(at_most: float, share: Callable[[float], str]) -> str:
    """A high bound is too rough for a decimal."""
    return f"{at_most:.0%}" if at_most >= _HIGH_BOUND else share(at_most)


def _suspects(model: ModelFindings) -> str:
    # Stores of format 2 knew only unlikely labels.
    unlikely = model.get("unlikely_labels", model["suspects"])
    likely_wrong, sentences = model["suspects"] - unlikely, []
    if likely_wrong:
        each = " each" if likely_wrong > 1 else ""
        sentences.append(f"{_labels_are(likely_wrong, 'label')}{each} more likely wrong than right.")
    if unlikely:
        subject = _labels_are(unlikely, "other label" if likely_wrong else "label")
        sentences.append(f"{subject} unlikely, and may be wrong or only unusual.")
    return " ".join(sentences) + far_suspects(model) or "No single label stands out."


def _labels_are(count: int, noun: str) -> str:
    return f"{counted(count, noun)} {'is' if count == 1 else 'are'}"


def roughly(count: float) -> str:
    return f"{max(round(float(f'{count:.2g}')), 1):,}"

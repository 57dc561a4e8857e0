"""What the model's figures for a quantity come to, in the same words for the command and the report."""

from collections.abc import Callable
from typing import Any

from ..errors import amount, counted, r2_text
from ..measures.base import Summary
from ..measures.model.quantity.findings import QuantityFindings
from .holdouts import Doubts, only_relatives_tell
from .lines import share_text
from .wrong_labels import Answer, roughly

_MATERIAL_SHARE, _FEWEST_WRONG, _MATERIAL_R2 = 0.01, 3, 0.05


def how_far_off(summary: Summary) -> str:
    model: QuantityFindings = summary["model"]
    if model["mae"] is None or model["baseline_mae"] is None:
        return ""
    condition = Doubts.of(summary, "drift" in summary).condition or " that it has not seen"
    subject = "Your model is" if model["given_probabilities"] else f"On rows{condition}, a quick model is"
    r2 = "" if model["r2"] is None else f" Its R² is {r2_text(model['r2'])}."
    text = (
        f"{subject} off by {amount(model['mae'])} on average, against {amount(model['baseline_mae'])} for always "
        f"guessing the median.{r2}"
    )
    if model["beats_chance"] and model["mae"] > 0.98 * model["baseline_mae"] and (model["r2"] or 0) > 0:
        text += " It aims at the mean, so its gain lies in the large errors, and hardly shows in the average one."
    return text


def wrong_values(model: QuantityFindings, labelled: int, share: Callable[[float], str]) -> Answer:
    """For a model that beats chance."""
    wrong, count = model["wrong_labels"], model["suspects"]
    values_are = f"{counted(count, 'value')} {'is' if count == 1 else 'are'}"
    suspects = f"{values_are} far outside the spread of like rows, and may be wrong or only unusual."
    cost = (model["without_suspects"]["r2"] or 0) - (model["r2"] or 0)
    if not count:
        suspects = "No single value stands out."
    elif wrong is not None and wrong >= _MATERIAL_SHARE:
        each = "each" if count > 1 else "it"
        suspects = f"{values_are} so far from those of like rows that {each} is more likely wrong than right."
    if cost >= _MATERIAL_R2:
        suspects += f" Without {'them' if count > 1 else 'it'}, R² is {r2_text(model['without_suspects']['r2'] or 0)}."
    if wrong is None:
        return Answer(model["wrong_labels_reason"] or "", suspects, cost >= _MATERIAL_R2)
    if wrong >= _MATERIAL_SHARE and wrong * labelled >= _FEWEST_WRONG and count:
        estimate = f"About {share(wrong)} of the values look wrong, or roughly {roughly(wrong * labelled)} rows."
        return Answer(estimate, suspects, True)
    return Answer(
        f"There is no sign that many values are wrong: the estimate is {share(wrong)}.", suspects, cost >= _MATERIAL_R2
    )


def lines(summary: Summary) -> list[str]:
    model, scored = summary["model"], "drift" in summary
    if model["mae"] is None:
        return []
    held = [holdout["sentence"] for holdout in summary.get("holdouts", []) if holdout["holds"] and not scored]
    if not model["beats_chance"]:
        suspects = "There are no suspect values, since the model does no better than chance."
    else:
        found = wrong_values(model, summary["labelled_rows"], share_text)
        suspects = only_relatives_tell(summary, scored) or f"{found.estimate} {found.suspects}"
    return [how_far_off(summary), *held, suspects]


def headline(summary: Summary) -> str:
    return (text := how_far_off(summary)) and f"{text} Suspect values: {summary['model']['suspects']:,}."


def suspect_columns(summary: Summary, suspects: Any) -> list[str]:
    return [
        "suggested",
        "spread",
        *(["chance_wrong"] if summary["model"]["wrong_labels"] is not None else []),
        "suspicion",
    ]

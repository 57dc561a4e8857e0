"""The model's findings on sets of labels in words, for the command and the report."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ...errors import counted, quoted
from ...measures.base import Summary
from ...measures.model.formulas import SUSPECT_CHANCE
from ...measures.model.label_sets.figures import LabelFigures
from ...measures.model.label_sets.findings import SetFindings
from ..holdouts import Doubts, only_relatives_tell
from ..plain_text import table
from ..wrong_labels import Answer, roughly

_LABELS_PRINTED, _LABELS_NAMED, _LONGEST_NAME = 20, 3, 40
_MATERIAL_SHARE, _FEWEST_WRONG = 0.01, 3
# A search must be able to find at least this part of the wrong sets.
_FOUND_PART = 0.15
_MANY_UNLIKELY, _HIGH_BOUND = 0.02, 0.1


def commonest(model: SetFindings, count: int) -> list[LabelFigures]:
    return sorted(model["labels"], key=lambda label: -label["rows"])[:count]


def headline(summary: Summary) -> str:
    model: SetFindings = summary["model"]
    if model["exact_match"] is None:
        return ""
    doubts, subject = Doubts.of(summary, "drift" in summary), "On rows that it has not seen, a quick model"
    if doubts.flattered or doubts.leak:
        how = "On mixed rows, which flatter it" if doubts.flattered else "With the help of a possible leak"
        subject = f"{how}, a quick model"
    if model["given_probabilities"]:
        subject = "By the probabilities that you gave, your model"
    exact = f"predicts the whole set of {model['exact_match']:.1%} of rows"
    if model["auc"] is None:
        return f"{subject} {exact}."
    return (
        f"{subject} has a mean ROC AUC of {model['auc']:.3f} over the labels, where guessing has 0.5. Its micro F1 is "
        f"{model['micro_f1'] or 0:.3f}, and it {exact}."
    )


def of_model(summary: Summary) -> list[str]:
    model: SetFindings = summary["model"]
    if not summary["labelled_rows"]:
        return []
    scored, listed = "drift" in summary, commonest(model, _LABELS_PRINTED)
    lines = [headline(summary), *(found["sentence"] for found in summary["holdouts"] if found["holds"] and not scored)]
    if not model["beats_chance"]:
        lines.append("There are no suspect labels, since the model does no better than chance.")
    elif caution := only_relatives_tell(summary, scored):
        lines.append(caution)
    else:
        found = answer(model, summary["labelled_rows"], "{:.1%}".format, lambda label: quoted([label]))
        lines.append(f"{found.estimate} {found.suspects}")
    scores: tuple[Any, ...] = ("auc", "precision", "recall")
    rows = (
        [str(label["label"])[:_LONGEST_NAME], label["rows"]]
        + ["-" if (value := label.get(name)) is None else value for name in scores]
        + [label["to_add"], label["to_remove"]]
        for label in listed
    )
    lines += ["", *table(("label", "rows", "AUC", "precision", "recall", "to add", "to remove"), rows)]
    if more := len(model["labels"]) - len(listed):
        lines.append(f"The summary (--summary) has {counted(more, 'rarer label')} too.")
    return [*lines, ""]


def answer(model: SetFindings, labelled: int, share: Callable[[float], str], named: Callable[[Any], str]) -> Answer:
    """For a model that beats chance. `share` and `named` spell a share and a label."""
    wrong, at_most, suspects = model["wrong_labels"], model["wrong_labels_at_most"] or 0, _suspects(model)
    needs_a_sample = model["suspects"] >= max(_MANY_UNLIKELY * labelled, _FEWEST_WRONG) and at_most >= _HIGH_BOUND
    if wrong is None:
        bound = f" Anything from none to about {at_most:.0%} of the sets may have a mistake." if at_most else ""
        return Answer(f"{model['wrong_labels_reason']}{bound}", suspects, needs_a_sample=needs_a_sample)
    is_material = wrong >= _MATERIAL_SHARE and wrong * labelled >= _FEWEST_WRONG
    shows = is_material and model["suspects"] - model["unlikely_labels"] >= max(_FOUND_PART * wrong * labelled, 1)
    if shows:
        estimate = (
            f"About {share(wrong)} of the sets look wrong in some label, or roughly {roughly(wrong * labelled)} rows."
        )
    elif is_material:
        estimate = f"About {share(wrong)} of the sets may be wrong in some label, but few of those can be singled out."
    else:
        estimate = f"There is no sign that many sets are wrong: the estimate is {share(wrong)}."
    if hidden := model["wrong_labels_leave_out"]:
        which = ", ".join(map(named, hidden)) if len(hidden) <= _LABELS_NAMED else counted(len(hidden), "label")
        estimate += f" That leaves out mistakes in {which} that cannot be told from a hard row."
        if at_most >= wrong + 0.005 and all(label["beats_chance"] for label in model["labels"]):
            estimate += f" With them, it is at most about {at_most:.0%}."
    return Answer(estimate, suspects, shows, needs_a_sample and not shows)


def _suspects(model: SetFindings) -> str:
    unlikely, likely, sentences = model["unlikely_labels"], model["suspects"] - model["unlikely_labels"], []
    if likely:
        sentences.append(f"The set is more likely wrong than right in {counted(likely, 'suspect row')}.")
    if unlikely:
        rows = counted(unlikely, "other row" if likely else "row")
        sentences.append(f"In {rows} the set is unlikely, and may be wrong or only unusual.")
    return " ".join(sentences) or "No single row stands out."


def suspect_columns(summary: Summary, suspects: pd.DataFrame) -> list[str]:
    known = (suspects["chance_wrong"] > SUSPECT_CHANCE).all()
    return ["to_add", "to_remove", *(["chance_wrong"] if known else []), "suspicion"]

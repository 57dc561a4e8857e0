"""How each measure is shown: its lines in the command's output, and its sections of the report."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from ...errors import counted
from ...measures.base import Summary
from .. import lines, quantity
from ..label_sets import lines as set_lines
from . import (
    confused,
    label_sets,
    labels,
    near,
    papers,
    predictable,
    quantity_suspects,
    quantity_verdict,
    set_suspects,
    standard,
    where,
    where_values,
)
from .blocks import Advice, Section
from .facts import Facts

SectionMaker = Callable[[Facts], Section | None]


class Presentation(NamedTuple):
    lines: Callable[[Summary], list[str]]
    answers: tuple[SectionMaker, ...] = ()
    """Sections that follow the verdict."""
    details: tuple[SectionMaker, ...] = ()
    """Sections for the end of the report. One that two measures share is shown once."""


# In the order in which they are shown.
PRESENTATIONS = {
    "model": Presentation(lines.of_model, answers=(where.section, labels.section, labels.queue, confused.section)),
    "duplicates": Presentation(lines.of_duplicates),
    "nearest": Presentation(lines.of_nearest, answers=(near.disagreeing_rows,)),
    "variation": Presentation(lines.of_variation, details=(papers.section,)),
    "mrca": Presentation(lines.of_mrca, details=(papers.section,)),
    "ho_basu": Presentation(lines.of_ho_basu, details=(standard.section,)),
}


class TargetPresentation(NamedTuple):
    """All that is shown in another way for each kind of target."""

    model: Presentation
    verdict: SectionMaker
    advice: Callable[[Facts], Iterable[Advice]]
    """That of `verdict` and of the model's sections, as far as the summary alone gives it."""
    label: Callable[[Summary], str]
    """What the label is, such as "3 classes"."""
    headline: Callable[[Summary], str]
    """The model's result in a sentence or two, for a notebook. It is empty where no row has a label."""
    suspect_columns: Callable[[Summary, pd.DataFrame], list[str]]
    """The scores that the command prints for these suspects."""


_CLASSES = TargetPresentation(
    PRESENTATIONS["model"],
    predictable.section,
    lambda facts: [*predictable.advice(facts), *labels.advice(facts)],
    lambda summary: counted(len(summary["classes"]), "class"),
    predictable.headline,
    lines.suspect_columns,
)
_QUANTITY = TargetPresentation(
    Presentation(quantity.lines, answers=(where_values.section, quantity_suspects.section)),
    quantity_verdict.section,
    lambda facts: [*quantity_verdict.advice(facts), *quantity_suspects.advice(facts)],
    lambda summary: "a quantity to predict",
    quantity.headline,
    quantity.suspect_columns,
)
_SETS = TargetPresentation(
    Presentation(
        set_lines.of_model, answers=(label_sets.each_label, label_sets.where, set_suspects.section, labels.queue)
    ),
    label_sets.verdict,
    lambda facts: [
        *label_sets.verdict_advice(facts),
        *(label_sets.label_advice(facts) if facts.model else ()),
        *set_suspects.advice(facts),
    ],
    lambda summary: f"sets of {counted(len(summary['reading']['labels']), 'label')}",
    set_lines.headline,
    set_lines.suspect_columns,
)
_BY_KIND = {"regression": _QUANTITY, "multilabel": _SETS}


def presentation_of_target(summary: Summary) -> TargetPresentation:
    return _BY_KIND.get(summary["reading"].get("task"), _CLASSES)


def presentations_of(measures: Iterable[str], summary: Summary) -> list[Presentation]:
    shown = PRESENTATIONS | {"model": presentation_of_target(summary).model}
    return [shown[name] for name in sorted(measures, key=list(shown).index)]

"""How each measure is shown: its lines in the command's output, and its sections of the report."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...measures.base import Summary
from .. import lines
from . import confused, labels, near, papers, standard, where
from .blocks import Section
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


def presentations_of(measures: Iterable[str]) -> list[Presentation]:
    return [PRESENTATIONS[name] for name in sorted(measures, key=list(PRESENTATIONS).index)]

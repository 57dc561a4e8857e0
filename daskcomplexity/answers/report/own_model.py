"""How does your model do? Against the baseline and the quick model, by slice, and by region as the paper has it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import counted
from ..evaluation import METRICS
from ..rows import frame_of
from ..standing import clearly_more
from .blocks import Advice, Block, Cell, Heading, Listing, Section, Text, Urgency, count_cell, score_cell, share_cell
from .facts import Facts
from .listings import ROWS_LISTED, row_listing
from .words import short

Evaluation = dict[str, Any]
_FEWEST_ROWS = 30


def section(facts: Facts, evaluation: Evaluation) -> Section:
    blocks: list[Block] = [
        Text("These figures hold only if each prediction was made without that row's label.", small=True)
    ]
    blocks += _by_slice(facts, evaluation) if evaluation["learner"] else []
    blocks += _by_region(facts, evaluation) if evaluation["regions"] else []
    answer = evaluation["verdict"]["sentence"]
    return Section("model", "Your model: how good is it?", answer, blocks, list(_advice(facts, evaluation)))


def _falls_behind(figures: Evaluation) -> bool:
    return clearly_more(figures["only_learner_right"], figures["only_model_right"])


def is_fair(facts: Facts, evaluation: Evaluation) -> bool:
    """Whether the rows that only the quick model gets right can be held against the user's."""
    return not facts.doubts.unheeded or (not facts.doubts.flattered and evaluation["verdict"]["word"] == "behind")


def _by_slice(facts: Facts, evaluation: Evaluation) -> Iterator[Block]:
    overall, fair = evaluation["overall"], is_fair(facts, evaluation)
    rows = [
        [
            Cell(
                short(figures.get("rule", "All rows"), 300),
                aside="Yours is behind here." if fair and _falls_behind(figures) else "",
            ),
            count_cell(figures["rows"]),
            *(share_cell(figures[key]) for key in ("accuracy", "learner_accuracy", "baseline_accuracy")),
            *(count_cell(figures[key]) for key in ("only_learner_right", "only_model_right")),
        ]
        for figures in (overall, *evaluation["slices"])
    ]
    header = [
        "Slice",
        "Rows",
        "Yours right",
        "Quick model right",
        "Always guessing",
        "Only ours right",
        "Only yours right",
    ]
    yield Listing(header, rows, wide=True)
    if not fair:
        yield Text("The quick model's figures here may be flattered, so they are no mark to reach.", small=True)
    elif facts.has_signal and _falls_behind(overall):
        yield Text(
            f"On {counted(overall['only_learner_right'], 'row')} the quick model is right and yours is wrong. There "
            "your model is at fault, not the data. The quick model is surest of these:"
        )
        yield from _listed(facts, evaluation["avoidable_errors"]["rows"])


def _by_region(facts: Facts, evaluation: Evaluation) -> Iterator[Block]:
    yield Heading("By region")
    rows = [
        [
            Cell(figures.get("name", "All rows")),
            count_cell(figures["rows"]),
            *(share_cell(figures[key]) for key in ("accuracy", "baseline_accuracy")),
            *(score_cell(figures[key], 3) for key in METRICS[1:]),
        ]
        for figures in (evaluation["overall"], *evaluation["regions"])
    ]
    yield Listing(["Region", "Rows", "Yours right", "Always guessing", "Macro F-score", "Matthews"], rows, wide=True)
    text = (
        "Regions, which are explained below, group rows by how many of their neighbours have another label. The "
        "F-score and Matthews correlation are 1 for a perfect model, and a dash means that one is undefined."
    )
    if (correlation := evaluation["correlation"]["accuracy"]) is not None:
        text += (
            f" Accuracy and the regions' multi-resolution index (MRI) have a correlation of {correlation:.3f}. That "
            "says little of the model: regions depend on the rows' own labels, so a constant guess can come near −1."
        )
    yield Text(text, small=True)
    if not evaluation["learner"] and (easy := evaluation["easy_errors"])["count"]:
        yield Text(
            f"It is wrong on {counted(easy['count'], 'row')} whose neighbours agree with the label. The plainest:"
        )
        yield from _listed(facts, easy["rows"])


def _listed(facts: Facts, rows: list[int]) -> list[Block]:
    return row_listing(facts, frame_of(facts.executor, facts.stored, np.array(rows[:ROWS_LISTED])), {})


def _advice(facts: Facts, evaluation: Evaluation) -> Iterator[Advice]:
    word, sentence = evaluation["verdict"]["word"], evaluation["verdict"]["sentence"]
    if word == "no_better_than_baseline" and facts.labelled >= _FEWEST_ROWS and facts.summary["classes"][1:]:
        yield Advice(Urgency.OWN_MODEL, "Do not rely on your model as it is.", sentence)
    elif word == "behind" and facts.has_signal:
        lagging = [figures for figures in evaluation["slices"] if _falls_behind(figures) and is_fair(facts, evaluation)]
        if worst := max(
            lagging, key=lambda figures: figures["only_learner_right"] - figures["only_model_right"], default=None
        ):
            sentence += f" It loses most rows where {short(worst['rule'], 300)}."
        yield Advice(Urgency.OWN_MODEL, "Improve your model: the data allows more.", sentence)

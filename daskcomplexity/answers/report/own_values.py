"""How does your model of a quantity do? Against the baseline and the quick model, by slice and by region."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import counted
from ..rows import frame_of
from ..value_evaluation import STANDARD_ERRORS
from .blocks import Advice, Block, Cell, Heading, Listing, Section, Text, Urgency, amount_cell, count_cell, ours
from .facts import Facts
from .listings import ROWS_LISTED, row_listing
from .own_model import is_fair
from .words import short

Evaluation = dict[str, Any]
_FEWEST_ROWS = 30


def section(facts: Facts, evaluation: Evaluation) -> Section:
    note = (
        "These figures hold only if each prediction was made without that row's label. Errors are means, in the "
        "label's units. Guessing always gives the table's median. Bias is above 0 where you predict too much."
    )
    blocks: list[Block] = [Text(note, small=True)]
    blocks += _by_slice(facts, evaluation) if evaluation["learner"] else []
    blocks += _by_region(evaluation) if evaluation["regions"] else []
    answer = evaluation["verdict"]["sentence"]
    return Section("model", "Your model: how good is it?", answer, blocks, list(_advice(facts, evaluation)))


def _falls_behind(figures: Evaluation) -> bool:
    return figures["rows"] >= _FEWEST_ROWS and -figures["lead"] > max(
        STANDARD_ERRORS * figures["lead_error"], 1e-3 * figures["mae"]
    )


def _bias_cell(figures: Evaluation) -> Cell:
    """To the last digit that the error beside it shows."""
    if not figures["mae"]:
        return amount_cell(figures["bias"])
    return amount_cell(round(figures["bias"], max(2 - math.floor(math.log10(figures["mae"])), 0)))


def _by_slice(facts: Facts, evaluation: Evaluation) -> Iterator[Block]:
    overall, fair = evaluation["overall"], is_fair(facts, evaluation)
    rows = [
        [
            Cell(
                short(figures.get("rule", "All rows"), 300),
                aside="Yours is behind here." if fair and _falls_behind(figures) else "",
            ),
            count_cell(figures["rows"]),
            *(amount_cell(figures[key]) for key in ("mae", "learner_mae", "baseline_mae")),
            _bias_cell(figures),
        ]
        for figures in (overall, *evaluation["slices"])
    ]
    header = ["Slice", "Rows", "Yours off by", "Quick model off by", "Guessing off by", "Your bias"]
    yield Listing(header, rows, wide=True)
    if not fair:
        yield Text("The quick model's figures here may be flattered, so they are no mark to reach.", small=True)
    elif facts.has_signal and _falls_behind(overall) and (avoidable := evaluation["avoidable_errors"])["count"]:
        yield Text(
            f"On {counted(avoidable['count'], 'row')} the quick model is nearer than yours by over three times its "
            "expected error. There your model is at fault, not the data. The widest gaps:"
        )
        frame = frame_of(facts.executor, facts.stored, np.array(avoidable["rows"][:ROWS_LISTED]))
        figures = {
            "Yours": list(map(amount_cell, avoidable["predictions"][:ROWS_LISTED])),
            "Quick model": list(map(amount_cell, ours(frame, "suggested", "model"))),
        }
        yield from row_listing(facts, frame, figures)


def _by_region(evaluation: Evaluation) -> Iterator[Block]:
    yield Heading("By region")
    rows = [
        [
            Cell(figures.get("name", "All rows")),
            count_cell(figures["rows"]),
            *(amount_cell(figures[key]) for key in ("mae", "baseline_mae")),
            _bias_cell(figures),
        ]
        for figures in (evaluation["overall"], *evaluation["regions"])
    ]
    yield Listing(["Region", "Rows", "Yours off by", "Guessing off by", "Your bias"], rows, wide=True)
    text = "Regions, which are explained below, group rows by how many neighbours have a value in another band."
    yield Text(text, small=True)


def _advice(facts: Facts, evaluation: Evaluation) -> Iterator[Advice]:
    word, sentence = evaluation["verdict"]["word"], evaluation["verdict"]["sentence"]
    if word == "no_better_than_baseline" and facts.labelled >= _FEWEST_ROWS:
        yield Advice(Urgency.OWN_MODEL, "Do not rely on your model as it is.", sentence)
    elif word == "behind" and facts.has_signal:
        lagging = [figures for figures in evaluation["slices"] if _falls_behind(figures) and is_fair(facts, evaluation)]
        if worst := min(lagging, key=lambda figures: figures["lead"] * figures["rows"], default=None):
            sentence += f" It loses most where {short(worst['rule'], 300)}."
        yield Advice(Urgency.OWN_MODEL, "Improve your model: the data allows more.", sentence)

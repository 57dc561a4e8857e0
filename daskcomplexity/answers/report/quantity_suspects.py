"""Which values should be checked? The suspects of a quantity, beside the values of their lookalikes."""

from collections.abc import Iterator
from typing import cast

import pandas as pd

from ...errors import amount
from ...measures.model.quantity.findings import QuantityFindings
from ..holdouts import only_relatives_tell
from ..quantity import wrong_values
from ..rows import frame_of
from ..suspects import suspect_rows
from . import labels
from .blocks import Advice, Block, Cell, Section, Text, Urgency, amount_cell, ours
from .facts import Facts
from .listings import ROWS_LISTED, nearest_in_words, row_listing
from .words import share

_QUESTION = "Which values should be checked?"
_LIMITS = (
    "It counts values that lie much further from those of like rows than the others do. A true value can do that too, "
    "through luck, a cause that the columns lack, or a mistake in a column. Small errors are not counted, nor are "
    "those that follow a rule, such as a sensor that reads low."
)


def section(facts: Facts) -> Section | None:
    if not facts.model or not facts.labelled:
        return None
    model = cast(QuantityFindings, facts.model)
    if not model["beats_chance"]:
        return Section("labels", _QUESTION, "None can be singled out, since the model does no better than chance.")
    if caution := only_relatives_tell(facts.summary, facts.stored.scored):
        return Section("labels", _QUESTION, caution)
    found = wrong_values(model, facts.labelled, share)
    if not model["suspects"]:
        ranking = "suspects(100, only_suspects=False) lists the 100 that lie furthest from those of like rows."
        return Section("labels", _QUESTION, f"{found.suspects} {found.estimate}", [Text(f"In Python, {ranking}")])
    frame = frame_of(facts.executor, facts.stored, suspect_rows(facts.executor, facts.stored, ROWS_LISTED))
    strongest = " These are the strongest suspects." * (model["suspects"] > ROWS_LISTED)
    blocks = [
        Text(found.suspects + strongest),
        *_suspects(facts, frame),
        Text(_LIMITS, "What this can see.", small=True),
    ]
    return Section("labels", _QUESTION, found.estimate, blocks, list(advice(facts)))


def _suspects(facts: Facts, frame: pd.DataFrame) -> list[Block]:
    columns = {
        "Suggested": [amount_cell(value) for value in ours(frame, "suggested", "model")],
        "Spread": [amount_cell(value) for value in ours(frame, "spread", "model")],
        "Lookalikes": [_values_cell(facts, similar) for similar in labels.lookalikes_of(facts, frame)],
    }
    note = (
        "The spread is the usual size of the error on rows like this one. Lookalikes are the most similar labelled "
        "rows of this table."
    )
    return [*row_listing(facts, frame, columns), Text(note, small=True)]


def _values_cell(facts: Facts, similar: pd.DataFrame) -> Cell:
    if similar.empty:
        return Cell("", aside="none")
    ends = dict.fromkeys(amount(float(end)) for end in (similar["label"].min(), similar["label"].max()))
    return Cell(
        " to ".join(ends), aside=f"Rows {', '.join(map(str, similar['row']))}.{nearest_in_words(facts, similar)}"
    )


def advice(facts: Facts) -> Iterator[Advice]:
    model = cast(QuantityFindings, facts.model)
    if not facts.labelled or not model.get("beats_chance") or only_relatives_tell(facts.summary, facts.stored.scored):
        return
    found = wrong_values(model, facts.labelled, share)
    if (after_reviews := labels.advice_after_reviews(facts)) is not None:
        yield from after_reviews
    elif found.shows_wrong_labels:
        estimate = "" if model["wrong_labels"] is None else f"{found.estimate} "
        reason = f"{estimate}{found.suspects} daskcomplexity export --review {model['suspects']} lists the suspects."
        yield Advice(Urgency.LABELS, "Have the suspect values checked.", reason)

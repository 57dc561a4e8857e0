"""Which sets of labels should be checked? The suspects, with the label to add or remove, and their lookalikes."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from ...measures.model.formulas import SUSPECT_CHANCE
from ..holdouts import only_relatives_tell
from ..label_sets.lines import answer
from ..rows import frame_of
from ..suspects import suspect_rows
from .blocks import Advice, Block, Cell, Heading, Listing, Section, Text, count_cell, ours, share_cell
from .facts import Facts
from .label_sets import model_of
from .labels import advice_on, lookalikes_of
from .listings import ROWS_LISTED, nearest_in_words, row_listing
from .words import listed, named, share, short

_LABELS_LISTED = 10
_LIMITS = (
    "A label is doubted where the columns and the row's other labels speak against it. The estimate runs high where "
    "even the clearest rows vary a little, as matters of taste do. Mistakes that follow a rule, or fall only on "
    "doubtful rows, look like a pattern and are not counted."
)


def section(facts: Facts) -> Section | None:
    if not facts.labelled:
        return None
    question, model = "Which labels should be checked?", model_of(facts)
    if not model["beats_chance"]:
        return Section("labels", question, "None can be singled out, since the model does no better than chance.")
    if caution := only_relatives_tell(facts.summary, facts.stored.scored):
        return Section("labels", question, caution)
    found = answer(model, facts.labelled, share, named)
    if not model["suspects"]:
        ranking = "In Python, suspects(100, only_suspects=False) lists the 100 that are likeliest to be wrong."
        return Section("labels", question, f"{found.suspects} {found.estimate}", [Text(ranking)])
    frame = frame_of(facts.executor, facts.stored, suspect_rows(facts.executor, facts.stored, ROWS_LISTED))
    strongest = " These are the strongest suspects." if model["suspects"] > ROWS_LISTED else ""
    blocks = [Text(found.suspects + strongest), *_suspects(facts, frame), *_by_label(facts)]
    blocks.append(Text(_LIMITS, "What the estimate can see.", small=True))
    return Section("labels", question, found.estimate, blocks, list(advice(facts)))


def advice(facts: Facts) -> Iterator[Advice]:
    if (
        facts.labelled
        and facts.model.get("beats_chance")
        and not only_relatives_tell(facts.summary, facts.stored.scored)
    ):
        yield from advice_on(facts, answer(model_of(facts), facts.labelled, share, named))


def _suspects(facts: Facts, frame: pd.DataFrame) -> list[Block]:
    to_add, to_remove = (list(ours(frame, name, "model")) for name in ("to_add", "to_remove"))
    columns = {"Change": [Cell(_change(*pair)) for pair in zip(to_add, to_remove)]}
    chances = [
        Cell(f"{chance:.0%}" if chance < 0.9 else "over 90%", chance) if chance > SUSPECT_CHANCE else share_cell(None)
        for chance in ours(frame, "chance_wrong", "model")
    ]
    if model_of(facts)["suspects"] > model_of(facts)["unlikely_labels"]:
        columns["Chance wrong"] = chances
    columns["Lookalikes"] = []
    for similar, added, removed in zip(lookalikes_of(facts, frame), to_add, to_remove):
        backing = sum(set(added) <= set(labels) and not set(removed) & set(labels) for labels in similar["label"])
        rows = f"Rows {', '.join(map(str, similar['row']))}.{nearest_in_words(facts, similar)}"
        columns["Lookalikes"].append(Cell(f"{backing} of {len(similar)} agree", aside=rows))
    note = "Lookalikes are the most similar labelled rows. One agrees if it has all that is added, and none that goes."
    return [*row_listing(facts, frame, columns), Text(note, small=True)]


def _change(added: list[Any], removed: list[Any]) -> str:
    parts = (("Add", added), ("Remove", removed))
    return " ".join(f"{verb} {listed(list(map(named, labels)))}." for verb, labels in parts if labels)


def _by_label(facts: Facts) -> Iterator[Block]:
    labels = sorted(model_of(facts)["labels"], key=lambda label: -label["to_add"] - label["to_remove"])
    rows = [
        [Cell(short(str(label["label"]), 60)), count_cell(label["to_add"]), count_cell(label["to_remove"])]
        + [share_cell(label["missing_rate"]), share_cell(label["spurious_rate"])]
        for label in labels[:_LABELS_LISTED]
        if label["to_add"] + label["to_remove"]
    ]
    yield Heading("The labels with the most suspects")
    yield Listing(["Label", "To add", "To remove", "Missing", "Spurious"], rows, wide=True)
    note = (
        "Missing is the estimated share of the rows that should have the label and lack it. Spurious is that of the "
        "rows that should lack it and have it. A dash means that mistakes cannot be told from hard rows."
    )
    yield Text(note, small=True)

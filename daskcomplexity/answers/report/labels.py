"""Which labels should be checked? The suspects, with both labels and their lookalikes. Or which rows to label first."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from ...errors import ComplexityWarning, counted
from ...storage.table import NO_LABEL
from ...storage.view import StoredRun
from ..lookalikes import lookalikes
from ..rows import frame_of, highest, id_columns
from ..suspects import suspect_rows
from .blocks import Advice, Block, Cell, Section, Text, Urgency, ours, share_cell
from .facts import Facts
from .listings import ROWS_LISTED, row_listing, value_cell
from .words import share, short

_LOOKALIKES = 5
# Wrong labels are worth a search when they are this share of rows, or this share of the quick model's mistakes.
_MATERIAL_SHARE, _SHARE_OF_MISTAKES, _FEWEST_WRONG = 0.01, 0.5, 3


def section(facts: Facts) -> Section | None:
    if not facts.model or not facts.labelled:
        return None
    question, model = "Which labels should be checked?", facts.model
    if not model["beats_chance"]:
        return Section("labels", question, "None can be singled out, since the quick model does no better than chance.")
    if not model["suspects"]:
        return Section("labels", question, "None: the quick model finds no label very unlikely.")
    suspects = f"{model['suspects']:,}, which is {share(model['suspects'] / facts.labelled)} of its labels"
    frame = frame_of(facts.executor, facts.stored, suspect_rows(facts.executor, facts.stored, ROWS_LISTED))
    meaning = (
        "A suspect is a row for which the quick model suggests another label, and finds the given one unlikely. "
        f"The table has {suspects}.{' These are the strongest.' * (model['suspects'] > ROWS_LISTED)}"
    )
    blocks: list[Block] = [Text(meaning), *_suspects(facts, frame)]
    if _shows_wrong_labels(facts):
        wrong = model["wrong_labels"]
        estimate = f"About {share(wrong)} of the labels look wrong, or roughly {_roughly(wrong * facts.labelled)} rows."
        reason = f"{estimate} The strongest suspects are below, and daskcomplexity export --suspects lists more."
        advice = Advice(Urgency.LABELS, "Have the suspect labels checked.", reason)
        return Section("labels", question, f"{estimate} Begin with the suspects below.", blocks, [advice])
    if facts.stored.scored:
        answer = "The stored rows speak against the labels below, which may be wrong or only unusual."
    elif model["wrong_labels"] is None:
        answer = "None in particular. The classes overlap too much to tell a wrong label from an unlikely right one."
    else:
        answer = "There is no sign that many are wrong. Each suspect below may be wrong, or only unusual."
    return Section("labels", question, answer, blocks)


def queue(facts: Facts) -> Section | None:
    """For scored rows that came without a label."""
    if not facts.model.get("beats_chance") or not facts.stored.scored or not facts.summary["unlabelled_rows"]:
        return None
    rows = highest(facts.executor, facts.stored, partial(_doubt, facts.stored), ROWS_LISTED)
    frame = frame_of(facts.executor, facts.stored, rows)
    waiting = counted(facts.summary["unlabelled_rows"], "row")
    answer = f"Of the {waiting} without a label, begin with those that the quick model is least sure of."
    reason = "A person's answer adds most there. The export has every row's suggestion and confidence."
    advice = Advice(Urgency.LABELS, "Label the least certain rows first.", reason)
    return Section(
        "queue",
        "Which rows should be labelled first?",
        answer,
        row_listing(facts, frame, _suggestions(frame)),
        [advice],
    )


def _doubt(stored: StoredRun, span: slice) -> np.ndarray:
    return np.where(stored.read("table/label", span) == NO_LABEL, 1 - stored.read("confidence", span), np.nan)


def _shows_wrong_labels(facts: Facts) -> bool:
    wrong, mistakes = facts.model["wrong_labels"] or 0, 1 - facts.model["accuracy"]
    return wrong * facts.labelled >= _FEWEST_WRONG and wrong >= min(_MATERIAL_SHARE, _SHARE_OF_MISTAKES * mistakes)


def _roughly(count: float) -> str:
    return f"{max(round(float(f'{count:.2g}')), 1):,}"


def _suggestions(frame: pd.DataFrame) -> dict[str, list[Cell]]:
    return {
        "Suggested": [value_cell(label) for label in ours(frame, "suggested", "model")],
        "Confidence": [share_cell(min(confidence, 0.9999)) for confidence in ours(frame, "confidence", "model")],
    }


def _suspects(facts: Facts, frame: pd.DataFrame) -> list[Block]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ComplexityWarning)  # They are about the run, which has shown its own.
        near = lookalikes(facts.executor, facts.stored, frame["row"], _LOOKALIKES)
    blocks = row_listing(facts, frame, _suggestions(frame) | {"Lookalikes": list(_lookalike_cells(facts, frame, near))})
    note = f"Lookalikes are the {_LOOKALIKES} most similar labelled rows of this table, counted by the label they have."
    return [*blocks, Text(note, small=True)]


def _lookalike_cells(facts: Facts, frame: pd.DataFrame, near: pd.DataFrame) -> Iterator[Cell]:
    ids = id_columns(facts.stored.table)
    for row, label, suggested in zip(frame["row"], frame["label"], ours(frame, "suggested", "model")):
        similar = near[ours(near, "query", "lookalikes").to_numpy() == row]
        backing, same = (int((similar["label"] == which).sum()) for which in (suggested, label))
        counts = {"as suggested": backing, "as given": same, "other": len(similar) - backing - same}
        text = ", ".join(f"{count}\N{NO-BREAK SPACE}{which}" for which, count in counts.items() if count)
        nearest = f" Nearest: “{short(str(similar[ids[0]].iloc[0]), 80)}”" if ids and len(similar) else ""
        yield Cell(text, aside=f"Rows {', '.join(map(str, similar['row']))}.{nearest}" if len(similar) else "none")

"""Which labels should be checked? The suspects, with both labels and their lookalikes. Or which rows to label first."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from ...errors import ComplexityWarning, counted
from ...measures.model.findings import ModelFindings
from ...measures.model.formulas import SUSPECT_CHANCE
from ...storage.target import NO_LABEL
from ...storage.view import StoredRun
from ..holdouts import only_relatives_tell
from ..lookalikes import lookalikes
from ..ordinal import STEPS_OFF
from ..rows import frame_of, highest
from ..suspects import has_mistakes, mistakes_with_rows, suspect_rows
from ..wrong_labels import Answer, answer, roughly
from .blocks import Advice, Block, Cell, Heading, Listing, Section, Text, Urgency, ours, share_cell
from .facts import Facts
from .listings import ROWS_LISTED, nearest_in_words, row_listing, value_cell
from .words import named, share, short

_LOOKALIKES = 5
_MISTAKES_LISTED, _FEWEST_MISTAKES = 5, 3
_LIMITS = (
    "It counts labels that contradict rows which are otherwise clear, and runs high where even those overlap a little. "
    "If the label is an outcome that was measured, such as a default or a delay, those rows may be luck, and then no "
    "label is wrong. Mistakes that follow a rule, or fall only on doubtful rows, look like a pattern and are not "
    "counted."
)


def section(facts: Facts) -> Section | None:
    if not facts.model or not facts.labelled:
        return None
    question, model = "Which labels should be checked?", cast(ModelFindings, facts.model)
    if not model["beats_chance"]:
        return Section("labels", question, "None can be singled out, since the model does no better than chance.")
    if caution := only_relatives_tell(facts.summary, facts.stored.scored):
        listing = f"daskcomplexity export --suspects {model['suspects']} lists the suspects."
        return Section("labels", question, caution, [Text(listing)] if model["suspects"] else [])
    found = answer(model, facts.labelled, share, named)
    blocks: list[Block] = []
    if model["suspects"]:
        frame = frame_of(facts.executor, facts.stored, suspect_rows(facts.executor, facts.stored, ROWS_LISTED))
        listed = "These are the strongest suspects." if model["suspects"] > ROWS_LISTED else ""
        blocks += [Text(f"{found.suspects} {listed}".strip()), *_suspects(facts, frame)]
    elif model["wrong_labels"] is None:
        ranking = "suspects(100, only_suspects=False) lists the 100 that are likeliest to be wrong, if any are."
        blocks.append(Text(f"The labels can still be ranked. In Python, {ranking}"))
    if found.shows_wrong_labels:
        blocks += [*_mistakes(facts), Text(_LIMITS, "What the estimate can see.", small=True)]
    text = found.estimate if model["suspects"] else f"{found.suspects} {found.estimate}"
    return Section("labels", question, text, blocks, list(advice(facts)))


def advice(facts: Facts) -> Iterator[Advice]:
    if (
        not facts.labelled
        or not facts.model.get("beats_chance")
        or only_relatives_tell(facts.summary, facts.stored.scored)
    ):
        return
    yield from advice_on(facts, answer(facts.model, facts.labelled, share, named))


def advice_on(facts: Facts, found: Answer) -> Iterator[Advice]:
    model = facts.model
    export = f"daskcomplexity export --review {model['suspects']} lists them"
    if (after_reviews := advice_after_reviews(facts)) is not None:
        yield from after_reviews
    elif found.shows_wrong_labels:
        reason = (
            f"{found.estimate} {found.suspects} The strongest suspects are below, and {export}. If the label is a "
            "measured outcome, they may be luck and not mistakes."
        )
        yield Advice(Urgency.LABELS, "Have the suspect labels checked.", reason)
    elif found.needs_a_sample:
        reason = (
            f"{found.estimate} Checking 100 random rows would show the share to within about 10 points. "
            f"{found.suspects} Those are the likeliest to be wrong, and {export}."
        )
        yield Advice(Urgency.LABELS, "Have a sample of the labels checked.", reason)


def advice_after_reviews(facts: Facts) -> list[Advice] | None:
    """None where no review shows whether another round would pay."""
    if not (reviews := facts.summary.get("reviews")) or reviews["worth_another_round"] is None:
        return None
    rows = max(entry["rows"] for entry in reviews["rounds"])
    reason = f"{reviews['sentence']} daskcomplexity export --review {rows} lists the next."
    step = Advice(Urgency.LABELS, "Have another round of labels checked.", reason)
    return [step] if reviews["worth_another_round"] else []


def _mistakes(facts: Facts) -> Iterator[Block]:
    if not has_mistakes(facts.stored):
        return
    common = mistakes_with_rows(facts.stored).nlargest(_MISTAKES_LISTED, "rows")
    rows = [
        [Cell(short(str(true), 60)), Cell(short(str(given), 60)), share_cell(rate), Cell(roughly(count), count)]
        for true, given, rate, count in common.itertuples(index=False)
        if count >= _FEWEST_MISTAKES
    ]
    if rows:
        yield Heading("The commonest mistakes, as estimated")
        yield Listing(["True class", "Labelled as", "Share of the true class", "Rows, roughly"], rows)


def queue(facts: Facts) -> Section | None:
    """For scored rows that came without a label."""
    if not facts.model.get("beats_chance") or not facts.stored.scored or not facts.summary["unlabelled_rows"]:
        return None
    rows = highest(facts.executor, facts.stored, partial(_doubt, facts.stored), ROWS_LISTED)
    frame = frame_of(facts.executor, facts.stored, rows)
    waiting = counted(facts.summary["unlabelled_rows"], "row")
    answer = f"Of the {waiting} without a label, begin with those that the quick model is least sure of."
    reason = "A person's answer adds most there. The export has every row's suggestion and confidence."
    step = Advice(Urgency.LABELS, "Label the least certain rows first.", reason)
    return Section(
        "queue",
        "Which rows should be labelled first?",
        answer,
        row_listing(facts, frame, _suggestions(frame)),
        [step],
    )


def _doubt(stored: StoredRun, span: slice) -> np.ndarray:
    return np.where(stored.labels(span) == NO_LABEL, 1 - stored.read("confidence", span), np.nan)


def _suggestions(frame: pd.DataFrame) -> dict[str, list[Cell]]:
    return {
        "Suggested": [value_cell(label) for label in ours(frame, "suggested", "model")],
        "Confidence": [share_cell(min(confidence, 0.9999)) for confidence in ours(frame, "confidence", "model")],
    }


def lookalikes_of(facts: Facts, frame: pd.DataFrame) -> list[pd.DataFrame]:
    """For each of the frame's rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ComplexityWarning)  # They are about the run, which has shown its own.
        near = lookalikes(facts.executor, facts.stored, frame["row"], _LOOKALIKES)
    return [near[ours(near, "query", "lookalikes").to_numpy() == row] for row in frame["row"]]


def _suspects(facts: Facts, frame: pd.DataFrame) -> list[Block]:
    columns = _suggestions(frame)
    if (chances := _chances(facts, frame)) is not None:
        columns = {"Suggested": columns["Suggested"], "Chance wrong": chances}
    if "ordinal" in facts.model:
        steps = list(map(value_cell, ours(frame, STEPS_OFF, "model")))
        columns = {"Suggested": columns["Suggested"], "Steps off": steps} | columns
    blocks = row_listing(facts, frame, columns | {"Lookalikes": list(_lookalike_cells(facts, frame))})
    note = f"Lookalikes are the {_LOOKALIKES} most similar labelled rows of this table, counted by the label they have."
    return [*blocks, Text(note, small=True)]


def _chances(facts: Facts, frame: pd.DataFrame) -> list[Cell] | None:
    """None where the table has only unlikely labels, whose chance cannot be known. No chance is shown as certain."""
    if facts.model.get("unlikely_labels", facts.model["suspects"]) == facts.model["suspects"]:
        return None
    return [
        Cell(f"{chance:.0%}" if chance < 0.9 else "over 90%", chance) if chance > SUSPECT_CHANCE else share_cell(None)
        for chance in ours(frame, "chance_wrong", "model")
    ]


def _lookalike_cells(facts: Facts, frame: pd.DataFrame) -> Iterator[Cell]:
    for similar, label, suggested in zip(
        lookalikes_of(facts, frame), frame["label"], ours(frame, "suggested", "model")
    ):
        backing, same = (int((similar["label"] == which).sum()) for which in (suggested, label))
        counts = {"as suggested": backing, "as given": same, "other": len(similar) - backing - same}
        text = ", ".join(f"{count}\N{NO-BREAK SPACE}{which}" for which, count in counts.items() if count)
        nearest = nearest_in_words(facts, similar)
        yield Cell(text, aside=f"Rows {', '.join(map(str, similar['row']))}.{nearest}" if len(similar) else "none")

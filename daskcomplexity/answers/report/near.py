"""What each row's nearest rows add to the other sections."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...errors import counted
from ...measures.nearest.findings import another_label
from ...storage.reviews import reviewed_rows
from ...storage.view import StoredRun
from ..rows import frame_of, highest
from .blocks import Block, Section, Text, ours, score_cell, share_cell
from .facts import Facts
from .listings import ROWS_LISTED, row_listing
from .words import share

_OUTLIERS_LISTED, _FEWEST_ROWS = 5, 100


def agreement(facts: Facts) -> str:
    nearest = facts.summary["nearest"]
    with_copies = share(1 - nearest["nearest_error"])
    same = "a value in the same band" if nearest.get("by_bands") else "the same label"
    same += "s" if nearest.get("by_sets") else ""
    text = f"For {with_copies} of rows, the nearest other row has {same}."
    if (error := nearest.get("error_without_copies")) is not None and share(1 - error) != with_copies:
        text += f" With exact and near copies left aside, that is {share(1 - error)}."
    return text


def best_accuracy(facts: Facts) -> Iterator[Block]:
    if (
        not (nearest := facts.nearest)
        or facts.labelled < _FEWEST_ROWS
        or nearest.get("by_bands")
        or nearest.get("by_sets")
    ):
        return
    text = f"No estimate follows from that. {nearest['best_accuracy_reason']}"
    if nearest["best_accuracy"]:
        low, high = map(share, nearest["best_accuracy"])
        text = (
            f"By Cover and Hart's rule, the best possible accuracy is then from {low} to {high}. That holds for "
            "plentiful rows and a suitable distance, and may otherwise be too low."
        )
    yield Text(f"{agreement(facts)} {text}" if facts.word else text, "How far could a model get?")


def disagreeing_rows(facts: Facts) -> Section | None:
    """The question of the labels, for a run that has no quick model."""
    if facts.model or not facts.labelled or not facts.has("nearest"):
        return None
    rows = highest(facts.executor, facts.stored, partial(_mostly_disagreeing, facts.stored), ROWS_LISTED)
    question = "Which labels should be checked?"
    if facts.stored.target.is_quantity:
        return Section("labels", question, 'For a quantity, only the measure "model" can tell. Add it to the measures.')
    if not len(rows):
        return Section("labels", question, "None: no row is outvoted by its nearest rows.")
    frame = frame_of(facts.executor, facts.stored, rows)
    answer = "These are outvoted by their nearest rows. A wrong label does that, and so does a rare class or overlap."
    figures = {"Nearest rows that disagree": list(map(share_cell, ours(frame, "disagreement", "nearest")))}
    return Section("labels", question, answer, row_listing(facts, frame, figures))


def outliers(facts: Facts) -> Iterator[Block]:
    if not (nearest := facts.nearest):
        return
    if nearest["near_duplicates"] and not facts.warned("near_duplicates"):
        copies, conflicts = counted(nearest["near_duplicates"], "row"), nearest["near_conflicts"]
        labels = f", with {another_label(nearest)} for {conflicts:,} of them" if facts.labelled else ""
        yield Text(f"There is a near copy of {copies}{labels}.", "Near duplicates.")
    if not nearest["outliers"]:
        yield Text("No row lies unusually far from the rest.", "Outliers.")
        return
    rows = highest(facts.executor, facts.stored, partial(_remoteness_of_outliers, facts.stored), _OUTLIERS_LISTED)
    frame = frame_of(facts.executor, facts.stored, rows)
    text = (
        f"The table has {counted(nearest['outliers'], 'row')} unusually far from the rest, alone or in a small clump. "
        "Remoteness is the distance from the rest, as a multiple of the usual one."
    )
    yield Text(text, "Outliers.")
    yield from row_listing(
        facts, frame, {"Remoteness": [score_cell(value, 1) for value in ours(frame, "remoteness", "nearest")]}
    )


def _mostly_disagreeing(stored: StoredRun, span: slice) -> np.ndarray:
    disagreement = stored.read("disagreement", span)
    return np.where((disagreement > 0.5) & ~reviewed_rows(stored.store, span), disagreement, np.nan)


def _remoteness_of_outliers(stored: StoredRun, span: slice) -> np.ndarray:
    return np.where(stored.read("outlier", span), stored.read("remoteness", span), np.nan)

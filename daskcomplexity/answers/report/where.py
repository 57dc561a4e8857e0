"""Where is it hopeless, and where is it safe? The slices, and the rows that the quick model is sure of."""

import math
from collections.abc import Iterator

import numpy as np

from ...errors import counted
from ..slices import Slice
from ..slices.columns import DatePart
from ..slices.totals import SURE
from .blocks import Advice, Block, Cell, Listing, Section, Text, Urgency, count_cell, mix_cell, score_cell, share_cell
from .facts import Facts
from .words import CLASS_COLOURS, named, share, short

_SAFE_ACCURACY, _SAFE_AMBIGUITY = 0.95, 0.25
_LONGEST_RULE, _FEWEST_ROWS = 300, 30


def section(facts: Facts) -> Section | None:
    if not facts.model:
        return None
    question, slicing = "Where is it hopeless, and where is it safe?", facts.plots.slicing
    if not facts.model["beats_chance"] or (facts.word == "noise" and not slicing.slices):
        answer = "No part of the table is known to be safe, since the quick model does no better than chance."
        return Section("where", question, answer)
    if not slicing.slices:
        blocks = [Text(slicing.note or "")]
        return Section("where", question, _sure_rows(facts), list(blocks), list(_advice_on_sure_rows(facts)))
    return Section("where", question, _answer(facts), list(_shown(facts)), list(_advice(facts)))


def _rule(own: Slice) -> str:
    return short(own.rule, _LONGEST_RULE)


def _zone(*slices: Slice) -> str:
    timed = any(isinstance(column, DatePart) and column.part == "hour" for own in slices for column in own.conditions)
    return " Times that came with a time zone are in UTC." * timed


def _errors(own: Slice) -> float:
    return 0 if own.accuracy is None else (1 - own.accuracy) * int(own.class_rows.sum())


def _worst(facts: Facts) -> Slice:
    """Ambiguity stops at 1, so among the slices near the top it is the one where the model errs most often."""
    slices = facts.plots.slicing.slices
    return min((own for own in slices if own.ambiguity >= slices[0].ambiguity - 0.1), key=lambda own: own.accuracy or 0)


def _is_hopeless(own: Slice) -> bool:
    """The model is often wrong, and hardly better than naming the slice's own largest class."""
    if own.accuracy is None or own.class_rows.sum() < _FEWEST_ROWS:
        return False
    return own.ambiguity >= 0.8 and own.accuracy < 0.8 and 1 - own.accuracy > 0.9 * (1 - max(own.class_mix.values()))


def _is_safe(own: Slice) -> bool:
    return own.accuracy is not None and own.accuracy >= _SAFE_ACCURACY and own.ambiguity <= _SAFE_AMBIGUITY


def _answer(facts: Facts) -> str:
    worst, best = _worst(facts), facts.plots.slicing.slices[-1]
    if worst.accuracy is None or best.accuracy is None:
        least, most = share(worst.share), share(best.share)
        return f"The quick model is least sure of a slice with {least} of the rows, and surest of one with {most}."
    return (
        f"It is {'close to hopeless' if _is_hopeless(worst) else 'hardest'} in a slice with {share(worst.share)} of "
        f"the rows, where the quick model is right on {share(worst.accuracy)}. It is "
        f"{'safe' if _is_safe(best) else 'clearest'} in one with {share(best.share)}, where it is right on "
        f"{share(best.accuracy)}."
    )


def _shown(facts: Facts) -> Iterator[Block]:
    stored, slices = facts.stored, facts.plots.slicing.slices
    yield Text(f"{_rule(_worst(facts))}.", "Hardest:")
    yield Text(f"{_rule(slices[-1])}.", "Clearest:")
    rows = [
        [
            Cell(_rule(own)),
            count_cell(own.rows, stored.table.rows),
            score_cell(own.ambiguity, colour=CLASS_COLOURS[5]),
            *([share_cell(own.accuracy), mix_cell(stored, own.class_rows)] if facts.labelled else []),
        ]
        for own in slices
    ]
    yield Listing(["Slice", "Rows", "Ambiguity", "Model right", "Class mix"][: len(rows[0])], rows, wide=True)
    note = (
        "Each row is in one slice. Ambiguity is 0 where the columns settle the class, and 1 where they leave it at "
        "least as open as the classes' overall shares do. It is measured on rows that the rules were not fitted on. "
        "The rules use no row's own label, so they apply to new rows too."
    )
    yield Text(note + _zone(*slices), small=True)
    if len(facts.summary["classes"]) == 2 and all(own.class_mix for own in slices):
        rare = min(facts.summary["classes"], key=lambda own: own["rows"])["label"]
        rates = [own.class_mix.get(rare, 0) for own in slices]
        yield Text(
            f"From slice to slice, the share of {named(rare)} runs from {share(min(rates))} to {share(max(rates))}."
        )
    yield Text(_sure_rows(facts))


def _sure_rows(facts: Facts) -> str:
    slicing = facts.plots.slicing
    if not slicing.sure_rows:
        return f"Row by row, the quick model is never {SURE:.0%} sure."
    right = "" if slicing.sure_accuracy is None else f", and is right on {share(slicing.sure_accuracy)} of those"
    rows, unsure = facts.summary["rows"], facts.summary["rows"] - slicing.sure_rows
    text = (
        f"Row by row, the quick model is at least {SURE:.0%} sure of {share(slicing.sure_rows / rows)} of rows{right}."
    )
    if facts.labelled < rows or not unsure:
        return text
    others_right = round(facts.model["accuracy"] * rows - (slicing.sure_accuracy or 0) * slicing.sure_rows)
    return f"{text} Of the rest, it gets {share(others_right / unsure)} right."


def _advice(facts: Facts) -> Iterator[Advice]:
    slices, worst = facts.plots.slicing.slices, _worst(facts)
    if not facts.labelled or not facts.has_signal or facts.warned("copies_label"):
        return
    errors, expected = sum(map(_errors, slices)), int(worst.class_rows.sum()) / facts.labelled
    beyond_luck = _errors(worst) - expected * errors > 3 * math.sqrt(errors * expected * (1 - expected))
    if beyond_luck and _errors(worst) >= 1.25 * expected * errors and (worst.accuracy or 0) < 0.9:
        reason = (
            f"That is where {_rule(worst)}.{_zone(worst)} It has {share(worst.share)} of the rows, and "
            f"{share(_errors(worst) / errors)} of the quick model's mistakes."
        )
        yield Advice(Urgency.HARD_SLICE, "Look for a column that tells the hardest slice's rows apart.", reason)
    if not _is_safe(best := slices[-1]):
        yield from _advice_on_sure_rows(facts)
    elif facts.word != "easy":
        reason = (
            f"That is where {_rule(best)}.{_zone(best)} It has {share(best.share)} of the rows, and the quick model "
            f"is right on {share(best.accuracy or 0)} of them."
        )
        yield Advice(Urgency.SAFE_ROWS, "Automate the clearest slice first.", reason + _price(facts, best))


def _price(facts: Facts, own: Slice) -> str:
    """A slice can be safe by accuracy and still hold much of a rare class."""
    class_rows = np.array(facts.stored.table.class_rows)
    if len(class_rows) != 2 or not 0 < own.class_rows[rare := int(class_rows.argmin())] < own.class_rows[1 - rare]:
        return ""
    label, rows = named(facts.stored.table.classes[rare]), int(own.class_rows[rare])
    return (
        f" It still holds {counted(rows, 'row')} of {label}, which is {share(rows / class_rows[rare])} of that class."
    )


def _advice_on_sure_rows(facts: Facts) -> Iterator[Advice]:
    slicing, model = facts.plots.slicing, facts.model
    accuracy, sure = slicing.sure_accuracy or 0, slicing.sure_rows / facts.summary["rows"]
    errors = 1 - (model["accuracy"] or 1)
    if facts.has_signal and errors > 0.02 and sure >= 0.2 and accuracy >= max(_SAFE_ACCURACY, 1 - errors / 2):
        action = "Automate the rows that a model is sure of, and pass the rest to a person."
        yield Advice(Urgency.SAFE_ROWS, action, _sure_rows(facts))

"""Where is it hopeless, and where is it safe? The slices, and the rows that the quick model is sure of."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...errors import counted
from ..label_sets.slices import SetSlice
from ..slices import Slice, ValueSlice
from ..slices.columns import DatePart
from ..slices.totals import SURE
from .blocks import Advice, Block, Cell, Listing, Section, Text, Urgency, count_cell, mix_cell, score_cell, share_cell
from .facts import Facts
from .words import CLASS_COLOURS, named, share, short

QUESTION = "Where is it hopeless, and where is it safe?"
_SAFE_ACCURACY, _SAFE_AMBIGUITY = 0.95, 0.25
_LONGEST_RULE, _FEWEST_ROWS = 300, 30


def section(facts: Facts) -> Section | None:
    if not facts.model:
        return None
    if facts.doubts.flattered and not facts.has_signal:
        answer = "No part of the table is known to be safe, since the quick model's score holds only on mixed rows."
        return Section("where", QUESTION, answer)
    slicing = facts.plots.slicing
    if not facts.model["beats_chance"] or (facts.word == "noise" and not slicing.slices):
        answer = "No part of the table is known to be safe, since the quick model does no better than chance."
        return Section("where", QUESTION, answer)
    if not slicing.slices:
        blocks = [Text(slicing.note or "")]
        return Section(
            "where", QUESTION, caveat(facts) + _sure_rows(facts), list(blocks), list(_advice_on_sure_rows(facts))
        )
    return Section("where", QUESTION, caveat(facts) + _answer(facts), list(_shown(facts)), list(_advice(facts)))


def caveat(facts: Facts) -> str:
    if facts.doubts.flattered:
        return "No part is known to be safe, since these figures are from mixed rows, which flatter the model. "
    if facts.doubts.leak:
        return "No part is known to be safe, since these figures may rest on a leak. "
    return ""


def rule_of(part: Slice | ValueSlice | SetSlice) -> str:
    return short(part.rule, _LONGEST_RULE)


def time_zone_note(*slices: Slice | ValueSlice | SetSlice) -> str:
    timed = any(isinstance(column, DatePart) and column.part == "hour" for part in slices for column in part.conditions)
    return " Times that came with a time zone are in UTC." if timed else ""


def _errors(part: Slice) -> float:
    return 0 if part.accuracy is None else (1 - part.accuracy) * int(part.class_rows.sum())


def _worst(facts: Facts) -> Slice:
    """The slice where the model errs most often, or without labels the most ambiguous one."""
    slices = facts.plots.slicing.slices
    return min(_judged(slices), key=lambda part: part.accuracy or 0, default=slices[0])


def _best(facts: Facts) -> Slice:
    """The least ambiguous slice of those where the model is right at least as often as on the whole table."""
    slices = facts.plots.slicing.slices
    judged = _judged(slices)
    mean_errors = sum(map(_errors, judged)) / max(sum(int(part.class_rows.sum()) for part in judged), 1)
    accurate = [part for part in judged if 1 - (part.accuracy or 0) <= mean_errors and part is not _worst(facts)]
    return (accurate or slices)[-1]


def _judged(slices: Sequence[Slice]) -> list[Slice]:
    return [part for part in slices if part.accuracy is not None]


def _design_effect(facts: Facts) -> float:
    """How many rows are worth one independent row, as the model's standard error shows where it counts groups."""
    accuracy, error = facts.model["accuracy"] or 0, facts.model["accuracy_error"] or 0
    return max(error**2 * facts.labelled / (accuracy * (1 - accuracy)), 1) if 0 < accuracy < 1 else 1


def _is_hopeless(facts: Facts, part: Slice) -> bool:
    """The model is often wrong, and hardly better than naming the slice's own largest class."""
    if part.accuracy is None or part.class_rows.sum() < _FEWEST_ROWS * _design_effect(facts):
        return False
    return (
        part.ambiguity >= 0.8 and part.accuracy < 0.8 and 1 - part.accuracy > 0.9 * (1 - max(part.class_mix.values()))
    )


def _is_safe(part: Slice) -> bool:
    return part.accuracy is not None and part.accuracy >= _SAFE_ACCURACY and part.ambiguity <= _SAFE_AMBIGUITY


def _answer(facts: Facts) -> str:
    worst, best = _worst(facts), _best(facts)
    if worst.accuracy is None or best.accuracy is None:
        least, most = share(worst.share), share(best.share)
        return f"The quick model is least sure of a slice with {least} of the rows, and surest of one with {most}."
    how_hard = "close to hopeless" if _is_hopeless(facts, worst) else "hardest"
    return (
        f"It is {how_hard} in a slice with {share(worst.share)} of "
        f"the rows, where the quick model is right on {share(worst.accuracy)}. It is "
        f"{'safe' if _is_safe(best) and not facts.doubts.failed else 'clearest'} in one with {share(best.share)}, "
        f"where it is right on {share(best.accuracy)}."
    )


def _shown(facts: Facts) -> Iterator[Block]:
    stored, slices = facts.stored, facts.plots.slicing.slices
    yield Text(f"{rule_of(_worst(facts))}.", "Hardest:")
    yield Text(f"{rule_of(_best(facts))}.", "Clearest:")
    rows = [
        [
            Cell(rule_of(part)),
            count_cell(part.rows, stored.table.rows),
            score_cell(part.ambiguity, colour=CLASS_COLOURS[5]),
            *([share_cell(part.accuracy), mix_cell(stored, part.class_rows)] if facts.labelled else []),
        ]
        for part in slices
    ]
    yield Listing(["Slice", "Rows", "Ambiguity", "Model right", "Class mix"][: len(rows[0])], rows, wide=True)
    note = (
        "Each row is in one slice. Ambiguity is 0 where the columns settle the class, and 1 where they leave it at "
        "least as open as the classes' overall shares do. It is measured on rows that the rules were not fitted on. "
        "The rules use no row's own label, so they apply to new rows too."
    )
    yield Text(note + time_zone_note(*slices), small=True)
    if len(facts.summary["classes"]) == 2 and all(part.class_mix for part in slices):
        rare = min(facts.summary["classes"], key=lambda label: label["rows"])["label"]
        rates = [part.class_mix.get(rare, 0) for part in slices]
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
    opening = "On mixed rows" if facts.doubts.flattered else "Row by row"
    text = (
        f"{opening}, the quick model is at least {SURE:.0%} sure of {share(slicing.sure_rows / rows)} of rows{right}."
    )
    if facts.labelled < rows or not unsure:
        return text
    others_right = round(facts.model["accuracy"] * rows - (slicing.sure_accuracy or 0) * slicing.sure_rows)
    return f"{text} Of the rest, it gets {share(others_right / unsure)} right."


def _advice(facts: Facts) -> Iterator[Advice]:
    slices, worst = facts.plots.slicing.slices, _worst(facts)
    if (
        not facts.labelled
        or not facts.has_signal
        or facts.warned("copies_label")
        or facts.doubts.flattered
        or facts.doubts.leak
    ):
        return
    errors, expected = sum(map(_errors, slices)), int(worst.class_rows.sum()) / facts.labelled
    variance = errors * expected * (1 - expected) * _design_effect(facts)
    beyond_luck = _errors(worst) - expected * errors > 3 * math.sqrt(variance)
    if beyond_luck and _errors(worst) >= 1.25 * expected * errors and (worst.accuracy or 0) < 0.9:
        reason = (
            f"That is where {rule_of(worst)}.{time_zone_note(worst)} It has {share(worst.share)} of the rows, and "
            f"{share(_errors(worst) / errors)} of the quick model's mistakes."
        )
        yield Advice(Urgency.HARD_SLICE, "Look for a column that tells the hardest slice's rows apart.", reason)
    if facts.doubts.failed or facts.warned("probabilities_too_good"):
        return
    if not _is_safe(best := _best(facts)):
        yield from _advice_on_sure_rows(facts)
    elif facts.word != "easy":
        reason = (
            f"That is where {rule_of(best)}.{time_zone_note(best)} It has {share(best.share)} of the rows, and "
            f"the quick model is right on {share(best.accuracy or 0)} of them."
        )
        yield Advice(Urgency.SAFE_ROWS, "Automate the clearest slice first.", reason + _price(facts, best))


def _price(facts: Facts, part: Slice) -> str:
    """A slice can be safe by accuracy and still hold much of a rare class."""
    class_rows = np.array(facts.stored.target.class_rows)
    if len(class_rows) != 2 or not 0 < part.class_rows[rare := int(class_rows.argmin())] < part.class_rows[1 - rare]:
        return ""
    label, rows = named(facts.stored.target.classes[rare]), int(part.class_rows[rare])
    return (
        f" It still holds {counted(rows, 'row')} of {label}, which is {share(rows / class_rows[rare])} of that class."
    )


def _advice_on_sure_rows(facts: Facts) -> Iterator[Advice]:
    if facts.doubts.failed or facts.warned("probabilities_too_good"):
        return
    slicing, model = facts.plots.slicing, facts.model
    accuracy, sure = slicing.sure_accuracy or 0, slicing.sure_rows / facts.summary["rows"]
    errors = 1 - (model["accuracy"] or 1)
    if facts.has_signal and errors > 0.02 and sure >= 0.2 and accuracy >= max(_SAFE_ACCURACY, 1 - errors / 2):
        action = "Automate the rows that a model is sure of, and pass the rest to a person."
        yield Advice(Urgency.SAFE_ROWS, action, _sure_rows(facts))

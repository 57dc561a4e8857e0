"""Where is it hopeless, and where is it safe? The slices of a quantity, in its own units."""

from collections.abc import Iterator

from ...errors import amount
from ..slices import ValueSlice
from .blocks import Advice, Block, Cell, Listing, Section, Text, Urgency, amount_cell, count_cell
from .facts import Facts
from .where import QUESTION, caveat, rule_of, time_zone_note
from .words import CLASS_COLOURS, share

_FEWEST_ROWS = 30
# A slice is hopeless where the model keeps this share of the error of guessing the slice's own median.
_HOPELESS = 0.9
# Advice needs a slice whose error is this many times the whole table's, or as much smaller.
_STANDS_OUT = 1.5


def section(facts: Facts) -> Section | None:
    if facts.doubts.flattered and not facts.has_signal:
        answer = "No part of the table is known to be safe, since the quick model's score holds only on mixed rows."
        return Section("where", QUESTION, answer)
    if not facts.has_signal:
        answer = "No part of the table is known to be safe, since the quick model does no better than guessing."
        return Section("where", QUESTION, answer)
    slicing = facts.plots.value_slicing
    if not slicing.slices:
        return Section("where", QUESTION, caveat(facts) + (slicing.note or ""))
    return Section("where", QUESTION, caveat(facts) + _answer(facts), list(_shown(facts)), list(_advice(facts)))


def _extremes(facts: Facts) -> tuple[ValueSlice, ValueSlice]:
    """The slices with the largest and the smallest errors, or without labels the expected ones."""
    slices = facts.plots.value_slicing.slices
    judged = sorted((part for part in slices if part.mae is not None), key=lambda part: -(part.mae or 0))
    ranked = judged if judged[1:] else slices
    return ranked[0], ranked[-1]


def _is_hopeless(part: ValueSlice) -> bool:
    return part.labelled >= _FEWEST_ROWS and (part.mae or 0) > _HOPELESS * (part.own_median_mae or float("inf"))


def _answer(facts: Facts) -> str:
    worst, best = _extremes(facts)
    if worst.mae is None or best.mae is None:
        return (
            f"The quick model expects to be off by {amount(worst.spread)} in a slice with {share(worst.share)} of the "
            f"rows, and by {amount(best.spread)} in one with {share(best.share)}."
        )
    hopeless = ", which is hardly better than guessing that slice's median" if _is_hopeless(worst) else ""
    return (
        f"Errors are largest in a slice with {share(worst.share)} of the rows, where the quick model is off by "
        f"{amount(worst.mae)} on average{hopeless}. They are smallest in one with {share(best.share)}, where it is off "
        f"by {amount(best.mae)}.{' That leaves out the suspect values.' if facts.model['suspects'] else ''}"
    )


def _shown(facts: Facts) -> Iterator[Block]:
    slices, (worst, best) = facts.plots.value_slicing.slices, _extremes(facts)
    yield Text(f"{rule_of(worst)}.", "Largest errors:")
    yield Text(f"{rule_of(best)}.", "Smallest errors:")
    rows = [
        [
            Cell(rule_of(part)),
            count_cell(part.rows, facts.stored.table.rows),
            amount_cell(part.spread, slices[0].spread, CLASS_COLOURS[5]),
            *(map(amount_cell, (part.mae, part.own_median_mae, part.median)) if facts.labelled else []),
        ]
        for part in slices
    ]
    header = ["Slice", "Rows", "Expected error", "Model off by", "Guessing off by", "Median value"]
    yield Listing(header[: len(rows[0])], rows, wide=True)
    note = (
        "Each row is in one slice. Errors are means, in the label's units. The expected error is the spread that the "
        "quick model foresees from the columns, on rows that the rules were not fitted on. The rules use no row's own "
        "label, so they apply to new rows too."
    )
    if facts.labelled:
        note += " Guessing gives every row its own slice's median."
    yield Text(note + time_zone_note(*slices), small=True)


def _advice(facts: Facts) -> Iterator[Advice]:
    if not facts.labelled or facts.warned("copies_label") or facts.doubts.flattered or facts.doubts.leak:
        return
    slices, (worst, _) = facts.plots.value_slicing.slices, _extremes(facts)
    total = sum((part.mae or 0) * part.labelled for part in slices)
    # Large values have large errors, which is no fault. So the model must also do little there.
    if _is_hopeless(worst) and (worst.mae or 0) >= _STANDS_OUT * total / sum(part.labelled for part in slices):
        reason = (
            f"That is where {rule_of(worst)}.{time_zone_note(worst)} It has {share(worst.share)} of the rows and "
            f"{share((worst.mae or 0) * worst.labelled / total)} of the quick model's error, and the model does hardly "
            "better there than the slice's median."
        )
        yield Advice(Urgency.HARD_SLICE, "Look for a column that tells the hardest slice's rows apart.", reason)

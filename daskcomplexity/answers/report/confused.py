"""Which classes are confused? The worst pairs, and the classes that are found least often."""

from collections.abc import Iterator

import numpy as np

from ...measures.model.ordinal import OrdinalFindings
from ...measures.model.tallies import MOST_PAIRS
from ..ordinal import how_far_off
from .blocks import Advice, Block, Cell, Listing, Pictures, Section, Text, Urgency, count_cell, share_cell
from .facts import Facts
from .model_figures import MATRIX_CLASSES
from .words import CLASS_COLOURS, listed, named, share, short

_PAIRS_LISTED, _CLASSES_NAMED = 8, 3
_STEPS = ("Right", "One step off", "Two steps off", "Three steps off", "Four or more steps off")
_FEWEST_ROWS, _MATERIAL_SHARE, _MOSTLY_ALIKE = 10, 0.05, 0.3


def section(facts: Facts) -> Section | None:
    if not facts.model or not facts.labelled:
        return None
    question, target, pairs = "Which classes are confused?", facts.stored.target, facts.stored.read("confusion")
    if not facts.model["beats_chance"]:
        return Section("confused", question, "No pair stands out, since the quick model tells no class from another.")
    if not len(pairs):
        return Section("confused", question, "None: the quick model is right on every row.")
    label, other, rows = pairs[0].tolist()
    answer = (
        f"The model's commonest error is to take {named(target.classes[label])} for {named(target.classes[other])}. "
        f"That happens to {rows:,} of its {target.class_rows[label]:,} rows ({share(rows / target.class_rows[label])})."
    )
    if ordinal := facts.model.get("ordinal"):
        blocks = [_by_steps(facts, ordinal), Text(answer), *_shown(facts, pairs)]
        advice = list(_advice_on_steps(facts, ordinal))
        return Section("confused", "How far off are the mistakes?", how_far_off(ordinal, share), blocks, advice)
    return Section("confused", question, answer, list(_shown(facts, pairs)), list(_advice(facts, pairs)))


def _by_steps(facts: Facts, ordinal: OrdinalFindings) -> Listing:
    counts, last = ordinal["rows_by_steps"], len(_STEPS) - 1
    counts = counts[:last] + ([sum(counts[last:])] if counts[last:] else [])
    rows = [
        [Cell(name), count_cell(count), share_cell(count / facts.labelled, CLASS_COLOURS[5 if steps else 0])]
        for steps, (name, count) in enumerate(zip(_STEPS, counts))
    ]
    return Listing(["The quick model is", "Rows", "Share of all rows"], rows)


def _advice_on_steps(facts: Facts, ordinal: OrdinalFindings) -> Iterator[Advice]:
    """Neighbours on a scale are always confused, which is no reason to join them or to define them anew."""
    near, far = ordinal["one_step_off"], ordinal["further_off"]
    if facts.has_signal and not facts.doubts.flattered and near >= max(_MATERIAL_SHARE, far):
        reason = (
            f"Accuracy counts a slip of one step as wholly wrong. The quick model is right on "
            f"{share(facts.figure('accuracy'))} of rows, but within one step on {share(1 - far)}."
        )
        yield Advice(Urgency.METRIC, "Judge a model by how far off it is.", reason)


def _shown(facts: Facts, pairs: np.ndarray) -> Iterator[Block]:
    target = facts.stored.target
    rows = [
        [
            *(Cell(short(str(target.classes[code]), 60)) for code in (label, other)),
            count_cell(count),
            share_cell(count / target.class_rows[label], CLASS_COLOURS[5]),
        ]
        for label, other, count in pairs[:_PAIRS_LISTED].tolist()
    ]
    yield Listing(
        ["Label", "Taken for", "Rows", "Share of the label's rows"], rows, any(row[0].is_long for row in rows)
    )
    classes, sizes = len(target.classes), np.array(target.class_rows)
    if classes == 2:
        if sizes.min() < sizes.max() / 2 and pairs[0, 0] == sizes.argmin():
            rare = named(target.classes[int(sizes.argmin())])
            text = f"A model leans to the larger class. A lower threshold would find more of {rare}"
            yield Text(f"{text}, at the price of more false alarms.", small=True)
    else:
        caption = "How often the quick model takes one class for another. Darker is more often."
        if classes > MATRIX_CLASSES:
            caption += f" Of {classes:,} classes, those in the worst pairs are shown."
        yield Pictures({"confusion": caption})
    if classes > _CLASSES_NAMED and len(pairs) < MOST_PAIRS:
        missed = np.bincount(pairs[:, 0], pairs[:, 2], classes) / np.maximum(sizes, 1) * (sizes >= _FEWEST_ROWS)
        worst = [code for code in np.argsort(-missed, kind="stable")[:_CLASSES_NAMED] if missed[code]]
        if names := [f"{named(target.classes[code])} ({share(missed[code])} missed)" for code in worst]:
            yield Text(f"{listed(names)}.", "Missed most often:")


def _advice(facts: Facts, pairs: np.ndarray) -> Iterator[Advice]:
    """For the pair with most mistakes both ways, if it has far more than pairs of its size have by chance."""
    target, taken = facts.stored.target, {(label, other): rows for label, other, rows in pairs.tolist()}
    label, other = max(taken, key=lambda pair: taken[pair] + taken[pair[::-1]] if pair[::-1] in taken else 0)
    there, back = taken[label, other], taken.get((other, label), 0)
    first, second = target.class_rows[label], target.class_rows[other]
    if len(facts.summary["classes"]) < 3 or not back or not facts.has_signal:
        return
    by_chance = (
        pairs[:, 2].sum() * 2 * first * second / (target.labelled**2 - sum(rows**2 for rows in target.class_rows))
    )
    if there + back >= max(_FEWEST_ROWS, _MATERIAL_SHARE * (first + second), 2 * by_chance):
        action = f"Review what sets {named(target.classes[label])} apart from {named(target.classes[other])}."
        mistaken = (there + back) / (first + second)
        alike = ", or they may be one class" if mistaken > _MOSTLY_ALIKE else ""
        reason = (
            f"The quick model takes {there + back:,} of their {first + second:,} rows ({share(mistaken)}) for the "
            f"other. A sharper definition may part them{alike}."
        )
        yield Advice(Urgency.CLASSES, action, reason)

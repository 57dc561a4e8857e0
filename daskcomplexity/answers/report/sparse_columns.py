"""Which sparse columns matter? Those on which the linear model of the non-zeros leans most, for each class."""

import numpy as np

from ...learning.sparse_weights import largest_weights
from ...storage.sparse import given_names, names_at
from .blocks import Block, Cell, Heading, Listing, Section, Text
from .facts import Facts
from .words import listed, named, short

_VECTORS_SHOWN, _COLUMNS_SHOWN, _MOST_CLASSES = 3, 6, 100


def section(facts: Facts) -> Section | None:
    stored, target = facts.stored, facts.stored.target
    has_own_learner = not stored.scored and stored.settings.probabilities is None
    if not stored.table.sparse_inputs or target.kind != "classification" or not has_own_learner:
        return None
    largest = np.argsort(target.class_rows, kind="stable")[::-1][:_MOST_CLASSES].tolist()
    blocks: list[Block] = []
    answer = None
    for column in stored.table.sparse_inputs[:_VECTORS_SHOWN]:
        leading, given = (
            largest_weights(stored.store, column["name"], _COLUMNS_SHOWN),
            given_names(stored.store, column),
        )
        names = {label: names_at(column, given, leading[label].positions) for label in largest if label in leading}
        if not (shown := {target.classes[label]: list(map(named, found)) for label, found in names.items() if found}):
            continue
        label, columns = next(iter(shown.items()))
        answer = answer or f"For {named(label)}, the quick model leans most on {listed(columns[:3])}."
        rows = [[Cell(short(str(label), 60)), Cell(", ".join(columns))] for label, columns in shown.items()]
        blocks += [Heading(f"In {named(column['name'])}")] if stored.table.sparse_inputs[1:] else []
        blocks.append(Listing([short(target.name, 40), "Columns that speak for it, strongest first"], rows, wide=True))
    if answer is None:
        return None
    note = "These are the linear model's largest weights. Check that none of the columns was made from the label."
    if len(target.classes) > _MOST_CLASSES:
        note += f" Only the {_MOST_CLASSES} largest classes are shown."
    return Section("sparse", "Which sparse columns matter?", answer, [*blocks, Text(note, small=True)])

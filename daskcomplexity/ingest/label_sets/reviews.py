"""Which set of labels each cell of a review file means."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import NO_LABELS, InputError, quoted, suggestion
from ...storage.target import Target
from ..labels import as_stored
from ..reviews import LABEL, ReviewFile
from ..set_cells import printed_items


def read_cells(cells: Sequence[str], target: Target) -> tuple[np.ndarray, list[list[str]]]:
    """Each cell's members, and its items that are no label."""
    distinct, place = np.unique(np.array(cells, object), return_inverse=True)
    position = {label: code for code, label in enumerate(target.labels)}
    names = {str(label).casefold() for label in target.labels}
    items = [_items(cell.removeprefix("'").strip(), names, target.written["separator"]) for cell in distinct]
    spelled = sorted({item for found in items for item in found})
    code_of: dict[str, Any] = dict(zip(spelled, map(position.get, as_stored(spelled, target.labels))))
    members = np.zeros((len(distinct), len(position)), bool)
    for flags, found in zip(members, items):
        flags[[code_of[item] for item in found if code_of[item] is not None]] = True
    unknown = [[item for item in found if code_of[item] is None] for found in items]
    return members[place], [unknown[k] for k in place]


def answered_sets(file: ReviewFile, target: Target) -> np.ndarray:
    """(lines, labels) bool. A line that drops its row has none."""
    members, strays = read_cells(["" if drop else cell for cell, drop in zip(file.column(LABEL), file.drops)], target)
    if unknown := list(dict.fromkeys(item for items in strays for item in items)):
        raise InputError(
            f"{file.name} gives labels that no set of the table has: {quoted(unknown)}. "
            f"{suggestion(unknown[0], map(str, target.labels))} Write a row's whole set with | between its labels, "
            f'{NO_LABELS} for the empty set, or x under "drop" to leave the row out.'
        )
    return members


def _items(cell: str, names: set[str], usual_separator: str) -> list[str]:
    if cell.casefold() in names:
        return [cell]
    if cell.casefold() in ("", NO_LABELS, "none"):
        return []
    if (printed := printed_items(cell)) is not None:
        return printed
    # A label may itself hold a comma, so the cell is cut no further than it must be.
    for marks in ("|", "|;", "|;,", f"|;,{usual_separator}"):
        items = [item.strip() for item in re.split(f"[{re.escape(marks)}]", cell) if item.strip()]
        if all(item.casefold() in names for item in items):
            break
    return items

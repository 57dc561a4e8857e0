"""Rows of the user's table as a listing: who they are, our figures, and the columns that matter most."""

from typing import Any

import numpy as np
import pandas as pd

from ...errors import counted, spelled
from ..names import input_names
from ..rows import id_columns
from ..sampling import column_importance, shown_text
from .blocks import Block, Cell, Listing, Text
from .facts import Facts
from .words import short

ROWS_LISTED = 10
_FEATURES_LISTED, _FEATURES_WITHOUT_MODEL = 4, 8


def value_cell(value: Any) -> Cell:
    if pd.isna(value) is True:
        return Cell("", aside="missing")
    if isinstance(value, float | np.floating):
        return Cell(f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value:.5g}", float(value))
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return Cell(str(value), float(value))
    # Spaces let a long set of labels wrap between its labels.
    value = " | ".join(map(str, value)) if isinstance(value, list) and value else value
    return Cell(short(spelled(value), 200))


def row_listing(facts: Facts, frame: pd.DataFrame, figures: dict[str, list[Cell]]) -> list[Block]:
    """`frame` is from `frame_of`, and `figures` are further columns, which come after each row's label."""
    table, importance = facts.stored.table, column_importance(facts.stored)
    plain = [column["name"] for column in table.readable]
    features = sorted(plain, key=lambda name: -importance.get(name, 0))
    shown_as, text = input_names(table), shown_text(facts.stored)
    # A reader judges a label by the text, whatever the model makes of it.
    features.sort(key=lambda name: shown_as[name] != text)
    features = features[: _FEATURES_LISTED if importance else _FEATURES_WITHOUT_MODEL]

    def cells(values: Any) -> list[Cell]:
        return list(map(value_cell, values))

    columns = [("Row", cells(frame["row"]))]
    if len(table.carried) > len(id_columns(table)):
        columns.append((str(frame.index.name or "Index"), cells(frame.index)))
    columns += [(name, cells(frame[name])) for name in id_columns(table)]
    columns += [(features[0], cells(frame[text]))] if text else []
    columns += [("Label", cells(frame["label"]))] if facts.labelled else []
    columns += [*figures.items(), *((name, cells(frame[shown_as[name]])) for name in features[1 if text else 0 :])]
    note = "Rows count from 0, without the header."
    if len(features) < len(plain):
        which = "that the quick model relies on most" if importance else "that come first"
        note += f" Of {counted(len(plain), 'column')}, the {len(features)} {which} are shown."
    rows = list(zip(*(cells for _, cells in columns)))
    return [Listing([short(name, 40) for name, _ in columns], rows, wide=True), Text(note, small=True)]


def nearest_in_words(facts: Facts, similar: pd.DataFrame) -> str:
    """A sentence, after a space, with the text or else the id of the first of a row's lookalikes. It may be empty."""
    names = filter(None, [shown_text(facts.stored), *id_columns(facts.stored.table)])
    known = [value for name in names for value in similar[name][:1].dropna()]
    return f" Nearest: “{short(str(known[0]), 120)}”" if known else ""

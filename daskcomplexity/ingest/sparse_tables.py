"""Whether a sparse table's matrix stays sparse, and which of its columns the options take out of that block."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from .. import limits
from ..errors import InputError, counted, quoted
from ..settings import Column, Reading
from ..storage.sparse import column_names
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from . import sparse_vectors
from .readers import open_table
from .readers.arrow_types import values_per_row
from .readers.blocks import Cutting, SparseTable
from .readers.source import MOST_NAMES, Block, Source

_BLOCK = "features"
_ONE_COLUMN, _MANY_COLUMNS = ("id", "group", "time"), ("drop", "features", "carry", "nominal")
_GUESSED_NONZEROS = 100


def open_features(data: Any, reading: Reading, reference: Store | None) -> tuple[Source, Reading]:
    """A block has no place among the columns, so beside one the options come back with names for their positions.

    New rows are read as those of the `reference` were, however few they are.
    """
    stored = _stored_block(reference) if reference else None
    stored_names = column_names(reference, stored) if reference and stored and stored["sparse"].get("named") else []
    table = open_table(data, reading, None if stored is None else set(stored_names))
    if isinstance(table, Source):
        return table, reading
    if reference and stored is None:
        return table.dense([column["name"] for column in load_table(reference).features]), reading
    if stored and table.open_ended:
        # The file may lack the first or the last columns.
        described = stored["sparse"]
        width = 1 + max(map(int, re.findall(r"[0-9]+", " ".join(stored_names))), default=described["columns"] - 1)
        table = table._replace(first=0 if stored_names else described.get("first", 0), width=width)
    named, place_of = _with_names(reading, table), _places(table)
    alone = {name: place for name in _given_a_part(named, reference) if (place := place_of(name)) is not None}
    if stored:
        return _source(table, alone, *_like_stored(table, stored, stored_names, alone), table.width), named
    chosen = table.names
    if named.features:
        chosen = [name for name in map(str, named.features) if place_of(name) is not None]
    width, rows = table.width if chosen is None else len(chosen), table.others.rows or table.others.estimated_rows
    nonzeros = (table.nonzeros or 0) * width // max(table.width, 1)
    if not sparse_vectors.stays_sparse(rows or limits.ROWS, width, nonzeros) and table.width < MOST_NAMES:
        return table.dense([]), reading

    taken, name = {*table.others.names, *(table.names or ())}, _BLOCK
    while name in taken:
        name += "_"
    if chosen is None:
        block = Block(name, None, table.first, tuple(sorted(alone.values())))
        return _source(
            table, alone, block, None, table.width if table.others.rows or not table.open_ended else None
        ), named
    sources = np.unique(np.array([place_of(column) for column in chosen if column not in alone], np.int64))
    block = Block(name, [_name_at(table, place) for place in sources.tolist()])
    if named.features:
        kept = [column for column in named.features if column in alone or place_of(str(column)) is None]
        named = replace(named, features=[name, *kept] if block.names else kept)
    return _source(table, alone, block, sources, None), named


def _stored_block(reference: Store) -> dict[str, Any] | None:
    """A table that is only one column of sparse vectors takes a matrix too."""
    table = load_table(reference)
    columns = table.sparse_inputs
    blocks = [column for column in columns if {"named", "first"} & set(column["sparse"])]
    return next(iter(blocks or (columns if len(table.features) == 1 else ())), None)


def _like_stored(
    table: SparseTable, stored: dict[str, Any], names: list[str], alone: dict[str, int]
) -> tuple[Block, np.ndarray | None]:
    described, places = stored["sparse"], list(map(_places(table), names))
    if names and None not in places:
        return Block(stored["name"], names), np.array(places, np.int64)
    if names and table.names:
        missing = [name for name, place in zip(names, places) if place is None]
        raise InputError(f"The new rows lack the stored columns {quoted(missing)}. Add them, filled with zeros.")
    if table.width != described["columns"]:
        raise InputError(
            f"The new rows have {counted(table.width, 'sparse column')}, but the stored ones have "
            f"{described['columns']:,}. Make them in the same way, with the same fitted vectoriser or encoder."
        )
    return Block(stored["name"], names or None, described.get("first", 0), tuple(described.get("without", ()))), None


def _source(
    table: SparseTable, alone: dict[str, int], block: Block, sources: np.ndarray | None, width: int | None
) -> Source:
    others, rows = table.others, table.others.rows or table.others.estimated_rows
    names = [*(name for name in others.names if name not in others.index), *sorted(alone, key=alone.__getitem__)]
    names.append(block.name)
    if table.order:
        places = {name: place for place, name in enumerate(table.order)}
        places[block.name] = places[block.names[0] if block.names else (table.names or [])[0]]
        names.sort(key=places.__getitem__)
    if sources is not None and np.array_equal(sources, np.arange(table.width)):
        sources, width = None, table.width
    per_row = table.nonzeros / rows if table.nonzeros is not None and rows else _GUESSED_NONZEROS
    return replace(
        others,
        names=[*names, *others.index],
        parts=table.parts(Cutting(block.name, alone, sources, block.without, width, table.first)),
        widths={**others.widths, block.name: values_per_row(table.width, per_row)},
        sparse=False,
        block=block,
    )


def _places(table: SparseTable) -> Callable[[str], int | None]:
    """From a name to its column of the matrix, or None."""
    if table.names:
        return {name: place for place, name in enumerate(table.names)}.get

    def place_of(name: str) -> int | None:
        place = int(name[1:]) - table.first if re.fullmatch(r"x(0|[1-9][0-9]{0,9})", name) else -1
        return place if 0 <= place < table.width else None

    return place_of


def _name_at(table: SparseTable, place: int) -> str:
    return table.names[place] if table.names else f"x{place + table.first}"


def _with_names(reading: Reading, table: SparseTable) -> Reading:
    """The options as `selection` would understand them if every column stood alone. It refuses unknown names."""
    leading = table.order or table.others.names
    known, count = set(leading), len(leading) + (0 if table.order else table.width)

    def name_at(position: int) -> str:
        return leading[position] if position < len(leading) else _name_at(table, position - len(leading))

    def named(column: Column, option: str) -> str:
        if (text := str(column)) in known or not re.fullmatch(r"-?[0-9]+", text):
            return text
        if not -count <= int(text) < count:
            raise InputError(
                f"{option} is position {text}, but there are {count:,} columns. Count from 0, or back from -1."
            )
        return name_at(int(text) % count)

    def all_named(columns: Iterable[Column], option: str) -> list[str]:
        listed = [[text] if text in known else map(str.strip, text.split(",")) for text in map(str, columns)]
        return [named(text, option) for texts in listed for text in texts]

    changes: dict[str, Any] = {option: all_named(getattr(reading, option), option) for option in _MANY_COLUMNS}
    for option in _ONE_COLUMN:
        if (column := getattr(reading, option)) is not None and column is not False:
            changes[option] = named(column, option)
    if (label := reading.label) is not None:
        ends = None if str(label) in known else re.fullmatch(r"(-?[0-9]+)?:(-?[0-9]+)?", str(label))
        if ends:
            start, stop = (int(end) if end else None for end in ends.groups())
            positions = range(count)[start:stop]
            labels = [name_at(position) for position in positions[: limits.LABELS + 1]]
        else:
            labels = all_named(label if isinstance(label, list) else [label], "label")
        changes["label"] = labels[0] if len(labels) == 1 else labels or label
    return replace(reading, **changes)


def _given_a_part(reading: Reading, reference: Store | None) -> set[str]:
    """The columns that an option names for anything but a feature, or that stood alone in the stored table."""
    names = [getattr(reading, option) for option in _ONE_COLUMN]
    names += [*reading.drop, *reading.carry, *reading.nominal]
    names += reading.label if isinstance(reading.label, list) else [reading.label]
    if reference:
        table, target = load_table(reference), load_target(reference)
        names += [column["name"] for column in (*table.features, *table.carried)]
        names += [table.group, target.name, *target.written.get("columns", ())]
    return {name for name in names if isinstance(name, str)}

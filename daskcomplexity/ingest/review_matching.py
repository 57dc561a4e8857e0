"""Which row and which class or value each line of a review file means."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ..engine.executor import Executor, groups
from ..errors import InputError, counted, quoted, suggestion
from ..storage.label_sets import as_answers, unpacked
from ..storage.reviews import DROP
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import NO_LABEL, load_given_target
from .label_sets.reviews import answered_sets, read_cells
from .labels import as_stored
from .review_numbers import as_values, is_rounding_of, shown_values, typed_answers
from .reviews import GIVEN, LABEL, ROW, ReviewFile

_GONE = -1
# Beyond this, a number with a point or an exponent has lost digits, and could be another row's id.
_EXACT_BELOW = 10**15


def match_reviews(executor: Executor, store: Store, file: ReviewFile) -> np.ndarray:
    """(answers, 3): each one's row, that row's given label, and the answer, as in `storage.reviews.ANSWERS`."""
    match = {"regression": _match_values, "multilabel": _match_sets}.get(load_given_target(store).kind, _match_classes)
    return match(executor, store, file)


def _match_sets(executor: Executor, store: Store, file: ReviewFile) -> np.ndarray:
    target = load_given_target(store)
    answered, (rows, by_position) = answered_sets(file, target), _rows(executor, store, file)
    found = rows != _GONE
    rows, answered, kept = rows[found], answered[found], ~np.array(file.drops, bool)[found]
    had_set = _given_labels(executor, store, target.array, rows) != NO_LABEL
    given = unpacked(_given_labels(executor, store, str(target.sets), rows), len(target.labels))
    if by_position:
        shown, strays = read_cells(file.column(GIVEN), target)
        is_shown = np.array([bool(cell) and not items for cell, items in zip(file.column(GIVEN), strays)], bool)
        _require_same_order(
            file, rows[is_shown & (shown != given).any(axis=1) & ((answered != given).any(axis=1) | ~kept)]
        )
    return as_answers(rows, had_set, given, kept, answered)


def _match_classes(executor: Executor, store: Store, file: ReviewFile) -> np.ndarray:
    answers = _classes(store, file)
    rows, by_position = _rows(executor, store, file)
    found = rows != _GONE
    rows, answers = rows[found], answers[found]
    given = _given_labels(executor, store, load_given_target(store).array, rows)
    if by_position:
        codes = _class_codes(store, file.column(GIVEN))
        shown = np.array([NO_LABEL if codes[cell] is None else codes[cell] for cell in file.column(GIVEN)], np.int32)
        _require_same_order(file, rows[(shown != NO_LABEL) & (shown != given) & (answers != given)])
    return np.column_stack([rows, given, answers]).astype(np.int32)


def _match_values(executor: Executor, store: Store, file: ReviewFile) -> np.ndarray:
    typed = typed_answers(file)
    rows, by_position = _rows(executor, store, file)
    found = rows != _GONE
    rows, given = rows[found], _given_labels(executor, store, str(load_given_target(store).values), rows[found])
    answers = as_values(list(compress(typed, found)), given)
    if by_position:
        shown = zip(shown_values(file), given.tolist())
        differs = np.array([cell is not None and not is_rounding_of(cell, value) for cell, value in shown], bool)
        _require_same_order(file, rows[differs & (answers != given)])
    return np.column_stack([rows, given, answers]).astype(np.float64)


def _rows(executor: Executor, store: Store, file: ReviewFile) -> tuple[np.ndarray, bool]:
    """Each line's row, or _GONE, and whether they were found by their positions alone."""
    table, positions = load_table(store), _row_numbers(file)
    if (column := _id_column(table.carried, file)) is None:
        return _rows_by_position(file, positions, table.rows, table.carried), True
    return _rows_by_id(executor, store, file, positions, *column), False


def _unquoted(cell: str) -> str:
    """A review list puts an apostrophe before any text that a spreadsheet would change or run."""
    return cell.removeprefix("'").strip()


def _plain_number(text: str) -> str:
    """007, 7.0 and 7,00 as 7. Anything that is no whole number stays as it is."""
    if re.fullmatch(r"[0-9]+", text):
        return text.lstrip("0") or "0"
    if re.fullmatch(r"-?[0-9]+([.,]0{1,2}|(\.[0-9]+)?e\+[0-9]{1,2})", text):
        number = Decimal(text.replace(",", "."))
        if number == int(number) and abs(number) < _EXACT_BELOW:
            return str(int(number))
    return text


def _class_codes(store: Store, cells: Sequence[str]) -> dict[str, int | None]:
    """Each spelling's position in the classes, or None."""
    classes, spelled = load_given_target(store).classes, sorted(set(cells))
    code_of = {label: code for code, label in enumerate(classes)}
    by_form = defaultdict(list)
    for label, code in code_of.items():
        by_form[_plain_number(str(label)).casefold()].append(code)
    labels = as_stored([cell if cell in code_of else _unquoted(cell) for cell in spelled], classes)
    alike = [by_form[_plain_number(_unquoted(cell)).casefold()] for cell in spelled]
    return {
        cell: code_of.get(label, codes[0] if len(codes) == 1 else None)
        for cell, label, codes in zip(spelled, labels, alike)
    }


def _classes(store: Store, file: ReviewFile) -> np.ndarray:
    cells = file.column(LABEL)
    codes = _class_codes(store, [cell for cell, drop in zip(cells, file.drops) if not drop])
    if unknown := [cell for cell, code in codes.items() if code is None]:
        classes = map(str, load_given_target(store).classes)
        raise InputError(
            f"{file.name} gives labels that are no class of the table: {quoted(unknown)}. "
            f'{suggestion(unknown[0], classes)} To leave a row out, write x under "drop".'
        )
    return np.array([DROP if drop else codes[cell] for cell, drop in zip(cells, file.drops)], np.int32)


def _row_numbers(file: ReviewFile) -> list[int | None]:
    # A spreadsheet may show 1234 with a mark between the thousands.
    cells = [re.sub(r"(?<=\d)[,.'’\s](?=\d{3}(\D|$))", "", _unquoted(cell)) for cell in file.column(ROW)]
    numbers = list(map(_plain_number, cells))
    if bad := [number for number in numbers if number and not re.fullmatch(r"[0-9]{1,10}", number)]:
        raise InputError(f'In {file.name}, "row" holds {quoted(bad)}. Give positions in the table, counted from 0.')
    return [int(number) if number else None for number in numbers]


def _id_column(carried: list[dict[str, Any]], file: ReviewFile) -> tuple[dict[str, Any], list[str]] | None:
    """The table's id, or else a key or a named index that the file has too, and the file's cells for it."""
    headers = {name.strip().casefold(): name for name in file.cells.column_names if name not in (ROW, LABEL)}
    for role in ("id", "key", "index"):
        for column in carried:
            if column["role"] == role and column["name"]:
                for name in (f"{column['name']} (input)", column["name"]):
                    if header := (name if name in headers.values() else headers.get(name.casefold())):
                        return column, file.column(header)
    return None


def _rows_by_position(
    file: ReviewFile, positions: list[int | None], rows: int, carried: list[dict[str, Any]]
) -> np.ndarray:
    if None in positions:
        ids = [column["name"] for column in carried if column["role"] in ("id", "key")]
        cure = f'Give each its {quoted(ids[:1])} or its "row".' if ids else 'Give each its "row", or name an id (--id).'
        raise InputError(
            f"{file.name} does not say which row {counted(positions.count(None), 'answer')} is for. {cure}"
        )
    found = np.array(positions, np.int64)
    if (found >= rows).any():
        raise InputError(
            f"{file.name} names rows that the table lacks: {quoted(found[found >= rows])}. It has "
            f"{counted(rows, 'row')}, counted from 0. Check that the reviews are of this table."
        )
    return found


def _as_id(cell: str, kind: str) -> str:
    """In the spelling of `_stored_ids`."""
    with suppress(ValueError):
        if kind == "float":
            return repr(float(cell))
        if kind.startswith("timestamp") and cell:
            return str(pd.Timestamp(cell).as_unit(kind.split()[1]).asm8.view(np.int64))
    return cell


def _stored_ids(store: Store, column: dict[str, Any], span: slice) -> pd.Series:
    ids = store.read(column["array"], span).tolist()
    return pd.Series([str(value).strip() for value in ids], np.r_[span], object)


def _find_ids(store: Store, column: dict[str, Any], ids: set[str], rows: np.ndarray, chunks: range) -> dict[int, str]:
    """The id of each of `rows`, and of the first two rows with each id that is among `ids` but for leading zeros."""
    found: dict[int, str] = {}
    for span in map(load_table(store).span, chunks):
        stored = _stored_ids(store, column, span)
        matching = stored[stored.isin(ids) | stored.str.lstrip("0").isin(ids)]
        found |= matching.groupby(matching).head(2).to_dict() | stored[stored.index.isin(rows)].to_dict()
    return found


def _rows_by_id(
    executor: Executor,
    store: Store,
    file: ReviewFile,
    positions: list[int | None],
    column: dict[str, Any],
    cells: list[str],
) -> np.ndarray:
    """`row` counts only where it agrees with the id, so the table may have been reordered since the list was made."""
    ids = [_as_id(_unquoted(cell), column["type"]) for cell in cells]
    wanted = {*cells, *ids, *map(_plain_number, ids)}
    named_rows = np.array([row for row in positions if row is not None], np.int64)
    jobs = [(_find_ids, store, column, wanted, named_rows, group) for group in groups(len(load_table(store).chunks))]
    id_of = {row: found for part in executor.run("reviews.ids", jobs) for row, found in part.items()}
    exact, alike = defaultdict(list), defaultdict(list)
    for row, found in id_of.items():
        exact[found].append(row)
        alike[_plain_number(found)].append(row)

    rows, unknown, ambiguous = [], [], []
    for cell, identifier, position, drop in zip(cells, ids, positions, file.drops):
        if position in id_of and (not cell or _plain_number(id_of[position]) == _plain_number(identifier)):
            fitting = [position]
        else:
            fitting = (exact[identifier] or exact[cell] or alike[_plain_number(identifier)]) if cell else []
        rows.append(fitting[0] if fitting else _GONE)
        if fitting[1:]:
            ambiguous.append(_unquoted(cell))
        # A row that was to be dropped may have been taken out of the table since. A rounded id shows no such thing.
        elif not fitting and (not drop or not cell or _is_rounded(cell)):
            unknown.append(_unquoted(cell))
    _require_matched(file, column["name"], unknown, ambiguous)
    return np.array(rows, np.int64)


def _is_rounded(cell: str) -> bool:
    return bool(re.fullmatch(r"\d[.,]?\d*[eE]\+\d+|\d{15}0+", cell))


def _require_matched(file: ReviewFile, name: str, unknown: list[str], ambiguous: list[str]) -> None:
    if unknown:
        cure = "Correct or remove those lines, and check that the reviews are of this table."
        if any(map(_is_rounded, unknown)):
            cure = "A spreadsheet may have rounded them. Fill in a list from export(review=), which keeps ids as text."
        raise InputError(f'{file.name} has ids that no row has under "{name}": {quoted(unknown)}. {cure}')
    if ambiguous:
        raise InputError(
            f'In {file.name}, ids under "{name}" fit several rows: {quoted(dict.fromkeys(ambiguous))}. Give each '
            'line its "row" too, as a review list does, and keep the table in the order that it had then.'
        )


def _labels_in(store: Store, array: str, chunk: int, rows: np.ndarray) -> np.ndarray:
    span = load_table(store).span(chunk)
    return store.read(array, span)[rows - span.start]


def _given_labels(executor: Executor, store: Store, array: str, rows: np.ndarray) -> np.ndarray:
    chunks = rows // load_table(store).chunk_rows
    labels = np.empty((len(rows), *store.array(array).shape[1:]), load_given_target(store).arrays[array])
    jobs = [(_labels_in, store, array, int(chunk), rows[chunks == chunk]) for chunk in np.unique(chunks)]
    if jobs:
        labels[np.argsort(chunks, kind="stable")] = np.concatenate(executor.run("reviews.labels", jobs))
    return labels


def _require_same_order(file: ReviewFile, moved: np.ndarray) -> None:
    """Without an id, only the labels that the list showed can tell that a position now means another row."""
    if len(moved):
        raise InputError(
            f'In {file.name}, "given" is not the table\'s label for the rows {quoted(moved)}, so the table has '
            "changed since the list was made. Use the table that it was made from, or match by an id (--id)."
        )

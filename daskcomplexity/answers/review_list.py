"""The list that goes out for review, as CSV or xlsx. `ingest/reviews.py` reads it back."""

import os
import re
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from .. import limits
from ..engine.executor import Executor
from ..errors import NO_LABELS, InputError
from ..ingest.reviews import DROP, GIVEN, LABEL, ROW
from ..storage.reviews import reviewed_rows
from ..storage.view import StoredRun
from .export import without_formulas
from .label_sets.frames import with_lists_as_text
from .names import free_name, input_names
from .ordinal import STEPS_OFF, is_far_suspect, is_ordinal
from .rounding import rounded_suggestions
from .rows import frame_of, highest
from .targets import Path, check_target, writing

# A spreadsheet leaves a whole number of up to 11 digits alone. It rewrites other numbers, dates and truth values.
_SAFE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_REWRITTEN = re.compile(rf"(?i)'.*|true|false|(?=.*\d)(?:[-+\d\s.,:/%$€£()etz]|[ap]m|{_MONTH})+")
_MOST_COLUMNS, _LONGEST_CELL, _MOST_CHOICES, _WIDEST = 16_384, 32_767, 1_000, 60


def write_review_list(executor: Executor, stored: StoredRun, path: Path, count: int) -> None:
    suffix = os.path.splitext(os.fspath(path))[1].lower()
    if suffix not in (".csv", ".xlsx"):
        raise InputError(f"The review list {os.fspath(path)} must end in .csv or .xlsx.")
    if count > limits.REVIEWS:
        raise InputError(f"review is {count:,}, and the limit is {limits.REVIEWS:,} rows. Ask for fewer.")
    check_target(path, stored=stored)
    frame, exact = review_list(executor, stored, count)
    with writing(path) as file:
        if suffix == ".csv":
            _write_csv(file, frame, exact)
        else:
            _write_workbook(
                file,
                frame,
                exact,
                None if stored.target.is_quantity else [] if stored.target.is_sets else stored.target.classes,
            )


def review_list(executor: Executor, stored: StoredRun, count: int) -> tuple[pd.DataFrame, list[str]]:
    """The unreviewed labels that are likeliest to be wrong, and the columns whose text must come back as it is."""
    stored.require("model", "labels to review")
    table, shown_as = stored.table, input_names(stored.table)
    scores = frame_of(executor, stored, highest(executor, stored, partial(_priority, stored), count))
    scores = with_lists_as_text(scores, stored.target.labels)
    ids = [shown_as[column["name"]] for column in table.carried if column["role"] in ("id", "key")]
    others = [name for name in shown_as.values() if name in scores and name not in ids]

    def ours(name: str) -> Any:
        return scores[free_name(name, "model", shown_as.values())].array

    middle = {GIVEN: scores["label"].array, "suggested": ours("suggested")}
    if stored.target.is_quantity:
        rounded = rounded_suggestions(stored.target, np.asarray(ours("suggested")), np.asarray(ours("spread")))
        middle["suggested"] = rounded
        if stored.target.whole and not stored.scored:
            middle = {name: np.asarray(values).astype(np.int64) for name, values in middle.items()}
    if stored.target.is_sets:
        middle |= {name: pd.Series(ours(name)).replace(NO_LABELS, "").array for name in ("to_add", "to_remove")}
    if is_ordinal(stored):
        middle[STEPS_OFF] = ours(STEPS_OFF)
    if "chance_wrong" in stored.header["members"]:
        middle["chance_wrong"] = np.round(ours("chance_wrong"), 2)
    middle |= {LABEL: None, DROP: None}

    def users(names: list[str]) -> dict[str, Any]:
        taken = {*middle, *shown_as.values()}
        return {free_name(name, "input", taken) if name in middle else name: scores[name].array for name in names}

    frame = pd.DataFrame({ROW: scores["row"].array, **users(ids), **middle, **users(others)})
    return frame, [*users(ids), *([] if stored.target.is_quantity else [GIVEN, "suggested"])]


def _priority(stored: StoredRun, span: slice) -> np.ndarray:
    """Suspects come first, and a row that has been reviewed never comes again."""
    priority = stored.read("suspicion", span) + stored.read("suspect", span) + is_far_suspect(stored, span)
    return np.where(reviewed_rows(stored.store, span), np.nan, priority)


def _protected(value: Any) -> Any:
    if pd.isna(value) or isinstance(value, bool):
        return value
    text = str(value)
    return f"'{text}" if _REWRITTEN.fullmatch(text) and not _SAFE_NUMBER.fullmatch(text) else text


def _write_csv(file: IO[bytes], frame: pd.DataFrame, exact: list[str]) -> None:
    frame = frame.assign(**{name: frame[name].astype(object).map(_protected) for name in exact})
    # Without the byte order mark, Excel takes UTF-8 for the local code page.
    file.write(without_formulas(frame).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"))


def _write_workbook(file: IO[bytes], frame: pd.DataFrame, exact: list[str], classes: list[Any] | None) -> None:
    """`classes` is None for a quantity, whose answers are numbers. Sets have none, and so get no menu."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    frame, book = frame.iloc[:, :_MOST_COLUMNS], Workbook(write_only=True)
    sheet, to_fill = book.create_sheet("Review"), PatternFill("solid", start_color="FFF6D5")

    def cell(value: Any, name: str = "") -> Any:
        made = WriteOnlyCell(sheet)
        if isinstance(value, bool | int | float) and name not in exact and abs(value) < 1e15:
            made.value = value
            return made
        if not pd.isna(value):
            text = ILLEGAL_CHARACTERS_RE.sub(" ", str(value))[:_LONGEST_CELL]
            made.value = f"'{text}" if name in exact and text.startswith("'") else text
            made.data_type = "s"  # openpyxl would take text that starts with = for a formula.
        made.number_format = "General" if name == LABEL and classes is None else "@"
        if name in (LABEL, DROP):
            made.fill = to_fill
        return made

    names, values = list(frame), frame.astype(object)
    for position, name in enumerate(names, 1):
        longest = max(map(len, map(str, [name, *values[GIVEN if name == LABEL else name][:100]])))
        sheet.column_dimensions[get_column_letter(position)].width = min(longest + 2, _WIDEST)
    sheet.freeze_panes = "A2"
    if classes and len(classes) <= _MOST_CHOICES and len(frame):
        choices = book.create_sheet("Classes")
        choices.sheet_state = "hidden"
        for label in classes:
            choices.append([cell(str(label))])
        menu = DataValidation("list", formula1=f"Classes!$A$1:$A${len(classes)}", allow_blank=True)
        letter = get_column_letter(names.index(LABEL) + 1)
        menu.add(f"{letter}2:{letter}{len(frame) + 1}")
        sheet.data_validations.append(menu)
    header = [cell(name) for name in names]
    for title in header:
        title.font = Font(bold=True)
    sheet.append(header)
    for line in values.itertuples(index=False):
        sheet.append(list(map(cell, line, names)))
    book.save(file)

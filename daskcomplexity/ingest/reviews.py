"""Read review files as a spreadsheet saves them. Which rows and classes they mean is settled in review_matching.py."""

import codecs
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import dask
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.core import has_magic

from .. import limits
from ..errors import InputError, quoted
from ..settings import Reading
from ..storage.files import locate
from ..storage.keys import digest
from . import values
from .readers import open_source
from .readers.access import File
from .readers.lines import open_bytes
from .readers.listing import find
from .readers.source import Source

ROW, GIVEN, LABEL, DROP = "row", "given", "label", "drop"
_OUR_COLUMNS = ROW, GIVEN, LABEL, DROP
_YES = ("x", "y", "yes", "true", "1", "1.0", "1,0", "drop", "✓", "✔")
_NO = ("", "n", "no", "false", "0", "0.0", "0,0", "keep")


class ReviewFile(NamedTuple):
    """The lines of one file or frame that hold an answer. Every cell is trimmed text, and a blank one is ""."""

    name: str
    cells: pa.Table
    drops: list[bool]
    files: list[str]

    def column(self, name: str) -> list[str]:
        return self.cells[name].to_pylist() if name in self.cells.column_names else [""] * len(self.cells)

    @property
    def digest(self) -> str:
        return digest([self.cells.to_pydict(), self.drops])[:12]


def read_reviews(reviews: Any, label: str | None) -> list[ReviewFile]:
    """From a frame, a path, a folder or a glob, or a list of them. `label` is the name of the table's label."""
    if reviews is None:
        return []
    listed = list(reviews) if isinstance(reviews, list | tuple) else [reviews]
    files = [_read(data, name, label) for number, given in enumerate(listed, 1) for data, name in _each(given, number)]
    if (answers := sum(len(file.cells) for file in files)) > limits.REVIEWS:
        raise _too_many(answers)
    return files


def _each(given: Any, number: int) -> Iterable[tuple[Any, str]]:
    if not isinstance(given, str | os.PathLike):
        return [(given.compute() if dask.is_dask_collection(given) else given, f"review table {number}")]
    url = locate(given)
    if has_magic(url) or os.path.isdir(url):
        return [(file.url, file.url) for file in _files_at(url)]
    return [(given, os.fspath(given))]


def _read(data: Any, name: str, label: str | None) -> ReviewFile:
    source, cells = _cells(data, _encoding_of(data), label)
    cells = _with_our_names(cells, label)
    if not {LABEL, DROP} & set(cells.column_names):
        raise InputError(
            f'{name} has no column "label" or "drop", so it holds no reviews. Its columns are '
            f"{quoted(cells.column_names)}. Write a list to fill in with export(path, review=100) (--review 100)."
        )
    file = ReviewFile(name, cells, [], source.files)
    marks = [mark.casefold() for mark in file.column(DROP)]
    if unclear := sorted(set(marks).difference(_YES, _NO)):
        raise InputError(f'In {name}, "drop" holds {quoted(unclear)}. Write x or yes to drop a row, or leave it blank.')
    answered = [mark in _YES or bool(answer) for mark, answer in zip(marks, file.column(LABEL))]
    drops = [mark in _YES for mark, has_answer in zip(marks, answered) if has_answer]
    return file._replace(cells=cells.filter(pa.array(answered, pa.bool_())), drops=drops)


def _encoding_of(data: Any) -> str:
    """Excel saves text in one of three. A misread id or class is unknown and so refused, which makes a guess safe."""
    if not isinstance(data, str | os.PathLike):
        return "utf-8"
    with open_bytes(_files_at(data)[0], 2**20) as stream:
        content = stream.read(limits.WORKBOOK_BYTES)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8" if content.decode(errors="ignore").encode() == content else "cp1252"


def _files_at(path: str | os.PathLike[str]) -> list[File]:
    return find(locate(path).replace(os.sep, "/"), None).files


def _cells(data: Any, encoding: str, label: str | None) -> tuple[Source, pa.Table]:
    source = open_source(data, Reading(label=LABEL, header=True, encoding=encoding))
    columns = [name for name in source.names if name not in source.widths or name in (LABEL, GIVEN, label)]
    batches, lines = [pa.table({name: pa.array([], pa.large_string()) for name in columns})], 0
    for batch in (batch for part in source.parts for batch in part(columns)):
        if (lines := lines + len(batch)) > limits.REVIEWS:
            raise _too_many(lines)
        batches.append(pa.table({name: _as_text(batch[name].combine_chunks()) for name in columns}))
    # A frame's named index may be the id.
    index_names = {column: name for column, name in source.index.items() if name and name not in columns}
    return source, pa.concat_tables(batches).rename_columns([index_names.get(name, name) for name in columns])


def _as_text(column: pa.Array) -> pa.Array:
    column = values.printable(values.plain(column))
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))


def _with_our_names(cells: pa.Table, label: str | None) -> pa.Table:
    """ "Label" is "label", and so is the label's own name in a file that has no such column."""
    names = cells.column_names
    for ours, spelling in (*zip(_OUR_COLUMNS, _OUR_COLUMNS), (LABEL, label)):
        alike = [name for name in names if spelling and name.strip().casefold() == spelling.casefold()]
        if alike and ours not in names:
            names[names.index(alike[0])] = ours
    return cells.rename_columns(names)


def _too_many(lines: int) -> InputError:
    return InputError(
        f"The reviews have {lines:,} lines or more, and the limit is {limits.REVIEWS:,}. Give only the rows that were "
        "reviewed, or change the labels in the table itself."
    )

"""Delimited text. DuckDB's sniffer finds the dialect and the header, and the csv module streams the rows."""

import csv
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import InputError, quoted
from ...settings import Reading
from ..values import MARKERS, NUMBER
from .lines import estimate_rows, head, open_text, to_batches
from .source import Source, unnamed

_SNIFFED_ROWS = 2000
_HEADER_ROWS = 500
_SNIFFED_CELLS = 100_000
_SNIFFED_COLUMNS = 100
_MOST_TITLE_ROWS = 20
_SEPARATORS = ",;\t|"


class Top(NamedTuple):
    """How a table starts: the rows above its data, and its column names."""

    skip: int
    names: list[str]
    named: bool
    notes: list[str]


def read(files: list[str], reading: Reading) -> Source:
    source = Source([], [], estimated_rows=0, untyped=True, files=files)
    for url in files:
        lines = head(url, reading.encoding)
        dialect = _dialect(url, lines, reading)
        rows = list(islice(csv.reader(lines, **dialect), _SNIFFED_ROWS))
        top = find_top(url, rows, reading)
        if source.parts and sorted(top.names) != sorted(source.names):
            odd = quoted(sorted(set(top.names) ^ set(source.names)))
            raise InputError(f"Only one of {files[0]} and {url} has {odd}. Give all files the same columns.")
        if not source.parts:
            source.names, source.named, source.notes = top.names, top.named, top.notes
        source.parts.append(partial(_batches, url, reading.encoding, dialect, top))
        source.estimated_rows = (source.estimated_rows or 0) + estimate_rows(url, lines)
    return source


def find_top(where: str, rows: list[list[str]], reading: Reading) -> Top:
    filled = [(at, cells) for at, cells in enumerate(rows) if "".join(cells).strip()]
    if not filled:
        raise InputError(f"{where} has no rows. Give a table with a label and at least one feature.")
    lower = [cells for _, cells in filled[len(filled) // 2 :]]
    titles: list[str] = []
    while len(filled) > 1 and len(titles) < _MOST_TITLE_ROWS and _is_title(filled[0][1], filled[1][1], lower[:50]):
        titles.append(" ".join(filled.pop(0)[1]).strip()[:60])
    notes = [f"Skipped above the table: {quoted(titles)}."] if titles else []

    at, first = filled[0][0], [cell.strip() for cell in filled[0][1]]
    first = first[: max(_width(first), *(_width(cells) for _, cells in filled))]
    body = [[cell.strip() for cell in cells] for _, cells in filled[1:]]
    if reading.header is False or (reading.header is None and not _has_header(where, first, body, reading)):
        return Top(at, unnamed(len(first)), False, [*notes, "No header: columns are named x0, x1, …"])
    first[0] = first[0].removeprefix("# ")
    return Top(at + 1, [name or fallback for name, fallback in zip(first, unnamed(len(first)))], True, notes)


def _width(cells: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(cells) if cell.strip()), default=0)


def _is_title(cells: list[str], following: list[str], data: list[list[str]]) -> bool:
    """The sniffer would also skip a damaged row of data, and keep a title that a spreadsheet padded with separators."""
    width = max(map(_width, data))
    if _is_number(cells[0]) or cells == following:
        return False
    if _width(cells) <= width // 2 and not any(map(_is_number, cells)):
        return True
    comment = cells[0].lstrip().startswith(("#", "%", "//"))
    misfit = len(cells) < width or _width(cells) > max(map(len, data))
    above_header = not any(map(_is_number, following)) and any(map(_is_number, data[-1]))
    return comment + misfit + above_header >= 2


def _has_header(where: str, first: list[str], body: list[list[str]], reading: Reading) -> bool:
    """The sniffer's answer, unless the first row's values speak against it: a wrong one drops or invents a row."""
    if reading.label in first and not _is_number(str(reading.label)):
        return True
    # A few columns from each end are enough, and the label is usually one of them.
    kept = [k for k in range(len(first)) if min(k, len(first) - 1 - k) < _SNIFFED_COLUMNS // 2]
    markers = {*MARKERS, *(reading.na_values or ())}
    rows = [
        ["" if row[k] in markers else _with_points(row[k]) for k in kept]
        for row in (first, *body[:_HEADER_ROWS])
        if len(row) >= len(first)
    ]
    sample = io.StringIO()
    csv.writer(sample, lineterminator="\n").writerows(rows)
    header = bool(_sniff(sample.getvalue(), "delim = ',', skip = 0")["HasHeader"])

    like_numbers, like_levels = [], []
    for top, *cells in zip(*rows):
        below = [cell for cell in cells if cell]
        if top and sum(map(_is_number, below)) > len(below) / 2:
            like_numbers.append(_is_number(top))
        elif top and below and (top in below or len(set(below)) <= len(below) / 4):
            like_levels.append(top in below)
    if header and any(like_numbers or like_levels):
        doubt = "holds values like those below it"
    elif not header and any(alike and not any(alike) for alike in (like_numbers, like_levels)):
        doubt = "holds words that do not recur below it"
    elif not header and len(rows[0]) > 1 and rows[0] == list(map(str, kept)):
        doubt = "counts 0, 1, 2, …, as pandas' default column names do"
    else:
        return header
    raise InputError(
        f"The first row of {where} ({quoted(first, 4)}) {doubt}, so it may be data or a header. "
        "Say which with --header yes or --header no (header=True or False)."
    )


def _is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, _with_points(cell.strip())) is not None


def _with_points(text: str) -> str:
    return re.sub(r"(?<=\d),(?=\d)", ".", text)


def _dialect(url: str, lines: list[str], reading: Reading) -> dict[str, Any]:
    lines = [line.rstrip("\r\n") for line in lines if line.strip()]
    if not lines:
        raise InputError(f"{url} has no rows. Give a table with a label and at least one feature.")
    # Titles would mislead the sniffer, and rows from further down show the same dialect.
    lines = lines[min(_MOST_TITLE_ROWS, len(lines) // 2) :]
    cells = max(sum(map(lines[0].count, _SEPARATORS + " ")), 1)
    sample = "\n".join(line[:20_000] for line in lines[: 1 if len(lines[0]) > 20_000 else _SNIFFED_CELLS // cells + 2])
    # In 1,5;2,5 the commas are as regular as the semicolons, whether or not --decimal says what they are.
    if all(re.search(r"[;\t|]" if reading.decimal == "," else r"\d[;\t].|[;\t] *-?\d", line) for line in lines[:50]):
        sample = _with_points(sample)
    found = _sniff(sample, "all_varchar = true, header = false")
    if len(found["Columns"]) == 1:
        found["Delimiter"] = " "
    return {
        "delimiter": found["Delimiter"],
        "quotechar": "'" if found["Quote"] == "'" else '"',
        "skipinitialspace": True,
    }


def _sniff(sample: str, options: str) -> dict[str, Any]:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        path = Path(folder, "sample.csv")
        path.write_text(sample + "\n", "utf-8")
        query = f"select * from sniff_csv(?, comment = '', ignore_errors = true, {options})"
        try:
            return database.execute(query, [str(path)]).df().iloc[0].to_dict()
        except duckdb.Error as error:
            raise InputError(
                f"The text does not form a table ({str(error).splitlines()[0]}). Check --format."
            ) from None


def _batches(url: str, encoding: str, dialect: dict[str, Any], top: Top, columns: Sequence[str]) -> Iterator[pa.Table]:
    csv.field_size_limit(2**24)
    with open_text(url, encoding) as text:
        # Without this last line, a quote that is never closed would swallow the rest of the file in silence.
        reader = csv.reader(chain(text, ["\n", "\0"]), **dialect)
        yield from to_batches(_rows(reader, top, url), top.names, columns, url)


def _rows(reader: Any, top: Top, url: str) -> Iterator[tuple[int, list[str]]]:
    ended = 0
    for cells in islice(reader, top.skip, None):
        if cells == ["\0"]:
            return
        if reader.line_num > ended + 1 and ended and _holds_rows(cells, reader.dialect.delimiter):
            raise InputError(
                f"A quote on line {ended + 1:,} of {url} is not closed, and swallows the next rows. Close it."
            )
        ended = reader.line_num
        if top.named and cells[:1] == top.names[:1] and cells == top.names:
            raise InputError(f"Line {ended:,} of {url} repeats the header. Remove it, or give the files as a glob.")
        yield ended, cells
    raise InputError(f"A quote in {url} is never closed. Close it, or double it if it belongs to a value.")


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Does a value that spans lines hold as many separators as a whole row?"""
    return any(("\n" in cell or "\r" in cell) and cell.count(separator) >= max(len(cells) - 1, 2) for cell in cells)

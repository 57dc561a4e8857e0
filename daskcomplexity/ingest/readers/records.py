"""Delimited records, a block of text at a time.

Arrow parses a block that is standard CSV. The csv module, which is slower, takes the rest: padded quotes, aligned
columns, blank rows of another width, and faults, whose line it can name.
"""

import importlib.util
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .access import File, open_binary
from .lines import BadLine, count_lines, read_block, to_batches

LONGEST_VALUE = 2**23
"""In bytes. The limit applies only to values with line breaks."""
_MOST_LINES_TO_CLOSE = 1000
_SEARCHED_BYTES = 2**16
_NOT_CLOSED = "has a quote that is not closed. Close it, or double it if it belongs to a value."


def _private_csv_parser() -> Any:
    """A second instance of the csv module's parser. Its limit on a value's length can rise, and the user's stays."""
    spec: Any = importlib.util.find_spec("_csv")
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(2 * LONGEST_VALUE)
    return parser


_CSV = _private_csv_parser()
CsvError = _CSV.Error


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        return _CSV.reader(lines, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True, strict=strict)


class RecordFormat(NamedTuple):
    """How a file's records are written. Each has `cells` values, of which any beyond `names` are blank."""

    dialect: Dialect
    names: list[str]
    named: bool
    cells: int


def read_records(text: IO[str], records: RecordFormat, columns: Sequence[str], line: int) -> Iterator[pa.Table]:
    """Batches of text from the start of a record to the end. `line` counts the lines that came before."""
    quote, escaped = records.dialect.quote, False
    while block := read_block(text, records.cells):
        block = _with_quotes_closed(block, text, quote, escaped)
        # Spark's \" is tried only once the standard reading has failed, so "C:\dir\" stays as it is.
        table = None if escaped and "\\" in block else _by_arrow(block, records)
        if table is None and (escaped or f"\\{quote}" in block):
            block = _with_quotes_closed(block, text, quote, True)
            table = _by_arrow(_unescaped(block, records.dialect), records)
            escaped |= table is not None
        if table is not None:
            yield table.select(list(columns))
            line += count_lines(block)
            continue
        lines = io.StringIO(_unescaped(block, records.dialect) if escaped else block, newline="").readlines()
        taken = [line]
        yield from to_batches(_by_csv_module(lines, text, records, taken), records.names, columns)
        line = taken[0]


def record_start(file: File, offset: int, dialect: Dialect) -> int | None:
    """An offset, soon after the given one, at which a record is sure to start. None if there is no such place.

    A line that starts inside a value runs on to a lone quote, and then to a separator or a line's end. So a line that
    does not is the start of a record.
    """
    quote, separator = dialect.quote.encode(), re.escape(dialect.separator.encode())
    closes = re.compile(rb"(?:[^%b]++|%b{2})*+(?:%b *(?:%b|[\r\n]|\Z)|(\Z))" % (quote, quote, quote, separator))
    with open_binary(file) as stream:
        stream.seek(offset)
        window, position = stream.read(_SEARCHED_BYTES), 0
        while start := window.find(b"\n", position, _SEARCHED_BYTES) + 1:
            inside = closes.match(window, start)
            if inside and inside.end() == len(window) < LONGEST_VALUE:
                window += stream.read(LONGEST_VALUE)
                inside = closes.match(window, start) if quote in window else None
            if inside is None or inside[1] is not None:
                return offset + start
            position = inside.end() - 1
    return None


def _with_quotes_closed(block: str, text: IO[str], quote: str, escaped: bool) -> str:
    """The block and the next lines, until its quotes pair up. `_by_arrow` checks that a record does end there."""

    def count(part: str) -> int:
        return part.count(quote) - (part.replace("\\\\", "").count(f"\\{quote}") if escaped else 0)

    lines, quotes = [block], count(block) if quote in block else 0
    while quotes % 2 and len(lines) <= _MOST_LINES_TO_CLOSE and (line := text.readline()):
        lines.append(line)
        quotes += count(line)
    return "".join(lines)


def _unescaped(block: str, dialect: Dialect) -> str:
    quote, separator = dialect.quote, re.escape(dialect.separator)
    value = rf"(?s){quote}(?<![^{separator}\r\n].)(?:[^{quote}\\]++|\\.|{quote}{quote})*+{quote}"

    def standard(found: re.Match[str]) -> str:
        return "\\".join(part.replace(f"\\{quote}", 2 * quote) for part in found[0].split("\\\\"))

    return re.sub(value, standard, block)


def _by_arrow(block: str, records: RecordFormat) -> pa.Table | None:
    """None where the block is not standard CSV of the right width."""
    (separator, quote), data = records.dialect, block.encode()
    if separator == " " and ("  " in block or "\n " in block or "\r " in block or block[0] == " "):
        return None
    if quote in block:
        # Arrow would let a quote that is not closed swallow rows, and would not see a quote behind a space.
        between = rf"\x{ord(separator):02x}\r\n"
        value = rf"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}| *(?:[^ {quote}{between}][^{between}]*)?)"
        if not pc.match_substring_regex(pa.array([data]), rf"^{value}(?:[{between}]{value})*$")[0].as_py():
            return None
    numbers = list(map(str, range(records.cells)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=numbers),
            arrow_csv.ParseOptions(delimiter=separator, quote_char=quote, newlines_in_values=quote in block),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(numbers, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    width = len(records.names)
    if len(_rows_like(table.columns[width:], [""] * (records.cells - width), len(table))) < len(table):
        return None
    first = pc.utf8_trim_whitespace(table.column(0))
    if pc.any(pc.is_in(first, pa.array(["", records.names[0]]))).as_py():
        if records.named and len(_rows_like(table.columns, records.names, len(table))):
            return None
        blank = _rows_like(table.columns, [""] * width, len(table))
        table = table.take(np.delete(np.arange(len(table)), blank)) if len(blank) else table
    return pa.table(table.columns[:width], records.names)


def _rows_like(columns: list[pa.ChunkedArray], values: list[str], count: int) -> np.ndarray:
    """The positions of the rows that start with these values, but for spaces."""
    rows = np.arange(count)
    for column, value in zip(columns, values):
        if len(rows):
            cells = column if len(rows) == count else column.take(rows)
            rows = rows[pc.equal(pc.utf8_trim_whitespace(cells), value).to_numpy()]
    return rows


def _by_csv_module(
    lines: list[str], rest: IO[str], records: RecordFormat, line: list[int]
) -> Iterator[tuple[int, list[str]]]:
    """The records that start in `lines`. The last may go on in `rest`. `line[0]` counts the lines that were used."""
    record: list[str] = []

    def remembered_lines() -> Iterator[str]:
        # The extra last line makes a quote that is still open at the end span lines, so it is caught below.
        for text in chain(lines, iter(rest.readline, ""), ["\n"]):
            record.append(text)
            yield text

    reader, last = records.dialect.reader(remembered_lines()), line[0] + len(lines)
    padding = re.compile(rf"(?<={records.dialect.quote}) +(?=[{re.escape(records.dialect.separator)}\r\n]|$)")
    while line[0] < last:
        try:
            cells = next(reader)
            if record[1:]:
                list(islice(records.dialect.reader((padding.sub("", text) for text in record), strict=True), 1))
        except CsvError:
            raise BadLine(line[0] + 1, _NOT_CLOSED) from None
        if records.named and cells and cells[0].strip() == records.names[0] and _is_header(cells, records.names):
            raise BadLine(line[0] + 1, "repeats the header. Remove it, or give the files as a glob.")
        yield line[0] + 1, cells
        line[0] += len(record)
        record.clear()


def _is_header(cells: list[str], names: list[str]) -> bool:
    return [cell.strip() for cell in cells[: len(names)]] == names

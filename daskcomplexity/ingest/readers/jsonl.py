"""JSON Lines: an object on each line. The first lines give the columns, and a key that a line lacks is missing."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from ... import limits
from ...errors import InputError, quoted
from ...settings import Reading
from . import arrow_types
from .access import File
from .arrays import to_arrow
from .lines import BadLine, can_cut, count_lines, estimate_rows, head, lines_before, next_line, open_text, read_block
from .mixed import is_mixed, mixed_columns, with_marks
from .source import Source, batch_rows
from .spread import Span, spread

_MOST_CELLS = 2**22
_SPARE_KEYS = 100  # For the label, the id and other columns that are no features.
_LONG_INTEGER = re.compile(r":\s*-?\d{16,}\s*[,}]")


def read(files: list[File], reading: Reading) -> Source:
    lines = head(files[0], reading.encoding)
    keys: dict[str, None] = {}
    widths: dict[str, int] = {}
    try:
        for table in _tables("".join(lines), 0):
            keys |= dict.fromkeys(table.column_names)
            if not reading.features and len(keys) > limits.COLUMNS + _SPARE_KEYS + len(reading.drop):
                raise InputError(
                    f"{files[0].url} has over {limits.COLUMNS:,} different keys, which is the limit on columns. "
                    "Choose some with --features, or reduce them first."
                )
            widths = arrow_types.vector_widths(table) | widths
    except BadLine as fault:
        raise fault.explained(files[0].url) from None
    if not keys:
        raise InputError(f"{files[0].url} has no rows. Give a table with a label and at least one feature.")
    source = Source(list(keys), [], widths=widths, estimated_rows=estimate_rows(files, lines))
    known = {*keys, *dict(files[0].keys)}
    reader = partial(_batches, known, widths, reading)
    return spread(source, files, reader, partial(can_cut, encoding=reading.encoding))


def _batches(
    known: set[str], widths: dict[str, int], reading: Reading, span: Span, columns: Sequence[str]
) -> Iterator[pa.Table]:
    file, line = span.file, 0
    start = next_line(file, span.start) if span.start else 0
    # Absent keys and sparse vectors make a batch far larger than its text.
    most_rows = batch_rows(sum(widths.get(name, 1) for name in columns))
    try:
        with open_text(file, reading.encoding, start, next_line(file, span.stop) if span.later else None) as text:
            while block := read_block(text, len(known)):
                for table in _tables(block, line):
                    if (late_keys := set(table.column_names) - known) and not reading.features:
                        raise InputError(
                            f"{file.url} has the key {quoted(sorted(late_keys))}, which the first rows lack. "
                            "Add it to the first row, as null, or name the columns to use with --features."
                        )
                    for first in range(0, len(table), most_rows):
                        yield _with_columns(table.slice(first, most_rows), columns)
                line += count_lines(block)
    except BadLine as fault:
        raise fault.explained(file.url, lines_before(file, start)) from None


def _with_columns(table: pa.Table, columns: Sequence[str]) -> pa.Table:
    present, absent = set(table.column_names), pa.nulls(len(table))
    table = arrow_types.decoded(table.select([name for name in columns if name in present]), table.schema)
    arrays = {name: table[name] if name in present else absent for name in columns}
    return with_marks(pa.table(arrays), mixed_columns(table.schema))


def _tables(block: str, lines_above: int) -> Iterator[pa.Table]:
    """A table has a cell for every key in every row. So if the rows have different keys, few are parsed at a time."""
    most_lines = max(1, _MOST_CELLS // max(_count_keys(block), 1))
    if count_lines(block) <= most_lines:
        yield _parse(block, lines_above)
        return
    lines = block.split("\n")
    for first in range(0, len(lines), most_lines):
        yield _parse("\n".join(lines[first : first + most_lines]), lines_above + first)


def _count_keys(block: str) -> int:
    """About how many different keys there are, at any depth. A key is the text between two quotes before a colon."""
    pieces = pc.split_pattern(pa.array([block], pa.large_string()), '"').flatten()
    is_key = pc.starts_with(pc.ascii_ltrim_whitespace(pieces[1:]), ":")
    return len(pc.unique(pieces[:-1].filter(is_key)))


def _parse(block: str, lines_above: int) -> pa.Table:
    data = block.encode()
    options = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if block.lstrip().startswith("{"):
            table = arrow_json.read_json(pa.BufferReader(data), options)
            # Arrow takes some text for dates, block by block. What a column is gets decided from all its rows.
            if dates := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
                as_written = arrow_json.ParseOptions(explicit_schema=pa.schema(dates))
                table = arrow_json.read_json(pa.BufferReader(data), options, as_written).select(table.column_names)
            if not (any(map(_may_be_rounded, table.columns)) and _LONG_INTEGER.search(block)):
                return table
    # Python's parser is slower, but takes mixed types and long integers, and names the line of a fault.
    rows = [_object(line, number) for number, line in enumerate(block.split("\n"), lines_above + 1) if line.strip()]
    names = dict.fromkeys(name for row in rows for name in row)
    cells = {name: [row.get(name) for row in rows] for name in names}
    arrays = {name: _column(values, name) for name, values in cells.items()}
    return with_marks(pa.table(arrays), [name for name in names if is_mixed(cells[name], arrays[name])])


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads a column as floats if one integer is too long for int64, or if one number has a decimal point."""
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53


def _column(values: list[object], name: str) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    if len(types) > 1 and types != {int, float} and list not in types:
        return pa.array([None if value is None else _as_text(value) for value in values], pa.string())
    return to_arrow(np.fromiter(values, object, len(values)), name)


def _as_text(value: object) -> str | None:
    """Spell a value among text as Arrow spells it in a block of one type, so that it is one level in all blocks."""
    if isinstance(value, float):
        return pa.scalar(value + 0.0, from_pandas=True).cast(pa.string()).as_py()
    return value if isinstance(value, str) else json.dumps(value)


def _object(line: str, number: int) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(row := json.loads(line), dict):
            return row
    raise BadLine(
        number,
        f"is not a whole JSON object: {line.strip()[:60]!r}. Write one object on each line, as pandas does with "
        'to_json(orient="records", lines=True).',
    )

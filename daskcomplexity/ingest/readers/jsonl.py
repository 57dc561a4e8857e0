"""JSON Lines: an object on each line. The first lines give the columns, and a key that a line lacks is missing."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from ...errors import InputError, quoted
from ...settings import Reading
from .access import File, open_binary
from .arrays import to_arrow
from .lines import BadLine, can_cut, count_lines, estimate_rows, head, lines_before, open_text, read_block
from .memory import arrow_widths
from .source import Source
from .spread import Span, spread


def read(files: list[File], reading: Reading) -> Source:
    lines = head(files[0], reading.encoding)
    try:
        top = _parse("".join(lines), 0)
    except BadLine as fault:
        raise fault.explained(files[0].url) from None
    if not top.num_columns:
        raise InputError(f"{files[0].url} has no rows. Give a table with a label and at least one feature.")
    source = Source(top.column_names, [], dates_as_text=True, widths=arrow_widths(top), misread_before="JSON Lines")
    source.estimated_rows = estimate_rows(files, lines)
    known = {*top.column_names, *dict(files[0].keys)}
    return spread(source, files, partial(_batches, known, reading), partial(can_cut, encoding=reading.encoding))


def _batches(known: set[str], reading: Reading, span: Span, columns: Sequence[str]) -> Iterator[pa.Table]:
    file, line = span.file, 0
    start = _next_line(file, span.start) if span.start else 0
    try:
        with open_text(file, reading.encoding, start, _next_line(file, span.stop) if span.later else None) as text:
            while block := read_block(text, len(known)):
                table = _parse(block, line)
                line += count_lines(block)
                present = set(table.column_names)
                if present - known and not reading.features:
                    raise InputError(
                        f"{file.url} has the key {quoted(sorted(present - known))}, which the first rows lack. "
                        "Add it to the first row, as null, or name the columns to use with --features."
                    )
                yield pa.table({name: table[name] if name in present else pa.nulls(len(table)) for name in columns})
    except BadLine as fault:
        raise fault.explained(file.url, lines_before(file, start)) from None


def _next_line(file: File, offset: int) -> int:
    with open_binary(file) as stream:
        stream.seek(offset)
        return offset + len(stream.readline())


def _parse(block: str, lines_above: int) -> pa.Table:
    data = block.encode()
    options = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if block.lstrip().startswith("{"):
            table = arrow_json.read_json(pa.BufferReader(data), options)
            # Arrow takes some text for dates, block by block. What a column is gets decided from all its rows.
            if text := [(own.name, pa.string()) for own in table.schema if pa.types.is_timestamp(own.type)]:
                as_written = arrow_json.ParseOptions(explicit_schema=pa.schema(text))
                return arrow_json.read_json(pa.BufferReader(data), options, as_written).select(table.column_names)
            return table
    # Columns of mixed types, and faults, whose line Arrow does not name.
    rows = [_object(line, number) for number, line in enumerate(block.split("\n"), lines_above + 1) if line.strip()]
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: to_arrow(np.fromiter((row.get(name) for row in rows), object), name) for name in names})


def _object(line: str, number: int) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(row := json.loads(line), dict):
            return row
    raise BadLine(
        number,
        f"is not a whole JSON object: {line.strip()[:60]!r}. Write one object on each line, as pandas does with "
        'to_json(orient="records", lines=True).',
    )

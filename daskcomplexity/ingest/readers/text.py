"""Delimited text: a file, a folder or a glob. A large plain file is cut where a record is sure to start."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from ...errors import InputError
from ...settings import Reading
from .access import File
from .guessing import find_dialect, find_top
from .lines import BadLine, can_cut, estimate_rows, head, lines_before, open_text
from .records import Shape, read_records, record_start
from .source import Source
from .spread import Span, require_same_columns, spread

_TOP_ROWS = 2000


class Layout(NamedTuple):
    """What the head of a file shows."""

    shape: Shape
    above: list[str]
    """The lines above the data: titles, and the header."""
    notes: list[str]
    line_breaks: bool
    """Some value spans lines."""


def read(files: list[File], reading: Reading) -> Source:
    # A part that is compressed has a size even when it has no rows.
    files = list(files)
    while not "".join(lines := head(files[0], reading.encoding)).strip() and files[1:]:
        files.pop(0)
    layout = _layout(files[0], lines, reading)
    source = Source(layout.shape.names, [], untyped=True, named=layout.shape.named, notes=layout.notes)
    source.estimated_rows = estimate_rows(files, lines)
    spread(source, files, partial(_batches, files[0], layout, reading), partial(can_cut, encoding=reading.encoding))
    if source.names != layout.shape.names:
        source.misread_before = "partitioned CSV"
    elif layout.line_breaks or any('\\"' in line for line in lines):
        source.misread_before = "text with line breaks or escaped quotes inside its values"
    return source


def _layout(file: File, lines: list[str], reading: Reading) -> Layout:
    try:
        dialect = find_dialect(lines, reading)
        reader = dialect.reader(lines)
        records = [(cells, reader.line_num) for cells in islice(reader, _TOP_ROWS)]
    except csv.Error as error:
        raise InputError(f"{file.url} does not form a table ({error}). Check its quotes, and --format.") from None
    rows, ends = [cells for cells, _ in records], [0, *(end for _, end in records)]
    top = find_top(file.url, rows, reading)
    usual = Counter(len(cells) for cells in rows[top.skip :] if len(cells) >= len(top.names)).most_common(1)
    shape = Shape(dialect, top.names, top.named, usual[0][0] if usual else len(top.names))
    return Layout(shape, lines[: ends[top.skip]], top.notes, ends[-1] > len(rows))


def _batches(first: File, layout: Layout, reading: Reading, span: Span, columns: Sequence[str]) -> Iterator[pa.Table]:
    file = span.file
    if file != first:
        lines = head(file, reading.encoding, sum(map(len, layout.above)) + 2**12)
        if not "".join(lines).strip():
            return
        if lines[: len(layout.above)] != layout.above:
            names, layout = layout.shape.names, _layout(file, head(file, reading.encoding), reading)
            require_same_columns(first, names, file, layout.shape.names)
    start, stop = 0, None
    if span.start:
        found = record_start(file, span.start, layout.shape.dialect)
        if found is None:
            return
        start = found
    # The next part gives up where it finds no sure start, and this one then reads on.
    for offset in span.later:
        if (stop := record_start(file, offset, layout.shape.dialect)) is not None:
            break
    try:
        with open_text(file, reading.encoding, start, stop) as text:
            skipped = sum(1 for _ in islice(iter(text.readline, ""), 0 if start else len(layout.above)))
            yield from read_records(text, layout.shape, columns, skipped)
    except BadLine as fault:
        raise fault.explained(file.url, lines_before(file, start)) from None

"""Delimited text: a file, a folder or a glob. A large plain file is cut where a record is sure to start."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from ...errors import InputError
from ...settings import Reading
from .access import File
from .guessing import find_dialect, find_table_start
from .lines import BadLine, can_cut, estimate_rows, head, lines_before, open_text
from .records import CsvError, RecordFormat, read_records, record_start
from .source import Source
from .spread import Span, require_same_columns, spread
from .totals import refusing_totals

_TOP_ROWS = 2000


class FileHead(NamedTuple):
    """What the first lines of a file show."""

    records: RecordFormat
    above: list[str]
    """The lines above the data: titles, and the header."""
    notes: list[str]


def read(files: list[File], reading: Reading) -> Source:
    # A compressed file has a size even when it is empty, so the listing could not skip it.
    files = list(files)
    while not "".join(lines := head(files[0], reading.encoding)).strip() and files[1:]:
        files.pop(0)
    file_head = _read_head(files[0], lines, reading)
    source = Source(file_head.records.names, [], untyped=True, named=file_head.records.named, notes=file_head.notes)
    source.estimated_rows = estimate_rows(files, lines)
    return spread(
        source, files, partial(_batches, files[0], file_head, reading), partial(can_cut, encoding=reading.encoding)
    )


def _read_head(file: File, lines: list[str], reading: Reading) -> FileHead:
    try:
        dialect = find_dialect(lines, reading)
        reader = dialect.reader(lines)
        records = [(cells, reader.line_num) for cells in islice(reader, _TOP_ROWS)]
    except CsvError as error:
        raise InputError(f"{file.url} does not form a table ({error}). Check its quotes, and --format.") from None
    rows, ends = [cells for cells, _ in records], [0, *(end for _, end in records)]
    top = find_table_start(file.url, rows, reading)
    usual = Counter(len(cells) for cells in rows[top.skip :] if len(cells) >= len(top.names)).most_common(1)
    record_format = RecordFormat(dialect, top.names, top.named, usual[0][0] if usual else len(top.names))
    return FileHead(record_format, lines[: ends[top.skip]], top.notes)


def _batches(
    first: File, file_head: FileHead, reading: Reading, span: Span, columns: Sequence[str]
) -> Iterator[pa.Table]:
    file = span.file
    if file != first:
        lines = head(file, reading.encoding, sum(map(len, file_head.above)) + 2**12)
        if not "".join(lines).strip():
            return
        if lines[: len(file_head.above)] != file_head.above:
            names, file_head = file_head.records.names, _read_head(file, head(file, reading.encoding), reading)
            require_same_columns(first, names, file, file_head.records.names)
    start, stop = 0, None
    if span.start:
        found = record_start(file, span.start, file_head.records.dialect)
        if found is None:
            return
        start = found
    # A later span that finds no certain start of a record reads nothing, so this span reads its bytes too.
    for offset in span.later:
        if (stop := record_start(file, offset, file_head.records.dialect)) is not None:
            break
    try:
        with open_text(file, reading.encoding, start, stop) as text:
            skipped = sum(1 for _ in islice(iter(text.readline, ""), 0 if start else len(file_head.above)))
            read = partial(read_records, text, file_head.records, line=skipped)
            if stop is None:
                yield from refusing_totals(read, columns, file_head.records.names[0], file.url)
            else:
                yield from read(columns)
    except BadLine as fault:
        raise fault.explained(file.url, lines_before(file, start)) from None

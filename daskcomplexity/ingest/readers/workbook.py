"""The first visible sheet of an .xlsx workbook that holds a table. Its cells are read like a text file's."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from ... import limits
from ...errors import InputError, quoted
from ...settings import Reading
from .access import File, is_system_fault, open_binary
from .guessing import TableStart, find_table_start
from .lines import BadLine, to_batches
from .source import Source
from .totals import refusing_totals

_TOP_ROWS = 200


def read(files: list[File], reading: Reading) -> Source:
    file, url = files[0], files[0].url
    if file.size > limits.WORKBOOK_BYTES:
        raise InputError(f"{url} is a workbook of over {limits.WORKBOOK_BYTES // 10**6} MB. Save it as CSV or Parquet.")
    with _sheets(file) as sheets:
        titles, estimates = [sheet.title for sheet in sheets], [sheet.max_row or _TOP_ROWS for sheet in sheets]
        tops = [list(islice(_rows(sheet, reading.decimal), _TOP_ROWS)) for sheet in sheets]
    # A cover sheet has a line or two of text, and no table.
    chosen = next((k for k, rows in enumerate(tops) if sum(sum(map(bool, row)) > 1 for row in rows) > 2), 0)
    rows, title = tops[chosen], titles.pop(chosen)
    margin = min((next(k for k, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    width = max(map(len, rows), default=0)
    top = find_table_start(url, [(row + [""] * width)[margin:width] for row in rows], reading)
    notes = [f"Read the sheet {quoted([title])}, not {quoted(titles)}."] if titles else []
    part = partial(_batches, file, chosen, reading.decimal, margin, top)
    return Source(
        top.names,
        [part],
        estimated_rows=estimates[chosen],
        untyped=True,
        files=[url],
        named=top.named,
        notes=notes + top.notes,
    )


@contextmanager
def _sheets(file: File) -> Iterator[list[Any]]:
    from openpyxl import load_workbook

    with open_binary(file, 2**20) as stream:
        try:
            book = load_workbook(stream, read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError, ValueError, OSError) as error:
            if is_system_fault(error):
                raise
            raise InputError(
                f"{file.url} is not an .xlsx workbook ({error}). Save it as one, or check --format."
            ) from None
        with closing(book):
            yield [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _rows(sheet: Any, decimal: str) -> Iterator[list[str]]:
    # The size that a sheet declares can be wrong, and would cut rows off.
    sheet.reset_dimensions()
    for row in sheet.iter_rows(values_only=True):
        yield ["" if v is None else str(v).replace(".", decimal) if isinstance(v, float) else str(v) for v in row]


def _batches(
    file: File, sheet: int, decimal: str, margin: int, top: TableStart, columns: Sequence[str]
) -> Iterator[pa.Table]:
    with _sheets(file) as sheets:
        rows = islice(enumerate(_rows(sheets[sheet], decimal), 1), top.skip, None)
        padded = ((number, row[margin:] + [""] * len(top.names)) for number, row in rows)
        try:
            yield from refusing_totals(partial(to_batches, padded, top.names), columns, top.names[0], file.url)
        except BadLine as fault:
            raise fault.explained(file.url) from None

"""Lines of a text file, plain or compressed, and rows of cells as Arrow batches."""

import codecs
import csv
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import IO

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from ...errors import InputError, counted, quoted
from .source import batch_rows, file_size, open_binary

_HEAD_CHARACTERS = 2**21
_BYTES_PER_CELL = 32


@contextmanager
def open_bytes(url: str) -> Iterator[IO[bytes]]:
    try:
        with ExitStack() as stack:
            file, compression = stack.enter_context(open_binary(url)), infer_compression(url)
            if compression == "zip":
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = archive.open(_only_member(url, archive))
            elif compression:
                file = compr[compression](file, mode="rb")
            yield stack.enter_context(file)
    except (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{url} cannot be unpacked ({error}). Copy it again, or correct its extension.") from None


@contextmanager
def open_text(url: str, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(url) as file:
        try:
            yield io.TextIOWrapper(
                file, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding, newline=""
            )
        except UnicodeError as error:
            raise not_text(url, encoding, getattr(error, "reason", str(error))) from None
        except csv.Error as error:
            raise InputError(f"{url} has broken quoting ({error}). Close each quote, and double one inside.") from None


def not_text(url: str, encoding: str, reason: str) -> InputError:
    return InputError(
        f"{url} is not {encoding} text ({reason}). Name its encoding with --encoding, such as cp1252 or utf-16, "
        "or its format with --format."
    )


def head(url: str, encoding: str) -> list[str]:
    with open_text(url, encoding) as text:
        lines = text.readlines(_HEAD_CHARACTERS)
    if any("\0" in line for line in lines[:3]):
        raise not_text(url, encoding, "it holds NUL bytes")
    return lines


def estimate_rows(url: str, lines: list[str]) -> int:
    characters = sum(map(len, lines))
    if characters < _HEAD_CHARACTERS:
        return len(lines)
    sample = "".join(lines).encode()
    stored = len(zlib.compress(sample)) if infer_compression(url) else len(sample)
    return int(len(lines) * file_size(url) / stored)


def to_batches(
    rows: Iterable[tuple[int, Sequence[str]]], names: Sequence[str], columns: Sequence[str], where: str
) -> Iterator[pa.Table]:
    """Batches of text from (line number, cells). Blank rows are skipped; a row of another width is an error."""
    positions, width = {name: position for position, name in enumerate(names)}, len(names)

    def checked() -> Iterator[Sequence[str]]:
        for line, cells in rows:
            if not (cells and (cells[0].strip() or "".join(cells).strip())):
                continue
            if len(cells) == width:
                yield cells
            elif len(cells) > width and not "".join(cells[width:]).strip():
                yield cells[:width]
            else:
                raise InputError(
                    f"Line {line:,} of {where} has {counted(len(cells), 'value')} where the table has {width:,} "
                    f"columns: {quoted(cells, 4)}. "
                    "Mend or remove that line, and quote any value that holds the separator."
                )

    remaining = checked()
    while batch := list(islice(remaining, batch_rows(width, _BYTES_PER_CELL))):
        cells = pa.array(batch, pa.list_(pa.large_string(), width)).flatten()
        yield pa.table({name: cells[positions[name] :: width] for name in columns})


def _only_member(url: str, archive: zipfile.ZipFile) -> str:
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith(("__MACOSX", "."))]
    if len(members) != 1:
        raise InputError(
            f"{url} holds {len(members)} files ({quoted(members)}), not one. Unpack the one that you want."
        )
    return members[0]

"""Text from a file, plain or compressed, and rows of cells as Arrow batches."""

import codecs
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from ...errors import InputError, counted, quoted
from .access import File, is_system_fault, open_binary
from .source import batch_rows

HEAD_CHARACTERS = 2**21
BLOCK_CHARACTERS = 2**20
_BYTES_PER_CELL = 32


class BadLine(Exception):
    """A fault at a line, counted from where the reading began. `text` completes the words "Line 7 of the file"."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(line, text)
        self.line, self.text = line, text

    def explained(self, url: str, lines_before: int = 0) -> InputError:
        return InputError(f"Line {lines_before + self.line:,} of {url} {self.text}")


def compression(file: File) -> str | None:
    return "zstd" if file.url.lower().endswith((".zst", ".zstd")) else infer_compression(file.url)


def can_cut(file: File, encoding: str) -> bool:
    """Can the file be decoded from the start of any line?"""
    name = codecs.lookup(encoding).name
    return not compression(file) and name.startswith(("utf-8", "ascii", "iso8859", "cp125"))


@contextmanager
def open_bytes(file: File, read_ahead: int = 2**22) -> Iterator[IO[bytes]]:
    packing = compression(file)
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(open_binary(file, read_ahead))
            if packing == "zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = archive.open(_only_member(file.url, archive))
            elif packing == "zstd":
                stream = io.BufferedReader(pa.CompressedInputStream(stream, packing))
            elif packing:
                stream = compr[packing](stream, mode="rb")
            yield stack.enter_context(stream)
    except (zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if not packing or is_system_fault(error):
            raise
        raise InputError(f"{file.url} cannot be unpacked ({error}). Copy it again, or correct its extension.") from None


@contextmanager
def open_text(file: File, encoding: str, start: int = 0, stop: int | None = None) -> Iterator[IO[str]]:
    """The text, or that between two byte offsets of a plain file. Line ends stay as they are."""
    with open_bytes(file) as stream:
        if start or stop is not None:
            stream = io.BufferedReader(_Window(stream, start, file.size if stop is None else stop), 2**16)
        with _decoded(file, stream, encoding) as text:
            yield text


def head(file: File, encoding: str, characters: int = HEAD_CHARACTERS) -> list[str]:
    """The first lines, whole."""
    with open_bytes(file, characters // 4) as stream, _decoded(file, stream, encoding) as text:
        lines = text.readlines(characters)
    if any("\0" in line for line in lines[:3]):
        raise _not_text(file, encoding, "it holds NUL bytes")
    return lines


def read_block(text: IO[str], columns: int = 1) -> str:
    """The next text, up to the end of a line. A small block stays in cache, but each costs something per column."""
    return text.read(BLOCK_CHARACTERS * min(1 + columns // 50, 16)) + text.readline()


def next_line(file: File, offset: int) -> int:
    """Where the first line starts that begins after a byte offset."""
    with open_binary(file) as stream:
        stream.seek(offset)
        return offset + len(stream.readline())


def count_lines(text: str) -> int:
    # Several times as fast as str.count.
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n"))) or text.count("\r")


def lines_before(file: File, offset: int) -> int:
    """The lines of a plain file that end before a byte offset. This reads them, so it is for messages alone."""
    with open_text(file, "latin-1", 0, offset) as text:
        return sum(map(count_lines, iter(lambda: read_block(text), ""))) if offset else 0


def estimate_rows(files: list[File], lines: list[str]) -> int:
    """From the `head` of the first file."""
    sample, stored = "".join(lines), files[0].size
    if len(sample) >= HEAD_CHARACTERS:
        stored = len(zlib.compress(sample.encode(), 1) if compression(files[0]) else sample.encode())
    return len(lines) * sum(file.size for file in files) // max(stored, 1)


def to_batches(
    rows: Iterable[tuple[int, Sequence[str]]], names: Sequence[str], columns: Sequence[str]
) -> Iterator[pa.Table]:
    """Batches of text from (line number, cells). Blank rows are skipped; a row of another width is a BadLine."""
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
                raise BadLine(
                    line,
                    f"has {counted(len(cells), 'value')} where the table has {width:,} columns: "
                    f"{quoted((cell[:40] for cell in cells), 4)}. "
                    "Mend or remove that line, and quote any value that holds the separator.",
                )

    remaining = checked()
    while batch := list(islice(remaining, batch_rows(width, _BYTES_PER_CELL))):
        cells = pa.array(batch, pa.list_(pa.large_string(), width)).flatten()
        yield pa.table({name: cells[positions[name] :: width] for name in columns})


class _Window(io.RawIOBase):
    def __init__(self, stream: Any, start: int, stop: int) -> None:
        self._stream, self._left = stream, stop - start
        stream.seek(start)

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count

    def readable(self) -> bool:
        return True


@contextmanager
def _decoded(file: File, stream: IO[bytes], encoding: str) -> Iterator[IO[str]]:
    try:
        yield io.TextIOWrapper(stream, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding, newline="")
    except UnicodeError as error:
        raise _not_text(file, encoding, getattr(error, "reason", str(error))) from None


def _not_text(file: File, encoding: str, reason: str) -> InputError:
    return InputError(
        f"{file.url} is not {encoding} text ({reason}). Name its encoding with --encoding, such as cp1252 or utf-16, "
        "or its format with --format."
    )


def _only_member(url: str, archive: zipfile.ZipFile) -> str:
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith(("__MACOSX", "."))]
    if len(members) != 1:
        raise InputError(
            f"{url} holds {len(members)} files ({quoted(members)}), not one. Unpack the one that you want."
        )
    return members[0]

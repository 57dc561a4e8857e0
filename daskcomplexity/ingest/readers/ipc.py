"""Arrow's IPC formats: the file, which is also Feather, and the stream."""

import struct
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from ...errors import InputError, quoted
from ...settings import Reading
from . import arrow_types
from .access import File, is_system_fault, open_binary
from .arrow_types import RANGE_INDEX
from .source import Source, batch_rows, room_for_strings
from .spread import Span, require_same_columns, spread

_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)
_END_MARKER_BYTES = 8
_MOST_PADDING_BYTES = 128


def read(files: list[File], reading: Reading) -> Source:
    first = files[0]
    with _opened(first) as (reader, _):
        schema, is_file = reader.schema, isinstance(reader, pa.RecordBatchFileReader)
        batch_count = reader.num_record_batches if is_file else None
    # Only a lone file keeps a pandas range as its index, as in pandas.
    index = None if files[1:] else arrow_types.range_index(schema)
    with closing(_stored_batches(Span(first, 0, first.size))) as batches:
        batch = next(batches, None)
        top = pa.Table.from_batches([], schema) if batch is None else pa.table(batch)
        source = Source(schema.names, [], index=arrow_types.pandas_index(schema), widths=arrow_types.vector_widths(top))
        if index is not None and len(index) != len(top) + sum(map(len, batches)):
            index = None
    if index is not None:
        source.names, source.index = [*schema.names, RANGE_INDEX], {RANGE_INDEX: index.name}
    batches_per_byte = 1 / max(top.nbytes, 1) if batch_count is None else batch_count / first.size
    source.estimated_rows = int(len(top) * batches_per_byte * sum(file.size for file in files))
    rows = batch_rows(len(schema) + sum(source.widths.values()) + room_for_strings(top.columns))
    return spread(
        source, files, partial(_batches, first, schema.names, rows, index), lambda _: is_file and index is None
    )


@contextmanager
def _opened(file: File) -> Iterator[tuple[Any, Any]]:
    """A reader of the file or of its first stream, and the bytes that it reads from."""
    try:
        # A local file is mapped, so that one huge batch is not read before it is needed.
        with open_binary(file) if file.remote else pa.memory_map(file.url) as stream:
            is_file = stream.read(6) == b"ARROW1"
            stream.seek(0)
            try:
                reader = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream, options=_OPTIONS)
            except (pa.ArrowNotImplementedError, TypeError) as error:  # pandas raises the second for its types.
                raise arrow_types.unopenable(file, "read_ipc_schema", error) from None
            yield reader, stream
    except (pa.ArrowInvalid, OSError) as error:
        if is_system_fault(error):
            raise
        raise _damaged(file, error) from None


def _stored_batches(span: Span) -> Generator[pa.RecordBatch, None, None]:
    """A span of a file takes the same share of its batches. Streams are read whole, by the first span."""
    size = span.file.size
    with _opened(span.file) as (reader, stream):
        if isinstance(reader, pa.RecordBatchFileReader):
            if not span.start:
                _refuse_joined_files(span.file, stream)
            edges = [-(-reader.num_record_batches * offset // size) for offset in (span.start, span.stop)]
            yield from map(reader.get_batch, range(*edges))
        elif not span.start:
            yield from reader
            # A reader stops at its stream's end marker, but `cat` and writers that append put more streams after it.
            while size - stream.tell() > _END_MARKER_BYTES:
                later = pa.ipc.open_stream(stream, options=_OPTIONS)
                if odd := sorted(set(reader.schema.names) ^ set(later.schema.names)):
                    raise InputError(
                        f"{span.file.url} holds several Arrow streams, and only some have {quoted(odd)}. "
                        "Give them all the same columns."
                    )
                yield from later


def _refuse_joined_files(file: File, stream: Any) -> None:
    """After `cat`, the last file's footer points into the first file, and the other rows would vanish."""
    stream.seek(file.size - 10)
    footer_size = int.from_bytes(stream.read(4), "little")
    footer_start = stream.seek(file.size - 10 - footer_size)
    footer = stream.read(footer_size)
    # The footer is a flatbuffer. Its third and fourth fields list where each dictionary and each batch lies.
    (table,) = struct.unpack_from("<I", footer)
    fields = table - struct.unpack_from("<i", footer, table)[0]
    field_count = struct.unpack_from("<H", footer, fields)[0] // 2 - 2
    ends: list[int] = []
    for field in filter(None, struct.unpack_from(f"<{field_count}H", footer, fields + 4)[2:4]):
        blocks = table + field + struct.unpack_from("<I", footer, table + field)[0]
        (count,) = struct.unpack_from("<I", footer, blocks)
        ends += map(sum, struct.iter_unpack("<qi4xq", footer[blocks + 4 : blocks + 4 + 24 * count]))
    if ends and footer_start - max(ends) > _MOST_PADDING_BYTES:
        raise InputError(
            f"{file.url} is several Arrow files joined into one, and only the last one's footer can be found. "
            "Give the files apart, as a folder or a glob."
        )


def _batches(
    first: File, names: list[str], rows: int, index: pd.RangeIndex | None, span: Span, columns: Sequence[str]
) -> Iterator[pa.Table]:
    stored = [name for name in columns if name in names]

    def tables() -> Iterator[pa.Table]:
        for batch in _stored_batches(span):
            require_same_columns(first, names, span.file, batch.schema.names)
            table = pa.table(batch.select(stored))
            # Arrow's formats have no checksum, and a damaged offset would read past the data.
            try:
                table.validate(full=True)
            except pa.ArrowInvalid as error:
                raise _damaged(span.file, error) from None
            for start in range(0, len(table), rows):
                yield arrow_types.decoded(table.slice(start, rows), batch.schema)

    return arrow_types.with_range_index(tables(), index)


def _damaged(file: File, error: Exception) -> InputError:
    return InputError(f"{file.url} is not a whole Arrow or Feather version 2 file ({error}). Copy or write it again.")

"""Arrow's own formats: the file, which is also Feather, and the stream."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from ...errors import InputError
from ...settings import Reading
from .access import File, is_system_fault, open_binary
from .memory import arrow_widths, pandas_index
from .source import Source, batch_rows
from .spread import Span, require_same_columns, spread


def read(files: list[File], reading: Reading) -> Source:
    with _opened(files[0]) as reader:
        schema, is_file = reader.schema, isinstance(reader, pa.RecordBatchFileReader)
        top = pa.Table.from_batches(
            [batch for batch in [next(_stored(reader, None), None)] if batch is not None], schema
        )
        source = Source(schema.names, [], index=pandas_index(schema), widths=arrow_widths(top))
        batches = reader.num_record_batches if is_file else files[0].size / max(top.nbytes, 1)
    source.estimated_rows = int(len(top) * batches * sum(file.size for file in files) / files[0].size)
    width = len(schema) + sum(source.widths.values())
    return spread(source, files, partial(_batches, files[0], schema.names, width), lambda _: is_file)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    try:
        # Mapped, so that one huge batch is not read before it is needed.
        with open_binary(file) if file.remote else pa.memory_map(file.url) as stream:
            is_file = stream.read(6) == b"ARROW1"
            stream.seek(0)
            opener = pa.ipc.open_file if is_file else pa.ipc.open_stream
            yield opener(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
    except (pa.ArrowInvalid, OSError) as error:
        if is_system_fault(error):
            raise
        raise InputError(
            f"{file.url} is not a whole Arrow or Feather version 2 file ({error}). Copy or write it again."
        ) from None


def _stored(reader: Any, span: Span | None) -> Iterator[pa.RecordBatch]:
    """A span of a file takes the same share of its batches. A stream is read whole, by its first span."""
    if not isinstance(reader, pa.RecordBatchFileReader):
        return iter(() if span and span.start else reader)
    count = reader.num_record_batches
    edges = [-(-count * offset // span.file.size) for offset in (span.start, span.stop)] if span else [count]
    return map(reader.get_batch, range(*edges))


def _batches(first: File, names: list[str], width: int, span: Span, columns: Sequence[str]) -> Iterator[pa.Table]:
    with _opened(span.file) as reader:
        require_same_columns(first, names, span.file, reader.schema.names)
        for batch in _stored(reader, span):
            table = pa.table(batch.select(list(columns)))
            # Arrow's formats have no checksum, and a damaged offset would read past the data.
            table.validate(full=True)
            yield from (table.slice(start, batch_rows(width)) for start in range(0, len(table), batch_rows(width)))

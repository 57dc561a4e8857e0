"""Parquet: a file, a folder or a glob. The client reads the first file's footer, and the workers read the rest."""

import errno
import io
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError, RunError
from ...settings import Reading
from .access import File, RemoteFile, is_system_fault, open_binary
from .memory import pandas_index
from .source import Source, batch_rows, require_few_rows
from .spread import PART_BYTES, Span, require_same_columns, spread

_SMALL_FILE_BYTES = 2**18
_BATCHES_PER_PART = 4
# Each open column holds a page and a dictionary, packed and unpacked, however small the batch. So a wide table with
# large row groups is decoded a band of columns at a time.
_COLUMN_BYTES, _DECODING_BYTES = 4 * 2**20, 128 * 2**20


def read(files: list[File], reading: Reading, declared: list[str] | None = None) -> Source:
    """`declared` are a table's columns, where its older files may lack some."""
    with _opened(files[0]) as (parquet, _):
        schema, metadata, widths = parquet.schema_arrow, parquet.metadata, _widths(parquet)
        spark_dates = any(parquet.schema.column(k).physical_type == "INT96" for k in range(len(parquet.schema)))
    stored = schema.names if declared is None else declared
    source = Source(stored, [], index=pandas_index(schema), widths=widths)
    require_few_rows(metadata.num_rows)
    rows_per_byte = metadata.num_rows / files[0].size
    source.rows = None if files[1:] else metadata.num_rows
    source.estimated_rows = round(rows_per_byte * sum(file.size for file in files))
    # A part has a few batches, and is no smaller than a row group. It is far larger than the footer it fetches.
    rows = _BATCHES_PER_PART * batch_rows(len(stored) + sum(widths.values()))
    part_bytes = max(
        min(int(rows / rows_per_byte), PART_BYTES) if rows_per_byte else PART_BYTES,
        files[0].size // max(metadata.num_row_groups, 1) + 1,
        16 * max(metadata.serialized_size, 2**16) * files[0].remote,
    )
    reader = partial(_batches, files[0], stored if declared is None else None)
    spread(source, files, reader, lambda file: file != files[0] or metadata.num_row_groups > 1, part_bytes)
    folders_above = files[0].url.split("/")[:-1]
    if spark_dates:
        source.misread_before = "Parquet with Spark's INT96 dates"
    elif source.names != stored and not files[1:]:
        source.misread_before = "a partitioned folder with one file"
    elif files[1:] and sum("=" in folder for folder in folders_above) > len(files[0].keys):
        source.misread_before = "a folder with partition keys in the path above it"
    return source


@contextmanager
def _opened(file: File) -> Iterator[tuple[pq.ParquetFile, Any]]:
    """The file, and the stream that it is read from."""
    try:
        if not file.remote:
            stream = pa.OSFile(file.url)
        elif file.size <= _SMALL_FILE_BYTES:
            with open_binary(file) as whole:
                stream = io.BytesIO(whole.read(file.size))
        else:
            stream = RemoteFile(file) if file.download is None else open_binary(file)
        # A small buffer and no read-ahead keep a large row group from being held whole. In nanoseconds, INT96 dates
        # beyond 2262 would wrap around.
        options = {"buffer_size": 2**16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
        with stream:
            yield pq.ParquetFile(stream, page_checksum_verification=True, **options), stream
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise RunError(
                f"There is no room in {tempfile.gettempdir()} for one row group of {file.url}. Point TMPDIR at a "
                "larger disk, or write the file with smaller row groups."
            ) from None
        if is_system_fault(error):
            raise
        raise InputError(f"{file.url} is not a whole Parquet file ({error}). Copy it again, or move it away.") from None


def _widths(parquet: pq.ParquetFile) -> dict[str, int]:
    """The mean length of each column of lists, in the row group where it is greatest."""
    widths: dict[str, int] = {}
    lists = [k for k in range(len(parquet.schema)) if parquet.schema.column(k).max_repetition_level]
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups if lists else 0)):
        for chunk in map(group.column, lists):
            name = chunk.path_in_schema.rsplit(".", 2)[0]
            widths[name] = max(widths.get(name, 1), -(-chunk.num_values // max(group.num_rows, 1)))
    return widths


def _batches(first: File, names: list[str] | None, span: Span, columns: Sequence[str]) -> Iterator[pa.Table]:
    """The row groups that start in the span. Without `names`, a column that the file lacks is missing."""
    with _opened(span.file) as (parquet, stream):
        metadata, present = parquet.metadata, set(parquet.schema_arrow.names)
        require_same_columns(first, present if names is None else names, span.file, present)
        filled = [k for k in range(metadata.num_row_groups) if metadata.row_group(k).num_rows]
        groups = [k for k in filled if span.start <= _extent(metadata.row_group(k).column(0))[0] < span.stop]
        if not groups:
            return
        stored = [name for name in columns if name in present] or parquet.schema_arrow.names[:1]
        if isinstance(stream, RemoteFile):
            stream.prefetch(_extents(metadata, groups, set(stored)))
        most_rows = max(metadata.row_group(group).num_rows for group in groups)
        width = max(1, _DECODING_BYTES // min(_COLUMN_BYTES, 32 * most_rows))
        bands = [stored[start : start + width] for start in range(0, len(stored), width)]
        widths = _widths(parquet)
        size = batch_rows(sum(widths.get(name, 1) for name in columns))
        readers = (parquet.iter_batches(size, groups, band, use_threads=False) for band in bands)
        for batches in _side_by_side(readers) if bands[1:] else ([batch] for batch in next(readers)):
            arrays = {name: array for batch in batches for name, array in zip(batch.schema.names, batch.columns)}
            yield pa.table({name: arrays[name] if name in arrays else pa.nulls(len(batches[0])) for name in columns})


def _extent(chunk: Any) -> tuple[int, int]:
    """The byte offsets between which one column of one row group lies."""
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size


def _extents(metadata: Any, groups: list[int], names: set[str]) -> list[tuple[int, int]]:
    paths = [metadata.schema.column(k).path for k in range(metadata.num_columns)]
    leaves = [k for k, path in enumerate(paths) if path in names or path.rsplit(".", 2)[0] in names]
    return [_extent(group.column(leaf)) for group in map(metadata.row_group, groups) for leaf in leaves]


def _side_by_side(readers: Iterator[Iterator[pa.RecordBatch]]) -> Iterator[Sequence[pa.RecordBatch]]:
    """Like zip, but one reader is open at a time, and the batches wait in a temporary file."""
    with tempfile.TemporaryFile() as spool:
        bands = [deque(_spooled(batch, spool) for batch in reader if len(batch)) for reader in readers]
        rests: list[Any] = [() for _ in bands]
        while len(rests[0]) or bands[0]:
            rests = [rest if len(rest) else _unspooled(band.popleft(), spool) for rest, band in zip(rests, bands)]
            # A band with a dictionary column ends its batches early, wherever the dictionary changes.
            rows = min(map(len, rests))
            yield [rest[:rows] for rest in rests]
            rests = [rest[rows:] for rest in rests]


def _spooled(batch: pa.RecordBatch, spool: IO[bytes]) -> int:
    offset = spool.tell()
    with pa.ipc.new_stream(spool, batch.schema) as writer:
        writer.write_batch(batch)
    return offset


def _unspooled(offset: int, spool: IO[bytes]) -> pa.RecordBatch:
    spool.seek(offset)
    return pa.ipc.open_stream(spool).read_next_batch()

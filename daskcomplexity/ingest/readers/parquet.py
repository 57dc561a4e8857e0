"""Parquet: a file, a folder or a glob. The client reads the first file's footer, and the workers read the rest."""

import errno
import io
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError, RunError
from ...settings import Reading
from . import arrow_types
from .access import File, RemoteFile, is_system_fault, open_binary
from .arrow_types import RANGE_INDEX
from .source import Source, batch_rows, require_few_rows
from .spread import PART_BYTES, Span, require_same_columns, spread

_SMALL_FILE_BYTES = 2**18
_BATCHES_PER_PART = 4
_SEARCHED_BYTES = 2**24
# Each open column holds a page and a dictionary, packed and unpacked, however small the batch. So a wide table with
# large row groups is decoded a band of columns at a time.
_COLUMN_BYTES, _DECODING_BYTES = 4 * 2**20, 128 * 2**20


def read(files: list[File], reading: Reading, declared: list[str] | None = None) -> Source:
    """`declared` lists the columns of a Delta table, whose older files may lack some."""
    with _opened(files[0]) as (parquet, _):
        schema, metadata, widths = parquet.schema_arrow, parquet.metadata, _widths(parquet)
    stored = schema.names if declared is None else declared
    source = Source(stored, [], index=arrow_types.pandas_index(schema), widths=widths)
    # Only a lone file keeps a pandas range as its index, as in pandas.
    index = arrow_types.range_index(schema)
    if index is not None and len(index) == metadata.num_rows and declared is None and not files[1:]:
        source.names, source.index = [*stored, RANGE_INDEX], {RANGE_INDEX: index.name}
    else:
        index = None
    require_few_rows(metadata.num_rows)
    rows_per_byte = metadata.num_rows / files[0].size
    source.rows = None if files[1:] else metadata.num_rows
    source.estimated_rows = round(rows_per_byte * sum(file.size for file in files))
    # A part has a few batches, and is no smaller than a row group. It is far larger than the footer it fetches.
    rows = _BATCHES_PER_PART * batch_rows(len(stored) + sum(widths.values()))
    part_bytes = max(
        min(int(rows / rows_per_byte), PART_BYTES) if rows_per_byte else PART_BYTES,
        files[0].size // max(metadata.num_row_groups, 1) + 1,
        16 * max(metadata.serialized_size, 2**16) if files[0].remote else 0,
    )
    reader = partial(_batches, files[0], stored if declared is None else None, index)
    return spread(source, files, reader, lambda file: file != files[0] or metadata.num_row_groups > 1, part_bytes)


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
            try:
                parquet = pq.ParquetFile(stream, page_checksum_verification=True, **options)
            except pa.ArrowNotImplementedError as error:
                raise arrow_types.unopenable(file, "read_parquet_schema", error) from None
            yield parquet, stream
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
    if not lists:
        return widths
    column_of_leaf = _leaf_columns(parquet.schema_arrow)
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        for leaf in lists:
            name, values = column_of_leaf[leaf], group.column(leaf).num_values
            widths[name] = max(widths.get(name, 1), -(-values // max(group.num_rows, 1)))
    # The footer counts only the stored numbers of a sparse vector, so the first rows have to show its length.
    if spark_vectors := [field.name for field in parquet.schema_arrow if arrow_types.is_spark_vector(field.type)]:
        for batch in islice(parquet.iter_batches(256, columns=spark_vectors, use_threads=False), 1):
            widths |= arrow_types.vector_widths(pa.table(batch))
    return widths


def _string_room(parquet: pq.ParquetFile, groups: list[int], columns: list[str]) -> int:
    """How many values of eight bytes a row's strings take, in the row group where they are longest."""
    wanted, names = set(columns), _leaf_columns(parquet.schema_arrow)
    leaves = [
        k for k, name in enumerate(names) if name in wanted and parquet.schema.column(k).physical_type == "BYTE_ARRAY"
    ]
    return max(
        sum(group.column(leaf).total_uncompressed_size for leaf in leaves) // (8 * group.num_rows)
        for group in map(parquet.metadata.row_group, groups)
    )


def _leaf_columns(schema: pa.Schema) -> list[str]:
    """The table's column that each of Parquet's columns belongs to. Parquet has one for each field of a record."""

    def leaves(kind: pa.DataType) -> int:
        kind = getattr(kind, "storage_type", kind)
        return sum(leaves(kind.field(k).type) for k in range(kind.num_fields)) or 1

    return [field.name for field in schema for _ in range(leaves(field.type))]


def _batches(
    first: File, names: list[str] | None, index: pd.RangeIndex | None, span: Span, columns: Sequence[str]
) -> Iterator[pa.Table]:
    """The row groups that start in the span. Without `names`, a column that the file lacks is missing."""
    with _opened(span.file) as (parquet, stream):
        metadata, schema = parquet.metadata, parquet.schema_arrow
        present = set(schema.names)
        if names is None:  # A Delta table's log declares its types. Only some of its files have a writer's metadata.
            schema = schema.remove_metadata()
        require_same_columns(first, present if names is None else names, span.file, present)
        filled = [k for k in range(metadata.num_row_groups) if metadata.row_group(k).num_rows]
        groups = [k for k in filled if span.start <= _extent(metadata.row_group(k).column(0))[0] < span.stop]
        if not groups:
            return
        if groups[-1] == filled[-1]:
            _refuse_joined_files(span.file, stream, metadata, filled[-1])
        stored = [name for name in columns if name in present] or schema.names[:1]
        if isinstance(stream, RemoteFile):
            stream.prefetch(_extents(parquet, groups, set(stored)))
        most_rows = max(metadata.row_group(group).num_rows for group in groups)
        width = max(1, _DECODING_BYTES // min(_COLUMN_BYTES, 32 * most_rows))
        bands = [stored[start : start + width] for start in range(0, len(stored), width)]
        widths = _widths(parquet)
        size = batch_rows(sum(widths.get(name, 1) for name in columns) + _string_room(parquet, groups, stored))
        readers = (parquet.iter_batches(size, groups, band, use_threads=False) for band in bands)
        side_by_side = _side_by_side(readers) if bands[1:] else ([batch] for batch in next(readers))
        tables: Iterator[pa.Table] = (arrow_types.decoded(_joined(batches), schema) for batches in side_by_side)
        if index is not None:
            rows_above = sum(metadata.row_group(k).num_rows for k in range(groups[0]))
            tables = arrow_types.with_range_index(tables, index[rows_above:])
        for table in tables:
            arrays = dict(zip(table.column_names, table.columns))
            yield pa.table({name: arrays[name] if name in arrays else pa.nulls(len(table)) for name in columns})


def _refuse_joined_files(file: File, stream: Any, metadata: Any, last_group: int) -> None:
    """After `cat`, the last file's footer points into the first file, and the other rows would vanish."""
    last = metadata.row_group(last_group)
    rows_end = max(_extent(last.column(leaf))[1] for leaf in range(last.num_columns))
    # Only indexes and Bloom filters belong between the rows and the footer. A whole file there has a second footer.
    gap = file.size - 8 - metadata.serialized_size - rows_end
    if gap > rows_end:
        stream.seek(rows_end)
        if b"PAR1PAR1" in stream.read(min(gap, _SEARCHED_BYTES)):
            raise InputError(
                f"{file.url} is several Parquet files joined into one, and only the last one's footer can be found. "
                "Give the files apart, as a folder or a glob."
            )


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.Table:
    return pa.table({name: array for batch in batches for name, array in zip(batch.schema.names, batch.columns)})


def _extent(chunk: Any) -> tuple[int, int]:
    """The byte offsets between which one column of one row group lies."""
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size


def _extents(parquet: pq.ParquetFile, groups: list[int], names: set[str]) -> list[tuple[int, int]]:
    leaves = [k for k, name in enumerate(_leaf_columns(parquet.schema_arrow)) if name in names]
    return [_extent(group.column(leaf)) for group in map(parquet.metadata.row_group, groups) for leaf in leaves]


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

"""Parquet: a file, a folder or a glob, with hive partitions as columns."""

import errno
import re
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError, RunError, quoted
from ...settings import Reading
from .memory import pandas_index
from .source import Source, batch_rows, open_binary

_BATCHES_PER_PART = 4
# Each open column holds a page and a dictionary, packed and unpacked, however small the batch. So a wide table with
# large row groups is decoded a band of columns at a time.
_COLUMN_BYTES, _DECODING_BYTES = 4 * 2**20, 128 * 2**20


def read(files: list[str], reading: Reading) -> Source:
    keys = [dict(re.findall(r"/([^/=]+)=([^/]*)(?=/)", url)) if len(files) > 1 else {} for url in files]
    whole = {key for key in keys[0] if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})", own.get(key, "")) for own in keys)}
    source = Source([], [], rows=0, files=files)
    for url, own in zip(files, keys):
        with open_binary(url) as file:
            try:
                parquet = pq.ParquetFile(file)
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(
                    f"{url} is not a whole Parquet file ({error}). Copy it again, or move it away."
                ) from None
        stored = parquet.schema_arrow.names
        constants = {key: _partition_value(value, key in whole) for key, value in own.items() if key not in stored}
        names = [*stored, *constants]
        if not source.names:
            source.names, source.index = names, pandas_index(parquet.schema_arrow)
            source.widths = _widths(parquet)
        if odd := sorted(set(names) ^ set(source.names)):
            raise InputError(f"Only one of {files[0]} and {url} has {quoted(odd)}. Give all files the same columns.")
        waiting, rows = [], 0
        for group in range(parquet.num_row_groups):
            waiting.append(group)
            rows += parquet.metadata.row_group(group).num_rows
            if (
                rows >= _BATCHES_PER_PART * batch_rows(len(names) + sum(source.widths.values()))
                or group == parquet.num_row_groups - 1
            ):
                source.parts.append(partial(_batches, url, waiting, constants))
                source.rows, waiting, rows = (source.rows or 0) + rows, [], 0
    return source


def _widths(parquet: pq.ParquetFile) -> dict[str, int]:
    """The mean length of each column of lists, in the row group where it is greatest."""
    widths: dict[str, int] = {}
    lists = [k for k in range(len(parquet.schema)) if parquet.schema.column(k).max_repetition_level]
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups if lists else 0)):
        for chunk in map(group.column, lists):
            name = chunk.path_in_schema.rsplit(".", 2)[0]
            widths[name] = max(widths.get(name, 1), -(-chunk.num_values // max(group.num_rows, 1)))
    return widths


def _partition_value(text: str, whole: bool) -> pa.Scalar:
    if whole:
        return pa.scalar(int(text))
    return pa.scalar(None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text), pa.string())


def _batches(
    url: str, groups: list[int], constants: dict[str, pa.Scalar], columns: Sequence[str]
) -> Iterator[pa.Table]:
    stored = [name for name in columns if name not in constants]
    with open_binary(url) as file:
        # A small buffer and no read-ahead keep a large row group from being held whole.
        parquet = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)
        most_rows = max(parquet.metadata.row_group(group).num_rows for group in groups)
        width = max(1, _DECODING_BYTES // min(_COLUMN_BYTES, 32 * max(most_rows, 1)))
        bands = [stored[first : first + width] for first in range(0, max(len(stored), 1), width)]
        widths = _widths(parquet)
        size = batch_rows(sum(widths.get(name, 1) for name in columns))
        readers = (parquet.iter_batches(size, groups, band, use_threads=False) for band in bands)
        try:
            for batches in _side_by_side(readers, url) if bands[1:] else ([batch] for batch in next(readers)):
                arrays = {name: array for batch in batches for name, array in zip(batch.schema.names, batch.columns)}
                yield pa.table(arrays | {name: pa.repeat(value, len(batches[0])) for name, value in constants.items()})
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"{url} is damaged ({error}). Copy or write it again.") from None


def _side_by_side(readers: Iterator[Iterator[pa.RecordBatch]], url: str) -> Iterator[Sequence[pa.RecordBatch]]:
    """Like zip, but one reader is open at a time, and the batches wait in a temporary file."""
    try:
        with tempfile.TemporaryFile() as spool:
            bands = [deque(_spooled(batch, spool) for batch in reader if len(batch)) for reader in readers]
            rests: list[Any] = [() for _ in bands]
            while len(rests[0]) or bands[0]:
                rests = [rest if len(rest) else _unspooled(band.popleft(), spool) for rest, band in zip(rests, bands)]
                # A band with a dictionary column ends its batches early, wherever the dictionary changes.
                rows = min(map(len, rests))
                yield [rest[:rows] for rest in rests]
                rests = [rest[rows:] for rest in rests]
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise RunError(
            f"There is no room in {tempfile.gettempdir()} for one row group of {url}. Point TMPDIR at a larger disk, "
            "or write the file with smaller row groups."
        ) from None


def _spooled(batch: pa.RecordBatch, spool: IO[bytes]) -> int:
    offset = spool.tell()
    with pa.ipc.new_stream(spool, batch.schema) as writer:
        writer.write_batch(batch)
    return offset


def _unspooled(offset: int, spool: IO[bytes]) -> pa.RecordBatch:
    spool.seek(offset)
    return pa.ipc.open_stream(spool).read_next_batch()

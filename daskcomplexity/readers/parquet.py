"""Parquet: a file, a folder or a glob, with hive partitions as columns."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError, quoted
from ..settings import Reading
from .memory import pandas_index
from .source import Source, batch_rows, open_binary

_BATCHES_PER_PART = 4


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
        if odd := sorted(set(names) ^ set(source.names)):
            raise InputError(f"Only one of {files[0]} and {url} has {quoted(odd)}. Give all files the same columns.")
        waiting, rows = [], 0
        for group in range(parquet.num_row_groups):
            waiting.append(group)
            rows += parquet.metadata.row_group(group).num_rows
            if rows >= _BATCHES_PER_PART * batch_rows(len(names)) or group == parquet.num_row_groups - 1:
                source.parts.append(partial(_batches, url, waiting, constants))
                source.rows, waiting, rows = (source.rows or 0) + rows, [], 0
    return source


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
        try:
            for batch in parquet.iter_batches(batch_rows(len(columns)), groups, stored, use_threads=False):
                repeated = {name: pa.repeat(value, len(batch)) for name, value in constants.items()}
                yield pa.table({**dict(zip(batch.schema.names, batch.columns)), **repeated})
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"{url} is damaged ({error}). Copy or write it again.") from None

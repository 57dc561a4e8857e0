"""Readers turn an input into a `Source`: column names, and parts that yield Arrow batches on a worker."""

import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from ...errors import InputError, quoted
from ...settings import Reading
from ...storage.files import locate
from . import arff, arrays, delta, ipc, jsonl, libsvm, memory, parquet, text, workbook, zarrs
from .access import File
from .guessing import find_format
from .listing import find
from .source import Source

_READERS: dict[str, Callable[[list[File], Reading], Source]] = {
    "text": text.read,
    "csv": text.read,
    "tsv": text.read,
    "jsonl": jsonl.read,
    "parquet": parquet.read,
    "delta": delta.read,
    "arrow": ipc.read,
    "feather": ipc.read,
    "zarr": zarrs.read,
    "npy": arrays.read_npy,
    "arff": arff.read,
    "keel": arff.read,
    "libsvm": libsvm.read,
    "xlsx": workbook.read,
}
_TAKE_SEVERAL = (text.read, jsonl.read, parquet.read, ipc.read)


def open_source(data: Any, reading: Reading) -> Source:
    if isinstance(data, str | os.PathLike):
        # Globs, partitions and listings are all split at forward slashes, which Windows takes too.
        source = _from_files(locate(data).replace(os.sep, "/"), reading)
    else:
        source = memory.read(data)
    if repeated := [name for name, count in Counter(source.names).items() if count > 1]:
        raise InputError(f"Several columns are named {quoted(repeated)}. Give each column a different name.")
    return source


def _from_files(url: str, reading: Reading) -> Source:
    files, format = find(url, reading.format)
    read = _READERS[format or reading.format or find_format(files[0], reading)]
    if files[1:] and read not in _TAKE_SEVERAL:
        raise InputError(
            f"{url} matches {len(files):,} files. Only text, JSON Lines, Parquet and Arrow can come as several."
        )
    return read(files, reading)

"""Readers turn an input into a `Source`: column names, and parts that yield Arrow batches on a worker."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

from ...errors import InputError, quoted
from ...settings import Reading
from ...storage.files import locate
from . import arff, arrays, delta, ipc, jsonl, libsvm, matrices, memory, parquet, text, workbook, zarrs
from .access import File
from .blocks import SparseTable
from .guessing import find_format
from .listing import find
from .source import Source

_READERS: dict[str, Callable[[list[File], Reading], Source | SparseTable]] = {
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
    """With every column on its own, even those of a sparse matrix."""
    table = _open(data, reading)
    return table if isinstance(table, Source) else table.dense([])


def open_table(data: Any, reading: Reading, stored: Collection[str] | None) -> Source | SparseTable:
    """`stored` is as for `matrices.read`."""
    if (table := matrices.read(data, stored)) is None:
        return _open(data, reading)
    _require_distinct(table.order or [])
    return table


def _open(data: Any, reading: Reading) -> Source | SparseTable:
    if isinstance(data, str | os.PathLike):
        # Globs, partitions and listings are all split at forward slashes, which Windows takes too.
        table = _from_files(locate(data).replace(os.sep, "/"), reading)
    else:
        table = memory.read(data)
    _require_distinct(table.names or [])
    return table


def _require_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Several columns are named {quoted(repeated)}. Give each column a different name.")


def _from_files(url: str, reading: Reading) -> Source | SparseTable:
    files, format = find(url, reading.format)
    read = _READERS[format or reading.format or find_format(files[0], reading)]
    if files[1:] and read not in _TAKE_SEVERAL:
        raise InputError(
            f"{url} matches {len(files):,} files. Only text, JSON Lines, Parquet and Arrow can come as several."
        )
    return read(files, reading)

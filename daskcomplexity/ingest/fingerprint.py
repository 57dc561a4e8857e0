"""Know one input from another: by its values, its columns' types and its names, whatever its chunking."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.executor import Executor
from ..storage.faults import patiently
from ..storage.files import filesystem
from ..storage.keys import digest
from . import sparse_vectors, values, vectors
from .conversion import Wanted
from .pieces import inputs
from .readers.source import Part, Source
from .selection import Selection
from .spooling import for_each_part

_ODD = 0x9E3779B97F4A7C15
_HASHED_BYTES = 256 * 2**20
_STAMPS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "last_modified", "created")


class Fingerprint(NamedTuple):
    content: str
    chunking: str
    """A digest of how the input is cut into parts."""


class _Hashed(NamedTuple):
    total: int
    rows: int
    types: set[tuple[str, str]]
    """Pairs of a column and a type that it has."""


def fingerprint(executor: Executor, selection: Selection) -> Fingerprint:
    return fingerprint_of(executor, inputs(selection))


def fingerprint_of(executor: Executor, sources: Sequence[tuple[Source, Wanted]]) -> Fingerprint:
    in_memory = [(source, wanted) for source, wanted in sources if not source.files]
    hashed = iter(for_each_part(executor, "ingest.fingerprint", in_memory, _hash_part) if in_memory else ())
    contents, chunking = [], []
    for source, wanted in sources:
        if source.files:
            contents.append([_of_files(source.files), wanted.columns, source.untyped])
            continue
        total, rows, types = 0, 0, set()
        for part in next(hashed):
            total, rows = (total + part.total * pow(_ODD, rows, 2**64)) % 2**64, rows + part.rows
            types |= part.types
            chunking.append(part.rows)
        contents.append([f"{wanted.columns} {rows} {total}", sorted(types), source.index, source.named])
        contents[-1] += [source.block] if source.block else []
    return Fingerprint(digest(contents), digest(chunking)[:8])


def _of_files(urls: Sequence[str]) -> str:
    """Small local inputs are known by their bytes. Others go by size and ETag or time, which costs no reading."""
    details = [patiently(lambda fs=fs, path=path: fs.info(path)) for fs, path in map(filesystem, urls)]  # type: ignore[misc]
    by_content = "://" not in urls[0] and sum(detail["size"] for detail in details) <= _HASHED_BYTES
    total = hashlib.sha256()
    for url, detail in zip(urls, details):
        stamp = next((detail[key] for key in _STAMPS if key in detail), None)
        # A server that dates nothing leaves only the bytes to go by.
        if by_content or stamp is None:
            fs, path = filesystem(url)
            with fs.open(path, "rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        else:
            total.update(f"{detail['size']} {stamp}\n".encode())
        # Folder names such as year=2024 are data.
        total.update(" ".join(part for part in url.split("/")[:-1] if "=" in part).encode())
    return total.hexdigest()[:24]


def _hash_part(name: str, wanted: Wanted, part: Part) -> _Hashed:
    total, rows, types = 0, 0, set()
    for batch in part(wanted.columns):
        for feature in wanted.features:
            values.kind_of(batch[feature], feature)
        columns = dict(zip(batch.column_names, batch.columns))
        types |= {(key, _type_name(column.type)) for key, column in columns.items() if column.null_count < len(column)}
        frame = pa.table({key: _hashable(column) for key, column in columns.items()}).to_pandas(ignore_metadata=True)
        hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
        weighted = int((hashes * np.cumprod(np.full(len(hashes), _ODD, np.uint64))).sum())
        total, rows = total + weighted * pow(_ODD, rows, 2**64), rows + len(hashes)
    return _Hashed(total % 2**64, rows, types)


def _hashable(column: pa.ChunkedArray) -> Any:
    """pandas cannot hash lists or records, so a vector becomes one number, and anything else text."""
    if not vectors.holds_vectors(column.type):
        nested = pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType)
        return values.printable(column.combine_chunks()) if nested else column
    if sparse_vectors.holds_sparse(column.type):
        return _hashes_of_sparse(column.combine_chunks())
    lists = vectors.as_lists(column.combine_chunks())
    owner, offsets = pc.list_parent_indices(lists).to_numpy(), lists.offsets.to_numpy()
    bits = lists.flatten().to_numpy(zero_copy_only=False).view(np.uint32).astype(np.uint64)
    place = (np.arange(len(bits)) - offsets[owner]).astype(np.uint64)
    sums = np.append(np.uint64(0), np.cumsum(pd.util.hash_array(bits | place << np.uint64(32))))
    return np.diff(sums[offsets])


def _hashes_of_sparse(cells: pa.Array) -> np.ndarray:
    sizes = sparse_vectors.sizes_of(cells)
    matrix = sparse_vectors.to_matrix(cells, sizes.max(initial=0))
    entries = pd.util.hash_array(pd.util.hash_array(matrix.data.astype(np.float64)) + matrix.indices.astype(np.uint64))
    return np.diff(np.append(np.uint64(0), np.cumsum(entries))[matrix.indptr]) + sizes.astype(np.uint64)


def _type_name(kind: pa.DataType) -> str:
    """One name for the types that are read alike."""
    if pa.types.is_dictionary(kind):
        return f"category of {_type_name(kind.value_type)}"
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return "text"
    if vectors.holds_vectors(kind):
        return "vector"
    return "integer" if pa.types.is_integer(kind) else "float" if pa.types.is_floating(kind) else str(kind)

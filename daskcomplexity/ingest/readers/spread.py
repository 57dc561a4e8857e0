"""Files as parts of a size that suits a task: large files are cut, and small ones are joined."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import InputError, quoted
from .access import File
from .source import BATCH_BYTES, Source, batch_rows

PART_BYTES = 64 * 2**20
_MOST_FILES = 128
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})")


class Span(NamedTuple):
    """The rows of a file that start between two byte offsets. Each format says where a row starts."""

    file: File
    start: int
    stop: int

    @property
    def later(self) -> range:
        """Where the file's later spans start."""
        return range(self.stop, self.file.size, max(self.stop - self.start, 1))


SpanReader = Callable[[Span, Sequence[str]], Iterator[pa.Table]]


def spread(
    source: Source, files: list[File], read: SpanReader, can_cut: Callable[[File], bool], part_bytes: int | None = None
) -> Source:
    """Give `source`, which describes the first file, its parts and the partitions' columns."""
    most = part_bytes or PART_BYTES
    keys = [key for key in dict(files[0].keys) if key not in source.names]
    for file in files:
        require_same_columns(files[0], [*source.names, *keys], file, {*source.names, *dict(file.keys)})
    types = {key: pa.string() if source.untyped else _key_type(dict(file.keys)[key] for file in files) for key in keys}
    groups: list[list[Span]] = []
    room = 0
    for file in files:
        count = -(-file.size // most) if file.size > most and file.download is None and can_cut(file) else 1
        step = max(-(-file.size // count), 1)
        for start in range(0, max(file.size, 1), step):
            span = Span(file, start, min(start + step, file.size))
            if not groups or span.stop - span.start > room or len(groups[-1]) == _MOST_FILES:
                groups.append([])
                room = most
            groups[-1].append(span)
            room -= span.stop - span.start
    source.parts = [FilePart(read, spans, source.names[0], types) for spans in groups]
    source.names, source.files = [*source.names, *keys], [file.url for file in files]
    return source


def require_same_columns(first: File, names: Iterable[str], other: File, others: Iterable[str]) -> None:
    if odd := sorted(set(names) ^ set(others)):
        raise InputError(f"Only one of {first.url} and {other.url} has {quoted(odd)}. Give all files the same columns.")


def _key_type(values: Iterable[Any]) -> pa.DataType:
    known = {value for value in values if value is not None}
    if all(isinstance(value, str) for value in known):
        return pa.int64() if all(map(_WHOLE_NUMBER.fullmatch, known)) else pa.string()
    return pa.array(list(known)).type


@dataclass(frozen=True)
class FilePart:
    """A part of a source that is read from files. `keys` has the types of the partitions' columns."""

    read: SpanReader
    spans: list[Span]
    any_column: str
    keys: dict[str, pa.DataType]

    def __call__(self, columns: Sequence[str], rows_by_file: Counter[str] | None = None) -> Iterator[pa.Table]:
        """The rows of each file are added to `rows_by_file` as they are read."""
        return _evened(
            self._with_keys(columns, Counter() if rows_by_file is None else rows_by_file), batch_rows(len(columns))
        )

    def _with_keys(self, columns: Sequence[str], rows_by_file: Counter[str]) -> Iterator[pa.Table]:
        # One stored column is needed to know how many rows there are.
        stored = [name for name in columns if name not in self.keys] or [self.any_column]
        for span in self.spans:
            constants = {
                key: pa.scalar(value).cast(self.keys[key]) for key, value in span.file.keys if key in self.keys
            }
            for batch in self.read(span, stored):
                for key, value in constants.items():
                    batch = batch.append_column(key, pa.repeat(value, len(batch)))
                rows_by_file[span.file.url] += len(batch)
                yield batch.select(list(columns))


def _evened(batches: Iterator[pa.Table], most_rows: int) -> Iterator[pa.Table]:
    """Each batch becomes a working file, so join small batches whose types agree, and cut long ones."""
    waiting: list[pa.Table] = []
    rows = size = 0
    for batch in filter(len, batches):
        if waiting and (rows + len(batch) > most_rows or not batch.schema.equals(waiting[0].schema, True)):
            yield pa.concat_tables(waiting)
            waiting, rows, size = [], 0, 0
        while len(batch) > 2 * most_rows:
            yield batch.slice(0, most_rows)
            batch = batch.slice(most_rows)
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if size > BATCH_BYTES // 4:
            yield pa.concat_tables(waiting)
            waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.concat_tables(waiting)

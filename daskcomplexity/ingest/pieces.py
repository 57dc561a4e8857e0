"""The source's rows as Arrow pieces in the working area, before it is known what each column is."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..engine.executor import Executor
from ..settings import Reading
from ..storage.store import Store
from . import values
from .conversion import AS_GIVEN, Wanted, write_part
from .profiles import Profile
from .readers.source import Source
from .selection import Selection

Spans = Sequence[tuple[str, int, int]]
"""A range of rows, as (piece, first row in it, rows) for each piece that it touches."""


class Pieces(NamedTuple):
    names: list[str]
    starts: np.ndarray
    profiles: dict[str, Profile]
    rows_by_file: Counter[str]

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def covering(self, span: slice) -> Spans:
        first, last = np.searchsorted(self.starts, [span.start, span.stop - 1], side="right") - 1
        edges = np.clip(self.starts[first : last + 2], span.start, span.stop).tolist()
        return [
            (self.names[k], a - int(self.starts[k]), b - a) for k, a, b in zip(range(first, last + 1), edges, edges[1:])
        ]


def inputs(selection: Selection) -> list[tuple[Source, Wanted]]:
    source, labels, reading = selection.source, selection.labels, selection.reading
    if source.marks_missing and reading.na_values is None:
        reading = replace(reading, na_values=())
    carried = [column["column"] for column in selection.carried]
    wanted = Wanted(
        selection.features,
        selection.nominal | selection.text,
        carried,
        None if labels else selection.label,
        source.untyped,
        reading,
        selection.group,
        selection.old_rounding,
        selection.time,
        () if labels else selection.label_columns,
    )
    if labels is None:
        return [(source, wanted)]
    of_labels = Wanted([], set(), [], selection.label, labels.untyped, reading, label_columns=selection.label_columns)
    return [(source, wanted), (labels, of_labels)]


def write_pieces(executor: Executor, store: Store, step: str, source: Source, wanted: Wanted) -> Pieces:
    names, sizes = [], [0]
    profiles: dict[str, Profile] = {}
    rows_by_file: Counter[str] = Counter()
    for number, written in enumerate(executor.step(store, step, write_part, [(wanted, part) for part in source.parts])):
        for key, profile in written.profiles.items():
            profiles.setdefault(key, Profile()).add(profile)
        names += [f"{step}/{number}-{piece}" for piece in range(len(written.piece_rows))]
        sizes += written.piece_rows
        rows_by_file.update(written.rows_by_file)
    return Pieces(names, np.cumsum(sizes), profiles, rows_by_file)


def read_piece(store: Store, name: str) -> pa.RecordBatch:
    return pa.ipc.open_stream(store.work.read(name)).read_next_batch()


def read_spans(store: Store, spans: Spans) -> Iterator[pa.RecordBatch]:
    return (read_piece(store, name).slice(start, rows) for name, start, rows in spans)


def read_as_given(store: Store, name: str, piece: pa.RecordBatch, keys: Sequence[str]) -> dict[str, pa.Array]:
    """Those of the columns that were also kept as they were given."""
    kept = set(keys).intersection(json.loads(piece.schema.metadata[AS_GIVEN.encode()]))
    if not kept:
        return {}
    given = read_piece(store, name + AS_GIVEN)
    return {key: given[key] for key in kept}


def read_with_text(store: Store, name: str, keys: Sequence[str], reading: Reading) -> pa.RecordBatch:
    """A piece in which these columns are text, even where all their values in this piece are numbers."""
    piece = read_piece(store, name)
    if not (given := read_as_given(store, name, piece, keys)):
        return piece
    texts = {key: values.as_text(column, reading, untyped=True) for key, column in given.items()}
    return pa.record_batch(dict(zip(piece.schema.names, piece.columns)) | texts, metadata=piece.schema.metadata)

"""The source's rows as Arrow pieces in the working area, before it is known what each column is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.executor import Executor, Task
from ..settings import Reading
from ..storage.lifecycle import digest
from ..storage.store import Store
from . import values
from .kinds import Evidence, add_evidence, not_classes
from .readers.source import Part, Source, fingerprint_files
from .selection import Selection

LABEL = "label"
_ODD = 0x9E3779B97F4A7C15


class Wanted(NamedTuple):
    """The columns to take from one source. In a piece they are named f0, f1, …, c0, c1, … and label."""

    features: list[str]
    nominal: set[str]
    carried: list[str]
    label: str | None
    untyped: bool
    reading: Reading

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *self.carried, *([] if self.label is None else [self.label])]))


class Pieces(NamedTuple):
    names: list[str]
    starts: np.ndarray
    evidence: dict[str, Evidence]

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def covering(self, span: slice) -> list[tuple[str, int, int]]:
        """(piece, first row in it, rows) for a run of rows."""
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
    own = Wanted(
        selection.features, selection.nominal, carried, None if labels else selection.label, source.untyped, reading
    )
    return [
        (source, own),
        *([(labels, Wanted([], set(), [], selection.label, labels.untyped, reading))] if labels else []),
    ]


def fingerprint(executor: Executor, selection: Selection) -> tuple[str, str]:
    """A digest of the input, whatever its chunking, and a digest of that chunking."""
    contents, chunking = [], []
    for source, wanted in inputs(selection):
        if source.files:
            contents.append(fingerprint_files(source.files))
            continue
        total, rows = 0, 0
        for part_hash, part_rows in executor.run("fingerprint", [(_hash_part, wanted, part) for part in source.parts]):
            total, rows = (total + part_hash * pow(_ODD, rows, 2**64)) % 2**64, rows + part_rows
            chunking.append(part_rows)
        contents.append(f"{wanted.columns} {rows} {total}")
    return digest(contents), digest(chunking)[:8]


def _hash_part(wanted: Wanted, part: Part) -> tuple[int, int]:
    total, rows = 0, 0
    for batch in part(wanted.columns):
        for name in wanted.features:
            values.kind_of(batch[name], name)
        hashes = pd.util.hash_pandas_object(batch.to_pandas(ignore_metadata=True), index=False).to_numpy()
        weighted = int((hashes * np.cumprod(np.full(len(hashes), _ODD, np.uint64))).sum())
        total, rows = total + weighted * pow(_ODD, rows, 2**64), rows + len(hashes)
    return total % 2**64, rows


def write_pieces(executor: Executor, store: Store, step: str, source: Source, wanted: Wanted) -> Pieces:
    names, sizes = [], [0]
    evidence: dict[str, Evidence] = {}
    first_row = 0
    for number, outcome in enumerate(
        executor.step(store, step, _write_part, [(wanted, part) for part in source.parts])
    ):
        for column, seen in outcome["evidence"].items():
            add_evidence(evidence.setdefault(column, {}), seen, first_row)
        names += [f"{step}/{number}-{piece}" for piece in range(len(outcome["rows"]))]
        sizes += outcome["rows"]
        first_row += sum(outcome["rows"])
    return Pieces(names, np.cumsum(sizes), evidence)


def read_piece(store: Store, name: str) -> pa.RecordBatch:
    return pa.ipc.open_stream(store.work.read(name)).read_next_batch()


def read_spans(store: Store, spans: Sequence[tuple[str, int, int]]) -> Iterator[pa.RecordBatch]:
    return (read_piece(store, name).slice(start, rows) for name, start, rows in spans)


def _write_part(task: Task, wanted: Wanted, part: Part) -> dict[str, Any]:
    sizes: list[int] = []
    evidence: dict[str, Evidence] = {}
    for batch in part(wanted.columns):
        if not len(batch):
            continue
        arrays, piece = dict(zip(batch.column_names, batch.columns)), {}
        jobs = [(f"f{k}", _feature, name) for k, name in enumerate(wanted.features)]
        jobs += [(f"c{k}", _carried, name) for k, name in enumerate(wanted.carried)]
        for key, convert, name in jobs + ([] if wanted.label is None else [(LABEL, _label, wanted.label)]):
            column = arrays[name].chunk(0) if arrays[name].num_chunks == 1 else arrays[name].combine_chunks()
            piece[key], seen = convert(column, name, wanted)
            add_evidence(evidence.setdefault(key, {}), seen, sum(sizes))
        record, sink = pa.record_batch(piece), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, record.schema) as writer:
            writer.write_batch(record)
        task.store.work.write(f"{task.name}-{len(sizes)}", [sink.getvalue().to_pybytes()])
        sizes.append(len(batch))
    pa.default_memory_pool().release_unused()
    return {"rows": sizes, "evidence": evidence}


def _feature(column: pa.Array, name: str, wanted: Wanted) -> tuple[pa.Array, Evidence]:
    kind = values.kind_of(column, name)
    if kind == "empty":
        return pa.nulls(len(column)), {}
    if name in wanted.nominal or kind == "category":
        return values.as_text(column, wanted.reading, wanted.untyped), {"category": [len(column), 0, ""]}
    if kind == "text":
        text = values.as_text(column, wanted.reading, wanted.untyped)
        return text, values.evidence(text, wanted.reading)
    numbers = values.without_markers(values.typed_numbers(column), wanted.reading)
    if np.isnan(numbers[0]) and np.isnan(numbers).all():
        return pa.nulls(len(column)), {}
    seen = {f"typed {kind}": [len(column), 0, ""]}
    if (infinite := np.isinf(numbers)).any():
        seen["infinite"] = values.sighting(infinite, numbers)
    return pa.array(numbers), seen


def _label(column: pa.Array, name: str, wanted: Wanted) -> tuple[pa.Array, Evidence]:
    kind = values.kind_of(column.dictionary if pa.types.is_dictionary(column.type) else column, name)
    if pa.types.is_floating(column.type):
        numbers = values.without_markers(values.typed_numbers(column), wanted.reading)
        if (fractions := (numbers != np.rint(numbers)) & ~np.isnan(numbers)).any():
            raise not_classes(name, f"holds {numbers[fractions][0]}, which is not a whole number")
    if pa.types.is_dictionary(column.type) and pa.types.is_floating(column.type.value_type):
        kind = "number" if (values.typed_numbers(column.dictionary) % 1 == 0).all() else "text"
    seen = {} if kind == "empty" else {kind: [len(column), 0, ""]}
    return values.as_text(column, wanted.reading, wanted.untyped), seen


def _carried(column: pa.Array, name: str, wanted: Wanted) -> tuple[pa.Array, Evidence]:
    """An id keeps its type where every value survives the round trip, and is text otherwise: 007 stays 007."""
    column, kind = values.plain(column), "text"
    if wanted.untyped:
        column = pc.utf8_trim_whitespace(column)
    if pa.types.is_timestamp(column.type):
        kind = f"timestamp {column.type.unit} {column.type.tz or ''}".strip()
    elif pa.types.is_floating(column.type):
        kind = "float"
    elif (wanted.untyped or pa.types.is_integer(column.type)) and not column.null_count:
        try:
            kind = "integer" if column.cast(pa.int64()).cast(column.type).equals(column) else kind
        except pa.ArrowInvalid:
            kind = "text"
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        column = pa.array([str(value) for value in column.to_pylist()])
    return column, {kind: [len(column), 0, ""]}

"""From a part's batches to pieces in the working area, with the evidence on what each column is."""

import io
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.step import Task
from ..errors import InputError
from ..settings import Reading
from . import groups, values, vectors
from .evidence import Evidence, Sighting, add_evidence, sighting
from .kinds import not_classes
from .readers.source import Part

LABEL, GROUP = "label", "group"
SPELLED = "-spelled"
"""Numbers from a text file are parsed once. Their text waits under this suffix, in case the column proves nominal."""


class Wanted(NamedTuple):
    """The columns to take from one source. In a piece they are named f0, f1, …, c0, c1, …, label and group."""

    features: list[str]
    nominal: set[str]
    carried: list[str]
    label: str | None
    untyped: bool
    reading: Reading
    group: str | None = None

    @property
    def columns(self) -> list[str]:
        names = dict.fromkeys([*self.features, *self.carried, self.label, self.group])
        return [name for name in names if name is not None]


def write_part(task: Task, wanted: Wanted, part: Part) -> dict[str, Any]:
    sizes: list[int] = []
    evidence: dict[str, Evidence] = {}
    for batch in part(wanted.columns):
        if not len(batch):
            continue
        arrays, piece, spellings = dict(zip(batch.column_names, batch.columns)), {}, {}
        jobs = [(f"f{k}", _feature, name) for k, name in enumerate(wanted.features)]
        jobs += [(f"c{k}", _carried, name) for k, name in enumerate(wanted.carried)]
        jobs += [] if wanted.label is None else [(LABEL, _label, wanted.label)]
        jobs += [] if wanted.group is None else [(GROUP, _group, wanted.group)]
        for key, convert, name in jobs:
            column = arrays[name].chunk(0) if arrays[name].num_chunks == 1 else arrays[name].combine_chunks()
            piece[key], seen = convert(column, name, wanted)
            add_evidence(evidence.setdefault(key, {}), seen, sum(sizes))
            if wanted.untyped and pa.types.is_floating(piece[key].type):
                spellings[key] = column
        _write(task, f"{task.name}-{len(sizes)}", piece)
        if spellings:
            _write(task, f"{task.name}-{len(sizes)}{SPELLED}", spellings)
        sizes.append(len(batch))
    pa.default_memory_pool().release_unused()
    return {"rows": sizes, "evidence": evidence}


def _write(task: Task, name: str, columns: dict[str, pa.Array]) -> None:
    # Unlike Arrow's own buffer, this one gives its bytes away without a copy.
    record, sink = pa.record_batch(columns), io.BytesIO()
    with pa.ipc.new_stream(sink, record.schema) as writer:
        writer.write_batch(record)
    task.store.work.write(name, [sink.getvalue()])


def _feature(column: pa.Array, name: str, wanted: Wanted) -> tuple[pa.Array, Evidence]:
    kind = values.kind_of(column, name)
    if kind == "empty":
        return pa.nulls(len(column)), {}
    if kind == "vector":
        if name in wanted.nominal:
            raise InputError(f'Column "{name}" holds lists, which cannot be categories. Give one value in each row.')
        lists = vectors.as_lists(column)
        return lists, {"typed vector": Sighting(len(column)), **vectors.evidence(lists)}
    if name in wanted.nominal or kind == "category":
        return values.as_text(column, wanted.reading, wanted.untyped), {"category": Sighting(len(column))}
    if kind == "text":
        return _text_feature(column, wanted)
    numbers = values.without_markers(values.typed_numbers(column), wanted.reading)
    if np.isnan(numbers[0]) and np.isnan(numbers).all():
        return pa.nulls(len(column)), {}
    seen = {f"typed {kind}": Sighting(len(column))}
    if (infinite := np.isinf(numbers)).any():
        seen["infinite"] = sighting(infinite, numbers)
    return pa.array(numbers), seen


def _text_feature(column: pa.Array, wanted: Wanted) -> tuple[pa.Array, Evidence]:
    numbers = values.only_numbers(column, wanted.reading) if wanted.untyped else None
    if numbers is not None:
        numbers = values.without_markers(numbers, wanted.reading)
        present = ~np.isnan(numbers)
        if not present.any():
            return values.as_text(column, wanted.reading, True), {}
        return pa.array(numbers), {"number": sighting(present, column)}
    text = values.as_text(column, wanted.reading, wanted.untyped)
    seen, numbers = values.evidence(text, wanted.reading)
    if wanted.untyped and set(seen) == {"number"}:
        return pa.array(values.without_markers(numbers, wanted.reading)), seen
    return text, seen


def _label(column: pa.Array, name: str, wanted: Wanted) -> tuple[pa.Array, Evidence]:
    if pa.types.is_nested(column.type):
        raise InputError(
            "The label holds a list or a record in each row. Give one class for each row. If a row can have several, "
            "analyse each class against the rest."
        )
    kind = values.kind_of(column.dictionary if pa.types.is_dictionary(column.type) else column, name)
    if pa.types.is_floating(column.type):
        numbers = values.without_markers(values.typed_numbers(column), wanted.reading)
        if (fractions := (numbers != np.rint(numbers)) & ~np.isnan(numbers)).any():
            raise not_classes(name, f"holds {numbers[fractions][0]}, which is not a whole number")
    if pa.types.is_dictionary(column.type) and pa.types.is_floating(column.type.value_type):
        kind = "number" if (values.typed_numbers(column.dictionary) % 1 == 0).all() else "text"
    seen = {} if kind == "empty" else {kind: Sighting(len(column))}
    return values.as_text(column, wanted.reading, wanted.untyped), seen


def _group(column: pa.Array, name: str, wanted: Wanted) -> tuple[pa.Array, Evidence]:
    return groups.hashes(column, wanted.reading, wanted.untyped), {}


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
    return values.printable(column), {kind: Sighting(len(column))}

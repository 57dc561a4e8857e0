"""From a part's batches to pieces in the working area, with the evidence on what each column is."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.executor import Task
from ..settings import Reading
from . import values
from .kinds import Evidence, add_evidence, not_classes
from .readers.source import Part

LABEL = "label"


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


def write_part(task: Task, wanted: Wanted, part: Part) -> dict[str, Any]:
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

"""From pieces to the store's own chunks, once it is known what each column is."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.step import Task
from ..settings import Reading
from ..storage.store import Store
from ..storage.table import MISSING_LEVEL, load_levels, load_table
from ..storage.target import NO_LABEL, load_target
from . import groups, values, vectors
from .conversion import GROUP, LABEL, SPELLED
from .pieces import read_piece, read_spans

Spans = Sequence[tuple[str, int, int]]
SPELLINGS = "ingest/0-spellings"
"""The working file that gives the class of each spelling of the label."""


def write_chunk(task: Task, reading: Reading, chunk: int, spans: Spans, label_spans: Spans) -> dict[str, int]:
    """Returns the number of missing values in each column that has any."""
    table, (levels, spellings, codes) = load_table(task.store), _vocabularies(task.store)
    span = table.span(chunk)
    size = span.stop - span.start
    numeric = np.empty((len(table.numeric), size))
    nominal = np.empty((len(table.nominal), size), np.int32)
    block = np.empty((size, sum(column["width"] for column in table.vectors)), np.float32)
    others: dict[str, list[np.ndarray]] = {}
    labels, filled = [], 0
    as_text = [f"f{k}" for k, column in enumerate(table.features) if column["kind"] == "nominal"]
    for piece, first, count in spans:
        batch = read_with_text(task.store, piece, as_text, reading).slice(first, count)
        rows, filled = slice(filled, filled + len(batch)), filled + len(batch)
        numbers, categories, coordinates = iter(numeric), zip(nominal, levels), iter(table.vector_spans)
        for column, array in zip(table.features, batch.columns):
            if column["kind"] == "nominal":
                target, vocabulary = next(categories)
                target[rows] = _positions(array, vocabulary) + 1
            elif column["kind"] == "vector":
                is_text = not pa.types.is_nested(array.type)
                vectors.fill(block[rows, next(coordinates)], values.unmarked(array) if is_text else array)
            elif pa.types.is_floating(array.type) or pa.types.is_null(array.type):
                next(numbers)[rows] = values.typed_numbers(array)
            else:
                parsed = values.parse(array, column["kind"], reading, column.get("order"))
                next(numbers)[rows] = values.without_markers(parsed, reading)
        for number, column in enumerate(table.carried):
            others.setdefault(column["array"], []).append(_carried_values(batch[f"c{number}"], column["type"]))
        if table.group is not None:
            others.setdefault("table/group", []).append(groups.completed(batch[GROUP], span.start + rows.start))
        if spans == label_spans:
            labels.append(_label_positions(batch, spellings))
    labels = labels or [_label_positions(batch, spellings) for batch in read_spans(task.store, label_spans)]

    arrays = {"table/numeric": numeric.T, "table/nominal": nominal.T, "table/vectors": block}
    arrays["table/label"] = arrays[load_target(task.store).array] = codes[np.concatenate(labels)]
    task.store.write_chunk(span.start, arrays | {path: np.concatenate(parts) for path, parts in others.items()})
    missing = [
        *zip(table.numeric, np.isnan(numeric).sum(axis=1)),
        *zip(table.nominal, (nominal == MISSING_LEVEL).sum(axis=1)),
        *zip(table.vectors, (np.isnan(block[:, own]).any(axis=1).sum() for own in table.vector_spans)),
    ]
    return {column["name"]: int(count) for column, count in missing if count}


def read_with_text(store: Store, piece: str, keys: Sequence[str], reading: Reading) -> pa.RecordBatch:
    """A piece in which these columns are text, even where all their values in this piece are numbers."""
    batch = read_piece(store, piece)
    if not (parsed := [key for key in keys if pa.types.is_floating(batch[key].type)]):
        return batch
    spelled = read_piece(store, piece + SPELLED)
    texts = {key: values.as_text(spelled[key], reading, untyped=True) for key in parsed}
    return pa.record_batch(dict(zip(batch.schema.names, batch.columns)) | texts)


@lru_cache(maxsize=1)
def _vocabularies(store: Store) -> tuple[list[pa.Array], pa.Array, np.ndarray]:
    labels = store.work.read_json(SPELLINGS)
    levels = [pa.array(own, pa.large_string()) for own in load_levels(store)]
    return levels, pa.array(list(labels), pa.large_string()), np.array([*labels.values(), NO_LABEL], np.int32)


def _label_positions(batch: pa.RecordBatch, spellings: pa.Array) -> np.ndarray:
    return _positions(batch[LABEL], spellings) if len(spellings) else np.full(len(batch), -1)


def _positions(text: pa.Array, vocabulary: pa.Array) -> np.ndarray:
    """−1 where missing."""
    if pa.types.is_dictionary(text.type):
        return np.append(_positions(text.dictionary, vocabulary), -1)[text.indices.fill_null(-1).to_numpy()]
    return pc.index_in(text.cast(pa.large_string()), vocabulary).fill_null(-1).to_numpy()


def _carried_values(column: pa.Array, kind: str) -> np.ndarray:
    if kind == "text":
        return column.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False)
    if kind == "float":
        return values.typed_numbers(column)
    return column.cast(pa.int64()).fill_null(np.iinfo(np.int64).min).to_numpy()

"""A chunk of the store's table as the user's own columns, in their order and their types."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...ingest import dates
from ...ingest.features import INFINITIES
from ...ingest.values import typed_numbers
from ...storage.missing import word_codes
from ...storage.reviews import load_last_answers
from ...storage.table import DROPPED_DIGITS, MISSING_LEVEL, Rows, load_levels
from ...storage.target import NO_LABEL
from ...storage.view import StoredRun
from ..carried import arrow_type, carried_array, stored_text
from ..label_sets.cleaned import set_columns
from ..names import free_name
from .sparse import spark_vectors

_TYPES_BY_KIND = {"number": "double", "boolean": "bool", "date": "timestamp[us]"}


def chunk_table(stored: StoredRun, chunk: int, labels: np.ndarray, members: np.ndarray | None) -> pa.Table:
    """With the `labels` and `members` of its `Choices`. The levels of a pandas index come first."""
    table, rows, span = stored.table, stored.rows(chunk), stored.table.span(chunk)
    given = {column["name"]: column for column in table.input_columns}
    columns = dict(_features(stored, chunk, rows, given))
    for column in table.carried:
        if column["role"] != "index":
            values = carried_array(stored, column, span)
            columns[column["name"]] = (
                values.dictionary_encode() if "categories" in given.get(column["name"], {}) else values
            )
    if stored.target.is_quantity:
        name = free_name(stored.target.name, "target", columns)
        columns[name] = _quantity(labels, _quantity_type(stored, given.get(name, {})))
    elif members is not None:
        columns |= set_columns(stored, span, members, labels != NO_LABEL, columns)
    elif stored.target.kind != "none":
        name = free_name(stored.target.name, "target", columns)
        classes = pa.array([str(label) for label in stored.target.classes], pa.string())
        if len(kinds := set(map(type, stored.target.classes))) == 1 and kinds != {str}:
            with suppress(OverflowError):
                classes = pa.array(stored.target.classes)
        if (kind := arrow_type(given.get(name, {}).get("type", ""))) is not None and pa.types.is_duration(kind):
            classes = _times(np.array(stored.target.classes, np.float64), kind, None)
        columns[name] = _levels(classes, labels, given.get(name, {}))
    levels = [column for column in table.carried if column["role"] == "index"]
    index = {name: carried_array(stored, column, span) for name, column in zip(index_names(stored), levels)}
    in_order = {name: columns[name] for name in (*given, *columns) if name in columns}
    return pa.table(index | in_order)


def index_names(stored: StoredRun) -> list[str]:
    """As pandas names the levels of an index in Parquet. One that is also a feature counts as unnamed."""
    taken = {column["name"] for column in stored.table.input_columns}
    levels = [column["name"] for column in stored.table.carried if column["role"] == "index"]
    return [f"__index_level_{k}__" if name is None or name in taken else name for k, name in enumerate(levels)]


def with_pandas_types(stored: StoredRun, schema: pa.Schema) -> pa.Schema:
    """Tell pandas of the index, and of whole numbers and truth values with gaps, which it would read as floats."""
    with_gaps = {*stored.summary["reading"]["missing"]}
    with_gaps |= {column["name"] for column in stored.table.input_columns if column.get("gaps")}
    with_gaps |= {stored.target.name} if stored.summary["unlabelled_rows"] else set()
    empty = schema.empty_table().to_pandas()
    for field in schema:
        if field.name in with_gaps and (pa.types.is_integer(field.type) or pa.types.is_boolean(field.type)):
            empty[field.name] = empty[field.name].convert_dtypes()
    if index := index_names(stored):
        names = [None if name.startswith("__index_level_") else name for name in index]
        empty = empty.set_index(index).rename_axis(names)
    return schema.with_metadata(pa.Schema.from_pandas(empty, preserve_index=bool(index)).metadata)


def _features(
    stored: StoredRun, chunk: int, rows: Rows, given: dict[str, dict[str, Any]]
) -> Iterator[tuple[str, pa.Array]]:
    table, span = stored.table, stored.table.span(chunk)
    digits = dict(zip(table.exact, stored.read(DROPPED_DIGITS, span).T)) if table.exact else {}
    for position, column in enumerate(table.numeric):
        described = given.get(column["name"], {"type": _TYPES_BY_KIND[column["kind"]]})
        kind = arrow_type(described["type"]) or pa.float64()
        values = _numbers(np.ascontiguousarray(rows.numeric[:, position]), column, kind, digits.get(position))
        if "text" in described:
            text = stored_text(stored.read(described["text"], span))
            if not pa.types.is_string(kind):
                text = pc.if_else(digits[position] != 0, pc.replace_substring(pc.utf8_ltrim(text, "+"), ",", "."), None)
            values = pc.coalesce(text.cast(values.type), values)
        yield column["name"], values
    for column, levels, codes in zip(table.nominal, load_levels(stored.store), rows.nominal.T):
        positions = np.where(codes == MISSING_LEVEL, -1, codes - 1)
        yield column["name"], _levels(pa.array(levels, pa.string()), positions, given.get(column["name"], {}))
    for column, coordinates in zip(table.vectors, table.vector_spans):
        if "text" in column:
            yield column["name"], stored_text(stored.read(column["text"]["array"], span))
            continue
        vectors = rows.vectors[:, coordinates]
        if "sparse" in column:
            yield column["name"], spark_vectors(stored, column, chunk, np.isnan(vectors[:, 0]))
            continue
        offsets = np.arange(len(vectors) + 1, dtype=np.int32) * column["width"]
        lists = pa.ListArray.from_arrays(offsets, vectors.ravel())
        lists = lists.take(pa.array(np.arange(len(vectors)), mask=np.isnan(vectors).all(axis=1)))
        is_double = "double" in given.get(column["name"], {}).get("type", "")
        yield column["name"], lists.cast(pa.list_(pa.float64())) if is_double else lists


def _numbers(numbers: np.ndarray, column: dict[str, Any], kind: pa.DataType, digits: np.ndarray | None) -> pa.Array:
    """Null where they are missing, and where only the column's text has all the digits."""
    types, missing = pa.types, np.isnan(numbers)
    if types.is_temporal(kind):
        return _times(numbers, kind, digits if getattr(kind, "unit", "") == "ns" else None)
    codes = word_codes(numbers)
    for code, word in enumerate(column.get("words", ()), 1):
        if word in INFINITIES and not types.is_integer(kind):
            numbers, missing = np.where(codes == code, float(word), numbers), missing & (codes != code)
    if digits is not None:
        missing = missing | (digits != 0)
    values = pa.array(numbers, mask=missing)
    if column["kind"] == "date":
        values = pa.array(dates.from_seconds(numbers), mask=missing)
    elif column["kind"] == "boolean":
        values = pa.array(numbers == 1, mask=missing)
    elif types.is_decimal(kind):
        return values.cast(kind, safe=False)
    return values.cast(kind)


def _quantity_type(stored: StoredRun, given: dict[str, Any]) -> pa.DataType:
    """The input's type, unless it holds no numbers or some review's answer does not fit it."""
    kind, types = arrow_type(given.get("type", "")), pa.types
    usual = pa.int64() if stored.target.whole and not stored.scored else pa.float64()
    if kind is None or not (types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)):
        return kind if kind is not None and types.is_duration(kind) else usual
    answers = load_last_answers(stored.store).answer.astype(np.float64)
    answers = answers[~np.isnan(answers)]
    with suppress(pa.ArrowInvalid):
        if types.is_floating(kind) or np.array_equal(typed_numbers(pa.array(answers).cast(kind)), answers):
            return kind
    return usual


def _quantity(values: np.ndarray, kind: pa.DataType) -> pa.Array:
    if pa.types.is_integer(kind):
        # A suggested value may lie beyond a narrow type.
        limits = np.iinfo(kind.to_pandas_dtype())
        return pa.array(np.rint(values).clip(limits.min, limits.max), from_pandas=True).cast(kind, safe=False)
    return _numbers(values, {"kind": "number"}, kind, None)


def _times(seconds: np.ndarray, kind: pa.DataType, nanoseconds: np.ndarray | None) -> pa.Array:
    """Dates, times of day and durations. float64 holds them to the microsecond, and the store has the rest."""
    extra = np.zeros(len(seconds), np.int64) if nanoseconds is None else nanoseconds
    micro = dates.from_seconds(np.nan_to_num(seconds) - extra / 1e9).view(np.int64)
    if pa.types.is_date(kind):
        return pa.array(micro, pa.timestamp("us"), mask=np.isnan(seconds)).cast(kind, safe=False)
    per_tick = {"s": 10**6, "ms": 10**3, "us": 1}.get(kind.unit)
    ticks = micro * 1000 + extra if per_tick is None else (micro + per_tick // 2) // per_tick
    return pa.array(ticks.astype(f"i{kind.bit_width // 8}"), mask=np.isnan(seconds)).view(kind)


def _levels(levels: pa.Array, positions: np.ndarray, given: dict[str, Any]) -> pa.Array:
    """`positions` are −1 where the value is missing."""
    kind = arrow_type(given.get("type", "")) or levels.type
    order = pa.array(given.get("categories") or [], pa.string())
    # Levels are text, and the joining of spellings or a late change of type may leave some that the type cannot hold.
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        levels, order = levels.cast(kind), order.cast(kind)
    values = levels.take(pa.array(positions, mask=positions < 0))
    if "categories" not in given:
        return values
    is_ordered = order.type == levels.type and len(order) > 0 and pc.all(pc.is_in(levels, order)).as_py()
    categories = order if is_ordered else pc.unique(levels.take(pc.sort_indices(levels)))
    return pa.DictionaryArray.from_arrays(pc.index_in(values, categories), categories, ordered=bool(is_ordered))

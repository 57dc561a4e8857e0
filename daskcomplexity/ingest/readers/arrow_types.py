"""Arrow columns as pandas, Polars, Spark and Hugging Face write them, turned into the plain types that ingest takes."""

import importlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...storage.sparse import csr_of
from .. import sparse_vectors
from ..values import printable
from ..vectors import holds_vectors
from .access import File, open_binary
from .mixed import mixed_columns, with_marks

RANGE_INDEX = "__index_level_0__"
"""The column for a pandas index that was saved as a range, with no values."""
_SPARK_FIELDS = {"type", "size", "indices", "values"}


def decoded(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Some columns of a table with this schema, as their writer meant them. The writer's metadata is dropped."""
    class_names = _class_names(schema)
    described = (schema.pandas_metadata or {}).get("columns", [])
    categorical = {column.get("field_name") for column in described if column.get("pandas_type") == "categorical"}
    columns = []
    for name, column in zip(table.column_names, table.columns):
        column = plain_column(column, schema.field(name))
        if name in class_names and pa.types.is_integer(column.type):
            column = _named_classes(column, name, class_names[name])
        elif name in categorical and not pa.types.is_dictionary(column.type) and _can_be_levels(column.type):
            # Parquet keeps a categorical of text as a dictionary, but one of numbers as plain numbers.
            column = pc.dictionary_encode(column)
        columns.append(column)
    return with_marks(pa.table(columns, table.column_names), mixed_columns(schema))


def plain_column(column: Any, field: pa.Field) -> Any:
    """An array or a chunked array in a type that ingest takes, or that it refuses by the column's name."""
    if is_unsupported(column.type):
        raise unsupported(field.name, column.type)
    if pa.types.is_dictionary(column.type) and not _can_be_levels(column.type.value_type):
        encoded = _storage(column)
        return plain_column(encoded.dictionary, field).take(encoded.indices)
    if pa.types.is_dictionary(column.type) and "binary" in str(column.type.value_type):
        return _with_text_levels(_storage(column))
    extension, parameters = _extension(column.type, field)
    if extension == "pandas.period":
        return _period_starts(_storage(column), json.loads(parameters)["freq"])
    if extension == "pandas.interval":
        return _interval_names(_storage(column), json.loads(parameters)["closed"])
    if extension == "arrow.bool8":
        return _storage(column).cast(pa.bool_())
    if is_spark_vector(column.type):
        return _spark_vectors(_storage(column), field.name)
    return without_views(column)


def _can_be_levels(kind: pa.DataType) -> bool:
    """Levels are stored as text, and Arrow cannot cast lists or records to text."""
    return not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def _with_text_levels(categories: pa.DictionaryArray) -> pa.Array:
    return pa.DictionaryArray.from_arrays(categories.indices, printable(categories.dictionary))


def is_unsupported(kind: pa.DataType) -> bool:
    return pa.types.is_run_end_encoded(kind) or pa.types.is_interval(kind) or pa.types.is_union(kind)


def is_polars_only(dtype: Any) -> bool:
    """Whether a Polars type has no equal in Arrow."""
    return bool(re.search(r"\b(U?Int128|Object)\b(?!['\"])", str(dtype)))


def unopenable(file: File, polars_reader: str, error: Exception) -> InputError:
    """The error for a file whose schema pyarrow rejects. Polars writes such files, and only it can name the column."""
    columns = "a column"
    with suppress(Exception), open_binary(file) as stream:
        schema = getattr(importlib.import_module("polars"), polars_reader)(stream)
        named = [f'the column "{name}" of {dtype}' for name, dtype in schema.items() if is_polars_only(dtype)]
        columns = " and ".join(named) or columns
    return InputError(
        f"{file.url} has {columns}, in a type that cannot be read ({error}). Cast it to 64-bit numbers or to text, and "
        "write the file again."
    )


def unsupported(name: str, kind: object) -> InputError:
    return InputError(
        f'Column "{name}" holds {kind}, a type that cannot be read. Cast it to numbers, dates or text, or leave it '
        f"out with --drop {name}."
    )


def without_views(column: Any) -> Any:
    """Polars holds text as views, which few of Arrow's functions take."""
    kind = column.type
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    return column


def is_spark_vector(kind: pa.DataType) -> bool:
    """Spark ML saves a vector as a record. In JSON, a dense one has only `type` and `values`."""
    if not pa.types.is_struct(kind) or not {"type", "values"} <= {field.name for field in kind} <= _SPARK_FIELDS:
        return False
    return pa.types.is_integer(kind.field("type").type) and holds_vectors(kind.field("values").type)


def vector_widths(table: pa.Table) -> dict[str, int]:
    """The length of the longest vector in each column of vectors, or the room that a sparse one takes."""
    widths = {}
    for name, column in zip(table.column_names, table.columns):
        if isinstance(column.type, pa.FixedShapeTensorType):
            widths[name] = column.type.storage_type.list_size
        elif is_spark_vector(column.type):
            vectors = _storage(column)
            stored = _list_lengths(pc.struct_field(vectors, "values")).sum() / max(len(vectors), 1)
            widths[name] = values_per_row(int(_spark_lengths(vectors).max(initial=1)), stored)
        elif sparse_vectors.holds_sparse(column.type):
            stored = _list_lengths(sparse_vectors.values_of(column)).sum() / max(len(column), 1)
            widths[name] = values_per_row(int(sparse_vectors.sizes_of(column).max(initial=1)), stored)
        elif holds_vectors(column.type) and not is_unsupported(column.type):
            widths[name] = pc.max(pc.list_value_length(column)).as_py() or 1
    return widths


def values_per_row(length: int, nonzeros: float) -> int:
    """The room that a row of sparse vectors takes as it is read and stored. A non-zero comes with its position."""
    return min(length, sparse_vectors.WIDTH + round(2 * nonzeros)) if sparse_vectors.may_stay_sparse(length) else length


def pandas_index(schema: pa.Schema) -> dict[str, str | None]:
    """The columns in which pandas saved an index, with the name of each level."""
    saved = [name for name in _saved_index(schema) if name in schema.names]
    return {name: None if name.startswith("__") else name for name in saved}


def range_index(schema: pa.Schema) -> pd.RangeIndex | None:
    """The range that pandas saved as an index, unless it is 0, 1, 2, … It holds only if it is as long as the table."""
    for saved in _saved_index(schema):
        if isinstance(saved, dict) and (saved["start"], saved["step"]) != (0, 1):
            name = None if saved["name"] is None else str(saved["name"])
            return pd.RangeIndex(saved["start"], saved["stop"], saved["step"], name=name)
    return None


def with_range_index(batches: Iterable[pa.Table], index: pd.RangeIndex | None) -> Iterator[pa.Table]:
    """The batches with `index`, whose first value is that of their first row, as one more column."""
    for batch in batches:
        if index is not None:
            batch, index = batch.append_column(RANGE_INDEX, pa.array(index[: len(batch)].array)), index[len(batch) :]
        yield batch


def _saved_index(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _extension(kind: pa.DataType, field: pa.Field) -> tuple[str, bytes]:
    """An extension type's name and parameters. Until pandas has registered its types, only the field shows them."""
    if isinstance(kind, pa.ExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    if isinstance(kind, pa.BaseExtensionType):
        return kind.extension_name, b""
    metadata = field.metadata or {}
    return metadata.get(b"ARROW:extension:name", b"").decode(), metadata.get(b"ARROW:extension:metadata", b"")


def _storage(column: Any) -> pa.Array:
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _period_starts(ordinals: pa.Array, frequency: str) -> pa.Array:
    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(pd.NaT.value).to_numpy(), freq=frequency)
    return pa.array(periods.to_timestamp(), from_pandas=True)


def _interval_names(ends: pa.Array, closed: str) -> pa.Array:
    """Categories such as "(0, 5]", as `pandas.cut` names them."""
    present = ends.is_valid().to_numpy(zero_copy_only=False)
    lefts, rights = (side.to_pandas() for side in ends.drop_null().flatten())
    names = np.full(len(ends), None, object)
    names[present] = [str(interval) for interval in pd.IntervalIndex.from_arrays(lefts, rights, closed)]
    return pa.array(names, pa.string()).dictionary_encode()


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names of the classes in each of Hugging Face's ClassLabel columns."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features") or {}
    return {
        name: feature["names"]
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
    }


def _named_classes(column: Any, name: str, class_names: list[str]) -> pa.Array:
    """A code is a position among the names, and −1 marks a row with no label."""
    codes = _storage(column).cast(pa.int64()).fill_null(-1).to_numpy()
    if (unknown := codes[(codes < -1) | (codes >= len(class_names))]).size:
        raise InputError(
            f'Column "{name}" has the class code {unknown[0]}, but its ClassLabel names {len(class_names):,} classes. '
            "Correct the code or the names, and save the dataset again."
        )
    if class_names == [str(code) for code in range(len(class_names))]:
        levels = pa.array(range(len(class_names)))
    else:
        # Two classes can share a name, such as the bird and the machine that are both called "crane".
        uses = Counter(class_names)
        levels = pa.array([f"{text} ({code})" if uses[text] > 1 else text for code, text in enumerate(class_names)])
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32(), mask=codes < 0), levels)


def _spark_field(vectors: pa.Array, name: str, kind: pa.DataType) -> pa.Array:
    if vectors.type.get_field_index(name) < 0:
        return pa.nulls(len(vectors), kind)
    return pc.struct_field(vectors, name).cast(kind)


def _list_lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def _is_sparse(vectors: pa.Array) -> np.ndarray:
    return _spark_field(vectors, "type", pa.int64()).fill_null(1).to_numpy() == 0


def _spark_lengths(vectors: pa.Array) -> np.ndarray:
    sizes = _spark_field(vectors, "size", pa.int64()).fill_null(0).to_numpy()
    return np.where(_is_sparse(vectors), sizes, _list_lengths(pc.struct_field(vectors, "values")))


def _spark_vectors(vectors: pa.Array, name: str) -> pa.Array:
    """Short vectors as lists, and long ones as sparse vectors.

    A record of type 0 is sparse, with its `size` and `indices`, and one of type 1 is dense.
    """
    lengths, is_sparse = _spark_lengths(vectors), _is_sparse(vectors)
    sparse_vectors.require_few_positions(f'Column "{name}"', lengths.max(initial=0))
    values = _spark_field(vectors, "values", pa.large_list(pa.float64()))
    indices = pc.if_else(is_sparse, _spark_field(vectors, "indices", pa.large_list(pa.int64())), None)
    damaged = InputError(f'Column "{name}" has a sparse vector whose indices do not fit it. Write the file again.')
    counts = _list_lengths(values)
    if (_list_lengths(indices) != counts)[is_sparse].any() or (lengths < 0).any():
        raise damaged
    row_of_value = np.repeat(np.arange(len(vectors)), counts)
    positions = np.arange(counts.sum()) - (np.cumsum(counts) - counts)[row_of_value]
    positions[is_sparse[row_of_value]] = indices.flatten().fill_null(-1).to_numpy()
    if ((positions < 0) | (positions >= lengths[row_of_value])).any():
        raise damaged
    numbers, longest = values.flatten().to_numpy(zero_copy_only=False), int(lengths.max(initial=1))
    matrix = csr_of(numbers, positions, np.r_[0, np.cumsum(counts)], longest)
    cells = sparse_vectors.from_matrix(matrix, lengths, vectors.is_null())
    return cells if sparse_vectors.may_stay_sparse(longest) else sparse_vectors.with_zeros(cells)

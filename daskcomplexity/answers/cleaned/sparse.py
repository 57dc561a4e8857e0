"""Sparse columns in a cleaned table: as Spark's vectors in Parquet, or as a LIBSVM file."""

import json
import os
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...errors import InputError, quoted
from ...ingest import sparse_vectors
from ...storage.sparse import column_names, read_sparse
from ...storage.view import StoredRun
from ..export import export_format
from ..targets import Path

LIBSVM = "libsvm"
_SPARK_TYPE = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def cleaned_format(stored: StoredRun, path: Path, parts: bool) -> str:
    suffix = os.path.splitext(os.fspath(path).rstrip("/"))[1].lower()
    if suffix in (".svm", ".libsvm") and not parts:
        if reason := _unfit_for_libsvm(stored):
            raise InputError(f"LIBSVM cannot hold {reason}. End the export in .parquet.")
        return LIBSVM
    format = "parquet" if parts and not suffix else export_format(path)
    if format == "csv" and (columns := stored.table.sparse_inputs):
        other = "" if parts or _unfit_for_libsvm(stored) else ", or in .svm for LIBSVM"
        raise InputError(
            f'CSV cannot hold the sparse column "{columns[0]["name"]}". End the export in .parquet{other}.'
        )
    return format


def _unfit_for_libsvm(stored: StoredRun) -> str | None:
    table, target = stored.table, stored.target
    numbered = [column for column in table.numeric if _position(column["name"]) is not None]
    if others := [column for column in table.features if column not in (*numbered, *table.sparse_inputs[:1])]:
        return f"the column {quoted(column['name'] for column in others)}"
    if table.carried:
        return "an id, a group, an index or a carried column"
    if target.kind == "none" or stored.summary["unlabelled_rows"]:
        return "a row that has no label"
    if target.is_sets and (target.written["cells"] != "lists" or target.written["by_position"]):
        return "sets of labels that did not come as lists"
    labels = target.labels if target.is_sets else target.classes
    if not target.values and not all(isinstance(label, int | float) for label in labels):
        return "labels that are not numbers"
    return None


def _position(name: str) -> int | None:
    return int(name[1:]) if re.fullmatch(r"x[0-9]{1,9}", name) else None


def spark_vectors(stored: StoredRun, column: dict[str, Any], chunk: int, missing: np.ndarray) -> pa.Array:
    matrix = read_sparse(stored.store, column, stored.table.span(chunk), as_given=True)
    fields = [pa.array(np.zeros(len(missing), np.int8)), *sparse_vectors.from_matrix(matrix).flatten()]
    arrays = [values.cast(field.type) for values, field in zip(fields, _SPARK_TYPE)]
    return pa.StructArray.from_arrays(arrays, fields=list(_SPARK_TYPE), mask=pa.array(missing))


def with_column_names(stored: StoredRun, schema: pa.Schema) -> pa.Schema:
    """The field of a vector that was made from named columns lists them, as JSON under `names`."""
    for column in stored.table.sparse_inputs:
        if column["sparse"].get("named"):
            place, names = schema.get_field_index(column["name"]), json.dumps(column_names(stored.store, column))
            schema = schema.set(place, schema.field(place).with_metadata({"names": names}))
    return schema


def as_libsvm(stored: StoredRun, table: pa.Table) -> bytes:
    """The column xk is feature k, so a file that counted from 1 still does."""
    numbered = [name for name in table.column_names if name != stored.target.name and _position(name) is not None]
    parts = []
    if numbered:
        values = sparse.coo_array(np.column_stack([table[name].cast(pa.float64()).to_numpy() for name in numbered]))
        parts.append((values.data, values.row, np.array(list(map(_position, numbered)))[values.col]))
    for column in stored.table.sparse_inputs:
        vectors = table[column["name"]].combine_chunks()
        indices, values = (pc.struct_field(vectors, name) for name in ("indices", "values"))
        positions = indices.flatten().to_numpy() + column["sparse"].get("first", 0)
        parts.append((values.flatten().to_numpy(), pc.list_parent_indices(values).to_numpy(), positions))
    numbers, rows, positions = map(np.concatenate, zip(*parts))
    order, starts = np.lexsort((positions, rows)), np.r_[0, np.cumsum(np.bincount(rows, minlength=len(table)))]
    pairs = pc.binary_join_element_wise(_spelled(pa.array(positions[order])), _spelled(pa.array(numbers[order])), ":")
    features = pc.binary_join(pa.LargeListArray.from_arrays(starts, pairs), " ").to_pylist()
    given = table[stored.target.name]
    if stored.target.is_sets:
        labels = [",".join(map(str, members)) for members in given.to_pylist()]
        # A line with no label and no feature would be blank, and readers skip those.
        features = [pairs or ("" if label else "1:0") for label, pairs in zip(labels, features)]
    else:
        labels = _spelled(given.cast(pa.float64())).to_pylist()
    return "".join(f"{label} {pairs}".rstrip() + "\n" for label, pairs in zip(labels, features)).encode()


def _spelled(numbers: pa.Array) -> pa.Array:
    """With the fewest digits that give each number back."""
    return numbers.cast(pa.string())

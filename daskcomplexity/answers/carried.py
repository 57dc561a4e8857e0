"""The ids, keys and other carried columns, in the types that they had in the input."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..storage.view import StoredRun


def arrow_type(name: str) -> pa.DataType | None:
    """From Arrow's name for it. None for a type that has no plain values, such as a record."""
    if found := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*found.groups())
    if found := re.fullmatch(r"decimal\d+\((\d+), (-?\d+)\)", name):
        precision, scale = map(int, found.groups())
        return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(precision, scale)
    with suppress(ValueError):
        return pa.type_for_alias(name)
    return None


def restored(values: np.ndarray, kind: str) -> pd.Index:
    """A carried array in the type under which it is stored."""
    if kind == "text":
        return pd.Index(values.astype(object), dtype="string")
    if not kind.startswith("timestamp"):
        return pd.Index(values)
    _, unit, *zone = kind.split()
    moments = pd.DatetimeIndex(values.view(f"M8[{unit}]"))
    return moments.tz_localize("UTC").tz_convert(zone[0]) if zone else moments


def stored_text(cells: np.ndarray) -> pa.Array:
    cells = cells.astype(object)
    return pa.array(cells, pa.string(), mask=cells == "")


def carried_array(stored: StoredRun, column: dict[str, Any], span: slice) -> pa.Array:
    """In the input's type. Bytes, lists and records stay the text that the store has for them."""
    cells, is_text = stored.read(column["array"], span), column["type"] == "text"
    values = stored_text(cells) if is_text else pa.array(pd.Series(restored(cells, column["type"])), from_pandas=True)
    types = {given["name"]: given.get("type", "") for given in stored.table.input_columns}
    kind = None if column["role"] == "index" else arrow_type(types.get(column["name"], ""))
    if kind is None or "binary" in str(kind):
        return values
    if pa.types.is_duration(kind):
        values = values.cast(pa.int64())
    elif pa.types.is_time(kind):
        values = pc.binary_join_element_wise("1970-01-01 ", values, "").cast(pa.timestamp(kind.unit))
    return values.cast(kind)


def carried_series(stored: StoredRun, column: dict[str, Any], span: slice) -> pd.Series:
    """With a type that allows gaps, so that every chunk has the same."""
    values = carried_array(stored, column, span)
    if pa.types.is_floating(values.type) or pa.types.is_timestamp(values.type):
        return values.to_pandas()
    nullable = {pa.string(): pd.StringDtype(), pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}
    return values.to_pandas(types_mapper=lambda kind: nullable.get(kind) or pd.ArrowDtype(kind))

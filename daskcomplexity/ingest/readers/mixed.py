"""A mark on columns in which numbers became text only because other cells are text, as in [34, 51, "unknown"].

Whole numbers that were given as text are codes, and these are not.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

_MARK = b"mixed"


def is_mixed(given: Any, converted: pa.Array) -> bool:
    if not pa.types.is_string(converted.type) or getattr(given, "dtype", object) != np.dtype(object):
        return False
    return bool(pd.api.types.infer_dtype(given) != "string")


def with_marks(table: pa.Table, mixed: Collection[str]) -> pa.Table:
    if not mixed:
        return table
    fields = [field.with_metadata({_MARK: b"true"}) if field.name in mixed else field for field in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def mixed_columns(schema: pa.Schema) -> set[str]:
    return {field.name for field in schema if _MARK in (field.metadata or ())}

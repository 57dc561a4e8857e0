"""The rows that have a copy, a chunk at a time."""

from typing import Any

import numpy as np
import pandas as pd

from ..measures.duplicates.grouping import GROUP, NONE
from ..storage.view import StoredRun
from .rows import chunk_frame, id_columns, with_columns


def chunk_duplicates(stored: StoredRun, chunk: int) -> pd.DataFrame:
    """Each row's position, id and label, with its `group` (the group's first row), `group_rows` and `conflicting`.

    After `score`, `reference_row` is the first stored row that it copies, and `reference_conflict` says that its
    stored copies all have other labels.
    """
    span = stored.table.span(chunk)

    def read(name: str) -> np.ndarray:
        return stored.read(f"{GROUP}/{name}", span)

    columns: dict[str, Any] = {"group": read("first_row").astype(np.int64), "group_rows": read("group_rows")}
    columns["conflicting"] = read("conflicting")
    if stored.scored:
        columns["reference_row"] = _row_numbers(read("reference_row"))
        columns["reference_conflict"] = read("reference_conflict")
    which = np.flatnonzero(columns["group"] != NONE)
    frame = chunk_frame(stored, chunk, which).iloc[:, : 2 + len(id_columns(stored.table))]
    return with_columns(frame, frame.shape[1], "duplicates", **{name: own[which] for name, own in columns.items()})


def _row_numbers(rows: np.ndarray) -> Any:
    return pd.arrays.IntegerArray(rows.astype(np.int64), rows == NONE)

"""The rows that have a copy, a chunk at a time."""

from typing import Any

import numpy as np
import pandas as pd

from ..measures import nearest
from ..measures.duplicates.grouping import GROUP, NONE
from ..storage.view import StoredRun
from .families import family_array, read_families
from .names import input_names
from .rows import chunk_frame, id_columns, with_columns


def chunk_duplicates(stored: StoredRun, chunk: int) -> pd.DataFrame:
    """The position, id, label and texts of each row that has a copy, and the fields of docs/reference/duplicates.md."""
    span, measures = stored.table.span(chunk), stored.settings.measures
    columns: dict[str, Any] = {}
    listed = np.zeros(span.stop - span.start, bool)

    def read(group: str, name: str) -> np.ndarray:
        return stored.read(f"{group}/{name}", span)

    if "duplicates" in measures:
        first = read(GROUP, "first_row")
        listed |= first != NONE
        columns["group"] = np.where(listed, first, np.r_[span])
        columns |= {name: read(GROUP, name) for name in ("group_rows", "conflicting")}
        if stored.scored:
            columns["reference_row"] = _row_numbers(read(GROUP, "reference_row"))
            columns["reference_conflict"] = read(GROUP, "reference_conflict")
    if "nearest" in measures:
        near = read(nearest.GROUP, "duplicate")
        listed |= near
        columns["near_row"] = _row_numbers(np.where(near, stored.read("nearest", span)[:, 0], NONE))
        columns["near_distance"] = np.where(near, stored.read("nearest_distance", span)[:, 0], np.nan)
        columns["near_conflict"] = read(nearest.GROUP, "conflicting")
    if family_array(stored):
        family, has_copy = read_families(stored, span)
        listed |= has_copy
        columns |= {"family": family, "keep": family == np.r_[span]}
    texts = [input_names(stored.table)[column["name"]] for column in stored.table.texts]
    frame = chunk_frame(stored, chunk, listed, features=bool(texts))
    frame = frame[[*frame.columns[: 2 + len(id_columns(stored.table))], *texts]]
    return with_columns(
        frame, frame.shape[1], "duplicates", **{name: values[listed] for name, values in columns.items()}
    )


def _row_numbers(rows: np.ndarray) -> Any:
    return pd.arrays.IntegerArray(rows.astype(np.int64), rows == NONE)

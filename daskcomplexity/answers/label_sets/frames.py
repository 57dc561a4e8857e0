"""Sets of labels as columns of lists, and as text that is read back as the same sets."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import NO_LABELS
from ...storage.label_sets import unpacked
from ...storage.target import NO_LABEL, Target
from ...storage.view import StoredRun


def arrow_lists(target: Target, members: np.ndarray, known: np.ndarray | None = None) -> pa.ListArray:
    """Null where a row is not `known`."""
    are_numbers = all(isinstance(label, int) for label in target.labels)
    labels = pa.array(target.labels if are_numbers else list(map(str, target.labels)))
    members = members if known is None else members & known[:, None]
    offsets = np.r_[0, np.cumsum(members.sum(axis=1))].astype(np.int32)
    mask = None if known is None else pa.array(~known)
    return pa.ListArray.from_arrays(offsets, labels.take(np.nonzero(members)[1]), mask=mask)


def list_column(stored: StoredRun, bits: np.ndarray, known: np.ndarray | None = None) -> Any:
    """A pandas array of Arrow's lists, since Dask would turn Python's into text."""
    members = unpacked(bits, len(stored.target.labels))
    return pd.arrays.ArrowExtensionArray(arrow_lists(stored.target, members, known))


def given_sets(stored: StoredRun, span: slice, which: Any) -> Any:
    return list_column(
        stored, stored.read(str(stored.target.sets), span)[which], stored.labels(span)[which] != NO_LABEL
    )


def list_columns(frame: pd.DataFrame) -> list[str]:
    kinds = {name: getattr(dtype, "pyarrow_dtype", None) for name, dtype in frame.dtypes.items()}
    return [str(name) for name, kind in kinds.items() if kind is not None and pa.types.is_list(kind)]


def as_text(lists: Any, labels: Sequence[Any], empty: str = NO_LABELS) -> Any:
    """Such as Action|Comedy, or as Python prints a list where a label holds that mark."""
    is_plain = not any(re.search(r"\||^[\[{(]", str(label)) for label in labels)

    def text(found: list[Any]) -> str:
        return ("|".join(map(str, found)) if is_plain else str(found)) if found else empty

    return pd.array([None if found is None else text(found) for found in pa.array(lists).to_pylist()], "string")


def with_lists_as_text(frame: pd.DataFrame, labels: Sequence[Any], empty: str = NO_LABELS) -> pd.DataFrame:
    """`labels` are the target's, and are empty where it has no sets."""
    return frame.assign(**{name: as_text(frame[name], labels, empty) for name in list_columns(frame) if labels})


def parquet_schema(frame: pd.DataFrame) -> pa.Schema:
    """pandas cannot read its own name for a column of Arrow's lists, so it is told that they are objects."""
    plain = frame.iloc[:0].astype(dict.fromkeys(list_columns(frame), object))
    schema = pa.Schema.from_pandas(frame, preserve_index=False)
    return (
        schema.with_metadata(pa.Schema.from_pandas(plain, preserve_index=False).metadata)
        if list_columns(frame)
        else schema
    )

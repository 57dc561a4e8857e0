"""Vector columns: a list of numbers in each cell, with one length in all rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError, counted
from . import sparse_vectors
from .evidence import ASIDES, Evidence, Sighting, example, sighting

# A list as Python, NumPy or JSON prints it. Two numbers in brackets are more often an interval.
_ITEM = r"(?:[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|inf|nan)|\.\.\.)"
PRINTED = rf"\[\s*{_ITEM}(?:[,\s]+{_ITEM}){{2,}}\s*\]"


def holds_vectors(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.FixedShapeTensorType):
        return len(kind.shape) == 1
    if sparse_vectors.holds_sparse(kind):
        return True
    if not pa.types.is_nested(kind) or not hasattr(kind, "value_type"):
        return False
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null
    return any(test(kind.value_type) for test in tests)


def as_lists(column: pa.Array, of: pa.DataType | None = None) -> pa.Array:
    """Lists of float32 or another type, from lists of any numbers, sparse vectors, or text that matches PRINTED."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if sparse_vectors.holds_sparse(column.type):
        column = sparse_vectors.with_zeros(column)
    if not pa.types.is_nested(column.type):
        text = pc.replace_substring(pc.utf8_trim(column.cast(pa.large_string()), "[] \t\r\n"), ",", " ")
        column = pc.ascii_split_whitespace(text)
    offsets = np.r_[0, np.cumsum(_lengths(column))]
    numbers = pc.list_flatten(column).cast(of or pa.float32(), safe=False)
    return pa.LargeListArray.from_arrays(offsets, numbers, mask=column.is_null())


def evidence(given: pa.Array, lists: pa.Array) -> Evidence:
    """The first two lengths among `lists`, which is `as_lists(given)`, and the rows with an infinite or huge number."""
    return _evidence(given, lists, _lengths(lists))


def sparse_evidence(given: pa.Array) -> Evidence:
    """The same for sparse vectors, and the rows with a number that is missing or infinite."""
    values = sparse_vectors.values_of(given)
    seen = _evidence(values, as_lists(values), sparse_vectors.sizes_of(given))
    not_finite = ~np.isfinite(values.flatten().to_numpy())
    return seen | ({"not finite": _rows_with(values, not_finite)} if not_finite.any() else {})


def _evidence(given: pa.Array, lists: pa.Array, lengths: np.ndarray) -> Evidence:
    unseen = lists.is_valid().to_numpy(zero_copy_only=False)
    seen: Evidence = {}
    while unseen.any() and len(seen) < 2:
        width = lengths[unseen.argmax()]
        seen[f"vector {width}"] = sighting(unseen & (lengths == width))
        unseen = unseen & (lengths != width)
    beyond = np.isinf(lists.flatten().to_numpy(zero_copy_only=False))
    if beyond.any():
        infinite = np.isinf(as_lists(given, pa.float64()).flatten().to_numpy(zero_copy_only=False))
        for sort, flags in (("infinite", infinite), ("huge", beyond & ~infinite)):
            if flags.any():
                seen[sort] = _rows_with(lists, flags)
    return seen


def _rows_with(lists: pa.Array, flags: np.ndarray) -> Sighting:
    return sighting(np.bincount(np.repeat(np.arange(len(lists)), _lengths(lists)), flags) > 0)


def printed_evidence(text: pa.Array, printed: np.ndarray) -> Evidence:
    """The same for the values of a text column that are flagged as matching PRINTED."""
    cut = printed & pc.match_substring(text, "...").fill_null(False).to_numpy(zero_copy_only=False)
    whole = pc.if_else(printed & ~cut, text, None)
    seen = evidence(whole, as_lists(whole))
    return seen | ({"vector cut": sighting(cut, text)} if cut.any() else {})


def sightings(seen: Evidence) -> Evidence:
    return {sort: found for sort, found in seen.items() if sort.startswith("vector ")}


def longest(seen: Evidence) -> int:
    return max((int(sort.split()[1]) for sort in sightings(seen)), default=0)


def width_of(name: str, seen: Evidence, stored: int | None) -> int:
    """The one length of a column's vectors. Under `score` it must be the `stored` one."""
    fitting = {*sightings(seen), "typed vector", *ASIDES}
    if sightings(seen) and "typed vector" not in seen:
        fitting.add("word")
    if others := {sort: found for sort, found in seen.items() if sort not in fitting}:
        row = min(found.row for found in others.values())
        raise InputError(f'Column "{name}" must hold vectors, but row {row:,} holds none. Give it a list of numbers.')
    if "vector cut" in seen:
        raise InputError(
            f'Column "{name}" holds vectors that were printed as text and cut short with "...": '
            f"{example({'': seen['vector cut']})}. Save the table as Parquet. For a Dask frame, set the Dask option "
            '"dataframe.convert-string" to False before making it.'
        )
    widths = sorted((found.row, int(sort.split()[1])) for sort, found in sightings(seen).items())
    first_row, width = widths[0] if widths else (0, stored or 0)
    if widths[1:]:
        row, other = widths[1]
        raise InputError(
            f'Column "{name}" has {counted(other, "number")} at row {row:,}, but {width:,} at row {first_row:,}. '
            f"Give every vector the same length, or leave the column out with --drop {name}."
        )
    if stored not in (None, width):
        raise InputError(
            f'Column "{name}" holds vectors of {counted(width, "number")}, but the stored ones have {stored:,}. '
            "Make them in the same way."
        )
    if not width:
        raise InputError(f'Column "{name}" holds only empty lists. Leave it out with --drop {name}.')
    if "huge" in seen:
        raise InputError(
            f'Column "{name}" has {counted(seen["huge"].times, "vector")} with a number that is too '
            f"large for float32 (first at row {seen['huge'].row:,}). Replace them, or leave the column out with "
            f"--drop {name}."
        )
    return width


def fill(target: np.ndarray, column: pa.Array) -> None:
    """Copy a column whose vectors all have one length into `target` (rows, length), with NaN where missing.

    An infinite coordinate is a missing one.
    """
    if column.null_count:
        target[:] = np.nan
    if column.null_count < len(column):
        rows = column.is_valid().to_numpy(zero_copy_only=False) if column.null_count else slice(None)
        target[rows] = as_lists(column).flatten().to_numpy(zero_copy_only=False).reshape(-1, target.shape[1])
        target[np.isinf(target)] = np.nan


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)

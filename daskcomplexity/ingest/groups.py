"""The group column as hashes, which are the same in every process and for every spelling of a whole number."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..settings import Reading
from . import values


def hashes(column: pa.Array, reading: Reading, untyped: bool) -> pa.Array:
    """int64, null where the group is missing. 7, 7.0 and "7" are one group, and "007" is another."""
    column = values.printable(values.plain(column))
    if pa.types.is_floating(column.type):
        # Arrow would spell a large whole number as 1e+15.
        numbers = values.typed_numbers(column)
        whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2**63)
        digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.large_string())
        column = pc.if_else(whole, digits, values.plain(values.as_text(column, reading, False)))
    encoded = pc.dictionary_encode(values.plain(values.as_text(column, reading, untyped)))
    spellings = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)\.0+$", r"\1")
    hashed = pd.util.hash_array(spellings.to_numpy(zero_copy_only=False), categorize=False)
    return pa.array(hashed.view(np.int64)).take(encoded.indices)


def completed(hashed: pa.Array, first_row: int) -> np.ndarray:
    """A row with no group is a group of its own, known by the row's position."""
    by_position = pd.util.hash_array(np.arange(first_row, first_row + len(hashed))).view(np.int64)
    return pc.coalesce(hashed, pa.array(by_position)).to_numpy()

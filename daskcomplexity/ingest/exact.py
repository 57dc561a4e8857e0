"""The digits that float64 drops, so that values which differ as given are never taken for copies."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_LARGEST_EXACT = 2**53
_FLOAT_DIGITS = 17  # No float64 needs more to be printed.


def dropped_digits(given: pa.Array, numbers: np.ndarray) -> np.ndarray:
    """int64 that tells apart the values of a column which round to the same `numbers`, and 0 where nothing is dropped.

    It depends on the value alone: a long integer gets the same as an integer, as a decimal and as text.
    """
    dropped, types = np.zeros(len(given), np.int64), pa.types
    if types.is_temporal(given.type):
        if getattr(given.type, "unit", None) == "ns":
            dropped = given.view(pa.int64()).fill_null(0).to_numpy() % 1000
        return np.where(np.isnan(numbers), 0, dropped)
    if types.is_floating(given.type) or types.is_boolean(given.type) or types.is_null(given.type):
        return dropped
    large = np.abs(numbers) >= _LARGEST_EXACT
    if types.is_integer(given.type):
        rows = np.flatnonzero(large)
    else:
        given = given.cast(pa.large_string())
        rows = np.flatnonzero(large | _may_have_many_digits(given, numbers))
    if not len(rows):
        return dropped
    text = given.take(rows).cast(pa.large_string())
    # A number with an exponent was printed from a float, so it has lost nothing.
    in_full = pc.invert(pc.or_(pc.match_substring(text, "e"), pc.match_substring(text, "E")))
    in_full = in_full.to_numpy(zero_copy_only=False) & np.isfinite(numbers[rows])
    rows, text = rows[in_full], text.filter(in_full)
    digits = pc.utf8_trim(pc.replace_substring_regex(text, r"\D", ""), "0")
    long = large[rows] | (pc.binary_length(digits).to_numpy() > _FLOAT_DIGITS)
    hashes = pd.util.hash_array(digits.filter(long).to_numpy(zero_copy_only=False), categorize=False)
    dropped[rows[long]] = hashes.view(np.int64)
    return dropped


def _may_have_many_digits(text: pa.Array, numbers: np.ndarray) -> np.ndarray:
    """Judged by length alone, since a look at each character would cost more than parsing did."""
    digits = pc.binary_length(text).fill_null(0).to_numpy() - 1 - (numbers < 0)
    sizes = np.abs(numbers)
    many = (digits - (sizes < 1) > _FLOAT_DIGITS) & (sizes > 0)
    leading_zeros = -np.floor(np.log10(np.minimum(sizes[many], 1)))
    many[many] = digits[many] - leading_zeros > _FLOAT_DIGITS
    return many


def integers(given: pa.Array, numbers: np.ndarray) -> np.ndarray | None:
    """The column as int64, or None unless every value is a whole number that fits."""
    if not float(numbers[0]).is_integer() or (numbers != np.rint(numbers)).any():
        return None
    if np.abs(numbers).max() < _LARGEST_EXACT:
        return numbers.astype(np.int64)
    try:
        return given.cast(pa.int64()).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None

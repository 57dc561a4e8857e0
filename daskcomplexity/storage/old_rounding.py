"""How stores of formats 1 and 2 rounded decimals and times."""

from typing import Any

import numpy as np
import pyarrow as pa


def rounds_by_type(header: dict[str, Any]) -> bool:
    """Whether the store's decimals and nanosecond times may be a bit or two off the nearest float."""
    return bool(header["format"] < 3)


def rounded_by_type(column: pa.Array) -> np.ndarray | None:
    """A column as such a store holds it, or None where that is as today. A row's fold follows from these bits."""
    if pa.types.is_decimal(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if getattr(column.type, "unit", None) == "ns":
        return column.view(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e9
    return None


@np.errstate(all="ignore")
def without_rounding_by_type(numeric: np.ndarray, columns: list[dict[str, Any]]) -> np.ndarray:
    """(rows, numeric columns) in which a value is the same float whatever its type was, to find copies by.

    Times go to the nearest microsecond. A number goes to 13 digits if that moves it by no more than rounding did.
    """
    fraction, whole = np.modf(numeric)
    times = whole + np.rint(fraction * 1e6) / 1e6
    scale = 10.0 ** np.clip(12 - np.floor(np.log10(np.abs(numeric))), 0, 22)
    short = np.rint(numeric * scale) / scale
    numbers = np.where(np.abs(short - numeric) <= 4 * np.spacing(np.abs(numeric)), short, numeric)
    return np.where([column["kind"] == "date" for column in columns], times, numbers) + 0.0

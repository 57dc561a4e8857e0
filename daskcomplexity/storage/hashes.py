"""A hash of each row's features, which a row shares with its exact copies. Stored learners depend on it."""

import numpy as np

from .layout import slabs
from .ranks import bits
from .table import Rows


def row_hashes(rows: Rows) -> np.ndarray:
    """(rows,) uint64. The label and the row's number play no part. −0.0 equals 0.0, and all NaNs are equal."""
    hashes = np.zeros(len(rows.row), np.uint64)
    for block, values in enumerate((rows.numeric, rows.nominal, rows.vectors)):
        if not values.size:
            continue
        column_keys = bits(np.arange(values.shape[1]), 0, block)
        for part in slabs(*values.shape):
            numbers = values[part].astype(np.float64) + 0.0
            numbers[np.isnan(numbers)] = np.nan
            words = numbers.view(np.uint64)
            # Round numbers differ only in their high bits, which a multiplication would not spread.
            hashes[part] += bits((words ^ (words >> np.uint64(32))) + column_keys, 0, block).sum(axis=1)
    return hashes

"""Missing values in stored rows: the word that stood in a number's place, and rows that hold nothing.

A missing number is a NaN, and the low bits of that NaN hold the word's code, like the tagged missing values of R.
Distances and statistics thus see an ordinary missing number, and rows need no second array. Arithmetic and casts may
drop the code, so read it from the stored float64 values.
"""

import numpy as np

from .table import MISSING_LEVEL, Rows, Table

MOST_WORDS = 100
"""In a column. Rarer words are plain missing values."""
_NAN_BITS = np.float64(np.nan).view(np.uint64)
_CODE_BITS = np.uint64(0xFFFF)


def tagged_nans(codes: np.ndarray) -> np.ndarray:
    """float64 NaNs that hold these codes. Code k stands for a column's words[k − 1], and 0 for no word."""
    return (_NAN_BITS | codes.astype(np.uint64)).view(np.float64)


def word_codes(numeric: np.ndarray) -> np.ndarray:
    """The int32 code of the word in each cell of stored numbers, and 0 for a number or an empty cell."""
    return np.where(np.isnan(numeric), numeric.view(np.uint64) & _CODE_BITS, 0).astype(np.int32)


def missing_vectors(rows: Rows) -> np.ndarray:
    """(rows,) whether the table has vector columns, and the row has a vector in none of them."""
    if not rows.vectors.shape[1]:
        return np.zeros(len(rows.row), bool)
    return np.isnan(rows.vectors).all(axis=1)


def empty_rows(table: Table, rows: Rows) -> np.ndarray:
    """(rows,) whether a row has too little to be judged by: no value at all, or none of the table's vectors.

    Such rows look alike only because their content is absent. They are no copies, no near copies and no suspects.
    Text beside other columns is often a remark that most rows lack, so a row without it is not empty.
    """
    if len(table.vectors) > len(table.texts):
        return missing_vectors(rows)
    return np.isnan(rows.numbers).all(axis=1) & (rows.nominal == MISSING_LEVEL).all(axis=1)


def unplaced_rows(table: Table, rows: Rows) -> np.ndarray:
    """(rows,) the empty rows, and those without text. Distances go mostly by the vectors, so these all lie together."""
    return empty_rows(table, rows) | missing_vectors(rows)

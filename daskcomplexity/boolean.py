"""Variation in a boolean space, from Hamming-1 neighbours alone (Vilalta and Drissi, eq. 1, 2, 11 and 12)."""

from typing import Any

import numpy as np
import pandas as pd

from .errors import InputError
from .ingest.selection import require_same_length


def boolean_variation(X: Any, y: Any) -> pd.DataFrame:
    """A row for each row of X, whose columns have at most two values each. It works in memory.

    `variation` is the share of the row's present Hamming-1 neighbours that have another label, and NaN where
    `neighbors` is 0. `lower` and `upper` bound what it would be with all of them present. On a full truth table the
    three agree, and their mean is the paper's ∇. A neighbour that several rows share counts once, by their share of
    rivals.
    """
    frame = pd.DataFrame(X if isinstance(X, pd.DataFrame) else np.asarray(X))
    labels = pd.factorize(np.asarray(y).ravel())[0]
    require_same_length(len(frame), len(labels))
    if frame.empty or (labels < 0).any():
        raise InputError("boolean_variation needs rows, columns, and a label in every row. Drop the incomplete rows.")
    bits = np.column_stack([pd.factorize(column)[0] for _, column in frame.items()])
    if (odd := np.flatnonzero(((bits < 0) | (bits > 1)).any(axis=0))).size:
        raise InputError(
            f'Column "{frame.columns[odd[0]]}" has a missing value or over two values. Use analyze for it.'
        )

    # A corner is a distinct row of bits. A pair is a corner with one label.
    packed = np.packbits(bits.astype(bool), axis=1)
    corners, corner_of_row, rows_at_corner = np.unique(_keys(packed), return_inverse=True, return_counts=True)
    classes = labels.max() + 1
    pairs, rows_in_pair = np.unique(corner_of_row * classes + labels, return_counts=True)
    present, differing = np.zeros(len(bits), np.int64), np.zeros(len(bits))
    for column in range(bits.shape[1]):
        flipped = packed.copy()
        flipped[:, column // 8] ^= 128 >> column % 8
        corner, found = _find(corners, _keys(flipped))
        pair, has_label = _find(pairs, corner * classes + labels)
        present += found
        differing += found * (1 - has_label * rows_in_pair[pair] / rows_at_corner[corner])
    # Eq. 11: the variation if all absent neighbours agree with the row, and if none does.
    lower, upper = differing / bits.shape[1], (differing + bits.shape[1] - present) / bits.shape[1]
    variation = np.where(present > 0, differing / np.maximum(present, 1), np.nan)
    return pd.DataFrame({"variation": variation, "lower": lower, "upper": upper, "neighbors": present}, frame.index)


def _keys(packed: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()


def _find(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    position = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return position, ordered[position] == wanted

"""A digest of each row's features, which stands for the row wherever copies are sought."""

from hashlib import blake2b

import numpy as np

from ...storage.layout import slabs
from ...storage.table import Rows


def digests(rows: Rows) -> np.ndarray:
    """(rows, 2) uint64. −0.0 equals 0.0, and all NaNs are equal.

    Among two billion rows, two that differ share a 64-bit hash in one table of ten. With BLAKE2's 128 bits, it is one
    in 10**20.
    """
    blocks = [values for values in (rows.numeric, rows.nominal, rows.vectors) if values.shape[1]]
    parts = []
    for slab in slabs(len(rows.row), sum(values.shape[1] for values in blocks)):
        content = np.hstack([_canonical(values[slab]).view(np.uint8) for values in blocks])
        lines = content.view(f"V{content.shape[1]}").ravel().tolist()
        parts.append(b"".join([blake2b(line, digest_size=16).digest() for line in lines]))
    return np.frombuffer(b"".join(parts), np.uint64).reshape(-1, 2)


def _canonical(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        values = values + values.dtype.type(0)
        values[np.isnan(values)] = np.nan
    return values


def runs_of(digest: np.ndarray, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort by digest (rows, 2) and then by kind (rows,), keeping the order of equals.

    Returns the order, and two flags for each sorted row: whether it begins a digest, and whether it begins a kind.
    """
    # Most digests occur once, and one quick sort sets those aside.
    order = np.argsort(digest[:, 0])
    same = np.diff(digest[order, 0]) == 0
    places = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    tied = order[places]
    order[places] = tied[np.lexsort((tied, kind[tied], digest[tied, 1], digest[tied, 0]))]
    new_digest = np.r_[True, ~same | (np.diff(digest[order, 1]) != 0)][: len(order)]
    return order, new_digest, new_digest | np.r_[True, np.diff(kind[order]) != 0][: len(order)]

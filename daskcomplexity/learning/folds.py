"""Which fold a row is in, and how many of each class's rows a learner takes."""

import numpy as np

from ..storage import ranks
from ..storage.hashes import row_hashes
from ..storage.store import Store
from ..storage.table import Rows, load_table

FOLDS = 5
PARTS = 8
# Purposes of seeded hashes, clear of those in storage/ranks.py.
_KEYS, SAMPLE, THINNING = range(64, 67)


def read_groups(store: Store, chunk: int) -> np.ndarray | None:
    """The hash of each row's group, or None where the table has no group column."""
    table = load_table(store)
    return None if table.group is None else store.read("table/group", table.span(chunk))


def fold_keys(rows: Rows, groups: np.ndarray | None, seed: int, split_copies: bool) -> np.ndarray:
    """(rows,) uint64, equal for rows that must stay together: a group, or else copies unless `split_copies`."""
    if groups is not None:
        return ranks.bits(groups, seed, _KEYS)
    return ranks.bits(rows.row if split_copies else row_hashes(rows), seed, _KEYS)


def fold_of(keys: np.ndarray) -> np.ndarray:
    return (keys % np.uint64(FOLDS)).astype(np.int64)


def part_of(keys: np.ndarray) -> np.ndarray:
    """A second cut, into PARTS, with which a learner holds some of its own rows back."""
    return ((keys >> np.uint64(32)) % np.uint64(PARTS)).astype(np.int64)


def class_rates(class_rows: np.ndarray, most: float) -> np.ndarray:
    """The share of each class to take for about `most` rows in all. Large classes are cut to one size."""
    sizes = np.sort(class_rows).astype(float)
    if sizes.sum() <= most:
        return np.ones(len(sizes))
    caps = (most - (np.cumsum(sizes) - sizes)) / np.arange(len(sizes), 0, -1)
    return np.minimum(1, caps[np.argmax(caps < sizes)] / np.maximum(class_rows, 1e-9))

"""Which rows may predict which, and how many of each class's rows a learner takes."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..storage import ranks
from ..storage.hashes import row_hashes
from ..storage.store import Store
from ..storage.table import Rows, load_table

FOLDS = 5
PARTS = 8
# Purposes of seeded hashes, clear of those in storage/ranks.py.
_KEYS, SAMPLE, THINNING, GROUP_SIZES, HOLDOUTS, ZONES, SHARDS = range(64, 71)
# Groups with a smaller share of the rows are so many that a hash spreads them evenly.
_SMALLEST_DEALT_SHARE = 1 / 200
# Going forward, the first two spans only train, since one alone would be too little to learn from.
_FIRST_FORWARD_FOLD = 2


@dataclass(frozen=True)
class FoldPlan:
    """Which rows may predict which. Each row has a key, and rows with one key share a fold.

    Mixed, the default: the key is a hash of the row's features, so exact copies share a fold.
    By group: the key is a hash of the row's group, and large groups are dealt into the folds by size.
    In order: the key is a time or a position, and the folds are the spans between `cuts`.
    """

    seed: int
    by_group: bool = False
    split_copies: bool = False
    """The table has so few distinct rows, as a truth table has, that a row may be predicted from its copies."""
    dealt: tuple[tuple[int, int], ...] = ()
    """The key and the fold of each large group, sorted by key."""
    cuts: tuple[float, ...] | None = None
    forward: bool = False
    """A fold is predicted from earlier folds only, and not from all others."""

    @classmethod
    def of_groups(cls, keys: np.ndarray, seed: int) -> "FoldPlan":
        """Deal the large groups among these rows' keys, largest first, each to the fold with the fewest rows."""
        plan = cls(seed, by_group=True)
        distinct, sizes = np.unique(keys, return_counts=True)
        large = sizes >= _SMALLEST_DEALT_SHARE * len(keys)
        fold_rows = np.bincount(plan.fold_of(distinct[~large]), sizes[~large], FOLDS)
        dealt = []
        for size, key in sorted(zip(sizes[large].tolist(), distinct[large].tolist()), reverse=True):
            fold = int(np.argmin(fold_rows))
            fold_rows[fold] += size
            dealt.append((key, fold))
        return replace(plan, dealt=tuple(sorted(dealt)))

    @classmethod
    def in_order(cls, times: np.ndarray, forward: bool) -> "FoldPlan":
        """Cut these rows' times into spans of about equal size. Rows of one moment share a span."""
        moments, sizes = np.unique(times, return_counts=True)
        middles = (np.cumsum(sizes) - sizes / 2) / len(times)
        spans = (middles * FOLDS).astype(int)
        return cls(0, cuts=tuple(moments[1:][np.diff(spans) > 0].tolist()), forward=forward)

    @property
    def count(self) -> int:
        return FOLDS if self.cuts is None else len(self.cuts) + 1

    @property
    def drops_crossing_copies(self) -> bool:
        """Copies in different groups can fall in different folds, and must then not train each other's learners."""
        return self.by_group and not self.split_copies

    def keys(self, rows: Rows, groups: np.ndarray | None) -> np.ndarray:
        """(rows,) uint64, for a plan that is mixed or by group. `groups` is from `read_groups`, for the same rows."""
        return fold_keys(rows, groups if self.by_group else None, self.seed, self.split_copies)

    def fold_of(self, keys: np.ndarray) -> np.ndarray:
        if self.cuts is not None:
            return np.searchsorted(self.cuts, keys, side="right")
        folds = (keys % np.uint64(FOLDS)).astype(np.int64)
        if self.dealt:
            dealt_keys, dealt_folds = np.array(self.dealt, np.uint64).T
            place = np.searchsorted(dealt_keys, keys).clip(max=len(dealt_keys) - 1)
            was_dealt = dealt_keys[place] == keys
            folds[was_dealt] = dealt_folds[place[was_dealt]]
        return folds

    def trains(self, folds: np.ndarray, tested: int) -> np.ndarray:
        """(rows,) bool: whether rows of these folds may predict the fold `tested`."""
        return folds < tested if self.forward else folds != tested

    def splits(self, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each fold that is predicted, masks of its training rows and of its test rows."""
        folds = self.fold_of(keys)
        first = max(1, min(_FIRST_FORWARD_FOLD, self.count - 2)) if self.forward else 0
        for tested in range(first, self.count):
            yield self.trains(folds, tested), folds == tested

    def to_json(self) -> dict[str, Any]:
        # Many readers of JSON would round a 64-bit number, so the keys are text.
        return {**asdict(self), "dealt": {f"{key:016x}": fold for key, fold in self.dealt}}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "FoldPlan":
        dealt = tuple(sorted((int(key, 16), fold) for key, fold in stored.get("dealt", {}).items()))
        cuts = stored.get("cuts")
        return cls(**{**stored, "dealt": dealt, "cuts": None if cuts is None else tuple(cuts)})


def read_groups(store: Store, chunk: int) -> np.ndarray | None:
    """The hash of each row's group, or None where the table has no group column."""
    table = load_table(store)
    return None if table.group is None else store.read("table/group", table.span(chunk))


def group_keys(groups: np.ndarray, seed: int) -> np.ndarray:
    """(rows,) uint64 from whole numbers that are equal within a group."""
    return ranks.bits(groups, seed, _KEYS)


def fold_keys(rows: Rows, groups: np.ndarray | None, seed: int, split_copies: bool) -> np.ndarray:
    """(rows,) uint64, equal for rows that must stay together: a group, or else copies unless `split_copies`."""
    if groups is not None:
        return group_keys(groups, seed)
    return group_keys(rows.row if split_copies else row_hashes(rows), seed)


def part_of(keys: np.ndarray) -> np.ndarray:
    """A second split of the keys, into PARTS, with which a learner sets some of its training rows aside."""
    return ((keys >> np.uint64(32)) % np.uint64(PARTS)).astype(np.int64)


def even_rates(class_rows: np.ndarray, most: float) -> np.ndarray:
    """One share for all of a quantity's bands, since a sample that favoured some would shift the mean."""
    return np.full(len(class_rows), min(1, most / max(class_rows.sum(), 1)))


def class_rates(class_rows: np.ndarray, most: float) -> np.ndarray:
    """The share of each class to take for about `most` rows in all. Large classes are cut to one size."""
    sizes = np.sort(class_rows).astype(float)
    if sizes.sum() <= most:
        return np.ones(len(sizes))
    caps = (most - (np.cumsum(sizes) - sizes)) / np.arange(len(sizes), 0, -1)
    return np.minimum(1, caps[np.argmax(caps < sizes)] / np.maximum(class_rows, 1e-9))

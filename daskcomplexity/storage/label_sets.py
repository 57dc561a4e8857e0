"""Each row's set of labels. In memory the sets are `members`: (rows, labels) bool. In the store they are bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import ranks
from .store import Store
from .table import Rows, load_table, read_rows
from .target import NO_LABEL, Target, load_target, read_labels

_KEY_PURPOSE = 112


def packed(members: np.ndarray) -> np.ndarray:
    """(rows, bytes) uint8. Label k is bit k % 8 of byte k // 8."""
    return np.packbits(members, axis=1, bitorder="little")


def unpacked(bits: np.ndarray, labels: int) -> np.ndarray:
    return np.unpackbits(bits, axis=1, count=labels, bitorder="little").view(bool)


def have_labels(bits: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """(rows, positions) bool: a few columns of `unpacked`, without the cost of all others."""
    return (bits[:, positions // 8] >> positions % 8 & 1).astype(bool)


def read_sets(store: Store, rows: slice, target: Target | None = None) -> np.ndarray:
    """With any reviews applied, unless another `target` is given. Only `read_labels` tells which rows have no label."""
    target = target or load_target(store)
    assert target.sets is not None
    return unpacked(store.read(target.sets, rows), len(target.labels))


def strata_of(members: np.ndarray, labelled: np.ndarray, rarest_first: Sequence[int]) -> np.ndarray:
    """(rows,) int32 positions in the target's classes: 0 for the empty set, and else 1 + the set's rarest label."""
    order = np.array(rarest_first)
    strata = np.where(members.any(axis=1), order[members[:, order].argmax(axis=1)] + 1, 0)
    return np.where(labelled, strata, NO_LABEL).astype(np.int32)


def set_keys(members: np.ndarray) -> np.ndarray:
    """(rows,) int32 from 0 up, equal for equal sets. Further labels that no row has do not change them."""
    rows, labels = np.nonzero(members)
    sums = np.zeros(len(members), np.uint64)
    np.add.at(sums, rows, ranks.bits(labels, 0, _KEY_PURPOSE))
    return (sums >> np.uint64(33)).astype(np.int32)


def read_label_keys(store: Store, rows: slice) -> np.ndarray:
    """(rows,) int32 that are equal where labels are: `set_keys`, or else positions in the classes, or NO_LABEL."""
    labels = read_labels(store, rows)
    if not load_target(store).is_sets:
        return labels
    return np.where(labels == NO_LABEL, NO_LABEL, set_keys(read_sets(store, rows))).astype(np.int32)


def read_keyed_rows(store: Store, chunk: int) -> Rows:
    """A chunk's rows for a search that compares labels, which for sets are then their keys and not their strata."""
    rows = read_rows(store, chunk)
    return (
        rows._replace(label=read_label_keys(store, load_table(store).span(chunk)))
        if load_target(store).is_sets
        else rows
    )


def as_lists(labels: Sequence[Any], members: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """(rows,) objects: a list of the labels themselves, or None where a row is not `known`."""
    names = np.array(labels, object)[np.nonzero(members)[1]].tolist()
    ends = np.cumsum(members.sum(axis=1)).tolist()
    lists = np.fromiter((names[start:end] for start, end in zip([0, *ends], ends)), object, len(members))
    if known is not None:
        lists[~known] = None
    return lists


def as_answers(
    rows: np.ndarray, had_set: np.ndarray, given: np.ndarray, kept: np.ndarray, answered: np.ndarray
) -> np.ndarray:
    """Lines of `reviews.ANSWERS` without their file: the given and the answered set's keys, and then their bits."""
    sides = (had_set, given), (kept, answered)
    keys = [np.where(known, set_keys(members), NO_LABEL) for known, members in sides]
    padding = (0, 0), (0, -given.shape[1] % 32)
    words = [packed(np.pad(members & known[:, None], padding)).view("<i4") for known, members in sides]
    return np.column_stack([rows, *keys, *words]).astype(np.int32)


def sets_in_answers(answers: np.ndarray, labels: int) -> list[np.ndarray]:
    """The given and the answered members of lines of `reviews.ANSWERS`."""
    return [unpacked(words.astype("<i4", order="C").view(np.uint8), labels) for words in np.hsplit(answers[:, 4:], 2)]

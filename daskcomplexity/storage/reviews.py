"""The reviews of a run, once they are matched to its rows. People write them, so a task may hold them all."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .store import Store
from .target import NO_LABEL, REVIEWS, has_reviews, load_given_target

ANSWERS = f"{REVIEWS}/answers"
"""(answers, 4) int32, in the order given: the file's position, the row, its given label, and the answer.

For a quantity it is float64, and holds values in the place of labels, with NaN for none. For sets of labels it holds
their keys, and further columns with their bits: see `label_sets.as_answers`."""
DROP = NO_LABEL
"""The answer for a row that is left out. It loses its label."""


class Reviewed(NamedTuple):
    """The last word on each reviewed row, in row order. Labels are positions in the target's classes, or values."""

    row: np.ndarray
    given: np.ndarray
    answer: np.ndarray

    @classmethod
    def of(cls, answers: np.ndarray) -> "Reviewed":
        row, given, answer = last_lines(answers)[:, 1:4].T
        return cls(row.astype(np.int32), given, answer)

    @property
    def is_dropped(self) -> np.ndarray:
        return is_no_label(self.answer)

    @property
    def is_judged(self) -> np.ndarray:
        """Whether the row had a label, which the review confirms or corrects."""
        return ~is_no_label(self.given) & ~self.is_dropped

    @property
    def is_relabelled(self) -> np.ndarray:
        """Whether the row now has another label, or its first."""
        return (self.answer != self.given) & ~self.is_dropped

    def within(self, span: slice) -> "Reviewed":
        """Those of a run of rows, counted from its start."""
        part = slice(*np.searchsorted(self.row, [span.start, span.stop]))
        return Reviewed(self.row[part] - span.start, self.given[part], self.answer[part])

    def as_given(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The labels of any rows, with the reviews undone."""
        return self._replaced(rows, labels, self.given)

    def as_answered(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The labels of any rows, with the reviews applied."""
        return self._replaced(rows, labels, self.answer)

    def _replaced(self, rows: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
        if not len(self.row):
            return labels
        places = np.searchsorted(self.row, rows).clip(max=len(self.row) - 1)
        return np.where(self.row[places] == rows, others[places], labels)


def last_lines(answers: np.ndarray) -> np.ndarray:
    """Each reviewed row's last line, in row order."""
    latest_first = answers[::-1]
    return latest_first[np.unique(latest_first[:, 1], return_index=True)[1]]


@lru_cache(maxsize=1)
def load_last_lines(store: Store) -> np.ndarray:
    return last_lines(read_answers(store))


def is_no_label(labels: np.ndarray) -> np.ndarray:
    return np.isnan(labels) if labels.dtype.kind == "f" else labels == NO_LABEL


def read_answers(store: Store) -> np.ndarray:
    return store.read(ANSWERS) if has_reviews(store) else np.empty((0, 4), np.int32)


@lru_cache(maxsize=4)
def load_last_answers(store: Store) -> Reviewed:
    """In the label's own terms, so a quantity's are values."""
    return Reviewed.of(read_answers(store))


@lru_cache(maxsize=4)
def load_reviewed(store: Store) -> Reviewed:
    """As positions in the target's classes, so a quantity's are bands. Sets of labels stay keys."""
    return in_classes(store, load_last_answers(store))


def in_classes(store: Store, reviewed: Reviewed) -> Reviewed:
    if reviewed.answer.dtype.kind != "f":
        return reviewed
    return Reviewed(reviewed.row, *map(load_given_target(store).bands_of, reviewed[1:]))


def reviewed_rows(store: Store, span: slice) -> np.ndarray:
    """(rows,) whether a row was confirmed, corrected or dropped."""
    return _flags(span, load_reviewed(store).within(span).row)


def dropped_rows(store: Store, span: slice) -> np.ndarray:
    """(rows,) whether a review leaves the row out."""
    reviewed = load_reviewed(store).within(span)
    return _flags(span, reviewed.row[reviewed.answer == DROP])


def rows_that_come_or_go(store: Store) -> list[list[int]]:
    """The rows that reviews have dropped, and those that got their first label from one."""
    row, given, answer = load_reviewed(store)
    return [row[answer == DROP].tolist(), row[(given == NO_LABEL) & (answer != DROP)].tolist()]


def _flags(span: slice, positions: np.ndarray) -> np.ndarray:
    flags = np.zeros(span.stop - span.start, bool)
    flags[positions] = True
    return flags

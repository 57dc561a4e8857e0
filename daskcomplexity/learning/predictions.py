"""The store's out-of-fold predictions. Every figure, suspect and verdict on the labels is derived from them."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from ..storage.store import Store
from ..storage.table import load_table
from .report import LearnerReport

GROUP = "predictions"
LIKELIEST = 8


class Probabilities(NamedTuple):
    """Some rows' predictions, with classes as positions in the table's. k is their number, and at most LIKELIEST."""

    classes: np.ndarray
    """(rows, k) int32, likeliest first. Where a fold knows fewer classes, the others are −1."""
    p: np.ndarray
    """(rows, k) float32, and 0 for class −1. With more classes than k, they sum to less than 1."""
    label_p: np.ndarray
    """(rows,) float32: p of the row's label. NaN without one, or where the model does not know its class."""
    purity: np.ndarray
    """(rows,) float32: Σ p² over all classes."""

    def take(self, rows: slice | np.ndarray) -> "Probabilities":
        return Probabilities(*(values[rows] for values in self))


def likeliest(p: np.ndarray, labels: np.ndarray) -> Probabilities:
    """From (rows, classes) probabilities. Of equally likely classes, the first comes first."""
    classes = np.argsort(-p, axis=1, kind="stable")[:, :LIKELIEST]
    known = (labels >= 0) & (labels < p.shape[1])
    label_p = np.where(known, p[np.arange(len(p)), labels * known], np.nan)
    values = np.take_along_axis(p, classes, axis=1), label_p, (p**2).sum(axis=1)
    return Probabilities(classes.astype(np.int32), *(array.astype(np.float32) for array in values))


def declare_predictions(store: Store, classes: int) -> None:
    """Make room for every row's predictions from a model that knows so many classes."""
    table, likeliest = load_table(store), ("likeliest", min(classes, LIKELIEST))
    formats = {
        "classes": table.array_of("i4", likeliest),
        "p": table.array_of("f4", likeliest),
        "label_p": table.array_of("f4"),
        "purity": table.array_of("f4"),
    }
    store.create_all({f"{GROUP}/{name}": array for name, array in formats.items()})


def write_probabilities(store: Store, chunk: int, probabilities: Probabilities) -> None:
    arrays = {f"{GROUP}/{name}": values for name, values in probabilities._asdict().items()}
    store.write_chunk(load_table(store).span(chunk).start, arrays)


def read_probabilities(store: Store, chunk: int) -> Probabilities:
    span = load_table(store).span(chunk)
    return Probabilities(*(store.read(f"{GROUP}/{name}", span) for name in Probabilities._fields))


def save_report(store: Store, report: LearnerReport) -> None:
    store.write_attributes(GROUP, asdict(report))


def read_report(store: Store) -> LearnerReport:
    """What is known of the stored predictions. Under `score`, it describes the run whose learner made them."""
    return LearnerReport(**store.attributes(GROUP))

"""What is predicted. It is stored apart from the features, so that a table can take new labels."""

from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from . import old_formats
from .chunks import ArrayFormat
from .store import Store

NO_LABEL = -1
REVIEWS = "reviews"
"""The group that holds the target with the reviews applied. The labels as they were given stay in "target"."""


@dataclass(frozen=True)
class Target:
    """The label's name and kind, and the classes in which rows are told apart from their neighbours.

    `array` holds each row's position in `classes`, or NO_LABEL. Scored rows keep the stored run's classes in their
    order, and classes that only they have follow. A table without a label has the kind "none", and no classes.

    A quantity has the kind "regression". Its classes are quantile bands, so whatever counts rivals needs to know
    nothing more, and `values` is the array of the numbers themselves.

    Sets of labels have the kind "multilabel". Their classes are only strata for drawing samples: the empty set, and
    then for each label the sets in which it is the rarest. `storage.label_sets` reads the sets themselves.
    """

    name: str
    classes: list[Any]
    class_rows: list[int]
    kind: Literal["classification", "regression", "multilabel", "none"] = "classification"
    array: str = "target/label"
    values: str | None = None
    """For a quantity, the path of each row's value as float64, which is NaN where there is no label."""
    edges: list[float] = field(default_factory=list)
    """For a quantity, the largest value of each band but the last."""
    median: float | None = None
    """For a quantity, the best prediction that uses no feature. Scored rows keep the stored run's, and its bands."""
    whole: bool = False
    """For a quantity, whether all of its values are whole numbers, and under `score` the stored run's too."""
    notes: list[str] = field(default_factory=list)
    """How it was read, where that was decided after the table's own notes were written."""
    labels: list[Any] = field(default_factory=list)
    """For sets, the labels that they may hold. Those that only scored rows have come last."""
    label_rows: list[int] = field(default_factory=list)
    rarest_first: list[int] = field(default_factory=list)
    """For sets, the positions of the labels in the order that decides a set's stratum."""
    sets: str | None = None
    """For sets, the path of each row's set, with a bit for each label."""
    blanks: str | None = None
    """For sets from several columns, the path of the bits that say which of a row's cells are missing."""
    written: dict[str, Any] = field(default_factory=dict)
    """For sets, how the input wrote them, so that a cleaned table can do the same."""

    @property
    def is_sets(self) -> bool:
        return self.kind == "multilabel"

    @property
    def is_quantity(self) -> bool:
        return self.kind == "regression"

    @property
    def class_noun(self) -> str:
        """What one of `classes` is called in a sentence."""
        return "band" if self.is_quantity else "class"

    @property
    def arrays(self) -> dict[str, str]:
        """The type of each array that has a value for each row."""
        types = {self.array: "i4", self.values: "f8", self.sets: "u1", self.blanks: "u1"}
        return {path: dtype for path, dtype in types.items() if path}

    def bands_of(self, values: np.ndarray) -> np.ndarray:
        """The position of each value's band, as int32. NaN has NO_LABEL."""
        return np.where(np.isnan(values), NO_LABEL, np.searchsorted(self.edges, values)).astype(np.int32)

    @cached_property
    def labelled(self) -> int:
        """The number of rows that have a label."""
        return sum(self.class_rows)

    @property
    def shares(self) -> np.ndarray:
        """(classes,) each class's share of the labelled rows."""
        return np.array(self.class_rows) / self.labelled

    @property
    def label_shares(self) -> np.ndarray:
        """For sets, (labels,) the share of the labelled rows that has each label."""
        return np.array(self.label_rows) / max(self.labelled, 1)

    @property
    def baseline(self) -> int:
        """The best prediction that uses no feature: the position of the largest class."""
        return int(np.argmax(self.class_rows))

    @property
    def typical_class_share(self) -> float:
        """The share of the labelled rows that the median row's class holds."""
        sizes = np.sort(self.class_rows)
        return float(sizes[np.searchsorted(np.cumsum(sizes), self.labelled / 2)] / self.labelled)

    def rows_of(self, labels: np.ndarray) -> np.ndarray:
        """The size of each label's class here: 0 for a label that only scored rows have, and for NO_LABEL."""
        return np.append(self.class_rows, 0)[np.minimum(labels, len(self.class_rows))]

    def save(self, store: Store, rows: int, chunk_rows: int) -> None:
        """Write the description, and declare the arrays in the table's chunks."""
        store.write_attributes(self.array.partition("/")[0], asdict(self))
        self.declare(store, rows, chunk_rows)

    def declare(self, store: Store, rows: int, chunk_rows: int) -> None:
        formats = {}
        for path, dtype in self.arrays.items():
            axes = {"row": rows} | ({"label_byte": -(-len(self.labels) // 8)} if dtype == "u1" else {})
            formats[path] = ArrayFormat.of(tuple(axes.values()), dtype, chunk_rows), tuple(axes)
        store.create_all(formats)


def has_reviews(store: Store) -> bool:
    return REVIEWS in store.header().get("members", ())


@lru_cache(maxsize=4)
def load_target(store: Store) -> Target:
    """With any reviews applied."""
    return Target(**store.attributes(REVIEWS)) if has_reviews(store) else load_given_target(store)


@lru_cache(maxsize=4)
def load_given_target(store: Store) -> Target:
    if store.header()["format"] < 3:
        return Target(**old_formats.target_attributes(store.attributes("table")))
    return Target(**store.attributes("target"))


def read_labels(store: Store, rows: slice = slice(None)) -> np.ndarray:
    """(rows,) int32 positions in the target's classes, NO_LABEL where missing."""
    return store.read(load_target(store).array, rows)


def read_values(store: Store, rows: slice = slice(None)) -> np.ndarray:
    """(rows,) float64 values of a quantity, NaN where missing."""
    path = load_target(store).values
    assert path is not None
    return store.read(path, rows)

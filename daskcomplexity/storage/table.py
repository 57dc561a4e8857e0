"""The store's copy of the input: its description, and its rows."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ..errors import Notice
from . import old_formats
from .chunks import ArrayFormat
from .store import Store
from .target import NO_LABEL, load_target, read_labels

MISSING_LEVEL = 0
DROPPED_DIGITS = "table/dropped_digits"
"""(rows, exact columns) int64 that tells apart values which round to the same float64."""


class Rows(NamedTuple):
    """Some of a table's rows, as they are stored."""

    row: np.ndarray
    """(rows,) positions in the input."""
    numeric: np.ndarray
    """(rows, numeric columns) float64, NaN where missing."""
    nominal: np.ndarray
    """(rows, nominal columns) int32 codes, MISSING_LEVEL where missing."""
    vectors: np.ndarray
    """(rows, coordinates) float32: the vector columns side by side, NaN where missing."""
    label: np.ndarray
    """(rows,) int32 positions in the target's classes, NO_LABEL where missing.

    Only rows with a label are anyone's neighbours. So in a table that has no label at all, it is 0 for every row.
    """

    @property
    def numbers(self) -> np.ndarray:
        """(rows, numeric columns + coordinates) float64."""
        return np.hstack([self.numeric, self.vectors]) if self.vectors.shape[1] else self.numeric

    def take(self, which: Any) -> "Rows":
        return Rows(*(values[which] for values in self))

    def labelled(self) -> "Rows":
        keep = self.label != NO_LABEL
        return self if keep.all() else self.take(keep)


def join_rows(parts: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts)))


@dataclass(frozen=True)
class Table:
    """`features` lists {name, kind} in input order, with `levels` for the nominal kind and `width` for the vector kind.

    A vector column with `sparse` is the reduction of sparse rows, which `storage.sparse` reads. That entry has their
    `array`, their `columns` and all their `nonzeros`. One with `text` stands for strings, which `storage.texts` reads.
    That entry has their `array`, their `encoder`'s name or None, and an estimate of all their `characters`.

    A numeric one may list the `words` that stand for missing numbers in it, and give its `precision` where that is not
    float64's. `carried` lists {array, name, type, role} for the id column, the levels of a pandas index, and the keys
    that were found among the features. `group` names the column whose hashes are in table/group.
    """

    rows: int
    chunk_rows: int
    features: list[dict[str, Any]]
    carried: list[dict[str, Any]]
    left_out: list[str]
    notes: list[str]
    warnings: list[str]
    warning_codes: list[str] = field(default_factory=list)
    group: str | None = None
    keep_spellings: bool = False
    time: str | Literal[False] | None = None
    """The column whose values are in table/time. With None any date may order the rows, and with False none."""
    input_columns: list[dict[str, Any]] = field(default_factory=list)
    """{name, type} of each stored column and the label, in the input's order. Where a feature's numbers do not say all,
    its `text` names an array with the cells as they were given."""

    @property
    def notices(self) -> list[Notice]:
        return [Notice(*pair) for pair in zip_longest(self.warning_codes, self.warnings, fillvalue="reading")]

    @property
    def was_made_dense(self) -> bool:
        """The input was sparse, but is stored with its zeros."""
        return "sparse_input" in self.warning_codes

    @cached_property
    def numeric(self) -> list[dict[str, Any]]:
        return [column for column in self.features if column["kind"] not in ("nominal", "vector")]

    @cached_property
    def worded(self) -> list[int]:
        """The positions among `numeric` of the columns in which words stand for missing numbers."""
        return [position for position, column in enumerate(self.numeric) if column.get("words")]

    @cached_property
    def exact(self) -> list[int]:
        """The positions among `numeric` of the columns with more digits than float64 holds."""
        return [position for position, column in enumerate(self.numeric) if column.get("precision") == "exact"]

    @property
    def counter(self) -> str | None:
        """The name of a carried column that counts the rows, which shows that their order in the input is meant."""
        return next((column["name"] for column in self.carried if column.get("counter")), None)

    @cached_property
    def nominal(self) -> list[dict[str, Any]]:
        return [column for column in self.features if column["kind"] == "nominal"]

    @cached_property
    def vectors(self) -> list[dict[str, Any]]:
        return [column for column in self.features if column["kind"] == "vector"]

    @cached_property
    def sparse(self) -> list[dict[str, Any]]:
        return [column for column in self.vectors if "sparse" in column]

    @cached_property
    def texts(self) -> list[dict[str, Any]]:
        return [column for column in self.vectors if "text" in column]

    @cached_property
    def readable(self) -> list[dict[str, Any]]:
        """The features that people can read, and that frames show: all but the vectors that were given as such."""
        return [column for column in self.features if column["kind"] != "vector" or "text" in column]

    @cached_property
    def sparse_inputs(self) -> list[dict[str, Any]]:
        """The sparse columns that came as numbers, and not as text."""
        return [column for column in self.sparse if "text" not in column]

    @cached_property
    def vector_spans(self) -> list[slice]:
        """Where each vector column lies in `Rows.vectors`."""
        edges = np.cumsum([0, *(column["width"] for column in self.vectors)]).tolist()
        return [slice(start, stop) for start, stop in zip(edges, edges[1:])]

    @cached_property
    def width(self) -> int:
        """The values in a row, with each coordinate of a vector counted."""
        return sum(column.get("width", 1) for column in self.features)

    @property
    def chunks(self) -> range:
        return range(-(-self.rows // self.chunk_rows))

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))

    def writes(self, store: Store, levels: list[list[str]]) -> list[Callable[[], None]]:
        """The calls that save it, which may be made side by side."""
        names = np.array([level for column in levels for level in column], object)
        return [
            partial(store.write_attributes, "table", asdict(self)),
            partial(store.put, "table/levels", names, "level"),
            partial(store.create_all, self.row_arrays),
        ]

    @property
    def row_arrays(self) -> dict[str, tuple[ArrayFormat, tuple[str, ...]]]:
        """Each of the table's arrays that has an entry for every row."""
        arrays = {
            "table/numeric": self.array_of("f8", ("numeric_column", len(self.numeric))),
            "table/nominal": self.array_of("i4", ("nominal_column", len(self.nominal))),
        }
        if self.vectors:
            arrays["table/vectors"] = self.array_of("f4", ("coordinate", self.vector_spans[-1].stop))
        if self.exact:
            arrays[DROPPED_DIGITS] = self.array_of("i8", ("exact_column", len(self.exact)))
        if self.group is not None:
            arrays["table/group"] = self.array_of("i8")
        if self.time:
            arrays["table/time"] = self.array_of("f8")
        arrays |= {column["text"]: self.array_of(str) for column in self.input_columns if "text" in column}
        arrays |= {column["text"]["array"]: self.array_of(str) for column in self.texts}
        for column in self.carried:
            arrays[column["array"]] = self.array_of({"text": str, "float": "f8"}.get(column["type"], "i8"))
        return arrays

    def array_of(self, dtype: Any, second_axis: tuple[str, int] | None = None) -> tuple[ArrayFormat, tuple[str, ...]]:
        """An array with a value for each row, or several along a named axis, as `Store.create_all` takes it."""
        dimensions, shape = zip(("row", self.rows), *filter(None, [second_axis]))
        return ArrayFormat.of(shape, dtype, self.chunk_rows), dimensions

    def declare(self, store: Store, path: str, dtype: Any) -> None:
        """Declare an array with a value for each row."""
        store.create_all({path: self.array_of(dtype)})


def stored_width(features: list[dict[str, Any]], rows: int) -> int:
    """The values that a typical row takes in a chunk. A non-zero counts twice, since it comes with its position."""
    nonzeros = sum(column["sparse"]["nonzeros"] for column in features if "sparse" in column)
    characters = sum(column["text"]["characters"] for column in features if "text" in column)
    return sum(column.get("width", 1) for column in features) + (2 * nonzeros + characters // 2) // rows


@lru_cache(maxsize=4)
def load_table(store: Store) -> Table:
    attributes = store.attributes("table")
    return Table(**(old_formats.table_attributes(attributes) if store.header()["format"] < 3 else attributes))


@lru_cache(maxsize=4)
def load_levels(store: Store) -> list[np.ndarray]:
    """The levels of each nominal column. Code k stands for levels[k − 1], and 0 for a missing value."""
    sizes = [column["levels"] for column in load_table(store).nominal]
    return np.split(store.read("table/levels").astype(object), np.cumsum(sizes)[:-1]) if sizes else []


def read_rows(store: Store, chunk: int) -> Rows:
    table = load_table(store)
    span = table.span(chunk)

    def block(name: str, columns: list[Any], dtype: str) -> np.ndarray:
        return store.read(f"table/{name}", span) if columns else np.empty((span.stop - span.start, 0), dtype)

    return Rows(
        np.arange(span.start, span.stop),
        block("numeric", table.numeric, "f8"),
        block("nominal", table.nominal, "i4"),
        block("vectors", table.vectors, "f4"),
        np.zeros(span.stop - span.start, np.int32) if load_target(store).kind == "none" else read_labels(store, span),
    )


def reference_rows(store: Store) -> int:
    """The number of rows that can be neighbours: those with a label, or all in a table that has none."""
    target = load_target(store)
    return load_table(store).rows if target.kind == "none" else target.labelled


def feature_frame(store: Store, numeric: np.ndarray, nominal: np.ndarray) -> pd.DataFrame:
    """Stored features under the user's names, with levels as text. Dates and booleans stay numbers.

    Vector columns are left out.
    """
    table = load_table(store)
    columns = {column["name"]: values for column, values in zip(table.numeric, numeric.T)}
    for column, levels, codes in zip(table.nominal, load_levels(store), nominal.T):
        columns[column["name"]] = np.append(levels, np.array([None]))[codes - 1]
    ordered = {column["name"]: columns[column["name"]] for column in table.features if column["name"] in columns}
    return pd.DataFrame(ordered, pd.RangeIndex(len(numeric)))

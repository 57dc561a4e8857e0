"""The store's copy of the input: its description, and its rows."""

from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .store import Store

NO_LABEL = -1
MISSING_LEVEL = 0


class Rows(NamedTuple):
    row: np.ndarray
    numeric: np.ndarray
    nominal: np.ndarray
    label: np.ndarray

    def take(self, which: Any) -> "Rows":
        return Rows(*(values[which] for values in self))

    def labelled(self) -> "Rows":
        keep = self.label != NO_LABEL
        return self if keep.all() else self.take(keep)


@dataclass(frozen=True)
class Table:
    """`features` lists {name, kind} in input order, and `levels` too for the nominal kind.

    `carried` lists {array, name, type, role} for the id column and the levels of a pandas index.
    """

    rows: int
    chunk_rows: int
    label: str
    classes: list[Any]
    class_rows: list[int]
    features: list[dict[str, Any]]
    carried: list[dict[str, Any]]
    left_out: list[str]
    notes: list[str]
    warnings: list[str]

    @cached_property
    def numeric(self) -> list[dict[str, Any]]:
        return [column for column in self.features if column["kind"] != "nominal"]

    @cached_property
    def nominal(self) -> list[dict[str, Any]]:
        return [column for column in self.features if column["kind"] == "nominal"]

    @cached_property
    def labelled(self) -> int:
        return sum(self.class_rows)

    @property
    def chunks(self) -> range:
        return range(-(-self.rows // self.chunk_rows))

    def span(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))

    def save(self, store: Store, levels: list[list[str]]) -> None:
        store.write_attributes("table", asdict(self))
        store.put("table/levels", np.array([level for column in levels for level in column], object), "level")
        for name, dtype, width in (("numeric", "f8", len(self.numeric)), ("nominal", "i4", len(self.nominal))):
            store.create(f"table/{name}", (self.rows, width), dtype, ("row", f"{name}_column"), self.chunk_rows)
        self.declare(store, "table/label", "i4")
        for column in self.carried:
            self.declare(store, column["array"], {"text": str, "float": "f8"}.get(column["type"], "i8"))

    def declare(self, store: Store, path: str, dtype: Any) -> None:
        """Declare an array with a value for each row."""
        store.create(path, (self.rows,), dtype, ("row",), self.chunk_rows)


@lru_cache(maxsize=4)
def load_table(store: Store) -> Table:
    return Table(**store.attributes("table"))


@lru_cache(maxsize=4)
def load_levels(store: Store) -> list[np.ndarray]:
    """The levels of each nominal column. Code k stands for levels[k − 1], and 0 for a missing value."""
    sizes = [column["levels"] for column in load_table(store).nominal]
    return np.split(store.read("table/levels").astype(object), np.cumsum(sizes)[:-1]) if sizes else []


def read_rows(store: Store, chunk: int) -> Rows:
    span = load_table(store).span(chunk)
    stored = (store.read(f"table/{name}", span) for name in ("numeric", "nominal", "label"))
    return Rows(np.arange(span.start, span.stop), *stored)


def feature_frame(store: Store, numeric: np.ndarray, nominal: np.ndarray) -> pd.DataFrame:
    """Stored features under the user's names, with levels as text. Dates and booleans stay numbers."""
    table = load_table(store)
    columns = {column["name"]: values for column, values in zip(table.numeric, numeric.T)}
    for column, levels, codes in zip(table.nominal, load_levels(store), nominal.T):
        columns[column["name"]] = np.append(levels, np.array([None]))[codes - 1]
    return pd.DataFrame({column["name"]: columns[column["name"]] for column in table.features})

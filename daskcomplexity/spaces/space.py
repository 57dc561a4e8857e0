"""A space maps stored rows to coordinates. This module has the base class, and the linear space."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..errors import Notice
from ..storage.layout import slabs
from ..storage.store import Store
from ..storage.table import Rows
from .encoding import Encoding

NO_COMPONENTS = np.empty((0, 0)), np.empty(0)


@dataclass(frozen=True)
class Space(ABC):
    """Each kind says how it maps rows, and which arrays hold it. Its module has the function that fits it."""

    name: str
    by_chunk: ClassVar[bool] = False
    """Whether rows must be mapped a chunk at a time, because their coordinates are looked up in the store."""

    @property
    @abstractmethod
    def numeric(self) -> int:
        """The number of coordinates."""

    @property
    def nominal(self) -> np.ndarray:
        """The nominal columns that are compared by their codes, beside the coordinates."""
        return np.empty(0, np.int64)

    @property
    def columns(self) -> int:
        return self.numeric + len(self.nominal)

    @abstractmethod
    def coordinates(self, run: Run, store: Store, rows: Rows) -> np.ndarray:
        """(rows, numeric) float64, for rows of `store`, which is `run.store` or `run.reference`."""

    @abstractmethod
    def contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The attributes and arrays that are saved in the store."""

    def prepare(self, executor: Executor, run: Run) -> None:  # noqa: B027
        """Compute whatever `coordinates` needs for the rows of `run.store`."""

    def save(self, store: Store) -> None:
        attributes, arrays = self.contents()
        present = {name: values for name, values in arrays.items() if values.size}
        store.put_group(f"spaces/{self.name}", {"arrays": list(present), **attributes}, present)


class Fitted(NamedTuple):
    """The outcome of fitting a space: its `kind`, the `reason` for that kind, and any warnings."""

    kind: str
    reason: str
    notices: list[Notice]


@dataclass(frozen=True)
class LinearSpace(Space):
    """The encoded columns @ components − offset, or the encoded columns themselves where there are no components."""

    encoding: Encoding
    components: np.ndarray
    """(encoded columns, coordinates)"""
    offset: np.ndarray
    """(coordinates,)"""

    @property
    def numeric(self) -> int:
        # The kernel pads with NaN in a numeric column, so there is always one.
        return self.components.shape[1] or max(self.encoding.width, 1)

    @property
    def nominal(self) -> np.ndarray:
        return super().nominal if len(self.encoding.starts) else self.encoding.nominal_columns

    def coordinates(self, run: Run, store: Store, rows: Rows) -> np.ndarray:
        if not self.encoding.width:
            return np.zeros((len(rows.row), 1))
        coordinates = np.empty((len(rows.row), self.numeric))
        for slab in slabs(len(rows.row), self.encoding.width):
            encoded = self.encoded(run, store, rows.take(slab))
            coordinates[slab] = encoded @ self.components - self.offset if self.components.size else encoded
        return coordinates

    def encoded(self, run: Run, store: Store, rows: Rows) -> np.ndarray:
        return self.encoding.one_hot(rows.numbers, rows.nominal)

    def contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"external": False}, {**self.encoding.to_arrays(), "components": self.components, "offset": self.offset}

    @classmethod
    def from_arrays(cls, name: str, arrays: dict[str, np.ndarray]) -> Self:
        encoding = Encoding.from_arrays(arrays)
        return cls(name, encoding, arrays.get("components", NO_COMPONENTS[0]), arrays.get("offset", NO_COMPONENTS[1]))

"""A space as the store holds it: the map from stored columns to the kernel's coordinates."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..engine.run import PROBE, SHELL, Run
from ..errors import InputError
from ..storage.layout import slabs
from ..storage.store import Store
from ..storage.table import Rows, feature_frame
from .encoding import Encoding

# A distance this far above an edge (relative) counts as on it, so that grid data lands where exact arithmetic puts it.
EDGE_TOLERANCE = 1e-5
_FARTHEST = 1e15


@dataclass(frozen=True)
class Transform:
    """Stored columns to a space's numeric coordinates, as start @ components − offset.

    The start is the encoding's output, or the user's projection's where that is `external`.
    """

    name: str
    encoding: Encoding
    components: np.ndarray
    offset: np.ndarray
    external: bool = False

    @property
    def numeric(self) -> int:
        # The kernel pads with NaN in a numeric column, so there is always one.
        return self.components.shape[1] or max(self.encoding.width, 1)

    @property
    def columns(self) -> int:
        return self.numeric + (len(self.encoding.nominal_columns) if self.name == SHELL else 0)

    def __call__(self, run: Run, rows: Rows) -> np.ndarray:
        if not self.encoding.width:
            return np.zeros((len(rows.row), 1))
        coordinates = np.empty((len(rows.row), self.numeric))
        for slab in slabs(len(rows.row), self.encoding.width):
            part = rows.take(slab)
            start = project(run, self.encoding, part) if self.external else self.encoding.one_hot(*part[1:3])
            coordinates[slab] = start @ self.components - self.offset if self.components.size else start
        return coordinates

    def save(self, store: Store) -> None:
        arrays = {**self.encoding._asdict(), "components": self.components, "offset": self.offset}
        present = [name for name, values in arrays.items() if values.size]
        store.write_attributes("spaces", {})
        store.write_attributes(f"spaces/{self.name}", {"arrays": present, "external": self.external})
        for name in present:
            store.put(f"spaces/{self.name}/{name}", arrays[name])


@dataclass(frozen=True)
class Space:
    """`step` is a shell's width. `rates` is the share of rows sampled up to each rung that is used."""

    transform: Transform
    origin: np.ndarray
    step: float
    shells: int
    rates: list[float]

    @property
    def name(self) -> str:
        return self.transform.name

    @property
    def per_unit(self) -> float:
        return 1 / (self.step * (1 + EDGE_TOLERANCE))

    @property
    def metric(self) -> tuple[int, float]:
        """The kernel's `numeric` and `mismatch`."""
        return self.transform.numeric, min(self.per_unit**2, _FARTHEST)

    def in_shells(self, coordinates: np.ndarray) -> np.ndarray:
        """From an origin among the rows, where float32 is finest."""
        return np.clip((coordinates - self.origin) * self.per_unit, -_FARTHEST, _FARTHEST).astype(np.float32)

    def points(self, run: Run, rows: Rows) -> np.ndarray:
        """What the kernel takes: numeric coordinates in shells, then nominal codes."""
        points = np.empty((len(rows.row), self.transform.columns), np.float32)
        numeric = self.transform.numeric
        for slab in slabs(len(points), max(numeric, rows.numeric.shape[1])):
            points[slab, :numeric] = self.in_shells(self.transform(run, rows.take(slab)))
        if self.name == SHELL:
            points[:, numeric:] = rows.nominal[:, self.transform.encoding.nominal_columns]
        return points

    def save(self, store: Store) -> None:
        geometry = {"origin": self.origin.tolist(), "step": self.step, "shells": self.shells, "rates": self.rates}
        store.write_attributes(f"spaces/{self.name}/geometry", geometry)


@lru_cache(maxsize=4)
def load_transform(store: Store, name: str) -> Transform:
    attributes = store.attributes(f"spaces/{name}")

    def array(field: str, *empty_shape: int) -> np.ndarray:
        present = field in attributes["arrays"]
        return store.read(f"spaces/{name}/{field}") if present else np.empty(empty_shape, np.int64)

    encoding = Encoding(*(array(field, 0) for field in Encoding._fields))
    return Transform(name, encoding, array("components", 0, 0), array("offset", 0), attributes["external"])


@lru_cache(maxsize=4)
def load_space(store: Store, name: str) -> Space:
    geometry = store.attributes(f"spaces/{name}/geometry")
    return Space(load_transform(store, name), np.array(geometry.pop("origin")), **geometry)


def project(run: Run, encoding: Encoding, rows: Rows) -> np.ndarray:
    """The user's projection of the columns as they were given, with each missing number as its column's mean."""
    projection = run.settings.projection
    means = np.nan_to_num(np.fmax.reduce(rows.numeric, axis=0, initial=np.nan))
    means[encoding.numeric_columns] = encoding.mean
    features: Any = feature_frame(run.store, np.where(np.isnan(rows.numeric), means, rows.numeric), rows.nominal)
    try:
        names = getattr(projection, "feature_names_in_", None)
        by_name = names is not None and set(names) <= set(features.columns)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            output = projection.transform(features[list(names)] if by_name else features.to_numpy())  # type: ignore[arg-type]
        output = np.asarray(output.toarray() if hasattr(output, "toarray") else output, np.float64)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"The projection cannot transform the {features.shape[1]} feature columns: {error} "
            "Fit it on those columns, as they are in the input."
        ) from None
    if not np.isfinite(output).all():
        raise InputError(f"The projection gives NaN or infinite values, which have no place in the {PROBE} space.")
    return output.reshape(len(features), -1)

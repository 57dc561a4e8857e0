"""A sampler that drops or corrects wrong labels in the pipelines of imbalanced-learn, which it does not import."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from .errors import InputError
from .estimator import AnalysisEstimator
from .ingest.readers.xarrays import row_dimension
from .ingest.readers.zarr_types import is_zarr_group
from .measures.model.formulas import SUSPECT_CHANCE
from .options import as_tuple, one_of, real
from .result import stored_run
from .storage.target import NO_LABEL
from .storage.view import StoredRun

_USUAL_CONFIDENCE = 0.6
_CHECKS = {
    "action": one_of("drop", "relabel"),
    "min_confidence": real("P", lambda value: 0 <= value <= 1, "a probability, such as 0.6"),
    "max_share": real("SHARE", lambda value: 0 <= value <= 0.5, "a share from 0 to 0.5"),
}


@dataclass(kw_only=True, eq=False, repr=False)
class ComplexityFilter(AnalysisEstimator):
    """Drop or relabel the training rows whose label is more likely wrong than right.

    Those are the suspects of the `model` measure. Where the chance that a suspect is wrong cannot be known, it is
    touched only if the suggested label has a probability of 0.6. With `min_confidence`, every suspect needs that
    probability instead. A class loses at most `max_share` of its rows, the most suspicious first. `action` is "drop"
    or "relabel". For a quantity, `min_confidence` is the least `chance_wrong`, `max_share` is a share of all rows, and
    "relabel" gives the table's value that is nearest to the suggested one. Rows with sets of labels can only be
    dropped, and `min_confidence` is then the least `chance_wrong` too. The other parameters are those of
    `ComplexityAnalyzer`, and `model` is always among the measures.

    After fitting, `filtered_indices_` holds the positions of the rows that are dropped or relabelled, `sample_indices_`
    those of the rows that are returned, and `summary_` the run's summary.
    """

    action: str = "drop"
    min_confidence: float | None = None
    max_share: float = 0.45
    measures: Any = "model"

    # imbalanced-learn's ensembles read this. It says that the sampler has no `sampling_strategy` for them to set.
    _sampling_type = "bypass"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the rows, and change nothing. The labels are `y`, or the column that `label` names."""
        self._fit(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """X and y without the rows, or with their suggested labels, each in the kind of container that it came in."""
        if isinstance(X, str | os.PathLike) or isinstance(y, str | os.PathLike):
            raise InputError(
                "fit_resample returns its tables, so it takes no paths. For a file, call fit and read "
                "filtered_indices_, or use `export --suspects`."
            )
        if y is None:
            raise InputError("ComplexityFilter requires y to be passed, but the target y is None.")
        label_rows = self._fit(X, y)
        if self.action == "drop":
            return _take(X, self.sample_indices_), _take(y, self.sample_indices_)
        return X, _with_values_of(y, label_rows)

    def _fit(self, X: Any, y: Any) -> np.ndarray:
        """For each row, the position of a row whose label it should have. Only filtered rows point elsewhere."""
        for name, values in _CHECKS.items():
            if name != "min_confidence" or self.min_confidence is not None:
                values.check(name, getattr(self, name))
        # The result is kept in a variable, because a temporary store ends with it.
        result = self._analyze(X, y, measures=(*as_tuple(self.measures), "model"))
        stored = stored_run(result)
        by_kind = {"regression": self._filter_values, "multilabel": self._filter_sets}
        choose = by_kind.get(stored.target.kind, self._filter_classes)
        self.filtered_indices_, label_rows = choose(stored)
        rows = np.arange(stored.table.rows)
        self.sample_indices_ = np.delete(rows, self.filtered_indices_) if self.action == "drop" else rows.copy()
        rows[self.filtered_indices_] = label_rows
        return rows

    def _filter_classes(self, stored: StoredRun) -> tuple[np.ndarray, np.ndarray]:
        """The rows to filter, and for each a row that has its suggested label."""
        labels, suspicion = stored.labels(), stored.read("suspicion")
        if self.min_confidence is None:
            sure = (stored.read("chance_wrong") > SUSPECT_CHANCE) | (stored.read("confidence") >= _USUAL_CONFIDENCE)
        else:
            sure = stored.read("confidence") >= self.min_confidence
        filtered = _within_share(np.flatnonzero(stored.read("suspect") & sure), suspicion, labels, self.max_share)
        classes, first_rows = np.unique(labels, return_index=True)
        return filtered, first_rows[np.searchsorted(classes, stored.read("suggested")[filtered])]

    def _filter_values(self, stored: StoredRun) -> tuple[np.ndarray, np.ndarray]:
        """The same for a quantity. A value that another row has is sure to fit the type of `y`."""
        values, suspect = stored.values(), stored.read("suspect")
        sure = True if self.min_confidence is None else stored.read("chance_wrong") >= self.min_confidence
        one_class = np.where(np.isnan(values), NO_LABEL, 0)
        filtered = _within_share(np.flatnonzero(suspect & sure), stored.read("suspicion"), one_class, self.max_share)
        kept = np.setdiff1d(np.flatnonzero(~np.isnan(values)), filtered)
        distinct, first = np.unique(values[kept], return_index=True)
        nearest = np.searchsorted((distinct[:-1] + distinct[1:]) / 2, stored.read("suggested")[filtered])
        return filtered, kept[first[nearest]]

    def _filter_sets(self, stored: StoredRun) -> tuple[np.ndarray, np.ndarray]:
        """The same for sets of labels, whose rows can only be dropped."""
        if self.action == "relabel":
            raise InputError(
                'action="relabel" needs one label a row. For sets of labels, give action="drop", or analyse them and '
                'export(path, cleaned=True, suspects="relabel").'
            )
        sure = stored.read("suspect") & (stored.read("chance_wrong") >= (self.min_confidence or SUSPECT_CHANCE))
        filtered = _within_share(np.flatnonzero(sure), stored.read("suspicion"), stored.labels(), self.max_share)
        return filtered, filtered

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        return tags


def _within_share(rows: np.ndarray, suspicion: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Those of `rows` that are the most suspicious of their class, up to that share of it, in row order."""
    rows = rows[np.argsort(-suspicion[rows], kind="stable")]
    place_in_class = pd.Series(rows).groupby(labels[rows]).cumcount().to_numpy()
    allowed = np.floor(share * np.bincount(labels[labels != NO_LABEL]))
    return np.sort(rows[place_in_class < allowed[labels[rows]]])


def _take(data: Any, rows: np.ndarray) -> Any:
    """These rows of any table or column that `analyze` takes. Zarr's rows come back as NumPy arrays."""
    if sparse.issparse(data):
        return data.tocsr()[rows].asformat(data.format)
    if hasattr(data, "data_vars"):  # An xarray dataset.
        return data.isel({row_dimension(data): rows})
    if isinstance(data, Mapping) or is_zarr_group(data):
        return {name: _take(data[name], rows) for name in data.keys()}  # noqa: SIM118  A Zarr group has no items().
    if isinstance(data, list | tuple | range):
        taken = [data[row] for row in rows]
        return tuple(taken) if isinstance(data, tuple) else taken
    if hasattr(data, "map_partitions"):
        return _by_partition(data, lambda part, start: part[np.isin(start + np.arange(len(part)), rows)])
    if isinstance(data, pd.DataFrame | pd.Series | pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        return data.take(rows)
    if hasattr(data, "collect"):  # A lazy Polars frame.
        return data.collect()[rows].lazy()
    return data[rows] if hasattr(data, "__getitem__") else np.asarray(data)[rows]


def _with_values_of(y: Any, rows: np.ndarray) -> Any:
    """`y` with the labels of `rows`, and its index unchanged. Copying labels from other rows keeps their type."""
    if hasattr(y, "map_partitions"):
        whole = _with_values_of(y.compute(), rows)
        return _by_partition(y, lambda part, start: whole.iloc[start : start + len(part)])
    taken = _take(y, rows)
    return taken.set_axis(y.index) if isinstance(y, pd.Series | pd.DataFrame) else taken


def _by_partition(frame: Any, function: Any) -> Any:
    """A Dask frame of function(partition, the position of its first row)."""
    import dask.dataframe as dd

    parts = frame.to_delayed()
    starts = np.cumsum([0, *dask.compute(*map(dask.delayed(len), parts))])
    return dd.from_delayed(list(map(dask.delayed(function), parts, starts)), meta=frame.head(0, compute=False))

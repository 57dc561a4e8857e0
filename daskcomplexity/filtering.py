"""A sampler for imbalanced-learn's pipelines that drops or mends wrong labels. It needs nothing from that package."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from .errors import InputError
from .estimator import ComplexityAnalyzer
from .options import one_of, real
from .result import stored_run
from .storage.table import NO_LABEL

_CHECKS = {
    "action": one_of("drop", "relabel"),
    "min_confidence": real("P", lambda value: 0 <= value <= 1, "a probability, such as 0.6"),
    "max_share": real("SHARE", lambda value: 0 <= value <= 0.5, "a share from 0 to 0.5"),
}


@dataclass(kw_only=True, eq=False, repr=False)
class ComplexityFilter(BaseEstimator):
    """Drop or relabel the training rows whose label is confidently wrong.

    A row is touched only if it is a suspect of the `model` measure, and the suggested label has a probability of at
    least `min_confidence`. A class loses at most `max_share` of its rows, the most suspicious first. `action` is "drop"
    or "relabel". `nominal`, `group` and `random_state` are those of `analyze`.

    After fitting, `filtered_indices_` holds the positions of the rows that are dropped or relabelled, `sample_indices_`
    those of the rows that are returned, and `summary_` the run's summary.
    """

    action: str = "drop"
    min_confidence: float = 0.6
    max_share: float = 0.45
    nominal: Any = None
    group: Any = None
    random_state: int | None = 0

    def fit(self, X: Any, y: Any) -> "ComplexityFilter":
        """Find the rows, and change nothing."""
        self._fit(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """X and y without the rows, or with their suggested labels, each in the kind of container that it came in."""
        label_rows = self._fit(X, y)
        if self.action == "drop":
            return _take(X, self.sample_indices_), _take(y, self.sample_indices_)
        return X, _with_values_of(y, label_rows)

    def _fit(self, X: Any, y: Any) -> np.ndarray:
        """Returns, for each row, the position of a row that has the label which it should have."""
        for name, values in _CHECKS.items():
            values.check(name, getattr(self, name))
        if y is None:
            raise InputError("ComplexityFilter requires y to be passed, but the target y is None.")
        if isinstance(X, str | os.PathLike) or isinstance(y, str | os.PathLike):
            raise InputError("ComplexityFilter takes tables, not paths. For a file, use `export --suspects`.")
        analyzer = ComplexityAnalyzer(
            measures="model", nominal=self.nominal, group=self.group, random_state=self.random_state or 0
        ).fit(pd.DataFrame(X) if isinstance(X, Mapping) else X, y)
        self.__dict__.pop("feature_names_in_", None)
        for name in {"n_features_in_", "feature_names_in_", "summary_"}.intersection(vars(analyzer)):
            setattr(self, name, getattr(analyzer, name))

        read = stored_run(analyzer.result_).read
        labels, confident = read("table/label"), read("suspect") & (read("confidence") >= self.min_confidence)
        self.filtered_indices_ = _within_share(np.flatnonzero(confident), read("suspicion"), labels, self.max_share)
        rows = np.arange(len(labels))
        self.sample_indices_ = np.delete(rows, self.filtered_indices_) if self.action == "drop" else rows.copy()
        classes, first_rows = np.unique(labels, return_index=True)
        rows[self.filtered_indices_] = first_rows[np.searchsorted(classes, read("suggested")[self.filtered_indices_])]
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "sampler", True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def _within_share(rows: np.ndarray, suspicion: np.ndarray, labels: np.ndarray, share: float) -> np.ndarray:
    """Those of `rows` that are the most suspicious of their class, up to that share of it, in row order."""
    rows = rows[np.argsort(-suspicion[rows], kind="stable")]
    place_in_class = pd.Series(rows).groupby(labels[rows]).cumcount().to_numpy()
    allowed = np.floor(share * np.bincount(labels[labels != NO_LABEL]))
    return np.sort(rows[place_in_class < allowed[labels[rows]]])


def _take(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, Mapping):
        return {name: _take(column, rows) for name, column in data.items()}
    if isinstance(data, tuple):
        return tuple(data[row] for row in rows)
    if sparse.issparse(data):
        return data.tocsr()[rows].asformat(data.format)
    if hasattr(data, "map_partitions"):
        return _by_partition(data, lambda part, start: part[np.isin(start + np.arange(len(part)), rows)])
    if dask.is_dask_collection(data) or isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        return data[rows]
    return _safe_indexing(data, rows)


def _with_values_of(y: Any, rows: np.ndarray) -> Any:
    """Taking labels from other rows keeps their type, whatever it is. Each row keeps its own place in an index."""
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

"""`analyze` as a scikit-learn estimator."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from .analysis import analyze
from .errors import InputError
from .ingest.readers.zarr_types import is_zarr_array, is_zarr_group
from .measures import find_array
from .result import Result, stored_run
from .settings import ReadingOptions, SettingOptions


@dataclass(kw_only=True, eq=False, repr=False)
class AnalysisEstimator(SettingOptions, ReadingOptions, BaseEstimator):
    """The parameters of `analyze` under scikit-learn's rules, which the analyzer and the filter share."""

    output: Any = None
    client: Any = None
    overwrite: bool = False

    def _analyze(self, X: Any, y: Any, **changes: Any) -> Result:
        """Run `analyze`, and set `summary_`, `n_features_in_` and `feature_names_in_`."""
        if y is None and self.label is None and not _is_path(X):
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if _is_plain_array(X):
            # Only the errors are wanted of a list: as an array, its numbers would turn into text beside any word.
            checked = validate_data(
                self, X, accept_sparse=True, dtype=None, ensure_all_finite=False, ensure_min_samples=2
            )
            X = X if isinstance(X, list | tuple) else checked
        options = {option.name: getattr(self, option.name) for option in fields(AnalysisEstimator)}
        result = analyze(X, y, **options | {"random_state": _seed(self.random_state)} | changes)
        self.summary_ = result.summary
        if not _is_plain_array(X):
            self._describe_columns(X, result)
        return result

    def _describe_columns(self, X: Any, result: Result) -> None:
        names = _column_names(X)
        if _is_path(X):
            names = [feature["name"] for feature in stored_run(result).table.features]
        self.n_features_in_ = len(names) or (1 if _is_texts(X) or X.ndim == 1 else X.shape[1])
        self.__dict__.pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def __sklearn_clone__(self) -> Self:
        """A clone shares the client, and the projection and the encoder, which must stay fitted."""
        parameters = self.get_params(deep=False)
        shared = {name: parameters.pop(name) for name in ("client", "projection", "encoder")}
        return type(self)(**shared, **{name: clone(value, safe=False) for name, value in parameters.items()})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class ComplexityAnalyzer(AnalysisEstimator):
    """Measure how hard each row of the training data is. The data and the parameters are those of `analyze`.

    After `fit`, `result_` is the whole result. Each of its per-row scores is also a NumPy array here, with an
    underscore after its name, such as `hardness_`, `suggested_` or `outlier_`, where its measure was among `measures`.
    `random_state` may also be a NumPy RandomState or Generator, from which each fit draws its seed.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """The labels are `y`, or the column that `label` names."""
        self.result_ = self._analyze(X, y)
        return self

    def __getattr__(self, name: str) -> np.ndarray:
        if not name.endswith("_") or find_array(name[:-1]) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        check_is_fitted(self)
        return getattr(self.result_, name[:-1]).compute(scheduler="sync")


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return random_state


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_texts(X: Any) -> bool:
    """One string for each row, as scikit-learn's vectorizers take them."""
    is_flat = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1)
    return is_flat and any(isinstance(cell, str) for cell in X)


def _is_plain_array(X: Any) -> bool:
    """Whether scikit-learn can check the data. It would lose a frame's types, and load a lazy table."""
    if sparse.issparse(X):
        return True
    if _is_path(X) or _is_texts(X) or dask.is_dask_collection(X) or np.ma.isMaskedArray(X):
        return False
    return not (isinstance(X, pd.Series) or is_zarr_array(X) or _column_names(X))


def _column_names(X: Any) -> list[Any]:
    if hasattr(X, "collect_schema"):  # A Polars frame, which may be lazy.
        return X.collect_schema().names()
    if isinstance(X, Mapping) or is_zarr_group(X):
        return list(X.keys())
    if isinstance(X, np.ndarray):
        return list(X.dtype.names or ())
    return list(getattr(X, "column_names", getattr(X, "columns", ())))

"""`analyze` as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .analysis import analyze
from .errors import InputError
from .settings import SettingOptions


def _per_row(name: str) -> Any:
    def scores(analyzer: "ComplexityAnalyzer") -> np.ndarray:
        check_is_fitted(analyzer)
        try:
            return getattr(analyzer.result_, name).compute()
        except InputError as error:
            raise AttributeError(str(error)) from None

    return property(scores, doc=f"The result's `{name}` as a NumPy array, in the input's row order.")


@dataclass(kw_only=True, eq=False, repr=False)
class ComplexityAnalyzer(SettingOptions, BaseEstimator):
    """Measure how hard each row of the training data is. The parameters are those of `analyze`.

    After `fit`, `result_` is the whole result. Each of its per-row scores is also a NumPy array here, with an
    underscore after its name, such as `hardness_`, `suggested_` or `suspicion_`, where its measure was among
    `measures`. Work goes to the active Dask client, if there is one.
    """

    nominal: Any = None
    group: Any = None
    output: Any = None
    overwrite: bool = False

    def fit(self, X: Any, y: Any) -> "ComplexityAnalyzer":
        if y is None:
            raise InputError("ComplexityAnalyzer requires y to be passed, but the target y is None.")
        # Frames keep their types, and lazy tables stay lazy.
        as_it_is = hasattr(X, "columns") or hasattr(X, "chunks") or dask.is_dask_collection(X)
        if as_it_is:
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            names = list(getattr(X, "column_names", getattr(X, "columns", [])))
            if names and all(isinstance(name, str) for name in names):
                self.feature_names_in_ = np.array(names, object)
        else:
            X = validate_data(self, X, accept_sparse=True, dtype=None, ensure_all_finite=False, ensure_min_samples=2)
        options = self.get_params(deep=False)
        if isinstance(self.measures, tuple) and self.measures == SettingOptions.measures:
            del options["measures"]  # So that a finished store of an older release, with fewer, is still recognised.
        self.result_ = analyze(X, y, **options)
        self.summary_ = self.result_.summary
        return self

    def __sklearn_clone__(self) -> "ComplexityAnalyzer":
        """The projection stays fitted: it is a setting here, and is never fitted again."""
        return super().__sklearn_clone__().set_params(projection=self.projection)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    mri_ = _per_row("mri")
    mri_error_ = _per_row("mri_error")
    hardness_ = _per_row("hardness")
    region_ = _per_row("region")
    isolated_ = _per_row("isolated")
    variation_ = _per_row("variation")
    cohesiveness_ = _per_row("cohesiveness")
    suggested_ = _per_row("suggested")
    confidence_ = _per_row("confidence")
    suspicion_ = _per_row("suspicion")
    ambiguity_ = _per_row("ambiguity")
    suspect_ = _per_row("suspect")
    nearest_ = _per_row("nearest")
    nearest_distance_ = _per_row("nearest_distance")
    disagreement_ = _per_row("disagreement")

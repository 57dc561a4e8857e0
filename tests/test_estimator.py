import inspect

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, wavy, wavy_frame
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import daskcomplexity as dc
from daskcomplexity import ComplexityAnalyzer, ComplexityFilter, Settings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [ComplexityAnalyzer, ComplexityFilter])
def test_scikit_learns_checks(estimator):
    check_estimator(estimator())


@pytest.mark.parametrize("estimator", [ComplexityAnalyzer, ComplexityFilter])
def test_every_option_of_analyze_is_a_parameter(estimator):
    assert set(inspect.signature(dc.analyze).parameters) - {"data", "y"} <= set(estimator().get_params())


def test_a_file_with_its_label_and_a_random_state(tmp_path):
    wavy_frame(40, 3).to_csv(tmp_path / "t.csv", index=False)
    options = {"label": "y", "drop": "c1", "measures": "nearest"}
    first, second, third = (
        ComplexityAnalyzer(**options, random_state=np.random.RandomState(seed)).fit(tmp_path / "t.csv")
        for seed in (1, 1, 2)
    )
    assert list(first.feature_names_in_) == ["c0", "c2"]
    assert first.result_.settings == second.result_.settings != third.result_.settings
    np.testing.assert_array_equal(first.remoteness_, first.result_.remoteness.compute())
    assert first.outlier_.dtype == bool


def test_numbers_in_lists_stay_numbers_beside_words():
    rows = [[k % 7, "uv"[k % 2]] for k in range(20)]
    assert ComplexityAnalyzer(measures="duplicates").fit(rows, np.arange(20) % 3).summary_["reading"]["numeric"] == [
        "x0"
    ]


def test_defaults_are_those_of_settings():
    assert vars(Settings()).items() <= ComplexityAnalyzer().get_params().items()


def test_at_the_end_of_a_pipeline():
    X, y = wavy(200)
    fitted = clone(make_pipeline(FunctionTransformer(np.tanh), ComplexityAnalyzer(n_radii=7))).fit(X, y)[-1]
    expected = analyze(np.tanh(X), y, n_radii=7)
    for name in ("mri", "hardness", "region", "variation", "cohesiveness"):
        np.testing.assert_array_equal(getattr(fitted, f"{name}_"), getattr(expected, name).compute())


def test_a_clone_is_unfitted_but_keeps_its_fitted_projection():
    X, y = wavy(100)
    fitted = ComplexityAnalyzer(projection=PCA(2).fit(X), measures="mrca").fit(X, y)
    copy = clone(fitted)
    with pytest.raises(NotFittedError):
        _ = copy.mri_
    np.testing.assert_array_equal(copy.fit(X, y).mri_, fitted.mri_)
    assert not hasattr(copy, "variation_")


def test_a_frame_keeps_its_names_and_types():
    X, y = wavy(100, 2)
    frame = pd.DataFrame({"size": X[:, 0], "shop": pd.Categorical(np.arange(100) % 3)})
    fitted = ComplexityAnalyzer(measures="variation").fit(frame, y)
    assert list(fitted.feature_names_in_) == ["size", "shop"]
    assert fitted.summary_["reading"]["nominal"] == ["shop"]

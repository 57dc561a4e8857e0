"""The scikit-learn faces of the label audit."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from daskcomplexity import ComplexityAnalyzer, ComplexityFilter, InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def blobs(rows, seed=0, flipped=0.0):
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % 2
    X = rng.standard_normal((rows, 2)) + 6 * truth[:, None]
    return X, truth ^ (rng.random(rows) < flipped), truth


X, NOISY, TRUTH = blobs(120, flipped=0.06)
RIGHT = NOISY == TRUTH
INDEX = pd.Index(np.arange(120) % 50 * 10)
FRAME = pd.DataFrame(X, INDEX, ["a", "b"])


def test_in_imbalanced_learns_pipeline():
    X, noisy, _ = blobs(300, flipped=0.15)
    X_test, y_test, _ = blobs(1000, seed=1)
    tree = DecisionTreeClassifier(random_state=0)
    filtered = clone(make_pipeline(ComplexityFilter(), tree)).fit(X, noisy)
    assert filtered.score(X_test, y_test) > tree.fit(X, noisy).score(X_test, y_test) + 0.08


@pytest.mark.parametrize(
    ("table", "labels", "to_numpy"),
    [
        (X.tolist(), NOISY.tolist(), np.array),
        (sparse.coo_matrix(X), NOISY, sparse.coo_matrix.toarray),
        (pl.DataFrame(X), pl.Series(NOISY), np.array),
        (pa.table({"a": X[:, 0], "b": X[:, 1]}), pa.array(NOISY), np.array),
        (da.from_array(X, (50, 2)), da.from_array(NOISY, 50), np.array),
        (dd.from_array(X, 50), dd.from_array(NOISY, 70), np.array),
    ],
)
def test_it_drops_the_flipped_rows_and_returns_the_container_that_it_was_given(table, labels, to_numpy):
    kept, kept_labels = ComplexityFilter().fit_resample(table, labels)
    assert (type(kept), type(kept_labels)) == (type(table), type(labels))
    np.testing.assert_array_equal(to_numpy(kept), X[RIGHT])
    np.testing.assert_array_equal(np.array(kept_labels), TRUTH[RIGHT])


@pytest.mark.parametrize(
    ("make", "to_numpy"),
    [
        (lambda: {"v": X}, lambda kept: kept["v"]),
        (lambda: pl.DataFrame(X).lazy(), lambda kept: kept.collect().to_numpy()),
        (lambda: zarr.array(X), np.array),
        (lambda: xr.Dataset({"v": (("row", "axis"), X)}), lambda kept: kept["v"].values),
        (lambda: FRAME.to_records(index=False), lambda kept: kept.tolist()),
    ],
    ids=["vectors", "lazy polars", "zarr", "xarray", "records"],
)
def test_it_takes_the_other_tables_that_analyze_takes(make, to_numpy):
    kept, _ = ComplexityFilter().fit_resample(make(), NOISY)
    np.testing.assert_array_equal(to_numpy(kept), X[RIGHT])


def test_a_random_state_gives_a_seed():
    first, second = (ComplexityFilter(random_state=np.random.RandomState(0)).fit(X, NOISY) for _ in range(2))
    assert first.filtered_indices_.tolist() == second.filtered_indices_.tolist()
    assert len(first.filtered_indices_) and not RIGHT[first.filtered_indices_].any()


def test_in_imbalanced_learns_bagging():
    bagging = BalancedBaggingClassifier(n_estimators=2, sampler=ComplexityFilter(), random_state=0).fit(X, NOISY)
    assert all(len(member["sampler"].filtered_indices_) for member in bagging.estimators_)
    assert bagging.score(X, TRUTH) > 0.97


def test_pandas_keeps_its_index_and_types_and_unlabelled_rows_stay():
    def named(codes):
        return pd.Series(pd.Categorical.from_codes(np.append(codes[:-1], -1), ["no", "yes"]), INDEX, name="churn")

    y, sampler = named(NOISY), ComplexityFilter()
    kept, kept_labels = sampler.fit_resample(FRAME, y)
    pd.testing.assert_frame_equal(kept, FRAME[RIGHT])
    pd.testing.assert_series_equal(kept_labels, y[RIGHT])
    assert sampler.sample_indices_.tolist() == np.flatnonzero(RIGHT).tolist()
    pd.testing.assert_series_equal(ComplexityFilter(action="relabel").fit_resample(FRAME, y)[1], named(TRUTH))
    pd.testing.assert_series_equal(y, named(NOISY))


def test_relabelling_a_dask_series():
    mended = ComplexityFilter(action="relabel").fit_resample(X, dd.from_array(NOISY, 70))[1]
    np.testing.assert_array_equal(mended.compute(), TRUTH)


def test_a_class_keeps_most_of_its_rows_however_suspect_they_are():
    X, _, y = blobs(400)
    # A third class has a home of its own, and more rows that are strewn over the others.
    X[:20] += 40
    y[:50] = 2
    audit = ComplexityAnalyzer(measures="model").fit(X, y)
    suspects, most = np.flatnonzero(audit.suspect_), int(0.2 * 50)
    dropped = ComplexityFilter(max_share=0.2).fit(X, y).filtered_indices_
    assert (y[suspects] == 2).sum() > most == (y[dropped] == 2).sum()
    assert audit.suspicion_[dropped].min() >= audit.suspicion_[np.setdiff1d(suspects, dropped)].max()
    assert (audit.suggested_[dropped] != 2).all() and (audit.confidence_[dropped] >= 0.6).all()
    np.testing.assert_array_equal(audit.ambiguity_, audit.result_.ambiguity.compute())
    assert not hasattr(audit, "disagreement_")


def test_noise_is_left_alone():
    rng = np.random.default_rng(0)
    assert len(ComplexityFilter().fit_resample(rng.random((400, 3)), rng.random(400) < 0.1)[1]) == 400


@pytest.mark.parametrize("options", [{"action": "remove"}, {"max_share": 0.8}, {"min_confidence": 60}])
def test_bad_parameters(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ComplexityFilter(**options).fit_resample(X, NOISY)

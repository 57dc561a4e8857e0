import json
import shutil

import dask
import naive
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks, wavy
from nearest.tables import awkward, clustered

import daskcomplexity as dc
from daskcomplexity.measures.nearest.formulas import best_accuracy
from daskcomplexity.search.cells import partition, searching

pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")
FIELDS = ("nearest", "nearest_distance", "disagreement", "remoteness", "outlier")


def assert_as_naive(result, X, y, metric, new=None, new_y=None):
    found = arrays(result, FIELDS)
    rows, distances = naive.nearest(X, y, result.settings.n_nearest, metric, new)
    np.testing.assert_array_equal(found["nearest"], rows)
    np.testing.assert_allclose(found["nearest_distance"], distances, rtol=2e-7, atol=1e-12)
    own = y if new is None else new_y
    shares = [np.nan if label is None else np.mean([y[row] != label for row in near]) for label, near in zip(own, rows)]
    np.testing.assert_allclose(found["disagreement"], shares)


def recall(found, true):
    return np.mean([np.isin(own, others).mean() for own, others in zip(true, found)])


@pytest.mark.parametrize(
    ("kind", "metric", "k"),
    [
        ("plain", "euclidean", 10),
        ("nominal", "euclidean", 3),
        ("nominal", "cosine", 10),
        ("vector", "cosine", 25),
        ("mixed", "euclidean", 1),
    ],
)
def test_small_tables_are_exact(kind, metric, k):
    X, y = awkward(500, kind)
    with small_blocks(256):
        result = analyze(X, y, measures="nearest", metric=metric, n_nearest=k)
    assert_as_naive(result, X, y, metric)


def test_columns_beside_a_vector_are_scaled_and_weighed_apart():
    X, y = awkward(300, "mixed")
    result = analyze(X, y, measures="nearest")
    distances = naive.weighed_distances(X, y, result.summary["nearest"]["column_weight"])
    found = arrays(result, FIELDS)
    np.testing.assert_allclose(found["nearest_distance"], np.sort(distances)[:, :10], atol=1e-6)
    np.testing.assert_allclose(found["nearest_distance"], np.take_along_axis(distances, found["nearest"], 1), atol=1e-6)
    np.testing.assert_array_equal(result.lookalikes([3, 5, 7], 10).row, found["nearest"][[3, 5, 7]].ravel())


def test_a_store_without_weights_keeps_the_cosine_of_whole_rows(tmp_path):
    """Format 2 stored the metric alone."""
    X, y = awkward(400, "mixed")
    analyze(X[:300], y[:300], measures="nearest", output=tmp_path / "run.zarr")
    group = tmp_path / "run.zarr" / "spaces" / "nearest" / "zarr.json"
    group.write_text(json.dumps(json.loads(group.read_text()) | {"attributes": {"metric": "cosine"}}))
    scored = dc.open_result(tmp_path / "run.zarr").score(X[300:], y[300:])
    assert_as_naive(scored, X[:300], y[:300], "cosine", X[300:], y[300:])


@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
def test_float32_products_lose_nothing(scale):
    """Tight clusters far apart, where a product's rounding is far larger than the distances that matter."""
    rng = np.random.default_rng(0)
    vectors = (1e6 * rng.integers(0, 2, (300, 1)) + rng.integers(0, 40, (300, 20)) / 8) * scale
    X, y = pd.DataFrame({"vector": list(vectors.astype(np.float32))}), [0, 1] * 150
    found = arrays(analyze(X, y, measures="nearest", metric="euclidean"), FIELDS)
    values = np.stack(X.vector).astype(float)
    distances = np.linalg.norm(values[:, None] - values, axis=2)
    np.testing.assert_allclose(found["nearest_distance"], np.sort(distances)[:, 1:11], rtol=2e-7)


def test_fewer_rows_than_asked_for():
    found = arrays(analyze(np.arange(4.0)[:, None], [0, 0, 1, 1], measures="nearest", n_nearest=5), FIELDS)
    assert found["nearest"][1].tolist() == [0, 2, 3, -1, -1] and np.isnan(found["nearest_distance"][:, 3:]).all()
    np.testing.assert_allclose(found["disagreement"], 2 / 3)


def test_new_rows_find_stored_ones(tmp_path):
    X, y = awkward(500, "mixed")
    stored = analyze(X[:300], y[:300], measures="nearest", metric="euclidean", output=tmp_path / "run.zarr")
    shutil.rmtree(tmp_path / "run.zarr" / "work", ignore_errors=True)
    assert_as_naive(stored.score(X[300:], y[300:]), X[:300], y[:300], "euclidean", X[300:], y[300:])
    unlabelled = stored.score(X[300:])
    assert_as_naive(unlabelled, X[:300], y[:300], "euclidean", X[300:], [None] * 200)
    assert unlabelled.summary["nearest"]["best_accuracy"] is None


@pytest.fixture(scope="module")
def in_cells():
    X, y = clustered(3000)
    with small_blocks(1024, 2):
        return X, y, analyze(X, y, measures="nearest", method="sampled")


def test_cells_reach_the_recall_and_report_it(in_cells):
    X, y, result = in_cells
    found, figures = arrays(result, FIELDS), result.summary["nearest"]
    true = recall(found["nearest"], naive.nearest(X, y, 10, "cosine")[0])
    assert 0.97 <= true < 1 and abs(figures["recall"] - true) < 0.01
    assert figures["method"] == "cells" and figures["rows_compared"] < 1000
    unit = np.stack(X.vector) / np.linalg.norm(np.stack(X.vector), axis=1, keepdims=True)
    cosines = np.einsum("ij,ikj->ik", unit, unit[found["nearest"]])
    np.testing.assert_allclose(found["nearest_distance"], 1 - cosines, atol=1e-6)


def test_the_same_bits_with_other_blocks_and_after_a_stop(in_cells, tmp_path, monkeypatch):
    X, y, expected = in_cells
    calls, read = [], searching.pilot_recalls

    def stop_at_the_second(*arguments):
        calls.append(arguments[1][0])
        if len(calls) == 2:
            raise KeyboardInterrupt
        return read(*arguments)

    monkeypatch.setattr(searching, "_PAIRS_PER_TASK", 1)
    monkeypatch.setattr(searching, "pilot_recalls", stop_at_the_second)
    options = {"measures": "nearest", "method": "sampled", "output": tmp_path / "run.zarr"}
    with small_blocks(512, 128), dask.config.set(num_workers=1):
        with pytest.raises(KeyboardInterrupt):
            analyze(X, y, **options)
        found = arrays(analyze(X, y, **options), FIELDS)
    assert len(calls) == len(set(calls)) + 1 > 2
    for name, values in arrays(expected, FIELDS[:3]).items():
        np.testing.assert_array_equal(found[name], values)


def test_new_rows_search_the_stored_cells(in_cells):
    X, y, stored = in_cells
    new = clustered(3300)[0][3000:]
    scored = stored.score(new)
    true = recall(scored.nearest.compute(), naive.nearest(X, y, 10, "cosine", new)[0])
    assert true >= 0.97 and scored.summary["nearest"]["recall"] == pytest.approx(true)


def test_cells_with_nominal_columns_and_a_crowd_of_copies():
    X, y = awkward(1500, "mixed")
    X, y = X.iloc[np.r_[0:1500, [1] * 4500]], y + ["a"] * 4500
    result = analyze(X, y, measures="nearest", method="sampled", metric="euclidean")
    found = result.nearest.compute()
    assert recall(found[:1500], naive.nearest(X, y, 10, "euclidean", rows=1500)[0]) >= 0.97
    assert (found[1500:] == found[-1]).all() and not result.nearest_distance[1500:].any().compute()
    assert result.summary["nearest"]["rows_compared"] < 500


def test_a_crowd_too_large_for_one_task_is_cut_into_parts(monkeypatch):
    monkeypatch.setattr(partition, "_LARGEST_PART", 1000)
    X, y = clustered(1000)
    result = analyze(X.iloc[np.r_[0:1000, [1] * 9000]], y + [0] * 9000, measures="nearest", method="sampled")
    found, figures = result.nearest.compute(), result.summary["nearest"]
    assert ((found[1000:] == 1) | (found[1000:] >= 1000)).all() and (found != np.arange(10_000)[:, None]).all()
    assert figures["recall"] >= 0.97 and figures["rows_compared"] < 300


@pytest.mark.slow
def test_long_vectors_are_shortlisted_by_their_sketches(monkeypatch):
    rng, lengths, shortlists = np.random.default_rng(0), [], searching.shortlists
    vectors = rng.standard_normal((6000, 12)) @ rng.standard_normal((12, 300)) + 0.5 * rng.standard_normal((6000, 300))
    X, y = pd.DataFrame({"vector": list(vectors.astype(np.float32))}), rng.integers(0, 2, 6000).tolist()
    monkeypatch.setattr(searching, "shortlists", lambda *given: lengths.append(given[-1]) or shortlists(*given))
    found, true = (arrays(analyze(X, y, measures="nearest", method=way), FIELDS) for way in ("sampled", "exact"))
    assert 10 < max(lengths) < 100 and recall(found["nearest"], true["nearest"]) >= 0.97
    same = found["nearest"] == true["nearest"]
    np.testing.assert_array_equal(found["nearest_distance"][same], true["nearest_distance"][same])


def test_planted_near_copies_and_outliers_are_found():
    X, y = clustered(1000)
    vectors, rng = np.stack(X.vector), np.random.default_rng(1)
    vectors[:20] = vectors[20:40] * (1 + 0.03 * rng.standard_normal((20, 32)))
    vectors[40] = vectors[41]
    vectors[50] = np.eye(32)[0] - vectors.mean(axis=0)
    result = analyze(pd.DataFrame({"vector": list(vectors)}), y, measures=("duplicates", "nearest"))
    found, figures = result.duplicates().compute(), result.summary["nearest"]
    assert found.near_row.tolist() == [*range(20, 40), *range(20), 41, 40]
    assert found.group_rows.tolist() == [1] * 40 + [2, 2]
    assert found.near_conflict.tolist() == [y[row] != y[other] for row, other in zip(found.row, found.near_row)]
    assert figures["near_duplicates"] == 40 and "near_duplicates" in result.summary["warning_codes"]
    assert result.remoteness.argmax().compute() == 50 and result.outlier[50].compute() and figures["outliers"] < 10


@pytest.mark.parametrize("columns", [2, 5])
def test_independent_rows_are_not_near_duplicates(columns):
    X, y = wavy(3000, columns)
    X[0] = X[1] + 1e-6
    found = analyze(X, y, measures="nearest").duplicates().compute()
    assert found.row.tolist()[:2] == [0, 1] and len(found) <= 4


def test_cover_and_harts_range_holds_the_best_accuracy():
    """Two unit Gaussians 2 apart can be told apart 84.1% of the time."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 4000)
    figures = analyze(rng.standard_normal((4000, 2)) + [2, 0] * y[:, None], y, measures="nearest").summary["nearest"]
    low, high = figures["best_accuracy"]
    assert low == 1 - figures["nearest_error"] < 0.841 < high < 0.89
    assert best_accuracy(0.32, 2, 0.79)[0] == pytest.approx([0.68, 0.8])
    assert best_accuracy(0.32, 2, 0.81)[0] is None and best_accuracy(0.5, 2, None)[0] is None

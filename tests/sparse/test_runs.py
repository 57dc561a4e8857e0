"""Whole runs on sparse input, against the matrix itself and scikit-learn."""

import json
import re
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import daskcomplexity as dc
from daskcomplexity.learning import sample
from daskcomplexity.learning.sparse_weights import largest_weights
from daskcomplexity.result import stored_run

WIDTH, WORDS, SPACING = 2_000_000, 2_000, 997
pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")


def documents(rows, seed, classes=3):
    """Counts of 12 words by Zipf's law. A third come from a stretch of the vocabulary that is the class's own."""
    rng = np.random.default_rng(seed)
    y, words = rng.integers(0, classes, rows), (WORDS ** rng.random((rows, 12))).astype(int)
    words[:, :4] = WORDS - 1 - 40 * y[:, None] - rng.integers(0, 40, (rows, 4))
    entries = np.repeat(np.arange(rows), 12), words.ravel() * SPACING
    return sparse.csr_array((np.ones(12 * rows), entries), (rows, WIDTH)), y


X, TRUTH = documents(500, 0)
# Rows 500 and 501 are copies. Row 502 differs from its model in one column that no other row uses.
X = sparse.vstack([X, X[[20, 21]], X[[22]] + sparse.csr_array(([1e-4], ([0], [5])), (1, WIDTH))], "csr")
TRUTH = np.r_[TRUTH, TRUTH[20:23]]
Y = np.where(np.arange(len(TRUTH)) < 15, (TRUTH + 1) % 3, TRUTH)
MEASURES = ["model", "duplicates", "nearest"]


@pytest.fixture(scope="module")
def result():
    return dc.analyze(X, Y, measures=MEASURES, client=False)


def test_the_model_is_as_good_as_logistic_regression_and_finds_the_flips(result):
    peer = cross_val_predict(LogisticRegression(), X[:, np.unique(X.indices)], Y)
    assert result.summary["model"]["accuracy"] >= np.mean(peer == Y) - 0.01
    assert roc_auc_score(Y != TRUTH, result.suspicion.compute()) > 0.99
    assert all(holdout["holds"] and holdout["auc"] > 0.95 for holdout in result.summary["holdouts"])


def test_the_summary_and_the_report_say_how_it_was_read(result, tmp_path):
    reading = result.summary["reading"]
    described = {"columns": WIDTH, "nonzeros": X.nnz, "distance": "cosine", "reduced_to": 160}
    assert (reading["sparse"], reading["missing"]) == ({"features": described}, {})
    result.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "2,000,000 sparse columns" in page and "cosine on a reduction" in page and "na-values" not in page
    shown = re.findall(r"x([0-9]+)", page.partition("Columns that speak for it")[2].partition("</table>")[0])
    assert len(shown) == 18 and all(int(position) // SPACING >= WORDS - 120 for position in shown)


def test_the_store_follows_the_rows_and_not_the_columns(result):
    store = stored_run(result).store
    sizes = [path.stat().st_size for path in Path(store.url).rglob("*") if path.is_file()]
    assert sum(sizes) < WIDTH


def test_exact_copies_go_by_the_non_zeros(result):
    assert result.summary["duplicates"]["groups"] == 2
    assert set(result.duplicates().reset_index()["row"]) >= {20, 21, 22, 500, 501, 502}


def test_each_class_has_its_own_words_as_its_largest_weights(result):
    leading = largest_weights(stored_run(result).store, "features", 10)
    assert {label: set((WORDS - 1 - found.positions // SPACING) // 40) for label, found in leading.items()} == {
        label: {label} for label in range(3)
    }


def test_new_rows_are_predicted_and_only_a_real_change_is_drift(result):
    new, truth = documents(300, 1)
    scored = result.score(sparse.vstack([new, X[[30]]]), np.r_[truth, TRUTH[30]], client=False)
    assert scored.summary["model"]["accuracy"] > 0.95 and not scored.summary["drift"]["drifted"]
    assert scored.summary["duplicates"]["rows_in_reference"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("change", ["filled", "scale"])
def test_drift_names_what_changed(result, change):
    new, truth = documents(300, 1)
    extra = sparse.csr_array((np.ones(100), (np.arange(100), np.full(100, 77))), new.shape)
    (found,) = result.score(new + extra if change == "filled" else 10 * new, truth).summary["drift"]["columns"]
    largest = np.median(X.max(axis=1).toarray())
    expected = (0, pytest.approx(1 / 3)) if change == "filled" else (largest, 10 * largest)
    assert (found["change"], found["before"], found["after"]) == (change, *expected)
    assert found.get("position", "x77") == "x77"


def test_a_cleaned_table_holds_the_non_zeros(result, tmp_path):
    result.export(tmp_path / "t.svm", cleaned=True)
    matrix, labels = load_svmlight_file(tmp_path / "t.svm", n_features=WIDTH, zero_based=True)
    assert (sparse.csr_array(matrix) != X).nnz == 0 and labels.tolist() == Y.tolist()
    result.export(tmp_path / "t.parquet", cleaned=True)
    cell = pq.read_table(tmp_path / "t.parquet")["features"][502].as_py()
    assert cell == {"type": 0, "size": WIDTH, "indices": X[[502]].indices.tolist(), "values": X[[502]].data.tolist()}
    with pytest.raises(dc.InputError, match=r"CSV cannot hold .* \.parquet, or in \.svm"):
        result.export(tmp_path / "t.csv", cleaned=True)


@pytest.mark.slow
def test_sparse_columns_of_a_frame_help_beside_dense_ones_and_keep_their_names(tmp_path):
    words, topic = documents(2100, 2, classes=2)
    size = np.random.default_rng(3).standard_normal(2100)
    names = [f"word {k}" for k in range(WORDS)]
    frame = pd.DataFrame.sparse.from_spmatrix(words[:, : WORDS * SPACING : SPACING], columns=names)
    found = dc.analyze(frame.assign(size=size, y=topic & (size > -0.5)), label="y", measures="model")
    assert found.summary["model"]["accuracy"] > 0.95
    assert min(found.summary["model"]["importance"].values()) > 0.1
    found.export(tmp_path / "t.parquet", cleaned=True)
    assert json.loads(pq.read_schema(tmp_path / "t.parquet").field("features").metadata[b"names"]) == names


@pytest.mark.slow
def test_a_column_in_large_units_neither_hides_the_others_nor_is_lost():
    words, topic = documents(600, 4, classes=2)
    income = np.random.default_rng(5).uniform(1e4, 9e4, 600)
    y = 2 * topic + (np.abs(income - 5e4) < 2e4)
    summary = dc.analyze(sparse.hstack([income[:, None], words]), y, measures=["model", "nearest"]).summary
    assert summary["model"]["accuracy"] > 0.9 and summary["nearest"]["near_duplicates"] < 6


@pytest.mark.slow
def test_a_cluster_and_other_chunks_give_the_same_bits(result, client):
    blocks = da.from_array(sparse.csr_matrix(X), (170, 900_000), asarray=False)
    with dask.config.set({"daskcomplexity.most_rows": 256}):
        on_cluster = dc.analyze(blocks, Y, measures="model", client=client)
    np.testing.assert_array_equal(on_cluster.suspicion.compute(), result.suspicion.compute())


@pytest.mark.slow
def test_a_long_table_is_learned_from_all_rows_whatever_its_chunks(monkeypatch):
    # Each row fills one of many columns, and that alone gives its label. The sample misses a third of them.
    rng, rows = np.random.default_rng(0), 2400
    column = rng.integers(0, 400, rows)
    matrix, y = sparse.csr_array((rng.uniform(1, 2, rows), (np.arange(rows), column * 1000))), column % 13
    monkeypatch.setattr(sample, "MOST_ROWS", 500)
    whole = dc.analyze(matrix, y, measures="model")
    model = whole.summary["model"]
    assert model["accuracy"] > 0.97 and model["weights"]["sparse_all_rows"] > 0 and model["sampled_rows"] == 1920
    with dask.config.set({"daskcomplexity.most_rows": 1024}):
        np.testing.assert_array_equal(dc.analyze(matrix, y, measures="model").suspicion, whole.suspicion)


def test_a_small_table_keeps_the_papers_scales_and_its_zeros_are_never_called_missing():
    rng = np.random.default_rng(6)
    values = rng.uniform(1, 1.05, (100, 4)) * (rng.random((100, 4)) < [0.1, 0.2, 0.97, 0.5])
    values[0, 3], y = -999, np.arange(100) % 2
    small = dc.analyze(sparse.csr_array(values), y, measures="variation")
    np.testing.assert_array_equal(
        small.variation, dc.analyze(values, y, measures="variation", scaling="plain").variation
    )
    assert not any("--na-values 0" in warning or " 0 (na_values" in warning for warning in small.summary["warnings"])
    assert not dc.analyze(values[:, :2], y, measures="duplicates").summary["reading"].get("robust_scales")

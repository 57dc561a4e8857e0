"""Each learner's plain arrays against the library that fitted it, or against brute force."""

import subprocess
import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
from helpers import analyze
from sklearn.linear_model import LogisticRegression

from daskcomplexity.learning import boosting, forest, linear, neighbours
from daskcomplexity.learning.far_groups import find_far_groups
from daskcomplexity.learning.kinds import KINDS
from daskcomplexity.learning.views import MISSING
from daskcomplexity.learning.votes import Training


def training(rows=400, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((rows, 4)).astype("f4")
    labels = (values[:, :classes] + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return Training(values, labels.astype("i4"), np.arange(rows) % 8, seed)


def dense(votes, classes):
    p = np.zeros((len(votes.p), classes + 1))
    np.put_along_axis(p, votes.classes, votes.p, axis=1)
    return p[:, :-1]


@pytest.mark.parametrize("classes", [2, 3])
def test_boosted_arrays_give_lightgbms_own_logits(classes, monkeypatch):
    files, write = [], lightgbm.Booster.model_to_string
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", lambda *given: files.append(write(*given)) or files[-1])
    rows = training(2000, classes)
    rows.values[::7, 1] = MISSING
    model = boosting.fit_boosted(rows)
    # Values on a threshold, and just beyond it, must go the same way too.
    cuts = model.trees.threshold[np.isfinite(model.trees.threshold)]
    values = np.vstack([rows.values, np.tile(np.append(cuts, np.nextafter(cuts, np.inf))[:, None], 4)])
    expected = lightgbm.Booster(model_str=files[-1]).predict(values, raw_score=True).reshape(len(values), -1)
    assert len(model.trees.roots) >= 10
    np.testing.assert_allclose(model.logits(values).T - model.intercepts, expected, atol=1e-5)


@pytest.mark.parametrize("classes", [3, 150])
def test_a_forests_leaves_hold_the_classes_of_their_rows(classes):
    rows = training()
    if classes > 3:
        rows = rows._replace(labels=(np.argsort(np.argsort(rows.values[:, 0])) * classes // 400).astype("i4"))
    rows.values[::7, 1], rows.values[3, 2] = MISSING, 1e30
    model = forest.fit_forest(rows)
    same_leaf = [leaves[:, None] == leaves for leaves in model.trees.leaves(rows.values)]
    one_hot = np.eye(classes)[rows.labels]
    expected = np.mean([same @ one_hot / same.sum(axis=1, keepdims=True) for same in same_leaf], axis=0)
    votes = model.vote(rows.values)
    np.testing.assert_allclose(votes.p, -np.sort(-expected)[:, : votes.p.shape[1]], atol=1e-6)
    np.testing.assert_allclose(votes.p[:, 0], expected[np.arange(400), votes.classes[:, 0]], atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_learner_agrees_with_plain_logistic_regression(classes):
    rows = training(4000, classes)
    rows.values[:, 3] = 3 * rows.values[:, 0] + rows.values[:, 3] + 5
    expected = LogisticRegression().fit(rows.values, rows.labels).predict_proba(rows.values)
    # Ours takes a twentieth of the labels for noise, and leaves them out of its probabilities.
    found = 0.95 * dense(linear.fit_linear(rows).vote(rows.values), classes) + 0.05 / classes
    assert np.abs(found - expected).mean() < 0.02


def test_neighbours_are_the_nearest_rows():
    rows = training(300)._replace(labels=np.arange(300, dtype="i4"))
    queries = rows.values[::-1] + np.float32(0.001)
    votes = neighbours.fit_neighbours(rows).vote(queries)
    distances = np.linalg.norm(queries[:, None] - rows.values, axis=2)
    np.testing.assert_allclose(np.take_along_axis(distances, votes.classes, 1), np.sort(distances)[:, :16], atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_training_rows_are_learned_in_silence(kind, capfd):
    noise = np.random.default_rng(0).standard_normal((90, 3)).astype("f4")
    tables = {
        "two rows": (noise[:2], np.arange(2)),
        "constant columns": (noise * 0, np.arange(90) % 3),
        "one odd value": (np.eye(90, 3, -1, "f4"), np.arange(90) % 2),
        "a class for each row": (noise, np.arange(90)),
    }
    for name, (values, labels) in tables.items():
        for parts in (np.arange(len(labels)) % 8, np.zeros(len(labels), int), np.ones(len(labels), int)):
            with warnings.catch_warnings(action="error"):
                votes = KINDS[kind].fit(Training(values, labels.astype("i4"), parts, 0)).vote(values)
            assert (votes.p[:, 0] > 0).all() and (votes.p.sum(axis=1) < 1.001).all(), name
    assert capfd.readouterr() == ("", "")


def test_only_groups_count_as_far_apart():
    rng = np.random.default_rng(0)
    near, wild = rng.normal(size=20_000), np.where(np.arange(20_000) % 500, 0, -9999)
    ordinary = [near, near.round(), near + wild, np.exp(2 * near), rng.standard_cauchy(20_000), near * np.nan]
    grouped = [near + 1e8 * (np.arange(20_000) % groups) for groups in (2, 5, 300)]
    found = find_far_groups(np.column_stack(ordinary + grouped))
    assert found.columns.tolist() == [6, 7, 8]
    assert (np.abs(found.offsets(np.column_stack(ordinary + grouped)) - near[:, None]).mean(axis=0) < 0.4).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("groups", "apart"), [(2, 1e8), (7, 1e12)])
def test_groups_of_rows_far_apart_keep_their_precision(groups, apart):
    X = np.random.default_rng(0).normal(size=(800, 3))
    result = analyze(X + apart * (np.arange(800) % groups)[:, None], X[:, 0] + X[:, 1] > 0, measures="model")
    assert result.summary["model"]["accuracy"] > 0.95


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_word_among_numbers_is_seen(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"income": rng.normal(size=2000).round(3).astype(object), "age": rng.normal(size=2000)})
    frame["y"] = np.where(frame.age > 0, "a", "b")
    frame.loc[:39, ["income", "y"]], frame.loc[40:79, ["income", "y"]] = ("refused", "a"), ("unknown", "b")
    frame.to_csv(tmp_path / "table.csv", index=False)
    result = analyze(tmp_path / "table.csv", label="y", measures="model")
    assert "income" in result.summary["reading"]["numeric"]
    assert (result.suggested[:80].compute() == frame.y[:80]).mean() > 0.9


@pytest.mark.slow
def test_a_missing_openmp_library_names_its_package():
    script = """
import ctypes, numpy as np
from daskcomplexity import analyze
from daskcomplexity.errors import RunError

load = ctypes.cdll.LoadLibrary

def without_openmp(path):
    if "lightgbm" in str(path):
        raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")
    return load(path)

ctypes.cdll.LoadLibrary = without_openmp
try:
    analyze(np.arange(100.0)[:, None] ** 2, np.arange(100) % 2, measures="model")
except RunError as error:
    print(error)
"""
    assert "Install libgomp1" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout

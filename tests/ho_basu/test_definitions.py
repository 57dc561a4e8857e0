"""The standard measures against a brute force, and on tables that can be worked by hand."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, small_blocks, wavy
from ho_basu import brute_force
from sklearn.datasets import load_breast_cancer

from daskcomplexity.measures.ho_basu import MEANINGS, all_rows


def measured(X, y, **options):
    return analyze(X, y, measures="ho_basu", **options).ho_basu


def assert_values(found, expected, tolerance=1e-8):
    assert found["value"][list(expected)].to_dict() == pytest.approx(expected, abs=tolerance, nan_ok=True)


def mixed(rng, rows=260):
    """Whole numbers, levels, missing values, copies under other labels, a constant column and a class of one row."""
    y = rng.integers(0, 3, rows)
    frame = pd.DataFrame({"count": rng.integers(0, 5, rows) + y, "size": rng.normal(y, 2) * 30, "flat": 7.0})
    frame["colour"] = np.array(["blue", "green", "red", None])[(rng.integers(0, 2, rows) + y) % 4]
    frame.loc[rng.random(rows) < 0.1, "size"] = np.nan
    return pd.concat([frame, frame[:40]], ignore_index=True), np.r_[y, rng.integers(0, 3, 39), 3]


def grid(rng):
    X = rng.integers(0, 11, (300, 2))
    return pd.DataFrame(X / 10), (X.sum(axis=1) + rng.integers(0, 5, 300)) // 9


def wide(rng):
    return pd.DataFrame(rng.normal(size=(24, 70)) * rng.uniform(1, 9, 70)), rng.integers(0, 3, 24)


def overlapping(rng):
    X, y = wavy(400, 7, seed=rng)
    return pd.DataFrame(X + 1e4), y


@pytest.mark.parametrize("table", [mixed, grid, wide, overlapping])
def test_each_deterministic_measure_equals_the_brute_force(table):
    frame, y = table(np.random.default_rng(1))
    with small_blocks(128):
        found = measured(frame, y)
    assert list(found.index) == list(MEANINGS) and list(found.columns) == ["value", "error", "rows_used"]
    assert_values(found, brute_force.measures(frame, y))
    assert not found["error"].drop(["L3", "N4"]).any() and (found["rows_used"].drop("N2") == len(y)).all()


def test_vectors_count_as_columns_and_rows_without_a_label_do_not_count(monkeypatch):
    monkeypatch.setattr(all_rows, "_VALUES_IN_A_BAND", 100)  # Each class gets a band of its own.
    rng = np.random.default_rng(2)
    frame, y = mixed(rng, 120)
    vectors, known = rng.normal(y, 1, (3, len(y))).T.astype("f4"), rng.random(len(y)) < 0.9
    found = measured(frame.assign(vector=list(vectors)), np.where(known, y, np.nan))
    assert_values(found, brute_force.measures(frame.join(pd.DataFrame(vectors))[known], y[known]))


def test_the_linear_measures_equal_a_general_solvers():
    frame, y = mixed(np.random.default_rng(3), 50)
    X = brute_force.one_hot(brute_force.prepared(frame))
    margins = [brute_force.svm_margins(X[y == a], X[y == b]) for a, b in combinations(range(4), 2)]
    distance = np.array([-own[own < 0].sum() / len(own) for own in margins])
    expected = {"L1": np.mean(distance / (1 + distance)), "L2": np.mean([np.mean(own < 0) for own in margins])}
    assert expected["L2"] > 0.05
    assert_values(measured(frame, y), expected, 1e-6)


def test_points_between_classmates():
    # A point between the outer class's two clumps is nearest to the inner class over half of the way.
    found = measured(np.repeat([[-1.0], [1], [0]], [400, 400, 200], axis=0), np.repeat([0, 1], [800, 200]))
    assert found.loc["N4", "value"] == pytest.approx(0.8 * 0.5 * 0.5, abs=3 * found.loc["N4", "error"])
    assert found.loc["N4", "error"] == pytest.approx(np.sqrt(0.2 * 0.8 / 1000), rel=0.15)
    # A fifth of each class lies at the other's place. A point between the two places is wrong half of the time.
    found = measured(np.repeat([[0.0], [1], [1], [0]], [400, 100, 400, 100], axis=0), np.repeat([0, 1], 500))
    assert_values(found, {"L2": 0.2, "L1": 0.2 / 1.2})
    assert found.loc["L3", "value"] == pytest.approx(0.2**2 + 0.2 * 0.8, abs=3 * found.loc["L3", "error"])


def test_separate_classes():
    found = measured(np.array([[0.0], [1], [2], [98], [99], [100]]), [0, 0, 0, 1, 1, 1])
    assert_values(found, dict.fromkeys(["F2", "F3", "F4", "L1", "L2", "L3", "N3", "N4", "ClsCoef", "Hubs", "C1"], 0))
    assert_values(found, {"F1": 4 / (4 + 6 * 49**2), "F1v": 1 / (1 + 98**2), "N1": 2 / 6, "N2": 1 / 98, "T1": 2 / 6})
    assert_values(found, {"LSC": 0.5, "Density": 1 - 6 / 15, "T2": 1 / 6, "T3": 1 / 6, "T4": 1, "C2": 0})


def test_identical_classes():
    found = measured(np.tile(np.arange(10.0), 2)[:, None], np.repeat([0, 1], 10))
    assert_values(found, dict.fromkeys(["F1", "F1v", "F2", "F3", "F4", "N1", "N2", "N3", "T1", "LSC", "ClsCoef"], 1))
    assert_values(found, {"L1": 0, "L2": 0.5, "L3": 0.5})


def test_xor_defeats_columns_and_lines_but_not_neighbours():
    found = measured(np.tile([[0.0, 0], [1, 1], [0, 1], [1, 0]], (5, 1)), np.tile([0, 0, 1, 1], 5))
    assert_values(found, dict.fromkeys(["F1", "F1v", "F2", "F3", "F4", "T4"], 1) | {"L2": 0.5, "L3": 0.5})
    assert_values(found, {"N1": 4 / 20, "N2": 0, "N3": 0, "T1": 4 / 20, "LSC": 0.75, "ClsCoef": 0, "Hubs": 0})


def test_breast_cancer_in_any_units():
    X, y = load_breast_cancer(return_X_y=True)
    found = measured(X, y)
    assert_values(found, {"N1": 0.0738, "N2": 0.3510, "N3": 0.0492, "LSC": 0.8891}, 5e-5)
    rescaled = measured(X * np.logspace(-150, 150, 30), y)
    assert_values(rescaled, found["value"].drop(["T3", "T4"]).to_dict())

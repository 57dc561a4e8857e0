"""More than ten rows that lie together: clumps of outliers, and large sets of near copies."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks

pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")
ROWS = 1000
LABELS = np.arange(ROWS) % 2


def normal(columns, seed=0):
    return np.random.default_rng(seed).standard_normal((ROWS, columns))


def run(X, y=LABELS, **options):
    return analyze(X, y, measures="nearest", scaling="auto", **options)


def listed(result):
    return result.duplicates().compute()["row"].tolist()


@pytest.mark.parametrize(("size", "columns", "spread", "offset"), [(12, 16, 0.3, -50), (25, 4, 0, 12), (12, 8, 1, 1e5)])
def test_a_clump_of_outliers(size, columns, spread, offset):
    X = normal(columns)
    X[:size] = spread * X[:size] + offset
    found = arrays(run(X), ("outlier", "remoteness"))
    assert found["outlier"][:size].all() and found["outlier"][size:].mean() < 0.03
    assert found["remoteness"][:size].min() > 3


def test_a_part_of_the_table_a_small_class_and_a_rare_flag_are_no_clumps():
    X, y = normal(8), LABELS.copy()
    X[:100] += 12
    X[100:120], y[100:120] = 0.5 * X[100:120] - 12, 2
    X[:, 7] = np.arange(ROWS) // 15 == 20
    assert np.count_nonzero(run(X, y).outlier.compute()[np.r_[:120, 300:315]]) <= 2


def test_a_clump_of_vectors():
    X = normal(32) + 3
    X[:12] = 0.1 * normal(32, 1)[:12] + np.resize([1, -1], 32)
    assert np.flatnonzero(run(pd.DataFrame({"v": list(X)})).outlier[:20].compute()).tolist() == list(range(12))


@pytest.mark.parametrize(("size", "columns"), [(12, 24), (40, 3), (300, 10)])
def test_a_large_set_of_near_copies(size, columns):
    X = normal(columns)
    X[:size] = X[0] + 0.001 * X[:size]
    assert listed(run(X)) == list(range(size))


@pytest.mark.parametrize("copies", [8, 20])
def test_a_table_that_is_all_sets_of_near_copies(copies):
    source = np.arange(ROWS) // copies
    result = run(normal(10)[source] + 0.001 * normal(10, 1), normal(1, 2)[source, 0] > 0)
    best = result.summary["nearest"]["best_accuracy"]
    assert len(listed(result)) == ROWS and (best is None or best[0] < 0.7)


def test_a_dense_place_is_no_set_of_copies():
    """These rows crowd towards the origin, and thin out gradually."""
    assert len(listed(run(normal(8) * np.exp(1.2 * normal(1, 1))))) < 10


def test_new_rows_beside_a_stored_clump_or_set():
    X = normal(10)
    X[:15], X[15:45] = 0.3 * X[:15] + 20, X[15] + 0.001 * X[15:45]
    new = normal(10, 1)[:50]
    new[0], new[1] = 0.3 * new[0] + 20, X[15] + 0.001 * new[1]
    with small_blocks(256):
        scored = run(X).score(new)
    assert np.flatnonzero(scored.outlier.compute()).tolist() == [0] and listed(scored) == [1]


def test_empty_rows_are_no_near_copies():
    vectors = [None if row % 50 == 7 else vector for row, vector in enumerate(normal(16))]
    assert listed(run(pd.DataFrame({"v": vectors}))) == []


@pytest.mark.parametrize(("copies", "jitter"), [(2, 0), (4, 1e-4)])
def test_copies_do_not_raise_the_best_accuracy(copies, jitter):
    source, X = np.arange(ROWS) // copies, normal(3)
    y = X[:, 0] + normal(1, 1)[:, 0] > 0
    rows = ROWS // copies
    expected = run(X[:rows], y[:rows]).summary["nearest"]["best_accuracy"]
    found = run(X[source] + jitter * normal(3, 2), y[source]).summary["nearest"]
    assert found["nearest_error"] == 0 and found["best_accuracy"] == pytest.approx(expected, abs=0.01)


def test_rows_of_one_group_give_no_best_accuracy():
    who = np.arange(ROWS) // 10
    frame = pd.DataFrame(normal(5)[who] + 0.2 * normal(5, 1), columns=list("abcde")).assign(who=who)
    found = run(frame, normal(1, 2)[who, 0] > 0, group="who").summary["nearest"]
    assert found["best_accuracy"] is None and "group" in found["best_accuracy_reason"]

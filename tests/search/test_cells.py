"""Counting in near cells with a sample of the rest, against a brute force."""

import dask
import naive
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks
from scipy.spatial.distance import cdist

from daskcomplexity.search.cells import counting, partition
from daskcomplexity.search.check import PILOT
from daskcomplexity.search.kernels.boxes import to_leaves
from daskcomplexity.search.kernels.cells import count_page
from daskcomplexity.search.kernels.counting import Queries, count_directly
from daskcomplexity.search.kernels.tally import empty_counts
from daskcomplexity.storage import ranks

FIELDS = ("variation", "variation_error", "cohesiveness")
ROWS, CHECKED = 20_000, 200
# A sample of 1,024 rows and a least budget of 384, so that a small table is searched as a large one is.
IN_CELLS = {"method": "sampled", "min_neighbors": 64, "max_rung_pairs": 1, "measures": "variation"}


def mixed(rows, seed=0):
    """Twelve numbers on three hidden dimensions, a column of four levels, and one of 2,000."""
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal((rows, 3))
    numbers = hidden @ np.random.default_rng(0).standard_normal((3, 12)) + 0.1 * rng.standard_normal((rows, 12))
    frame = pd.DataFrame(numbers).add_prefix("x")
    frame["kind"], frame["shop"] = (
        rng.integers(0, levels, rows).astype(str).astype(object) + "s" for levels in (4, 2000)
    )
    return frame, (np.sin(2 * hidden[:, 0]) + hidden[:, 1] + 0.5 * rng.standard_normal(rows) > 0).astype(int)


def exact_counts(X, y):
    """For the table's first rows. Levels are compared by number, which is quicker than the oracle's way."""
    numbers = X.select_dtypes(float).to_numpy()
    numbers = numbers / np.ptp(numbers, axis=0)
    squares = cdist(numbers[:CHECKED], numbers, "sqeuclidean")
    for name in ("kind", "shop"):
        codes = pd.factorize(X[name])[0]
        squares += codes[:CHECKED, None] != codes
    neighbors, rivals = naive.counts(np.sqrt(squares), y, 0.1, new_y=y[:CHECKED])
    neighbors[:, 0] -= 1
    return neighbors, rivals


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def assert_within_tolerance(sampled, exact):
    """Large errors are rare, so it takes thousands of rows to see their rms."""
    found, true = arrays(sampled, FIELDS), arrays(exact, FIELDS)
    errors = found["variation"] - true["variation"]
    assert sampled.summary["sampling"]["shell"]["search"] == "cells" and not true["variation_error"].any()
    assert 0 < rms(errors) <= 0.04 and abs(errors.mean()) <= 0.03 * true["variation"].mean()
    assert rms(errors) / 1.5 <= rms(found["variation_error"]) <= 1.5 * rms(errors)
    assert np.mean(np.abs(errors) <= 2 * found["variation_error"]) > 0.9
    assert found["cohesiveness"].mean() == pytest.approx(true["cohesiveness"].mean(), rel=0.03)


@pytest.fixture(scope="module")
def counted():
    X, y = mixed(ROWS)
    return X, y, analyze(X, y, **IN_CELLS)


@pytest.fixture(scope="module")
def exact(counted):
    return analyze(*counted[:2], measures="variation", method="exact")


def test_each_row_is_near_exact_and_states_its_error(counted, exact):
    X, y, result = counted
    assert_within_tolerance(result, exact)
    assert rms(result.variation[:CHECKED].compute() - naive.variation(*exact_counts(X, y))) <= 0.04
    assert result.shells.neighbors.sum() == pytest.approx(ROWS - 1, rel=1e-3) and not result.summary["warnings"]


def test_the_summary_reports_the_pilots_true_errors(counted, exact):
    check, errors = counted[2].summary["sampling"]["shell"]["check"], (counted[2].variation - exact.variation).compute()
    pilot = ranks.rank(np.arange(ROWS), 0, PILOT) < 640 / ROWS
    assert check["rows"] == pilot.sum() and check["rms_error"] == pytest.approx(rms(errors[pilot]))
    assert check["mean_error"] == pytest.approx(errors[pilot].mean())
    assert exact.summary["sampling"]["shell"]["check"] is None


@pytest.mark.slow
def test_new_rows_are_counted_in_the_stored_rows_cells(counted, exact):
    new = mixed(8000, seed=1)
    assert_within_tolerance(counted[2].score(*new), exact.score(*new))
    assert counted[2].score(new[0][:50]).summary["variation"] is None


@pytest.mark.slow
def test_the_same_bits_with_other_blocks_and_after_a_stop(counted, tmp_path, monkeypatch):
    X, y, expected = counted
    calls, count = [], counting.CellSlice.counted

    def stop_at_the_third(part, *arguments):
        calls.append((part.block.number, part.part))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return count(part, *arguments)

    monkeypatch.setattr(counting.CellSlice, "counted", stop_at_the_third)
    with small_blocks(2048, 2), dask.config.set(num_workers=1):
        with pytest.raises(KeyboardInterrupt):
            analyze(X, y, output=tmp_path / "run.zarr", **IN_CELLS)
        found = arrays(analyze(X, y, output=tmp_path / "run.zarr", **IN_CELLS), FIELDS)
    assert len(calls) == len(set(calls)) + 1
    for name, values in arrays(expected, FIELDS).items():
        np.testing.assert_array_equal(found[name], values)


def test_copies_are_counted_once_and_rows_without_a_label_not_at_all(monkeypatch):
    """The crowd is too large for one task, so it is cut into parts."""
    monkeypatch.setattr(partition, "_LARGEST_PART", 4096)
    X, y = mixed(8000)
    X, y = X.iloc[np.r_[:8000, [7] * 30_000]], np.r_[y, np.arange(30_000) % 2]
    labels = np.where((np.arange(len(y)) >= 7000) & (np.arange(len(y)) < 8000), np.nan, y)
    result, labelled = analyze(X, labels, **IN_CELLS), ~np.isnan(labels)
    found, counts = arrays(result, FIELDS), exact_counts(X[labelled], y[labelled])
    assert result.summary["sampling"]["shell"]["search"] == "cells"
    assert np.isnan(found["variation_error"][~labelled]).all()
    assert found["variation"][7] == pytest.approx(naive.variation(*counts)[7], abs=0.02)
    assert found["cohesiveness"][8000:] == pytest.approx(naive.cohesiveness(counts[0])[7], rel=0.01)
    assert rms(found["variation"][:CHECKED] - naive.variation(*counts)) <= 0.04


@pytest.mark.slow
def test_noise_in_many_dimensions_is_counted_exactly():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((9000, 100)), rng.integers(0, 2, 9000)
    result = analyze(X, y, **IN_CELLS)
    assert result.summary["method"] == "exact" and result.summary["variation_error"] == 0


@pytest.mark.slow
def test_mrca_in_a_wide_space():
    X, y = mixed(ROWS)
    options = {"measures": "mrca", "n_components": None, "features": list(X.columns[:12])}
    sampled, exact = analyze(X, y, **{**IN_CELLS, **options}), analyze(X, y, method="exact", **options)
    errors = (sampled.mri - exact.mri).compute()
    assert sampled.summary["sampling"]["probe"]["search"] == "cells" and 0 < rms(errors) <= 0.01
    assert rms(errors) / 1.5 <= sampled.summary["mri_error"] <= 1.5 * rms(errors)


@pytest.mark.slow
def test_nearest_shares_the_cells_and_neither_changes_the_other(monkeypatch):
    X, y = mixed(12_000)
    X, fitted, fit = X.select_dtypes(float), [], partition.Sketcher.fit
    monkeypatch.setattr(partition.Sketcher, "fit", lambda sample: fitted.append(1) or fit(sample))
    both = analyze(X, y, **{**IN_CELLS, "measures": ("variation", "nearest")})
    assert len(fitted) == 1 and both.summary["sampling"]["shell"]["search"] == "cells"
    for measure in ("variation", "nearest"):
        alone = analyze(X, y, **{**IN_CELLS, "measures": measure})
        np.testing.assert_array_equal(getattr(alone, measure).compute(), getattr(both, measure).compute())


@pytest.mark.parametrize(("numeric", "nominal", "queries"), [(1, 0, 1), (5, 0, 6), (9, 3, 23)])
def test_a_page_gives_the_counts_of_the_exact_kernel(numeric, nominal, queries):
    """Sampled rows are taken off by these counts, so they must agree at a shell's edge too."""
    rng, shells = np.random.default_rng(0), 6
    points = np.hstack([rng.integers(0, 40, (500, numeric)) / 10, rng.integers(0, 2, (500, nominal))]).astype("f4")
    labels, which = rng.integers(0, 3, 500), np.arange(queries)
    leaves, expected = to_leaves(points, labels), empty_counts(queries, shells)
    tiles = Queries.with_reach(points[which], labels[which], np.full(queries, shells, np.int32))
    count_directly(tiles, leaves, None, numeric, 4.0, expected)

    found, weights = np.zeros((queries + 1, 2 * shells + 2), np.int64), (np.arange(512) < 500).astype(np.int64)
    with_labels = np.column_stack([points, labels]).astype("f4")
    count_page(with_labels, which, which, leaves, weights, numeric, 4.0, np.empty(2048, np.uint32), found)
    found = found[:-1].reshape(queries, -1, 2)
    np.testing.assert_array_equal(found[:, :-1].sum(axis=2), expected[:, 0, :shells])
    np.testing.assert_array_equal(found[:, :-1, 1], expected[:, 1, :shells])
    assert (found.sum(axis=(1, 2)) == 500).all()

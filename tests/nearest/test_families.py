"""Families against the connected components of all pairs."""

import os
import shutil
import subprocess
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import COMMAND, analyze, small_blocks, wait_for
from nearest.tables import awkward
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import daskcomplexity as dc
from daskcomplexity.measures.nearest import families
from daskcomplexity.storage.work import WorkArea

pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")
BOTH = ("duplicates", "nearest")


def first_rows(is_near):
    component = connected_components(is_near, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def brute_force(X, limit, fitted=slice(None)):
    scaled = X / X[fitted].std(axis=0)
    return first_rows(np.vstack([cdist(part, scaled) <= limit for part in np.array_split(scaled, 20)]))


def assert_families(result, expected):
    found, sizes = result.duplicates().compute(), np.bincount(expected)
    assert found["row"].tolist() == np.flatnonzero(sizes[expected] > 1).tolist()
    assert found["family"].tolist() == expected[found["row"]].tolist()
    assert found["row"][found["keep"]].tolist() == np.flatnonzero(sizes > 1).tolist()
    if "nearest" in result.summary:
        figures = {"families": (sizes > 1).sum(), "rows": len(found), "largest": sizes.max()}
        assert result.summary["nearest"]["families"] == figures


def planted(large_set=60, chain=150):
    """Loose rows, pairs, a large set, a long chain, and a chain of tight sets that no list of ten can cross."""
    rng = np.random.default_rng(0)
    loose, step = rng.standard_normal((300, 6)), np.eye(6)[0] * 0.008
    parts = [
        loose,
        loose[:30] + 0.001 * rng.standard_normal((30, 6)),
        loose[20:40],
        loose[50] + 0.001 * rng.standard_normal((large_set, 6)),
        loose[51] + np.arange(chain)[:, None] * step,
        loose[52] + np.repeat([0, 1, 2, 3, 7, 8], 15)[:, None] * step + 1e-5 * rng.standard_normal((90, 6)),
        loose[53] + np.repeat([0, 1, 5], 25)[:, None] * step,
    ]
    X = rng.permutation(np.vstack(parts))
    return X, rng.integers(0, 3, len(X))


@pytest.mark.parametrize(
    ("method", "block", "limit"), [("exact", 128, 0.015), ("sampled", 256, 0.015), ("exact", 256, 0.9)]
)
def test_families_are_the_connected_components(method, block, limit):
    X, y = planted()
    with small_blocks(block):
        result = analyze(X, y, measures=BOTH, near_distance=limit, method=method, n_nearest=3)
    assert result.summary["nearest"]["near_distance"] == limit
    assert_families(result, brute_force(X, limit))


@pytest.mark.parametrize("scaling", ["plain", "auto"])
def test_a_set_of_5000_stays_whole_by_default(scaling):
    rng = np.random.default_rng(0)
    source = rng.permutation(np.r_[np.zeros(5000, int), np.arange(1, 2500), np.arange(1, 50)])
    X = rng.standard_normal((2500, 10))[source] + 0.001 * rng.standard_normal((len(source), 10))
    with small_blocks(2048):
        result = analyze(X, source % 2, measures="nearest", scaling=scaling)
    assert_families(result, np.unique(source, return_index=True)[1][source])


def test_a_large_set_whose_rows_each_have_an_exact_copy():
    X = np.random.default_rng(0).standard_normal((600, 10))
    X[:50] = X[0] + 0.001 * X[:50]
    X[50:100] = X[:50]
    assert_families(analyze(X, np.arange(600) % 2, measures=BOTH), np.r_[np.zeros(100, int), 100:600])


@pytest.mark.parametrize(
    ("kind", "metric", "limit"),
    [
        ("plain", "euclidean", 0.7),
        ("plain", "cosine", 1e-12),
        ("nominal", "euclidean", 1.5),
        ("nominal", "cosine", 0.1),
    ],
)
def test_any_columns_and_metric(kind, metric, limit):
    X, _ = awkward(300, kind)
    y = (np.arange(300) % 2).tolist()
    rows, distances = naive.nearest(X, y, 299, metric)
    is_near = np.zeros((300, 300), bool)
    np.put_along_axis(is_near, rows, distances <= limit, axis=1)
    with small_blocks(64):
        assert_families(analyze(X, y, measures=BOTH, metric=metric, near_distance=limit), first_rows(is_near))


def test_rows_without_a_label_have_families(monkeypatch):
    X, y = planted()
    labelled = np.random.default_rng(1).random(len(X)) < 0.5
    labels = np.where(labelled, y, None).tolist()
    assert_families(analyze(X, labels, measures=BOTH, near_distance=0.015), brute_force(X, 0.015, labelled))

    monkeypatch.setattr(families, "AUTO_EXACT_ROWS", 0)
    with small_blocks(128):
        assert_families(analyze(X, labels, measures=BOTH, near_distance=1e-9), brute_force(X, 0))


def test_empty_rows_join_no_family():
    X = np.random.default_rng(0).standard_normal((200, 4))
    X[:20], X[20:22] = np.nan, [[0.1, 0, 0, 0], [-0.1, 0, 0, 0]]
    X[20:22] += X[22:].mean(axis=0)
    found = analyze(X, np.arange(200) % 2, measures=BOTH, near_distance=0.15).duplicates().compute()
    assert found["keep"].all() and found["row"].min() == 20


def test_exact_copies_alone_and_then_nearest_added(tmp_path):
    X, y = planted()
    exact = analyze(X, y, measures="duplicates", output=tmp_path)
    assert_families(exact, brute_force(X, 0))
    assert_families(exact.score(X[::-1] + 1), brute_force(X[::-1], 0))
    assert_families(analyze(X, y, measures=BOTH, near_distance=0.015, output=tmp_path), brute_force(X, 0.015))


@pytest.mark.parametrize("step", ["crowded.cover", "star1"])
def test_a_stopped_run_resumes(step, tmp_path, monkeypatch):
    (X, y), mark_done = planted(), WorkArea.mark_done

    def stopping(work, task, outcome):
        if task == f"nearest.families.{step}/1":
            raise KeyboardInterrupt
        mark_done(work, task, outcome)

    with small_blocks(64):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(WorkArea, "mark_done", stopping)
            analyze(X, y, measures="nearest", near_distance=0.015, output=tmp_path)
        resumed = analyze(X, y, measures="nearest", near_distance=0.015, output=tmp_path)
    assert_families(resumed, brute_force(X, 0.015))


@pytest.mark.slow
def test_a_killed_run_with_a_set_of_5000_and_a_long_chain_resumes(tmp_path):
    X, y = planted(large_set=5000, chain=2000)
    pd.DataFrame(X).add_prefix("c").assign(y=y).to_parquet(source := tmp_path / "rows.parquet")
    options = "--label=y", "--measures=nearest", "--near-distance=0.03", "--scaling=plain", "--method=sampled"
    command = [*COMMAND, "analyze", source, *options, "--output", output := tmp_path / "run.zarr"]
    env = os.environ | {"DASK_DASKCOMPLEXITY__MOST_ROWS": "512"}
    with subprocess.Popen(command, env=env) as process:
        try:
            wait_for(lambda: any(output.glob("work/*/nearest.families.star0/*.done")), seconds=300)
        finally:
            process.kill()
    with pytest.raises(dc.InputError, match="not finished"):
        dc.open_result(output)
    subprocess.run(command, env=env, check=True)
    assert_families(dc.open_result(output), brute_force(X, 0.03))


def test_near_distance_needs_nearest():
    with pytest.raises(dc.InputError, match='only the measure "nearest"'):
        analyze(pd.DataFrame({"a": [0.5, 1]}), [0, 1], near_distance=0.1)


def test_a_store_of_format_2_claims_no_families_of_near_copies(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "storage" / "format-2.zip", tmp_path)
    columns = dc.open_result(tmp_path / "run.zarr").duplicates().compute().columns
    assert "near_row" in columns and "family" not in columns


def test_common_values_on_a_grid_do_not_chain():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.integers(100, 106, (3000, 3)), rng.integers(0, 256, (1000, 3))]) + 0.5
    found = analyze(X, np.arange(len(X)) % 2, measures=BOTH).summary
    assert found["nearest"]["families"]["largest"] < 4 * found["duplicates"]["largest"][0]["rows"]


def test_a_border_between_cells_cuts_no_set():
    rng, source = np.random.default_rng(0), np.arange(6000) // 20
    X = rng.standard_normal((300, 5))[source] + 0.002 * rng.standard_normal((6000, 5))
    assert_families(analyze(X, source % 2, measures="nearest", method="sampled", near_distance=0.03), source * 20)

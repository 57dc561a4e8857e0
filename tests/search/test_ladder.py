import functools

import numpy as np
import pytest
from helpers import analyze, arrays, small_blocks, wavy

from daskcomplexity.search import calibration, index, ladder
from daskcomplexity.search.geometry import Geometry
from daskcomplexity.spaces import survey as spaces


@pytest.fixture(scope="module")
def runs():
    X, y = wavy(40_000, 4)
    with small_blocks(8192, 128):
        return analyze(X, y, method="exact"), analyze(X, y, method="sampled")


def test_sampled_scores_are_close_and_their_errors_honest(runs):
    exact, sampled = map(arrays, runs)
    error = sampled["mri"] - exact["mri"]
    rms = np.sqrt(np.mean(error**2))
    assert 0 < rms <= 0.005
    assert np.mean(sampled["region"] == exact["region"]) >= 0.98
    assert np.mean(np.abs(error) <= 2 * sampled["mri_error"]) >= 0.9
    assert runs[1].summary["mri_error"] <= 2 * rms
    for measure in ("variation", "cohesiveness"):
        assert runs[1].summary[measure] == pytest.approx(runs[0].summary[measure], rel=0.02)


def test_stratified_rungs_match_a_plain_sample_with_fewer_rows(runs, monkeypatch):
    exact, stratified = runs
    monkeypatch.setattr(calibration, "Geometry", functools.partial(Geometry, stratified=False, checked=False))
    plain = analyze(*wavy(40_000, 4), method="sampled")
    for score, space in (("mri", "probe"), ("variation", "shell")):
        ours, theirs = (np.std(arrays(run)[score] - arrays(exact)[score]) for run in (stratified, plain))
        assert ours <= theirs and stratified.summary["sampling"][space]["min_neighbors"] < 256


def test_every_row_has_the_same_chance_of_each_stratified_rung():
    rungs = np.array([ladder.stratified_rungs(np.arange(23), 3, seed) for seed in range(4000)])
    np.testing.assert_allclose((rungs == 0).mean(axis=0), 1 / 16, atol=0.015)
    np.testing.assert_allclose((rungs <= 1).mean(axis=0), 1 / 4, atol=0.025)
    assert ((rungs[:, :20] <= 1).reshape(-1, 4).sum(axis=1) == 1).all()


def test_sparse_rows_are_exact_and_say_so(runs):
    exact, sampled = map(arrays, runs)
    sparse = exact["neighbors"].sum(axis=1) < 256
    assert sparse.sum() > 100 and not sampled["mri_error"][sparse].any()
    np.testing.assert_array_equal(sampled["neighbors"][sparse], exact["neighbors"][sparse])


def test_variation_states_its_error_and_both_spaces_are_checked(runs):
    exact, sampled = runs
    rms = np.sqrt(np.mean((sampled.variation - exact.variation).compute() ** 2))
    assert rms / 1.5 <= sampled.summary["variation_error"] <= 1.5 * rms
    checks = {name: space["check"] for name, space in sampled.summary["sampling"].items()}
    assert checks["shell"]["rms_error"] == pytest.approx(rms, rel=0.3) and checks["probe"]["score"] == "mri"


def test_a_ladder_that_fails_its_check_samples_more():
    X, y = wavy(20_000, 3)
    options = {"measures": "variation", "shell_width": 0.02}
    sampled = analyze(X, y, method="sampled", min_neighbors=1, **options)
    errors = (sampled.variation - analyze(X, y, method="exact", **options).variation).compute()
    assert sampled.summary["sampling"]["shell"]["min_neighbors"] > 1 and 0 < np.sqrt(np.mean(errors**2)) <= 0.04


def test_a_wide_table_climbs_as_far_as_its_probe_space_allows(monkeypatch):
    X, y = wavy(40_000, 2)
    options = {"method": "sampled", "measures": "mrca", "n_components": 2, "max_rung_pairs": 3000}
    # A task's sample now holds all rows of two columns, and too few of twenty for a second rung.
    monkeypatch.setattr(spaces, "CHUNK_BYTES", 8 * 2 * 40_000)
    narrow, wide = (analyze(np.tile(X, copies), y, **options) for copies in (1, 10))
    assert narrow.summary["sampling"]["probe"]["search"] == "ladder"
    assert wide.summary["sampling"]["probe"]["search"] == "ladder"


def test_auto_is_exact_up_to_fifty_thousand_rows():
    assert ladder.full_ladder(50_000, "auto") == ladder.full_ladder(10**9, "exact") == [1]
    assert ladder.full_ladder(50_001, "auto") == [1 / 64, 1 / 16, 1 / 4, 1]


def test_costs_level_off_where_boxes_prune_and_grow_where_they_do_not():
    rates = ladder.full_ladder(4096 * 4**8, "auto")
    assert max(ladder.rung_costs(4096 * 4**8, rates, [0, 3000, 3600])) < 5000
    assert ladder.rung_costs(4096 * 4**8, rates, [0, 3072, 12_288])[4] == pytest.approx(3 * 1024 * 4**3)


@pytest.mark.parametrize("kind", ["sorted", "identical"])
def test_no_input_makes_a_huge_block(kind, monkeypatch):
    X, y = wavy(16_000, 2)
    X[: 15_000 if kind == "identical" else 0] = 0
    order, sizes, order_block = np.argsort(X[:, 0]), [], index.order_block

    @functools.wraps(order_block)
    def watched(task, run, name, route, parcel, *rest):
        sizes.append(parcel.rows)
        return order_block(task, run, name, route, parcel, *rest)

    monkeypatch.setattr(index, "order_block", watched)
    with small_blocks(1024, 128):
        analyze(X[order], y[order], method="sampled", measures="variation")
    assert sum(sizes) == 16_000 and max(sizes) < 1.2 * 4096

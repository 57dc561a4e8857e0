"""Every count and measure, against brute force and the papers."""

import itertools

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, dataset, small_blocks, warned, wavy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import daskcomplexity as dc


def mixed_table(seed, rows):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"n{k}": rng.standard_t(3, rows) * 10.0**k for k in range(1 + seed % 4)})
    frame["grid"] = rng.integers(0, 4, rows)
    frame.loc[rng.random(rows) < 0.05, "n0"] = np.nan
    if seed % 2:
        frame["colour"] = rng.choice(["red", "green", "blue", None], rows, p=[0.5, 0.3, 0.15, 0.05])
        frame["town"] = [f"t{k}" for k in rng.zipf(1.3, rows) % 90]
    frame = frame.iloc[np.where(rng.random(rows) < 0.2, 0, np.arange(rows))].reset_index(drop=True)
    return frame, (frame["grid"] + rng.integers(0, 2, rows)).to_numpy() % (2 + seed % 3)


CASES = [
    {},
    {"probe": "fuzzy", "n_radii": 7},
    {"n_components": 2, "n_radii": 45, "alpha": 0.5},
    {"n_components": None, "normalize_shells": False, "shell_width": 0.03},
    {"standardize": False, "coverage": 0.4, "n_regions": 5},
    {"n_radii": 1, "n_regions": 2, "shell_width": 0.5},
]


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_every_measure_on_several_blocks(seed):
    X, y = mixed_table(seed, 400 + 50 * seed)
    settings = dc.Settings(**CASES[seed])
    with small_blocks():
        result = analyze(X, y, **CASES[seed])
    found, fuzzy = arrays(result), settings.probe == "fuzzy"
    neighbors, rivals = found["neighbors"], found["rivals"]

    distances = naive.probe_distances(X, n_components=settings.n_components, standardize=settings.standardize)
    pairs = distances[np.triu_indices(len(y), 1)]
    assert result.radii[-1] == pytest.approx(np.quantile(pairs, settings.coverage, method="inverted_cdf"), rel=1e-6)
    assert naive.within_bracket(neighbors, rivals, distances, y, result.radii[0])
    profile = naive.profile(neighbors, rivals, fuzzy)
    assert_allclose(result.profile.compute(), profile, atol=1e-12)
    assert_allclose(found["mri"], naive.mri(profile), atol=1e-12)
    assert_allclose(found["hardness"], naive.hardness(neighbors, rivals, naive.class_sizes(y) / len(y)), atol=1e-12)
    assert_array_equal(found["isolated"], neighbors.sum(axis=1) == 0)
    assert not found["mri_error"].any()
    assert result.summary["mri_chance"] == pytest.approx(naive.chance(neighbors, y, fuzzy).mean())

    means = np.array([profile[found["region"] == k].mean(axis=0) for k in range(settings.n_regions)])
    assert np.mean(((profile[:, None] - means) ** 2).sum(axis=2).argmin(axis=1) == found["region"]) > 0.99
    assert_allclose(result.regions["mri"], naive.mri(means))
    assert result.regions["mri"].is_monotonic_increasing
    for own in result.summary["classes"]:
        assert own["hardness"] == pytest.approx(found["hardness"][y == own["label"]].mean())

    # A pair within rounding of an edge may change shells, so rows that have one are only bracketed.
    scaled = naive.shell_distances(X) / ((settings.shell_width or 0.1) * naive.EDGE)
    clear = ((np.abs(scaled - np.rint(scaled)) > 4e-7 * scaled) | (scaled == 0)).all(axis=1)
    near, against = naive.counts(naive.shell_distances(X), y, settings.shell_width or 0.1)
    expected = naive.variation(near, against, settings.alpha, settings.normalize_shells)
    for factor, side in ((1 - 1e-4, np.greater_equal), (1 + 1e-4, np.less_equal)):
        bound = naive.counts(naive.shell_distances(X), y, (settings.shell_width or 0.1) * factor)[0]
        assert side(found["cohesiveness"].round(9), naive.cohesiveness(bound, settings.alpha).round(9)).all()
    assert clear.sum() > 300
    assert_allclose(found["variation"][clear], expected[clear], rtol=1e-9)
    assert_allclose(found["cohesiveness"][clear], naive.cohesiveness(near, settings.alpha)[clear], rtol=1e-9)
    shells = result.shells.set_index("space")
    assert_allclose(shells.loc[["shell"], "neighbors"], near.mean(axis=0), atol=0.02)
    assert_allclose(shells.loc[["probe"], "empty_share"], (neighbors == 0).mean(axis=0))


def test_rows_without_a_label_are_no_ones_neighbours():
    X, y = wavy(500)
    known = np.arange(500) % 5 > 0
    known[128:256] = False
    with small_blocks():
        result = analyze(X, np.where(known, y, np.nan))
    found, expected = arrays(result), arrays(analyze(X[known], y[known]))
    for field in ("mri", "hardness", "variation", "cohesiveness"):
        assert_allclose(found[field][known], expected[field], atol=1e-9)
        assert np.isnan(found[field][~known]).all()
    assert (found["region"][~known] == -1).all() and warned(result, "without a label")
    assert result.to_dataframe().compute()["label"].isna().sum() == (~known).sum()


def test_very_wide_data_gets_the_same_components_by_iteration():
    X, y = wavy(120, 1500)
    result = analyze(X, y, measures="mrca")
    found = arrays(result, ("neighbors", "rivals"))
    assert naive.within_bracket(*found.values(), naive.probe_distances(X), y, result.radii[0])


def test_seeded_pairs_reach_the_coverage_within_three_percent():
    X, y = wavy(8000, 3)
    X = np.exp(X)
    radius = analyze(X, y, measures="mrca", coverage=0.05).radii[-1]
    assert np.mean(pdist(naive.probe_points(X)) <= radius) == pytest.approx(0.05, rel=0.03)


def test_duplicates_do_not_make_the_radius_zero():
    X, y = wavy(300)
    X[:200] = X[0]
    result = analyze(X, y)
    distances = pdist(naive.probe_points(X))
    assert result.radii[-1] == pytest.approx(np.quantile(distances[distances > 1e-9], 0.1, method="inverted_cdf"))
    assert warned(result, "coincide")


def test_many_classes_get_a_coverage_to_try():
    y = np.repeat(np.arange(50), 8)
    X = np.column_stack([y % 10, y // 10]) + np.random.default_rng(0).normal(0, 0.01, (400, 2))
    assert warned(analyze(X, y, measures="mrca", task="classification"), "Try coverage 0.02")
    assert analyze(X, y, measures="mrca", coverage=0.015).summary["mri"] == 0


def cube(bits):
    return np.array(list(itertools.product([0, 1], repeat=bits)))


def test_parity():
    X = cube(3)
    summary = analyze(X, X.sum(axis=1) % 2).summary
    assert (summary["variation"], summary["cohesiveness"]) == pytest.approx((0.75, 2.5))
    assert analyze(X, X.sum(axis=1) % 2, normalize_shells=False).summary["variation"] == pytest.approx(0.5625)


@pytest.mark.parametrize(
    ("terms", "nabla", "upsilon"),
    [
        ([(1, 2, 3), (1, 2, 4), (1, 2, 5)], 17 / 144, 0.208),
        ([(-1, -2, -3), (-2, 4, -3), (-3, -4, -1)], 5 / 36, 0.235),
        ([(-5, -3, 6), (-6, 8, -5), (8, -3, -2)], 1 / 6, 0.274),
        ([(-6, 1, 8), (8, 4, -1), (-9, -8, 1)], 7 / 36, 0.309),
    ],
)
def test_vilaltas_functions(terms, nabla, upsilon):
    X = cube(9)
    y = np.any([np.all([X[:, abs(k) - 1] == (k > 0) for k in term], axis=0) for term in terms], axis=0)
    assert_allclose(dc.boolean_variation(X, y)[["variation", "lower", "upper"]].mean(), nabla)
    summary = analyze(X, y, measures="variation").summary
    assert summary["variation"] == pytest.approx(upsilon, abs=5e-4)
    assert summary["cohesiveness"] == pytest.approx(98)


def test_boolean_bounds_where_neighbours_are_absent():
    found = dc.boolean_variation([[0, 0, 0], [0, 0, 1], [0, 1, 0], [1, 1, 1]], ["a", "b", "a", "a"])
    assert_allclose(found, [[1 / 2, 1 / 3, 2 / 3, 2], [1, 1 / 3, 1, 1], [0, 0, 2 / 3, 1], [np.nan, 0, 1, 0]])
    with pytest.raises(dc.InputError, match="over two values"):
        dc.boolean_variation([[0], [1], [2]], [0, 1, 0])


@pytest.mark.parametrize(
    ("name", "radius", "figures", "sizes", "upsilon", "psi", "loses_signal"),
    [
        ("banana", 0.654, (0.1374, 0.4397, 0.1542), (3471, 1233, 596), 0.3729, 710.92, False),
        ("phoneme", 1.601, (0.1365, 0.2999, 0.2071), (2984, 1466, 954), 0.2572, 275.76, False),
        ("ring", 1.487, (0.0857, 0.2220, 0.2367), (5619, 1188, 593), 0.3697, 121.65, True),
        ("spambase", 0.833, (0.0868, 0.2869, 0.2018), (3161, 1011, 425), 0.2186, 213.51, True),
        ("twonorm", 1.817, (0.0289, 0.2604, 0.0711), (5810, 1277, 313), 0.1125, 26.09, False),
    ],
)
def test_reference_values(name, radius, figures, sizes, upsilon, psi, loses_signal):
    result = analyze(dataset(f"{name}.dat"))
    assert result.radii[-1] == pytest.approx(radius, rel=0.005)
    assert [result.summary[key] for key in ("mri", "mri_chance", "hardness")] == pytest.approx(figures, abs=1e-3)
    assert list(result.regions["rows"]) == pytest.approx(sizes, rel=0.02)
    assert result.summary["variation"] == pytest.approx(upsilon, abs=5e-5)
    assert result.summary["cohesiveness"] == pytest.approx(psi, abs=5e-3)
    assert warned(result, "PCA has thrown away") == loses_signal

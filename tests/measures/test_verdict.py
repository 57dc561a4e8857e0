"""The choice of space and the verdict, on tables whose truth is known."""

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, analyze_by_default, arrays, assert_identical, findings, small_blocks, warned, wavy
from scipy.spatial.distance import cdist
from scipy.stats import binom
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import daskcomplexity as dc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, columns))


def coin(rows, share=0.5, seed=1):
    return (np.random.default_rng(seed).random(rows) < share).astype(int)


def one_column_in_fifty():
    X, y = normal(600, 50), coin(600)
    X[:, 7] += 8 * y
    return X, y


def one_wild_value():
    X = normal(800, 4)
    y, X[5, 0] = X[:, 0] > 0, -9999
    return X, y


def separate_classes():
    y = np.arange(1500) % 150
    return 20 * normal(150, 8)[y] + normal(1500, 8, 1), y


def xor_among_thirty():
    X = np.random.default_rng(0).uniform(-1, 1, (4000, 30))
    return X, X[:, 3] * X[:, 20] > 0


@pytest.mark.parametrize("table", [one_column_in_fifty, one_wild_value, separate_classes, xor_among_thirty])
def test_what_pca_hides_is_easy_in_the_learned_space(table):
    summary = analyze_by_default(*table(), measures="mrca").summary
    assert (summary["space"], summary["verdict"]["word"]) == ("learned", "easy") and summary["mri_ratio"] < 0.15
    assert summary["coverage"] == pytest.approx(min(0.1, 0.5 / len(summary["classes"])), rel=0.3)


def test_auto_keeps_the_papers_numbers_where_they_are_right():
    X, y = wavy(800, 2)
    result = analyze_by_default(X, y)
    assert result.summary["space"] == "pca"
    assert_identical(analyze(X, y), result)
    assert dc.compare(analyze(X, y), result)["runs"][1]["comparable"]
    assert analyze_by_default(*one_column_in_fifty(), n_components=4, measures="mrca").summary["space"] == "pca"


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    X, y = wavy(700, 3)
    with small_blocks(256, 4):
        return X, y + (X[:, 2] > 1), analyze_by_default(X, y + (X[:, 2] > 1), space="learned")


def test_counts_in_the_learned_space_agree_with_the_oracle(learned):
    X, y, result = learned
    scored = result.score(X[:100] + 0.1, y[:100])
    points, new = (own._stored.read("spaces/probe/coordinates").astype(float) for own in (result, scored))
    counts = [arrays(own, ("neighbors", "rivals")).values() for own in (result, scored)]
    assert naive.within_bracket(*counts[0], cdist(points, points), y, result.radii[0])
    assert naive.within_bracket(*counts[1], cdist(new, points), y, result.radii[0], y[:100])
    # Hardness falls back on the probability of the row's label.
    label_p = result._stored.read("predictions/label_p")
    np.testing.assert_allclose(result.hardness, naive.hardness(*counts[0], label_p), atol=1e-6)
    assert scored.summary["space"] == "learned"


def test_the_learned_space_reclusters_and_is_not_comparable_with_pca(learned):
    X, y, result = learned
    again = result.recluster(2)
    assert len(again.regions) == 2 and again.summary["verdict"] == result.summary["verdict"]
    np.testing.assert_array_equal(again.score(X[:50], y[:50]).mri, result.score(X[:50], y[:50]).mri)
    assert "its space is learned" in dc.compare(analyze(X, y), result)["warnings"][0]


def test_a_dozen_right_rows_of_a_rare_class_are_neither_hard_nor_suspect():
    X, y = wavy(1500, 2)
    X[:12], y[:12] = X[:12] / 20 + 15, 2
    result = analyze_by_default(X, y, measures=("mrca", "model"))
    assert result.hardness[:12].max().compute() < 0.3 and not (result.suspects(1500)["row"] < 12).any()


@pytest.mark.parametrize("measures", [("mrca", "model"), "model"])
def test_random_labels_are_noise_and_keep_pca(measures):
    summary = analyze_by_default(normal(200, 150), coin(200), measures=measures, space="learned").summary
    assert summary["verdict"]["word"] == "noise" and summary.get("space", "pca") == "pca"


@pytest.mark.parametrize("weight", [None, "balanced"])
def test_the_counts_alone_say_noise_only_on_evidence(weight):
    def word(X, y):
        return analyze(X, y, measures="mrca", class_weight=weight).summary["verdict"]["word"]

    assert {word(normal(2500, 2, seed), coin(2500, 0.02, seed + 9)) for seed in range(5)} == {"noise"}
    assert word(normal(500, 2), np.arange(500) < 10) == "undecided"


@pytest.mark.parametrize("options", [{"measures": "mrca", "space": "pca"}, {"measures": "model"}])
def test_a_weak_signal_is_called_weak(options):
    X = normal(8000, 2)
    verdict = analyze_by_default(X, coin(8000, 0.25 + 0.08 * np.sign(X[:, 0])), **options).summary["verdict"]
    assert verdict["word"] == "hard" and "weak" in verdict["sentence"]


def test_copies_do_not_make_random_labels_look_separated():
    summary = analyze_by_default(np.repeat(normal(200, 5), 20, axis=0), np.repeat(coin(200), 20)).summary
    assert summary["mri_ratio"] < 0.5 and summary["verdict"]["word"] == "undecided"
    assert "truth table" in summary["verdict"]["sentence"]


def test_a_projection_that_has_seen_the_labels_is_not_believed():
    X, y = normal(200, 150), coin(200)
    result = analyze_by_default(X, y, projection=LinearDiscriminantAnalysis().fit(X, y), measures="mrca")
    assert result.summary["mri_ratio"] < 0.15 and result.summary["verdict"]["word"] == "undecided"
    assert warned(result, "projection", "fitted on these rows")


def test_balanced_classes():
    X = normal(1500, 2)
    y = coin(1500, 0.25 / (1 + np.exp(2 - 2 * X[:, 0])))
    plain, result = analyze(X, y), analyze(X, y, class_weight="balanced")
    assert warned(plain, "class_weight") and not warned(result, "class_weight")
    found, share = arrays(result, ("neighbors", "rivals", "mri", "hardness", "profile")), np.bincount(y)[y] / 1500
    held, rivals = found["neighbors"].cumsum(axis=1), found["rivals"].cumsum(axis=1)
    own, other = (1 + held - rivals) / share[:, None], rivals / (1 - share[:, None])
    np.testing.assert_allclose(found["profile"], (own - other) / (own + other), atol=1e-12)
    np.testing.assert_allclose(found["mri"], naive.mri(found["profile"]), atol=1e-12)
    raw = plain.hardness.compute()
    np.testing.assert_allclose(found["hardness"], raw / (1 - share) / (raw / (1 - share) + (1 - raw) / share))

    drawn = np.arange(held.max() + 1)
    for row in (*np.flatnonzero(y)[:3], *np.flatnonzero(1 - y)[:3]):
        against, mates = drawn / (1 - share[row]), np.maximum(1 + held[row, :, None] - drawn, 1) / share[row]
        expected = (binom.pmf(drawn, held[row, :, None], 1 - share[row]) * against / (against + mates)).sum(axis=1)
        assert result.mri_chance[row].compute() == pytest.approx(naive.mri(1 - 2 * expected[None])[0], abs=1e-3)
    assert findings(result.recluster(3)) == findings(result)

    each = plain.hardest(4, per_class=True)
    expected = pd.Series(raw).groupby(y).nlargest(4).sort_values(ascending=False).index.get_level_values(1)
    assert list(each["row"]) == list(expected)

"""score, recluster and projection."""

import shutil

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, assert_identical, findings, small_blocks, warned, wavy, wavy_frame
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import daskcomplexity as dc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows, seed, plans):
    frame = wavy_frame(rows, 3, seed)
    return frame.assign(plan=np.random.default_rng(seed).choice(plans, rows), y=frame["y"].map({0: "no", 1: "yes"}))


OLD, NEW = table(600, 0, ["basic", "pro"]), table(300, 1, ["basic", "pro", "unseen"])
NEW.loc[:4, "y"], NEW.loc[5, "c0"], NEW.loc[6, "c1"] = "maybe", 40.0, np.nan


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with small_blocks(256, 128):
        yield analyze(OLD, label="y", output=tmp_path_factory.mktemp("stored"))


def test_score_agrees_with_the_oracle(stored):
    scored = stored.score(NEW[["y", "plan", "c2", "c0", "c1"]].assign(extra=1))
    found, old, new = arrays(scored), OLD.drop(columns="y"), NEW.drop(columns="y")
    neighbors, rivals = found["neighbors"], found["rivals"]
    assert naive.within_bracket(neighbors, rivals, naive.probe_distances(old, new), OLD["y"], stored.radii[0], NEW["y"])
    assert_allclose(found["mri"], naive.mri(naive.profile(neighbors, rivals)), atol=1e-12)
    assert_allclose(found["hardness"], naive.hardness(neighbors, rivals, naive.class_sizes(OLD["y"], NEW["y"]) / 600))
    near, against = naive.counts(naive.shell_distances(old, new), OLD["y"], 0.1, new_y=NEW["y"])
    assert_allclose(found["variation"], naive.variation(near, against), atol=1e-4)
    assert_allclose(found["cohesiveness"], naive.cohesiveness(near), rtol=1e-3)

    profiles, regions = stored.profile.compute(), stored.region.compute()
    centres = np.array([profiles[regions == k].mean(axis=0) for k in range(3)])
    nearest = ((naive.profile(neighbors, rivals)[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert np.mean(nearest == found["region"]) > 0.99
    assert warned(scored, "lack the labels", "maybe") and (found["hardness"][:5] > 0.999).all()


def test_score_needs_only_the_lasting_part(stored, tmp_path):
    shutil.copytree(stored._stored.url, tmp_path / "copy", ignore=shutil.ignore_patterns("work"))
    assert_identical(stored.score(NEW), dc.open_result(tmp_path / "copy").score(NEW))


def test_score_refuses_other_columns(stored):
    with pytest.raises(dc.InputError, match='lack the stored columns "c1"'):
        stored.score(NEW.drop(columns="c1"))
    with pytest.raises(dc.InputError, match='"c1" must hold numbers'):
        stored.score(NEW.assign(c1="high"))
    assert stored.score(NEW[7:8]).summary["rows"] == 1


def test_recluster_equals_a_run_with_that_many_regions(stored, monkeypatch):
    expected = analyze(OLD, label="y", n_regions=5)
    monkeypatch.setattr("daskcomplexity.search.count._climb", None)
    again = stored.recluster(5)
    assert_identical(expected, again)
    assert findings(again) == findings(expected) and len(stored.regions) == 3


def test_a_linear_projection_takes_pcas_place_and_is_stored():
    X, y = wavy(400)
    X = X * [1, 2, 3, 4, 5] + 7
    own = analyze(X, y, projection=make_pipeline(StandardScaler(), PCA(2)).fit(X), measures="mrca")
    built_in = analyze(X, y, n_components=2, measures="mrca")
    assert_array_equal(own.neighbors, built_in.neighbors)
    assert_array_equal(own.score(X[:50] + 0.1, y[:50]).rivals, built_in.score(X[:50] + 0.1, y[:50]).rivals)


def test_any_other_projection_is_passed_again_and_checked():
    X, y = wavy(400, 3)
    result = analyze(X, y, projection=FunctionTransformer(np.tanh), measures="mrca")
    scored = result.score(X[:50] + 0.1, y[:50], projection=FunctionTransformer(np.tanh))
    distances = naive.probe_distances(np.tanh(X), np.tanh(X[:50] + 0.1))
    assert naive.within_bracket(
        *arrays(scored, ("neighbors", "rivals")).values(), distances, y, result.radii[0], y[:50]
    )
    with pytest.raises(dc.InputError, match="Pass it again"):
        result.score(X, y)
    with pytest.raises(dc.InputError, match="same fitted one"):
        result.score(X, y, projection=FunctionTransformer(np.sin))


@pytest.mark.parametrize("rows", [600, 4000])
def test_a_column_that_pca_loses_is_named(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, rows)
    frame = pd.DataFrame(rng.standard_normal((rows, 20))).add_prefix("noise").assign(signal=8 * y + rng.random(rows))
    result = analyze(frame, y, measures="mrca")
    assert warned(result, "PCA has thrown away", '(most of all "signal")')
    assert result.summary["verdict"]["word"] in ("easy", "undecided")

"""Wild values and very heavy tails blind no distance, and ordinary columns keep their scale."""

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks

import daskcomplexity as dc
from daskcomplexity.result import stored_run
from daskcomplexity.search.geometry import load_geometry

pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")
ROW = np.arange(900)
MEASURES = ("mrca", "variation", "nearest")


def table(seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((len(ROW), 3)), columns=list("abc"))
    return frame.assign(y=frame.a + 0.15 * rng.standard_normal(len(ROW)) > 0)


def run(frame, measures=MEASURES, scaling="auto"):
    return analyze(frame, label="y", measures=measures, scaling=scaling)


CLEAN = table()
SPOILED = {
    "five wild values": (CLEAN.a.mask(ROW < 5, -9999), "wild values"),
    "a code in a fifth of the rows": (CLEAN.a.mask(ROW % 5 == 0, 999), "wild values"),
    "one code behind another": (CLEAN.a.mask(ROW < 6, np.resize([-999, 999, 3e38], len(ROW))), "wild values"),
    "many different huge values": (CLEAN.a.mask(ROW < 12, 1e4 * (ROW + 1)), "heavy tails"),
    "a long tail": (np.exp(3 * CLEAN.a), "heavy tails"),
    "two long tails": (np.sinh(4 * CLEAN.a), "heavy tails"),
    "a long tail and a wild value": (np.exp(3 * CLEAN.a).mask(ROW < 5, -1e12), "heavy tails"),
}


@pytest.fixture(scope="module")
def clean():
    return run(CLEAN)


@pytest.mark.parametrize("kind", SPOILED)
def test_a_spoiled_column_is_seen_about_as_well_as_a_clean_one(kind, clean):
    values, reason = SPOILED[kind]
    result, usual = run(CLEAN.assign(a=values)), (ROW >= 12) & (ROW % 5 > 0)
    fields = ("hardness", "variation", "disagreement")
    found, expected = arrays(result, fields), arrays(clean, fields)
    for field in fields:
        assert found[field][usual].mean() < expected[field][usual].mean() + 0.05, field
    reading = result.summary["reading"]
    assert reading["robust_scales"] == {"a": reason} and any('"a"' in note for note in reading["notes"])
    assert "heavy_tails" not in result.summary["warning_codes"]
    assert load_geometry(stored_run(result).store, "shell").shells <= 34


def test_wild_values_take_the_scale_of_the_others_and_stay_outliers():
    others = CLEAN[5:].reset_index(drop=True)
    X, y = others[list("abc")], others.y.tolist()
    # The wild rows are ordinary in the other columns, whose moments they must not move.
    wild = X.mean().to_frame().T.loc[[0, 0]].assign(a=-9999, y=True)
    wild[["b", "c"]] += np.outer([1, -1], X[["b", "c"]].std(ddof=0))
    result = run(pd.concat([others, wild], ignore_index=True))
    found = arrays(result, ("nearest", "nearest_distance", "outlier", "variation"))
    rows, distances = naive.nearest(X, y, 10, "euclidean")
    np.testing.assert_array_equal(found["nearest"][:-2], rows)
    np.testing.assert_allclose(found["nearest_distance"][:-2], distances, rtol=1e-6)
    assert result.lookalikes([0], 10).row.tolist() == rows[0].tolist()
    assert found["outlier"][-2:].all()
    expected = naive.variation(*naive.counts(naive.shell_distances(X), y, 0.1))
    assert np.abs(found["variation"][:-2] - expected).max() < 0.02


def test_other_tables_keep_their_bits(clean):
    fields = ("mri", "hardness", "region", "variation", "cohesiveness", "nearest_distance")
    plain = arrays(run(CLEAN, scaling="plain"), fields)
    for field, values in arrays(clean, fields).items():
        np.testing.assert_array_equal(values, plain[field])
    assert clean.summary["reading"]["robust_scales"] == {}


def test_plain_scaling_is_the_papers_and_ho_and_basu_always_keep_it():
    frame = CLEAN[:300].assign(a=np.exp(4 * CLEAN.a[:300]), b=CLEAN.b[:300].mask(ROW[:300] < 3, 9999))
    plain, robust = (run(frame, ("variation", "ho_basu"), scaling) for scaling in ("plain", "auto"))
    expected = naive.variation(*naive.counts(naive.shell_distances(frame[list("abc")]), frame.y, 0.1))
    assert plain.summary["variation"] == pytest.approx(expected.mean(), abs=1e-6)
    assert plain.summary["reading"]["robust_scales"] == {} and robust.summary["variation"] < expected.mean() - 0.1
    assert plain.summary["ho_basu"] == robust.summary["ho_basu"]
    assert not dc.compare(plain, robust)["runs"][1]["comparable"]


def test_new_rows_take_the_stored_scales():
    with small_blocks(256):
        stored = run(CLEAN.assign(a=CLEAN.a.mask(ROW % 10 == 0, -9999)))
        new = table(1)[:400]
        new.loc[:5, "a"] = [-9999, -9999, -9999, -500, 40, 1e300]
        scored = stored.score(new)
    found = arrays(scored, ("variation", "disagreement", "outside"))
    assert found["variation"][6:].mean() < 0.3 and found["disagreement"][6:].mean() < 0.15
    assert found["outside"][:6].tolist() == [False] * 3 + [True] * 3 and found["outside"][6:].mean() < 0.04
    assert scored.summary["reading"]["robust_scales"] == {"a": "wild values"}
    lookalikes = scored.lookalikes(range(10, 110), 1)
    assert np.mean(new.y[lookalikes["query"]].to_numpy() == lookalikes.label) > 0.8


def test_groups_that_float32_would_blur_get_the_learned_space():
    frame = CLEAN.assign(**{name: CLEAN[name] + 1e8 * (ROW % 2) for name in "abc"})
    summary = analyze(frame, label="y", measures="mrca", space="auto").summary
    assert summary["space"] == "learned" and "far_apart" not in summary["warning_codes"] and summary["mri_ratio"] < 0.3

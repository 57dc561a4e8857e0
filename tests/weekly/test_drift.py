"""What is said to have changed between two tables, and what is not."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, small_blocks
from scipy.stats import chi2_contingency, fisher_exact
from weekly.weeks import changes, relabelled, some, week

from daskcomplexity.engine.choice import executor_for
from daskcomplexity.measures.drift import find_drift
from daskcomplexity.measures.drift.census import take_census
from daskcomplexity.measures.drift.evidence import Shares
from daskcomplexity.result import stored_run


def census(frame, **options):
    result = analyze(frame, label="y", measures="duplicates", task="classification", **options)
    return take_census(executor_for(None), stored_run(result).store, 0)


def drift(before, frame, **options):
    found = find_drift(before, census(frame, **options), 0).as_summary()
    return changes(json.loads(json.dumps(found, allow_nan=False)))


@pytest.fixture(scope="module")
def before():
    return census(week(0, 2000))


@pytest.mark.parametrize("counts", [(0, 500, 9, 400), (30, 1000, 70, 1000), (400, 900, 20, 30), (5, 9000, 3, 100)])
def test_the_log_likelihood_ratio_is_half_the_g_statistic_and_never_overstates(counts):
    table = [[counts[0], counts[1] - counts[0]], [counts[2], counts[3] - counts[2]]]
    ratio = Shares(*counts).log_likelihood_ratio
    assert ratio == pytest.approx(chi2_contingency(table, False, "log-likelihood").statistic / 2)
    assert np.exp(-ratio) > 0.9 * fisher_exact(table, alternative="less").pvalue


def test_other_samples_show_nothing_though_they_bring_new_postcodes(before):
    assert len(set(week(1, 2000).postcode) - set(week(0, 2000).postcode)) > 50
    assert [drift(before, week(seed, 2000)) for seed in range(1, 4)] == [{}] * 3


def test_a_change_that_is_certain_but_small_is_nothing():
    rng = np.random.default_rng(0)
    frames = [
        pd.DataFrame({"x": rng.normal(mean, 1, 30_000), "y": rng.random(30_000) < share})
        for mean, share in ((0, 0.5), (0.1, 0.53))
    ]
    assert drift(census(frames[0]), frames[1]) == {}


def test_relabelled_positives_change_the_share_and_the_fit(before):
    frame = relabelled(week(1))
    found = drift(before, frame)
    assert set(found) == {("late", "share"), ("late", "labels")}
    assert found["late", "share"]["before"] == (week(0, 2000).y == "late").mean()
    assert found["late", "share"]["after"] == (frame.y == "late").mean()
    assert found["late", "labels"]["after"] == pytest.approx(0.3, abs=0.08)
    assert found["late", "labels"]["instead"] == "fine"


def test_a_class_that_only_becomes_rarer_keeps_its_fit(before):
    frame = week(1, 2000)
    found = drift(before, frame[(frame.y == "fine") | some(frame, 0.3)])
    assert ("late", "share") in found and "labels" not in {kind for _, kind in found}


def test_labels_that_lose_their_fit_but_keep_their_shares(before):
    frame = week(1)
    frame.loc[some(frame, 0.5), "y"] = frame.y[some(frame, 0.5)].to_numpy()[::-1]
    assert {kind for _, kind in drift(before, frame)} == {"labels"}


def test_many_small_classes_that_each_lose_a_little():
    def frame(seed, flipped):
        rng = np.random.default_rng(seed)
        y = rng.integers(0, 40, 1200)
        x = y + 0.1 * rng.standard_normal(1200)
        return pd.DataFrame({"x": x, "y": np.where(rng.random(1200) < flipped, rng.permutation(y), y)})

    found = drift(census(frame(0, 0)), frame(1, 0.15))
    assert set(found) == {(None, "labels")} and found[None, "labels"]["after"] == pytest.approx(0.85, abs=0.05)
    # One class that loses far more must not hide the others' loss.
    worse = frame(1, 0.15)
    worse.loc[(worse.y == 7) & some(worse, 0.8), "y"] = 8
    assert {(7, "labels"), (None, "labels")} <= set(drift(census(frame(0, 0)), worse))


def test_labels_in_a_table_of_few_distinct_rows():
    codes = np.random.default_rng(0).integers(0, 6, (2, 500))
    first, second = (pd.DataFrame({"plan": own, "y": own % 2 == side}) for side, own in enumerate(codes))
    assert set(drift(census(first), second)) == {(False, "labels"), (True, "labels")}


def test_units_shifts_and_gaps_name_the_column_and_leave_the_labels_unblamed(before):
    frame = week(1)
    found = drift(
        before, frame.assign(hours=frame.hours * 60, refund=frame.refund * 100, size=frame["size"] - 2, shop=None)
    )
    assert set(found) == {("hours", "scale"), ("refund", "scale"), ("size", "shift"), ("shop", "missing")}
    assert "about 60 times" in found["hours", "scale"]["sentence"]
    # Some 150 refunds of widely different sizes fix the factor only roughly.
    was, now = (np.log(own.refund[own.refund > 0]).mean() for own in (week(0, 2000), frame))
    assert found["refund", "scale"]["factor"] == pytest.approx(100 * np.exp(now - was), rel=0.1)
    assert found["size", "shift"]["offset"] == pytest.approx(-2, abs=0.1)
    assert found["shop", "missing"]["rows"] == 1500


def test_markers_signs_and_stuck_values(before):
    frame = week(1)
    found = drift(before, frame.assign(size=frame["size"].mask(some(frame, 0.03), -999), hours=-frame.hours, refund=0))
    assert set(found) == {("size", "values"), ("hours", "scale"), ("refund", "constant")}
    assert found["hours", "scale"]["factor"] == pytest.approx(-1, abs=0.03)


def test_new_levels_and_a_new_class_are_counted_and_thin_out_nothing_else(before):
    frame, first = week(1), np.arange(1500)
    found = drift(before, frame.assign(shop=frame.shop.mask(first < 450, "web"), y=frame.y.mask(first >= 1488, "lost")))
    assert set(found) == {("shop", "new_levels"), ("lost", "new_class")}
    assert found["shop", "new_levels"]["levels"] == {"web": 450} and found["lost", "new_class"]["rows"] == 12


def test_levels_are_matched_by_name_and_not_by_code(before):
    frame = week(1)
    found = drift(before, frame.assign(shop=frame.shop.replace("east", "south"), postcode="x" + frame.postcode))
    assert found["shop", "level_shares"]["levels"]["east"] == {"before": pytest.approx(0.2, abs=0.03), "after": 0}
    assert "north" not in found["shop", "level_shares"]["levels"]
    assert found["postcode", "new_levels"]["rows"] == 1500


def test_customers_who_come_and_go_are_no_change():
    def frame(seed, first):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {"who": [f"c{own}" for own in rng.integers(first, first + 1500, 3000)], "y": rng.random(3000) < 0.5}
        )

    before = census(frame(0, 0))
    assert drift(before, frame(1, 150)) == {}
    assert set(drift(before, frame(1, 900))) == {("who", "new_levels")}


def test_many_small_levels_that_move_together():
    def frame(seed, levels):
        rng = np.random.default_rng(seed)
        return pd.DataFrame({"item": rng.integers(0, levels, 3000).astype(str), "y": rng.integers(0, 2, 3000)})

    assert set(drift(census(frame(0, 400), nominal="item"), frame(1, 250), nominal="item")) == {
        ("item", "level_shares")
    }


def test_columns_that_come_go_or_change_type(before):
    frame = week(1, 300).drop(columns="refund")
    found = drift(before, frame.assign(tip=frame["size"], hours=frame.hours.astype(str) + "h"))
    assert set(found) == {("refund", "gone"), ("tip", "added"), ("hours", "type")}


@pytest.mark.parametrize(("hours", "kinds"), [(24 * 400 + 1, set()), (6, {"time_of_day"}), (-24 * 19_000, {"dates"})])
def test_dates_may_move_on_but_not_leap_or_change_zone(before, hours, kinds):
    frame = week(1)
    found = drift(before, frame.assign(placed=frame.placed + pd.Timedelta(hours=hours)))
    assert set(found) == {("placed", kind) for kind in kinds}


def test_the_same_values_in_float32_are_no_change():
    frame = pd.DataFrame({"x": np.arange(600) % 3 / 10 + 0.1, "y": np.arange(600) % 2})
    assert drift(census(frame), frame.astype({"x": "float32"})) == {}


def test_vectors():
    def frame(seed, change=lambda vectors: vectors):
        rng = np.random.default_rng(seed)
        vectors = rng.standard_normal((600, 24)) + np.linspace(0, 1, 24)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return pd.DataFrame({"text": list(change(vectors).astype("f4")), "y": vectors[:, 0] > 0})

    before = census(frame(0))
    assert drift(before, frame(1)) == {}
    assert set(drift(before, frame(1, lambda vectors: vectors[:, ::-1]))) == {("text", "vectors")}
    assert drift(before, frame(1, lambda vectors: vectors * 7))["text", "scale"]["after"] == pytest.approx(7)
    assert set(drift(before, frame(1, lambda vectors: vectors[:, :12]))) == {("text", "type")}


def test_other_patients_are_no_change_where_patients_are_the_groups():
    def frame(seed):
        rng = np.random.default_rng(seed)
        patients = pd.DataFrame(rng.standard_normal((30, 3)), columns=list("abc")).assign(y=rng.random(30) < 0.4)
        visits = patients.assign(patient=seed * 100 + patients.index).loc[np.arange(1500) % 30]
        return visits.assign(a=visits.a + 0.1 * rng.standard_normal(1500)).reset_index(drop=True)

    assert drift(census(frame(0), drop="patient"), frame(1), drop="patient")
    before = census(frame(0), group="patient")
    assert drift(before, frame(1), group="patient") == {}
    assert {name for name, _ in drift(before, frame(1).assign(a=frame(1).a + 9), group="patient")} == {"a"}


def test_chunks_change_nothing(before):
    frame = relabelled(week(1, 700)).assign(refund=np.nan)
    with small_blocks():
        in_chunks = drift(before, frame)
    assert len(in_chunks) == 3 and in_chunks == drift(before, frame)

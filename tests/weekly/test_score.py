"""`score` on a new week: rows without labels, rows outside the stored data, and the verdict."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default
from weekly.weeks import changes, relabelled, score, week

import daskcomplexity as dc


@pytest.fixture(scope="module")
def stored():
    return analyze_by_default(week(0).drop(columns="postcode"), label="y", space="pca", n_radii=8)


@pytest.fixture(scope="module")
def usual(stored):
    return score(stored, week(1, 600))


def test_a_usual_week(stored, usual):
    assert not usual.summary["drift"]["drifted"] and not usual.summary["warnings"]
    assert usual.summary["verdict"]["word"] in ("easy", "moderate")
    assert usual.outside.compute().sum() == usual.summary["drift"]["outside"]["rows"] < 0.03 * 600
    with pytest.raises(dc.InputError, match="only `score`"):
        _ = stored.outside


def test_drift_is_a_warning_with_a_code(stored):
    with pytest.warns(dc.ComplexityWarning) as caught:
        stored.score(relabelled(week(1, 600)))
    assert {"drift_class_share", "drift_labels"} <= {own.message.code for own in caught}


def test_rows_without_neighbours_are_not_called_easy(stored):
    frame = week(1, 300)
    summary = score(stored, frame.assign(hours=frame.hours * 60)).summary
    assert summary["verdict"]["word"] == "undecided" and "100% of" in summary["verdict"]["sentence"]
    assert set(changes(summary["drift"])) == {("hours", "scale")}


def test_later_dates_are_no_drift_yet_leave_the_counts_without_evidence(stored):
    frame = week(1, 300)
    summary = score(stored, frame.assign(placed=frame.placed + pd.Timedelta(days=140))).summary
    assert not summary["drift"]["drifted"]
    assert summary["verdict"]["word"] == "undecided" and "no neighbour" in summary["verdict"]["sentence"]


@pytest.mark.parametrize("labelled", [0, 300])
def test_rows_without_labels_get_what_needs_none(stored, usual, labelled):
    frame = week(1, 600)
    frame = frame.assign(y=frame.y.where(frame.index < labelled)) if labelled else frame.drop(columns="y")
    result, fields = score(stored, frame), ["suggested", "confidence", "ambiguity", "outside"]
    rows = result.to_dataframe().compute()
    pd.testing.assert_frame_equal(rows[fields], usual.to_dataframe().compute()[fields])
    assert (rows.suggested == week(1, 600).y).mean() > 0.85
    assert rows.suspicion.notna().sum() == rows.hardness.notna().sum() == labelled
    assert not result.summary["drift"]["drifted"]


def test_each_way_to_lie_outside(stored):
    frame = week(0).head(50)
    frame.loc[0, "size"], frame.loc[1, "shop"], frame.loc[2, "hours"] = 9, "web", np.nan
    # Each of these values is within its column's range, but no stored row has them together.
    frame.loc[3, ["size", "hours", "refund"]] = week(0)[["size", "hours", "refund"]].max()
    assert np.flatnonzero(score(stored, frame).outside.compute()).tolist() == [0, 1, 2, 3]


def test_other_patients_do_not_lie_outside():
    def visits(seed):
        rng, patient = np.random.default_rng(seed), np.arange(1000) % 100
        values = rng.standard_normal((100, 8))[patient] + 0.05 * rng.standard_normal((1000, 8))
        frame = pd.DataFrame(values, columns=list("abcdefgh")).assign(patient=patient + 100 * seed, y=patient % 2)
        return frame.assign(street=[f"s{own}" for own in frame.patient])

    stored = analyze_by_default(visits(0), label="y", group="patient", measures="duplicates")
    drift = score(stored, visits(1)).summary["drift"]
    assert not drift["drifted"] and drift["outside"]["rows"] <= 50


def test_a_new_class_or_level_does_not_crowd_out_other_suspects(stored):
    frame = week(1, 600)
    clear = frame.index[frame["size"] < -1]
    frame.loc[clear, "y"] = np.where(np.arange(len(clear)) < 40, "late", "lost")
    frame.loc[clear[10:40], "shop"] = "web"
    rows = score(stored, frame).suspects(100)
    assert set(clear[:10]) <= set(rows.row[~rows.outside]) and "lost" not in set(rows.label)
    assert rows.outside.is_monotonic_increasing and rows.outside.sum() >= 30


def test_compare_has_the_models_figures_where_both_runs_do(stored, usual):
    plain = analyze_by_default(week(1, 100), label="y", measures="duplicates")
    first, second, third = dc.compare(stored, usual, plain)["runs"]
    assert second["change"]["model"]["auc"] == usual.summary["model"]["auc"] - stored.summary["model"]["auc"]
    assert first["model"]["accuracy"] == stored.summary["model"]["accuracy"] and third["change"]["model"] == {}

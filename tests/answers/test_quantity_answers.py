"""The answers for a label that is a quantity, against pandas and scikit-learn."""

import json
import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default, findings, small_blocks
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import daskcomplexity as dc
from daskcomplexity.cli import main

pytestmark = pytest.mark.slow

ROWS, WRONG = 1200, np.arange(5, 1200, 60)


def houses(seed=0):
    """Rents are noisy in the north and exact elsewhere. Returns the table, and the rents without their noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"area": rng.uniform(30, 120, ROWS), "side": rng.choice(["north", "south", "east"], ROWS)})
    truth = (200 + 10 * frame["area"]).to_numpy()
    rent = truth + np.where(frame["side"] == "north", 100, 10) * rng.standard_normal(ROWS)
    rent[WRONG] *= 4
    return frame.assign(rent=rent.round().astype(np.int32)), truth


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    (frame, truth), output = houses(), tmp_path_factory.mktemp("rents") / "run.zarr"
    with small_blocks(500):
        return (
            frame,
            truth,
            analyze_by_default(frame, label="rent", measures="model", output=output, client=False),
            output,
        )


def computed(array):
    return array.compute(scheduler="sync")


def is_mended(rent, given, truth):
    """Whether each wrong rent has lost nine tenths of its error."""
    return (np.abs(rent - truth) < 0.1 * np.abs(given - truth))[WRONG].all()


def test_slices_find_the_noisy_rows_and_give_their_errors(run):
    frame, _, result, _ = run
    slices, north = result.slices(), frame[frame["side"] == "north"]
    assert slices["rows"].sum() == ROWS and "north" in slices["rule"][0]
    error = (frame["rent"] - computed(result.suggested)).abs()
    noisy = slices[slices["rule"].str.contains("side in {north}", regex=False)]
    assert noisy["rows"].sum() == len(north)
    trusted = frame.assign(error=error, guess=(frame["rent"] - frame["rent"].median()).abs())[~computed(result.suspect)]
    for part in slices.itertuples():
        rows = trusted.query(re.sub(r"\{(.*?)\}", lambda levels: str(levels[1].split(", ")), part.rule))
        assert (part.mae, part.baseline_mae) == pytest.approx((rows["error"].mean(), rows["guess"].mean()))


def test_evaluate_gives_scikit_learns_figures_whatever_the_partition(run, tmp_path):
    frame, truth, result, _ = run
    found = result.evaluate(truth)
    for name, metric in (("mae", mean_absolute_error), ("rmse", root_mean_squared_error), ("r2", r2_score)):
        assert found["overall"][name] == pytest.approx(metric(frame["rent"], truth))
        assert found["learner"][name] == pytest.approx(metric(frame["rent"], computed(result.suggested)))
    assert found["overall"]["bias"] == pytest.approx((truth - frame["rent"]).mean())
    assert found["baseline"]["value"] == frame["rent"].median()
    pd.DataFrame({"other": 1, "prediction": truth}).to_csv(tmp_path / "predicted.csv")
    for same in (da.from_array(truth, 170), truth[:, None], tmp_path / "predicted.csv"):
        assert json.dumps(result.evaluate(same)) == json.dumps(found)


def test_evaluate_tells_poor_models_from_good_ones(run):
    frame, truth, result, _ = run
    assert result.evaluate(truth)["verdict"]["word"] in ("level", "ahead")
    assert result.evaluate(computed(result.suggested))["verdict"]["word"] == "level"
    assert result.evaluate(np.full(ROWS, frame["rent"].mean()))["verdict"]["word"] == "no_better_than_baseline"
    east = (frame["side"] == "east").to_numpy()
    found = result.evaluate(truth + 150 * east)
    assert found["verdict"]["word"] == "behind" and east[found["avoidable_errors"]["rows"]].all()


@pytest.mark.parametrize(
    ("predictions", "words"),
    [
        (np.ones(ROWS - 1), "1,199 predictions for 1,200 rows"),
        (np.ones((ROWS, 2)), "label is a quantity"),
        (np.r_[1, np.nan, np.ones(ROWS - 2)], "Row 1 has a label but no prediction"),
        (np.r_[1, 1, np.inf, np.ones(ROWS - 3)], "inf in row 2"),
        (["high"] * ROWS, "'high' in row 0"),
    ],
)
def test_unfit_predictions_are_refused(run, predictions, words):
    with pytest.raises(dc.InputError, match=words):
        run[2].evaluate(predictions)


def test_a_review_corrects_values_in_the_run_and_the_cleaned_table(run, tmp_path):
    frame, truth, result, output = run
    result.export(tmp_path / "list.xlsx", review=24)
    listed = pd.read_excel(tmp_path / "list.xlsx")
    assert set(WRONG) <= set(listed["row"]) and listed["given"].tolist() == frame["rent"][listed["row"]].tolist()
    expected = frame["rent"].copy()
    expected[WRONG] = truth[WRONG].round().astype(np.int32)
    # A correction within one band is a correction too.
    expected[near := listed["row"].iloc[-1]] += 1
    listed["label"], listed["drop"] = expected[listed["row"]].to_numpy(), ["x", *[""] * 23]
    listed.to_excel(tmp_path / "list.xlsx", index=False)
    with small_blocks(500):
        again = analyze_by_default(output, reviews=tmp_path / "list.xlsx", client=False)
    reviews = again.summary["reviews"]
    assert near not in WRONG and (reviews["corrected"], reviews["confirmed"], reviews["dropped"]) == (20, 3, 1)
    assert not computed(again.suspect)[listed["row"]].any() and again.summary["model"]["r2"] > 0.9
    assert again.export(tmp_path / "clean.parquet", cleaned=True)["relabelled_by_review"] == 20
    cleaned = frame.assign(rent=expected).drop(listed["row"][0]).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "clean.parquet"), cleaned, check_dtype=False)
    assert pd.read_parquet(tmp_path / "clean.parquet")["rent"].dtype == np.int32
    compared = dc.compare(result, again)["runs"][1]["change"]["model"]
    assert compared["mae"] == again.summary["model"]["mae"] - result.summary["model"]["mae"]


def reviewed(lines):
    frame = pd.DataFrame({"x": np.arange(40) % 7, "y": np.float32(np.arange(40) / 10)})
    reviews = pd.DataFrame(lines, columns=["row", "given", "label"])
    return analyze_by_default(frame, label="y", measures="duplicates", reviews=reviews, client=False)


def test_values_come_back_as_a_spreadsheet_saves_them():
    result = reviewed([(1, "0,1", "0,1"), (2, "0,2", "1,234"), (3, "0,3", "1.234,5"), (4, "", "−2"), (4, "", "3")])
    assert (result.summary["reviews"]["confirmed"], result.summary["reviews"]["corrected"]) == (1, 3)
    assert computed(result.to_dataframe())["label"][1:5].tolist() == [np.float32(0.1), 1.234, 1234.5, 3]
    assert any("row 4 is -2, then 3" in warning for warning in result.summary["warnings"])


@pytest.mark.parametrize(
    ("line", "words"),
    [((1, "0.1", "1,234"), "not clearly numbers"), ((1, "0.1", "$5"), "not clearly"), ((1, "0.2", "5"), "has changed")],
)
def test_unclear_answers_are_refused(line, words):
    with pytest.raises(dc.InputError, match=words):
        reviewed([line])


def test_suspects_are_relabelled_with_whole_numbers(run, tmp_path):
    frame, truth, result, _ = run
    result.export(tmp_path / "clean.csv", cleaned=True, suspects="relabel")
    rent = pd.read_csv(tmp_path / "clean.csv")["rent"]
    assert (
        rent.tolist() == np.where(computed(result.suspect), computed(result.suggested).round(), frame["rent"]).tolist()
    )
    assert rent.dtype.kind == "i" and is_mended(rent, frame["rent"], truth)


def test_durations_are_in_seconds_whatever_their_unit(tmp_path):
    frame = pd.DataFrame({"x": np.arange(200), "wait": pd.to_timedelta(np.arange(200), "m").as_unit("ms")})
    result = analyze_by_default(frame, label="wait", measures="duplicates", client=False)
    assert computed(result.to_dataframe())["label"].tolist() == list(range(0, 12_000, 60))
    assert "a quantity in seconds" in result.summary["reading"]["notes"][0]
    for table in (frame, frame.assign(wait=frame["wait"] % pd.Timedelta(minutes=3))):
        analyze_by_default(table, label="wait", measures="duplicates").export(tmp_path / "clean.parquet", cleaned=True)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "clean.parquet"), table)


def test_the_filter_mends_values_and_keeps_their_type():
    frame, truth = houses()
    sampler = dc.ComplexityFilter(action="relabel", client=False)
    _, rent = sampler.fit_resample(frame[["area", "side"]], frame["rent"])
    assert set(WRONG) <= set(sampler.filtered_indices_) and len(sampler.filtered_indices_) < 1.5 * len(WRONG)
    assert rent.dtype == np.int32 and is_mended(rent, frame["rent"], truth)
    assert rent.drop(sampler.filtered_indices_).equals(frame["rent"].drop(sampler.filtered_indices_))


def test_the_report_shows_slices_and_a_users_model_in_units(run, tmp_path):
    frame, truth, _, output = run
    pd.Series(predicted := truth + 150 * (frame["side"] == "east")).to_csv(tmp_path / "mine.csv", index=False)
    page = tmp_path / "report.html"
    assert main(["report", str(output), "--output", str(page), "--predictions", str(tmp_path / "mine.csv")]) == 0
    text = page.read_text()
    assert f"Your model is off by {mean_absolute_error(frame['rent'], predicted):.3g} on average" in text
    assert "Errors are largest in a slice" in text and "Yours is behind here." in text


def test_the_users_own_predictions_take_the_models_place():
    (frame, truth), (new, new_truth) = houses(), houses(1)
    with small_blocks(500):
        result = analyze_by_default(frame, label="rent", measures="model", probabilities=da.from_array(truth, 170))
    np.testing.assert_array_equal(computed(result.suggested), truth)
    assert result.summary["model"]["mae"] == pytest.approx(mean_absolute_error(frame["rent"], truth))
    assert computed(result.suspect)[WRONG].all() and not result.summary["warnings"]
    scored = result.score(new, label="rent", probabilities=pd.Series(new_truth))
    np.testing.assert_array_equal(computed(scored.suggested), new_truth)
    assert computed(scored.suspect)[WRONG].all()


@pytest.mark.parametrize(
    ("predict", "words"),
    [
        (lambda rent, truth: 0.8 * rent + 0.2 * truth, "too good to be out of fold"),
        (lambda rent, truth: np.log(truth), "undo any logarithm"),
        (lambda rent, truth: truth[::-1], "in the table's order"),
    ],
)
def test_unfit_predictions_of_the_users_own_are_named(predict, words):
    frame, truth = houses()
    result = analyze_by_default(frame, label="rent", measures="model", probabilities=predict(frame["rent"], truth))
    assert any(words in warning for warning in result.summary["warnings"])


def test_a_cluster_gives_the_same_bits(client):
    frame, truth = houses()
    frame["area"] = frame["area"].round()
    options = {
        "label": "rent",
        "measures": ("model", "duplicates"),
        "reviews": pd.DataFrame({"row": [5], "label": 7.5}),
    }
    with small_blocks(500):
        here = analyze_by_default(frame, probabilities=truth, client=False, **options)
        there = analyze_by_default(frame, probabilities=da.from_array(truth, 170), client=client, **options)
    assert findings(here) == findings(there) and here.summary["duplicates"]["conflicting_rows"] > 1000
    assert here.evaluate(truth + 3) == there.evaluate(da.from_array(truth + 3, 170))
    pd.testing.assert_frame_equal(here.slices(), there.slices(), check_exact=True)

import csv
import json
import threading

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks, wavy, wavy_frame
from sklearn import metrics

import daskcomplexity as dc
from daskcomplexity.answers import predictions

FRAME = wavy_frame(900, 3).assign(key=[f"=SUM({k})" for k in range(900)])
FRAME["y"] = np.where(FRAME["c2"] > 1, "@c", FRAME["y"].map({0: "a", 1: "b"}))
PREDICTED = np.where(
    np.arange(900) % 50 == 0, "z", np.where(FRAME["c2"] > 1.1, "@c", np.where(FRAME["c1"] > 0, "b", "a"))
)


@pytest.fixture(scope="module")
def result():
    with small_blocks(256, 128):
        return analyze(FRAME.rename(columns={"c0": "+c0"}), label="y", id="key")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_evaluate_matches_scikit_learn(result, tmp_path):
    evaluation, found, y = result.evaluate(PREDICTED), arrays(result), FRAME["y"].to_numpy(str)
    for region in evaluation["regions"]:
        pair = y[found["region"] == region["region"]], PREDICTED[found["region"] == region["region"]]
        assert region["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
        assert region["f_score"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
        assert region["matthews"] == pytest.approx(metrics.matthews_corrcoef(*pair))
    accuracy = [region["accuracy"] for region in evaluation["regions"]]
    assert evaluation["correlation"]["accuracy"] == pytest.approx(np.corrcoef(result.regions["mri"], accuracy)[0, 1])
    easy = np.flatnonzero((y != PREDICTED) & (found["region"] == 0) & (found["hardness"] < 0.2))
    assert sorted(evaluation["easy_errors"]["rows"]) == easy.tolist() != []
    for header in (True, False):
        pd.Series(PREDICTED, name="guess").to_csv(tmp_path / "p.csv", index=False, header=header)
        assert result.evaluate(tmp_path / "p.csv") == evaluation


def test_evaluate_reads_any_cut_of_the_predictions_on_the_workers(result, tmp_path, monkeypatch):
    expected, threads, codes = result.evaluate(PREDICTED), set(), predictions._codes
    assert json.loads(json.dumps(expected)) == expected
    monkeypatch.setattr(predictions, "_codes", lambda *args: threads.add(threading.current_thread()) or codes(*args))
    frame = dd.from_pandas(pd.DataFrame({"prediction": PREDICTED}), npartitions=7)
    frame.to_parquet(tmp_path / "parts", write_index=False)
    for cut in (da.from_array(PREDICTED, ((1, 500, 0, 399),)), frame, tmp_path / "parts"):
        assert result.evaluate(cut) == expected
    assert threads and threading.current_thread() not in threads


def test_a_constant_guess_is_not_flattered(result):
    largest = FRAME["y"].mode()[0]
    evaluation = result.evaluate([largest] * 900)
    assert evaluation["verdict"]["word"] == "no_better_than_baseline" and evaluation["learner"] is None
    assert evaluation["baseline"]["label"] == largest
    assert evaluation["overall"]["balanced_accuracy"] == pytest.approx(1 / 3)
    assert all(region["accuracy"] == region["baseline_accuracy"] for region in evaluation["regions"])


def test_evaluate_gives_reasons_and_refuses_misfits(result):
    constant = result.evaluate(["a"] * 900)
    assert (
        constant["regions"][0]["matthews"] is None and "one class" in constant["regions"][0]["null_reasons"]["matthews"]
    )
    assert "Under three" in constant["correlation"]["null_reasons"]["matthews"]
    for predicted, cause in (
        (PREDICTED[1:], "899 predictions for 900"),
        ([*PREDICTED[:700], None, *PREDICTED[701:]], "Row 700 has a label but no prediction"),
        (np.zeros(900, int), "No prediction is one"),
    ):
        with pytest.raises(dc.InputError, match=cause):
            result.evaluate(predicted)


def test_hardest_and_export(result, tmp_path):
    found = arrays(result)
    order = np.argsort(-found["hardness"], kind="stable")[:300]
    hardest = result.hardest(300)
    assert list(hardest["row"]) == list(order) and list(hardest["key"]) == list(FRAME["key"][order])
    np.testing.assert_array_equal(hardest["c1"], FRAME["c1"][order])

    result.export(tmp_path / "all.parquet")
    everything = pd.read_parquet(tmp_path / "all.parquet")
    np.testing.assert_array_equal(everything["mri"], found["mri"])
    assert list(everything["key"]) == list(FRAME["key"]) and list(everything["label"]) == list(FRAME["y"])
    result.export(tmp_path / "hard.csv", region="hard")
    assert list(pd.read_csv(tmp_path / "hard.csv")["row"]) == list(np.flatnonzero(found["region"] == 2))

    result.export(tmp_path / "top.csv", hardest=300)
    header, *lines = csv.reader((tmp_path / "top.csv").read_text().splitlines())
    assert [int(line[0]) for line in lines] == list(order)
    assert "'+c0" in header and lines[0][1] == f"'=SUM({order[0]})" and {line[2] for line in lines} == {"a", "b", "'@c"}
    with pytest.raises(dc.InputError, match='no region "hrad".*"hard"'):
        result.export(tmp_path / "none.csv", region="hrad")


def test_compare_gives_changes_and_flags_what_is_incomparable():
    X, y = wavy(1000)
    first, noisier = analyze(X, y), analyze(X, np.where(np.arange(1000) % 5, y, 1 - y))
    comparison = json.loads(json.dumps(dc.compare(first, noisier, analyze(X[:400], y[:400], n_radii=9))))
    _, second, third = comparison["runs"]
    ratios = [run.summary["mri"] / run.summary["mri_chance"] for run in (first, noisier)]
    assert second["comparable"] and second["change"]["mri_ratio"] == pytest.approx(ratios[1] - ratios[0])
    assert second["change"]["class_hardness"]["0"] > 0 and sum(second["region_shares"].values()) == pytest.approx(1)
    assert not third["comparable"]
    assert "n_radii is 9, not 30" in comparison["warnings"][0] and "400 rows, not 1,000" in comparison["warnings"][1]


@pytest.mark.parametrize("seed", range(3))
def test_the_first_rule_names_a_planted_pocket(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((6000, 3)), columns=["age", "tenure", "spend"])
    frame["tenure"] *= 100
    y = np.where(frame["tenure"] > 80, rng.integers(0, 2, 6000), frame["age"] > 0.5)
    first = analyze(frame, y, measures="mrca").rules().iloc[0]
    column, sign, threshold = first["rule"].split()
    assert (column, sign) == ("tenure", ">") and float(threshold) == pytest.approx(80, abs=3)
    assert first["precision"] > 0.6 and first["recall"] > 0.6 and first["rows"] == pytest.approx(1200, rel=0.2)


def test_a_rule_can_name_levels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(4000), "plan": rng.choice(["basic", "trial", "pro", "team", "max"], 4000)})
    y = np.where(frame["plan"].isin(["basic", "trial"]), rng.integers(0, 2, 4000), frame["x"] > 0.5)
    assert analyze(frame, y, measures="mrca").rules()["rule"][0] == "plan in {basic, trial}"


def test_random_labels_are_noise_and_have_no_rule():
    result = analyze(wavy(3000)[0], np.random.default_rng(1).integers(0, 2, 3000), measures="mrca")
    assert result.summary["verdict"]["word"] == "noise"
    assert result.rules().empty and "scattered" in result.rules().attrs["note"]

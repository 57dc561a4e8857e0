"""The model of a quantity: its figures, its suspects, its holdouts, and that no layout changes a bit of them."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default, arrays, dataset, small_blocks
from sklearn.metrics import average_precision_score, mean_absolute_error, r2_score, roc_auc_score

import daskcomplexity as dc
from daskcomplexity.cli.printing import result_lines
from daskcomplexity.learning.folds import read_groups
from daskcomplexity.learning.regression import local
from daskcomplexity.learning.regression.regressor import load_regressor
from daskcomplexity.measures.model.quantity import mixture
from daskcomplexity.storage.table import read_rows

FIELDS = ("suggested", "spread", "residual", "suspicion", "chance_wrong", "suspect")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def audit(*arguments, **options):
    return analyze_by_default(*arguments, **{"measures": "model", "client": False, **options})


def prices(rows=800, seed=0):
    """Errors are a tenth of the price, so a dear item's would dwarf a cheap one's mistake."""
    rng = np.random.default_rng(seed)
    size, age, town = rng.standard_normal(rows), rng.standard_normal(rows), rng.integers(0, 4, rows)
    typical = np.exp(6 + 0.8 * size - 0.5 * age + 0.3 * town)
    frame = pd.DataFrame({"size": size, "age": age, "town": np.array(list("abcd"))[town]})
    return frame.assign(y=typical * np.exp(0.1 * rng.standard_normal(rows))), typical


def with_swaps(values, seed=0):
    given = np.array(values)
    rows = np.random.default_rng(seed).choice(len(given), len(given) // 20, replace=False)
    given[rows] = given[np.roll(rows, 1)]
    return given, given != values


def assert_same(first, second):
    for field, values in arrays(first, FIELDS).items():
        np.testing.assert_array_equal(arrays(second, FIELDS)[field], values, err_msg=field)


@pytest.fixture(scope="module")
def swapped():
    frame, typical = prices()
    frame["y"], wrong = with_swaps(frame.y.to_numpy())
    frame.loc[:9, "y"], wrong[:10] = np.nan, False
    return frame, typical, wrong, audit(frame, label="y", measures=("mrca", "model"))


def test_the_figures_are_those_of_the_suggestions(swapped):
    frame, _, _, result = swapped
    model, values, suggested = result.summary["model"], frame.y[10:], result.suggested.compute()[10:]
    assert model["r2"] == pytest.approx(r2_score(values, suggested))
    assert model["mae"] == pytest.approx(mean_absolute_error(values, suggested))
    assert model["baseline_mae"] == pytest.approx(np.abs(values - values.median()).mean())
    np.testing.assert_array_equal(result.residual.compute()[10:], values - suggested)
    assert [figures["label"] for figures in result.summary["classes"]] == result.summary["reading"]["bands"]


def test_suspects_go_by_the_spread_of_like_rows(swapped):
    _, typical, wrong, result = swapped
    found = arrays(result, FIELDS)
    assert roc_auc_score(wrong[10:], found["suspicion"][10:]) > 0.93
    assert wrong[found["suspect"]].mean() > 0.85 and found["suspect"][wrong].mean() > 0.7
    assert result.summary["model"]["wrong_labels"] == pytest.approx(0.05, abs=0.015)
    assert np.median(np.abs(np.log(found["suggested"] / typical))[wrong]) < 0.07
    for rows in (typical < np.quantile(typical, 0.25), typical > np.quantile(typical, 0.75)):
        assert np.median((found["spread"] / typical)[rows]) == pytest.approx(0.1, abs=0.04)
    assert np.isnan(found["suspicion"][:10]).all() and np.isfinite(found["suggested"]).all()


def test_score_repeats_the_run_and_needs_no_label(swapped):
    frame, typical, _, result = swapped
    assert_same(result, result.score(frame))
    new = frame[:3].drop(columns="y").assign(town=["new", None, "a"], age=[1e300, np.nan, frame.age[2]])
    scored = result.score(new)
    assert np.isfinite(scored.suggested.compute()).all() and scored.summary["model"]["r2"] is None
    one = result.score(frame[20:21].assign(y=100 * typical[20]))
    assert one.suspect.compute().all() and one.summary["verdict"]["word"] == "undecided"


def test_values_in_other_units_are_not_called_mistakes(swapped):
    summary = swapped[3].score(swapped[0].assign(y=100 * swapped[0].y)).summary
    assert summary["model"]["wrong_labels"] is None and "other units" in summary["model"]["wrong_labels_reason"]


def test_what_only_classes_have_is_refused(swapped):
    for name in ("confidence", "ambiguity", "confusion", "mistakes"):
        assert not hasattr(swapped[3], name)


def test_the_command_and_the_report_speak_in_the_labels_units(swapped, tmp_path):
    result = swapped[3]
    printed = "\n".join(result_lines(result.summary, ["model"], None, [], result.suspects(3)))
    result.report(tmp_path / "report.html")
    for text in (printed, (tmp_path / "report.html").read_text("utf-8")):
        assert f"off by {result.summary['model']['mae']:.0f} on average" in text and "values look wrong" in text
        assert "accuracy" not in text.lower()


@pytest.mark.parametrize("freedom", [3, 100])
def test_the_tail_of_right_values_is_not_taken_for_mistakes(freedom):
    rng = np.random.default_rng(0)
    right, others = np.abs(rng.standard_t(freedom, 20_000)), np.abs(rng.normal(0, 15, 20_000))
    for share in (0, 0.05):
        given = np.where(rng.random(20_000) < share, rng.permutation(others), right)
        chance = mixture.fit(mixture.histogram(given), mixture.histogram(others)).scores(given)["chance_wrong"]
        assert chance.mean() == pytest.approx(share, abs=0.005)


def test_random_values_are_noise():
    frame = prices(400)[0]
    summary = audit(frame.assign(y=np.random.default_rng(0).permutation(frame.y)), label="y").summary
    assert summary["verdict"]["word"] == "noise" and not summary["model"]["suspects"]


@pytest.mark.slow
def test_a_few_wild_values_spoil_neither_the_verdict_nor_the_suggestions():
    frame, typical = prices()
    frame.loc[:5, "y"] *= 1000
    result = audit(frame, label="y")
    assert np.flatnonzero(result.suspect.compute()).tolist() == list(range(6))
    assert result.summary["verdict"]["word"] == "easy" and result.summary["model"]["r2"] < 0.1
    assert np.median(np.abs(np.log(result.suggested.compute() / typical))) < 0.05


@pytest.mark.slow
def test_claims_among_zeros_are_no_suspects():
    rng, (frame, _) = np.random.default_rng(0), prices(1500)
    claimed = rng.logistic(size=1500) < 2 * frame["size"] - 3
    model = audit(frame.assign(y=frame.y * claimed), label="y").summary["model"]
    assert model["beats_chance"] and not model["suspects"]


def tables_with_related_rows():
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((800, 3)), rng.standard_normal(800)
    frame, days = pd.DataFrame(X).add_prefix("c"), pd.date_range("2020", periods=800)
    person, total = rng.permutation(np.arange(800) // 8), X.sum(axis=1) + 0.3 * noise
    return {
        "a random walk": (frame.cumsum().assign(day=days, y=noise.cumsum()), {"later", "order"}),
        "a trend": (frame.assign(day=days, y=np.arange(800) / 200 + total), set()),
        "people": (frame.assign(c0=X[person, 0], y=noise[person] + 0.1 * X[:, 1]), {"new"}),
        "a leak": (frame.assign(y=total + 2 * noise, tax=0.2 * (total + 2 * noise)), {"without"}),
        "sorted by its value": (frame.assign(y=total).sort_values("y", ignore_index=True), set()),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", tables_with_related_rows())
def test_only_the_holdouts_that_should_fail_do(name):
    frame, failing = tables_with_related_rows()[name]
    summary = audit(frame, label="y").summary
    assert summary["holdouts"] and {found["kind"] for found in summary["holdouts"] if not found["holds"]} == failing
    assert (summary["verdict"]["word"] == "easy") == (failing <= {"without"})


def storms(rows=6000):
    """Each site has its own bad hours, and each of 300 crews its own record. Also returns the true means."""
    rng = np.random.default_rng(0)
    site, hour, crew = rng.integers(0, 12, rows), rng.uniform(0, 24, rows), rng.integers(0, 300, rows)
    mean = rng.choice([-3, 3], (12, 24))[site, hour.astype(int)] + rng.normal(size=300)[crew]
    names = {"site": [f"s{k}" for k in site], "crew": [f"c{k}" for k in crew]}
    return pd.DataFrame({**names, "hour": hour, "y": mean + rng.standard_normal(rows)}), mean


@pytest.mark.slow
def test_a_long_table_is_learned_from_all_rows_and_alike_on_any_cluster(client, monkeypatch, tmp_path):
    frame, mean = storms()
    monkeypatch.setattr("daskcomplexity.learning.sample.MOST_ROWS", 1000)
    result = audit(frame, label="y")
    model = result.summary["model"]
    assert model["zoned_by"] and model["counted_columns"] == ["crew"]
    assert 0.6 < model["r2"] < r2_score(frame.y, mean)
    with small_blocks(1024):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(local, "_join", lambda *_: 1 / 0)
            audit(frame, label="y", output=tmp_path / "run.zarr")
        assert_same(result, audit(frame, label="y", output=tmp_path / "run.zarr", client=client))


def test_a_row_alone_gets_the_same_bits(swapped):
    store, suggested = dc.result.stored_run(swapped[3]).store, swapped[3].suggested.compute()
    regressor, rows = load_regressor(store, "learner"), read_rows(store, 0)
    for row in range(0, 800, 97):
        assert regressor.predict(rows.take([row]), read_groups(store, 0), None).suggested[0] == suggested[row]


@pytest.mark.slow
def test_swapped_prices_of_diamonds_are_found():
    stones = pd.read_parquet(dataset("diamonds.parquet"))[::4]
    given, wrong = with_swaps(stones.price.to_numpy())
    result = audit(stones.assign(price=given), label="price")
    suspicion = result.suspicion.compute()
    assert roc_auc_score(wrong, suspicion) > 0.95 and average_precision_score(wrong, suspicion) > 0.8
    assert all(holdout["holds"] for holdout in result.summary["holdouts"])

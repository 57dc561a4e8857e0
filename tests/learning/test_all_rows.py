"""Learning from every row. The sample is shrunk to 1,000 rows here, so that a short table counts as a long one."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks
from sklearn.metrics import roc_auc_score

import daskcomplexity as dc
from daskcomplexity.learning import fitting, zone_fitting
from daskcomplexity.learning.blend import Blend
from daskcomplexity.learning.curve import Gain, more_rows_help
from daskcomplexity.learning.folds import read_groups
from daskcomplexity.learning.learner import load_learner
from daskcomplexity.learning.zones import cut_zones
from daskcomplexity.storage.table import read_rows

FIELDS = ("suggested", "confidence", "suspicion")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def audit(frame, sample=1000, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("daskcomplexity.learning.sample.MOST_ROWS", sample)
        return analyze(frame, label="y", measures="model", **options)


def storms(rows=8000, classes=2):
    """Each site has its own bad hours, and each of 400 crews its own record. Also returns the true log-odds."""
    rng = np.random.default_rng(0)
    site, hour, crew = rng.integers(0, 12, rows), rng.uniform(0, 24, rows), rng.integers(0, 400, rows)
    odds = rng.choice([-3, 3], (12, 24))[site, hour.astype(int)] + rng.normal(size=400)[crew]
    y = np.digitize(odds + rng.logistic(size=rows), [0] if classes == 2 else [-2, 2])
    names = {"site": [f"s{k}" for k in site], "crew": [f"c{k}" for k in crew]}
    return pd.DataFrame({**names, "hour": hour, "y": y}), odds


@pytest.fixture(scope="module")
def stormy(tmp_path_factory):
    path = tmp_path_factory.mktemp("storms") / "table.parquet"
    storms()[0].to_parquet(path)
    return path, audit(path, output=path.with_name("run.zarr"))


def assert_same(first, second):
    for field, values in arrays(first, FIELDS).items():
        np.testing.assert_array_equal(arrays(second, FIELDS)[field], values, err_msg=field)


def test_local_models_find_what_the_sample_misses(stormy):
    frame, odds = storms()
    model = stormy[1].summary["model"]
    assert model["zoned_by"] and model["counted_columns"] == ["crew"] and model["more_rows_help"]
    assert 0.88 < model["auc"] < roc_auc_score(frame.y, odds)


def test_score_uses_the_stored_local_models(stormy):
    path, result = stormy
    assert_same(result, dc.open_result(path.with_name("run.zarr")).score(path, label="y"))
    new = storms()[0][:3].assign(site=["new", None, "s1"], crew="new", hour=[np.nan, 1e308, -5])
    assert np.isfinite(result.score(new, label="y").confidence.compute()).all()


@pytest.mark.slow
def test_chunks_workers_and_a_stop_change_nothing(stormy, client, monkeypatch, tmp_path):
    (path, result), fitted, fit = stormy, [], zone_fitting._fit_zone

    def fit_a_few(task, *others):
        if len(fitted) >= 7:
            raise OSError("Stopped.")
        fitted.append(fit(task, *others))

    with small_blocks(1024):
        with monkeypatch.context() as patch, pytest.raises(Exception, match="Stopped"):
            patch.setattr(zone_fitting, "_fit_zone", fit_a_few)
            audit(path, output=tmp_path / "run.zarr")
        assert 7 <= len(list(tmp_path.glob("run.zarr/work/*/learning.zones.fit/*.done"))) < 25
        assert_same(result, audit(path, output=tmp_path / "run.zarr", client=client))


@pytest.mark.slow
def test_a_zone_that_overfills_a_task_is_learned_in_batches(monkeypatch):
    monkeypatch.setattr("daskcomplexity.learning.pilot.MOST_ZONES", 2)
    frame = storms(24_000, classes=3)[0]
    model = audit(frame, 2000).summary["model"]
    monkeypatch.setattr(fitting, "pilot", lambda *_: None)
    assert model["zoned_by"] and model["auc"] > audit(frame, 2000).summary["model"]["auc"] + 0.05


@pytest.mark.slow
@pytest.mark.parametrize("group", [None, "team"])
def test_no_label_reaches_its_own_row_or_a_copy_or_its_group(group, monkeypatch):
    frame = storms()[0].assign(team=[f"t{row // 4}" for row in range(8000)])
    # Rows 0 and 1 have copies in nine other groups. Flipping them all leaves the classes' shares as they were.
    copies = np.arange(10) * 4
    for row in (0, 1):
        frame.loc[copies + row, ["site", "crew", "hour", "y"]] = [*frame.loc[row, ["site", "crew", "hour"]], row]
    frame = frame if group else frame.drop(columns="team")
    monkeypatch.setattr(
        fitting, "fit_blend", lambda folds: Blend(np.full(len(folds[0].candidates.log_ratios), 0.3), np.full(2, 0.01))
    )

    def predicted(changed):
        result = audit(frame.assign(y=frame.y ^ frame.index.isin(changed)), group=group)
        store = result._stored.store
        learner, rows, groups = load_learner(store), read_rows(store, 0), read_groups(store, 0)
        assert learner.report.zoned_by and learner.report.counted_columns
        assert learner.plan.drops_crossing_copies == bool(group)
        return learner.predict(rows, groups).p

    before, after = predicted([]), predicted([*copies, *(copies + 1), 2, 3] if group else copies)
    np.testing.assert_array_equal(after[0], before[0])
    assert (after != before).any(axis=1).mean() > 0.5


def test_levels_are_counted_over_all_rows():
    rng = np.random.default_rng(0)
    user, item = rng.integers(0, 500, 10_000), rng.integers(0, 250, 10_000)
    odds = rng.normal(0, 1.5, 500)[user] + rng.normal(0, 1.5, 250)[item]
    y = rng.logistic(size=10_000) < odds
    frame = pd.DataFrame({"user": [f"u{k}" for k in user], "item": [f"i{k}" for k in item], "y": y})
    model = audit(frame).summary["model"]
    assert model["counted_columns"] == ["user", "item"] and model["more_rows_help"]
    assert -0.05 < model["auc"] - roc_auc_score(y, odds) < -0.01


@pytest.mark.slow
@pytest.mark.parametrize(("time_is_a_feature", "tastes_last"), [(True, True), (False, True), (True, False)])
def test_later_rows_are_predicted_from_the_levels_of_all_earlier_rows(time_is_a_feature, tastes_last, monkeypatch):
    monkeypatch.setattr("daskcomplexity.learning.holdouts.sample.FEWEST_ROWS", 5000)
    rng, row = np.random.default_rng(0), np.arange(30_000)
    user = rng.integers(0, 1500, 30_000)
    tastes = rng.normal(0, 2, (5, 1500))[0 if tastes_last else row // 6000, user]
    frame = pd.DataFrame(
        {"user": [f"u{k}" for k in user], "price": rng.random(30_000), "y": rng.logistic(size=30_000) < tastes}
    )
    frame["day"] = pd.to_datetime(row, unit="h")
    summary = audit(frame if time_is_a_feature else frame.set_index("day"), sample=4000).summary
    [later] = [holdout for holdout in summary["holdouts"] if holdout["kind"] == "later"]
    assert summary["model"]["counted_columns"] == ["user"] and later["holds"] == tastes_last

    def by_mean_labels(used):
        earlier, tested = used & (row < 18_000), row >= 18_000
        means = (np.bincount(user, frame.y & earlier) + 1) / (np.bincount(user, earlier) + 2)
        return roc_auc_score(frame.y[tested], means[user[tested]])

    # The holdouts' sample is a sixth of the table.
    from_all, from_a_sixth = by_mean_labels(row >= 0), by_mean_labels(row % 6 == 0)
    if tastes_last:
        assert (from_all + from_a_sixth) / 2 < later["auc"] < from_all + 0.01
    else:
        assert later["auc"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("signal", [0, 2])
def test_the_pilot_declines_a_simple_table(signal):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(12_000, 3)), columns=list("abc"))
    model = audit(frame.assign(y=signal * frame.a > rng.logistic(size=12_000)), sample=4000).summary["model"]
    assert not model["zoned_by"] and "local" not in model["weights"]
    assert (model["beats_chance"], model["more_rows_help"]) == ((True, False) if signal else (False, None))


@pytest.mark.parametrize("other_signal", [0, 1])
def test_more_rows_are_not_ruled_out_where_levels_have_few(other_signal):
    rng = np.random.default_rng(0)
    teacher, score = rng.integers(0, 1100, 3000), rng.normal(size=3000)
    y = rng.normal(0, 0.7, 1100)[teacher] + other_signal * score + rng.standard_normal(3000) > 0
    frame = pd.DataFrame({"teacher": [f"T{k}" for k in teacher], "score": score, "y": y})
    assert audit(frame, sample=100_000).summary["model"]["more_rows_help"] is not False


def test_a_gain_that_could_be_either_is_no_answer():
    gains = [Gain(0.05, 0.005, 0.4), Gain(0.002, 0.005, 0.4), Gain(0.05, 0.04, 0.4), Gain(0.002, 0.04, 0.4)]
    assert [more_rows_help(gain, baseline_loss=0.69) for gain in gains] == [True, False, None, None]


@pytest.mark.parametrize("in_turn", [1, 2])
def test_zones_are_even_though_one_value_fills_half_a_column(in_turn):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(0, 90, 9000) * rng.integers(0, 2, 9000), rng.random(9000)]).astype("f4")
    sizes = np.bincount(cut_zones(values, np.arange(2), [0, 1], in_turn, 12).of_values(values))
    assert 10 <= len(sizes) <= 14 and sizes.min() > 9000 / 12 / 2 and sizes.max() < 9000 / 12 * 1.6

"""A split keeps related rows together, the classes' shares alike and later rows for the test, or says why not."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, small_blocks, wavy_frame

import daskcomplexity as dc
from daskcomplexity.cli import main

DAY = pd.Timestamp("1969-12-01")


def run(frame, measures="duplicates", **options):
    return analyze(frame, label="y", measures=measures, **options)


def split(result, *arguments, **options):
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", dc.ComplexityWarning)
        is_test = result.split(*arguments, **options)
    codes = [warning.message.code for warning in raised if warning.category is dc.ComplexityWarning]
    assert codes == is_test.summary["warning_codes"]
    values = is_test.compute()
    assert values.dtype == bool and values.sum() == is_test.summary["test_rows"]
    return values, is_test.summary


def crossing(is_test, keys):
    return int((pd.Series(is_test).groupby(np.asarray(keys)).nunique() > 1).sum())


def shares(is_test, labels):
    return pd.Series(is_test).groupby(np.asarray(labels)).mean().tolist()


def test_classes_keep_their_shares_and_the_seed_decides():
    frame = wavy_frame(3000).assign(y=np.repeat(["a", "b", "c", None], [2500, 400, 20, 80]))
    result = run(frame)
    is_test, summary = split(result)
    assert shares(is_test, frame.y.fillna("none")) == [0.2] * 4 and not summary["warnings"]
    assert [entry["test_rows"] for entry in summary["classes"]] == [500, 80, 4]
    assert 0.16 < is_test[:1000].mean() < 0.24
    with small_blocks(512):
        np.testing.assert_array_equal(split(run(frame))[0], is_test)
    assert 0.1 < split(result, random_state=1)[0][is_test].mean() < 0.3
    assert split(result, 0.7)[0].mean() == pytest.approx(0.7, abs=0.001)


def test_many_tiny_classes_leave_a_test_part_and_all_train():
    frame = wavy_frame(600).assign(y=np.arange(600) // 2)
    is_test, _ = split(run(frame, task="classification"))
    assert is_test.mean() == pytest.approx(0.2, abs=0.01) and frame.y[~is_test].nunique() == 300


def test_families_and_groups_stay_together_where_they_cross():
    rng = np.random.default_rng(0)
    source = rng.permutation(np.r_[np.arange(900), np.arange(40), np.zeros(30, int)])
    frame = wavy_frame(900, 10).iloc[source].reset_index(drop=True)
    frame["c0"] += 1e-4 * rng.standard_normal(len(frame)) * (source % 2)
    frame["who"] = rng.integers(0, 400, len(frame))
    with small_blocks(128):
        result = run(frame, ("duplicates", "nearest"), group="who")
        is_test, summary = split(result)
    assert crossing(is_test, source) == crossing(is_test, frame.who) == 0
    assert shares(is_test, frame.y) == pytest.approx([0.2, 0.2], abs=0.005)
    assert summary["groups"] == ["who"] and summary["near_copies"] and '"who"' in summary["sentence"]
    is_test, _ = split(result, group=False)
    assert crossing(is_test, source) == 0 < crossing(is_test, frame.who)


def test_few_groups_get_the_best_match():
    sizes = np.array([[90, 10], [10, 90], [50, 30], [20, 100], [150, 20], [80, 150], [60, 60], [40, 40]])
    who, y = np.divmod(np.repeat(np.arange(16), sizes.ravel()), 2)
    is_test, _ = split(run(wavy_frame(1000).assign(who=who, y=y), group="who"))
    assert crossing(is_test, who) == 0 and shares(is_test, y) == [0.2, 0.2]


def dated(rows=1000, days=100):
    frame = wavy_frame(rows)
    return frame.assign(day=DAY + pd.to_timedelta(np.random.default_rng(1).permutation(rows) % days, "D"))


@pytest.mark.parametrize(("days", "share", "first"), [(100, 0.2, 80), (100, 0.9, 10), (3, 0.2, 2)])
def test_the_latest_rows_are_tested_and_a_day_is_not_divided(days, share, first):
    frame = dated(days=days)
    with small_blocks(256):
        is_test, summary = split(run(frame, time="day"), share)
    first_day = DAY + pd.Timedelta(days=first)
    np.testing.assert_array_equal(is_test, frame.day >= first_day)
    assert summary["test_from"] == str(first_day.date()) and summary["late_training_rows"] == 0
    assert summary["warning_codes"] == (["split_size"] if days == 3 else [])


def test_late_copies_of_early_rows_and_rows_without_a_time_train():
    frame = dated().sort_values("day", ignore_index=True)
    frame.iloc[-5:, :5] = frame.iloc[:5, :5].to_numpy()
    frame.loc[900:909, "day"] = pd.NaT
    is_test, summary = split(run(frame, time="day", drop="day"))
    assert not is_test[-5:].any() and not is_test[900:910].any() and is_test[910:995].all()
    assert summary["late_training_rows"] == 5 and not is_test[:780].any()


def test_groups_that_span_all_time_stay_whole_and_it_says_so():
    who, day = np.divmod(np.arange(1000), 20)
    result = run(wavy_frame(1000).assign(who=who, day=day), group="who", time="day")
    is_test, summary = split(result)
    assert crossing(is_test, who) == 0 and is_test.sum() == 200 and summary["warning_codes"] == ["split_time"]
    np.testing.assert_array_equal(split(result, group=False)[0], day >= 16)
    assert split(result, time=False)[1]["method"] == "random"


def test_the_holdouts_say_whether_time_matters():
    frame = dated(2000)
    assert split(run(frame, ("model", "duplicates")))[1]["method"] == "random"
    frame["y"] ^= (frame.day - DAY).dt.days // 10 % 2
    is_test, summary = split(run(frame, ("model", "duplicates")))
    assert summary["time"] == "day" and frame.day[is_test].min() > frame.day[~is_test].max()


@pytest.mark.parametrize("by_label", [False, True])
def test_neighbours_in_the_file_stay_together_where_order_matters(by_label):
    rng, run_of = np.random.default_rng(0), np.arange(2000) // 20
    frame = pd.DataFrame(rng.standard_normal((100, 4))[run_of] + 0.1 * rng.standard_normal((2000, 4)))
    frame = frame.add_prefix("c").assign(y=run_of // 50 if by_label else rng.permutation(100)[run_of] % 2)
    is_test, summary = split(run(frame, ("model", "duplicates")))
    assert summary["method"] == ("stretches" if by_label else "order")
    assert np.count_nonzero(np.diff(is_test)) <= (24 if by_label else 1)
    assert shares(is_test, frame.y) == pytest.approx([0.2, 0.2], abs=0.01 if by_label else 0.1)


def test_a_giant_family_trains_and_is_named():
    frame = wavy_frame(1000)
    frame.iloc[:900, :5] = 1.0
    is_test, summary = split(run(frame))
    assert not is_test[:900].any() and is_test[900:].all()
    assert summary["warning_codes"][:2] == ["split_large_set", "split_size"] and "900 rows" in summary["warnings"][0]
    with pytest.raises(dc.InputError, match="No split can keep related rows together"):
        run(wavy_frame(100).assign(who=1), group="who").split()


def test_a_class_in_one_group_is_named():
    who = np.arange(1000) // 100
    summary = split(run(wavy_frame(1000).assign(who=who, y=np.where(who == 0, "rare", "usual")), group="who"))[1]
    assert summary["warning_codes"] == ["split_classes"] and '0% of the rows of "rare"' in summary["warnings"][0]


def test_a_table_without_a_label_is_split_by_a_carried_column():
    frame = wavy_frame(500).drop(columns="y").assign(shop=[f"s{row % 50}" for row in range(500)])
    is_test, summary = split(analyze(frame, measures="duplicates", carry="shop"), group="shop")
    assert is_test.sum() == 100 and crossing(is_test, frame.shop) == 0 and summary["classes"] == []
    assert "class" not in summary["sentence"]


def test_bad_requests():
    result = run(wavy_frame(100).assign(kind=["a", "b"] * 50))
    for options, message in [
        ({"test_size": 20}, "a share above 0 and below 1"),
        ({"time": "c00"}, 'no column "c00".*Did you mean "c0"'),
        ({"time": "kind"}, "gives no order"),
    ]:
        with pytest.raises(dc.InputError, match=message):
            result.split(**options)
    with pytest.raises(dc.InputError, match='"duplicates" was not among its measures'):
        run(wavy_frame(100), "model").split()


def test_the_command_writes_each_rows_side(tmp_path, capsys):
    store, output = str(tmp_path / "run.zarr"), str(tmp_path / "sides.csv")
    result = run(dated().assign(name=[f"r{row}" for row in range(1000)]), id="name", time="day", output=store)
    assert main(["split", store, "--output", output]) == 0
    assert 'which begin where "day" is 1970-02-19' in capsys.readouterr().out
    assert main(["split", store, "--output", output, "--test-size", "0.3", "--time", "false", "--json"]) == 0
    (is_test, summary), written = split(result, 0.3, time=False), pd.read_csv(output)
    assert json.loads(capsys.readouterr().out) == summary and list(written) == ["row", "name", "label", "test"]
    np.testing.assert_array_equal(written["test"], is_test)
    assert main(["split", store, "--output", output, "--test-size", "2"]) == 2


def test_a_cluster_gives_the_same_split(client):
    frame = dated().assign(who=np.arange(1000) % 300)
    with small_blocks(256):
        local, remote = (split(run(frame, group="who", client=where))[0] for where in (False, client))
    np.testing.assert_array_equal(local, remote)

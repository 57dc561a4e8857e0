import re

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, small_blocks

import daskcomplexity as dc
from daskcomplexity.answers.slices.columns import DatePart, NominalColumn, Ordered, _cuts

ROWS = 4000
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": RNG.random(ROWS),
        "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 364 * 24, ROWS), "h"),
        "plan": RNG.choice(["basic", "trial", "pro", "team", "max"], ROWS),
    }
)
# The label is a coin's toss at night and on trial, and otherwise follows age.
NIGHT = (FRAME["when"].dt.hour >= 21) | (FRAME["when"].dt.hour <= 2)
TOSSED = (NIGHT | (FRAME["plan"] == "trial")).to_numpy()
Y = np.where(np.where(TOSSED, RNG.random(ROWS), FRAME["age"]) > 0.5, "stay", "leave")
DAYS = pd.date_range("2024-01-01", periods=7).day_name().tolist()
MONTHS = pd.date_range("2024-01-01", periods=12, freq="MS").month_name().tolist()


@pytest.fixture(scope="module")
def result():
    with small_blocks(1024, 128):
        return analyze(FRAME, Y, measures="model")


def meets(rule, frame):
    """The rows that a reader would take the rule to mean."""
    found = np.ones(len(frame), bool)
    for condition in rule.split(" and "):
        if part := re.fullmatch(r"(hour|weekday|month) of (\w+) is (.*)", condition):
            names = {"hour": list(map(str, range(24))), "weekday": DAYS, "month": MONTHS}[part[1]]
            values, chosen = getattr(frame[part[2]].dt, part[1]) - (part[1] == "month"), []
            for run in part[3].split(" or "):
                first, last = (names.index(name) for name in (run.split(" to ") * 2)[:2])
                chosen += [(first + k) % len(names) for k in range((last - first) % len(names) + 1)]
            found &= values.isin(chosen)
        elif levels := re.fullmatch(r"(\w+) (not )?in \{(.*)\}", condition):
            found &= frame[levels[1]].isin(levels[3].split(", ")) != bool(levels[2])
        else:
            found &= frame.eval(re.sub(r"\d{4}-\d\d-\d\d[ \d:]*\d|\d{4}-\d\d-\d\d", r"'\g<0>'", condition))
    return np.asarray(found)


def test_slices_find_the_planted_hours_and_level(result):
    slices = result.slices()
    assert slices["ambiguity"].is_monotonic_decreasing
    assert "hour of when is 21 to 2" in slices["rule"][:2].tolist()
    hopeless = np.any([meets(rule, FRAME) for rule in slices["rule"][slices["ambiguity"] > 0.8]], axis=0)
    assert (hopeless == TOSSED).mean() > 0.95
    assert slices["accuracy"].iloc[0] < 0.6 and slices["accuracy"].iloc[-1] > 0.97


def test_each_figure_is_that_of_the_rule_as_printed(result):
    suggested, ambiguity, covered = result.suggested.compute(), result.ambiguity.compute(), 0
    largest = pd.Series(Y).mode()[0]
    for found in result.slices().itertuples():
        rows = meets(found.rule, FRAME)
        covered += rows
        assert found.rows == rows.sum() and found.share == pytest.approx(rows.mean())
        assert found.class_mix == pytest.approx(pd.Series(Y[rows]).value_counts(normalize=True).to_dict())
        assert found.accuracy == pytest.approx((suggested == Y)[rows].mean())
        assert found.baseline_accuracy == pytest.approx((Y[rows] == largest).mean())
        assert found.ambiguity == pytest.approx(ambiguity[rows].mean(), abs=0.05)
    assert (covered == 1).all()


def test_slices_use_no_label(result):
    bare = result.score(FRAME)
    with pytest.warns(dc.ComplexityWarning):
        shuffled = result.score(FRAME, np.roll(Y, 1))
    columns = ["rule", "rows", "ambiguity"]
    pd.testing.assert_frame_equal(bare.slices()[columns], shuffled.slices()[columns])
    assert len(bare.slices()) > 1 and bare.slices()["accuracy"].isna().all()


def test_evaluate_by_slice_blames_the_model_where_ours_is_right(result):
    # This model follows age, but has it backwards for one plan.
    predicted = np.where((FRAME["age"] > 0.5) != (FRAME["plan"] == "pro"), "stay", "leave")
    evaluation, ours, theirs = result.evaluate(predicted), result.suggested.compute() == Y, predicted == Y
    assert evaluation["verdict"]["word"] == "behind" and evaluation["regions"] == []
    assert evaluation["learner"]["accuracy"] == pytest.approx(ours.mean())
    assert evaluation["avoidable_errors"]["count"] == (ours & ~theirs).sum()
    assert (FRAME["plan"][evaluation["avoidable_errors"]["rows"]] == "pro").all()
    assert [found["rule"] for found in evaluation["slices"]] == result.slices()["rule"].tolist()
    for found in evaluation["slices"]:
        rows = meets(found["rule"], FRAME)
        assert found["accuracy"] == pytest.approx(theirs[rows].mean())
        assert found["learner_accuracy"] == pytest.approx(ours[rows].mean())
        assert found["baseline_accuracy"] == pytest.approx((Y[rows] == evaluation["baseline"]["label"]).mean())
        assert (found["only_learner_right"], found["only_model_right"]) == (
            (ours > theirs)[rows].sum(),
            (theirs > ours)[rows].sum(),
        )


def test_the_standing_of_other_models(result):
    best = np.where(FRAME["age"] > 0.5, "stay", "leave")
    words = [result.evaluate(predicted)["verdict"]["word"] for predicted in (["stay"] * ROWS, np.roll(Y, 1), best, Y)]
    assert words == ["no_better_than_baseline", "no_better_than_baseline", "level", "ahead"]


def test_without_the_model_there_are_no_slices():
    with pytest.raises(dc.InputError, match='"model" was not among'):
        analyze(FRAME[:50], Y[:50], measures="duplicates").slices()


@pytest.mark.parametrize("scale", [1e-30, 1e-7, 1, 3e9, 1e300])
def test_a_cut_is_printed_exactly(scale):
    values = np.sort(np.random.default_rng(0).standard_normal(1000)) * scale
    column = Ordered("x", 0, False, "number", _cuts(values, False))
    assert len(column.cuts) == 200 and (np.diff(column.cuts) > 0).all()
    printed = [column.words(np.arange(column.size) <= k).removeprefix("x <= ") for k in range(200)]
    assert list(map(float, printed)) == column.cuts.tolist()
    assert not 1e-10 < scale < 1e10 or max(len(text.replace("0", "")) for text in printed) <= 9


def test_the_words_of_conditions():
    def words(column, *bins):
        return column.words(np.isin(np.arange(column.size), bins))

    number = Ordered("x", 0, True, "number", np.array([1.0, 2.5]))
    assert [words(number, *bins) for bins in ([0], [1], [1, 2, 3], [3], [0, 1, 2])] == [
        *("x <= 1", "1 < x <= 2.5", "(x > 1 or missing)", "x is missing", "x is not missing")
    ]
    assert words(Ordered("paid", 0, False, "boolean", np.array([0.0])), 1, 2) == "paid is true"
    assert words(Ordered("day", 0, False, "date", np.array([86_400.0])), 0) == "day <= 1970-01-02"
    assert words(DatePart("day", 0, False, "weekday"), 5, 6) == "weekday of day is Saturday or Sunday"
    assert words(DatePart("day", 0, False, "month"), 0, 1, 11, 5) == "month of day is June or December to February"
    plan = NominalColumn("plan", 0, True, np.array([1, 2]), ["b", "a"], True)
    assert (words(plan, 0, 3), words(plan, 1, 2)) == ("plan in {(missing), b}", "plan not in {(missing), b}")

"""Tables whose rows are related, or which hold a leak, and tables that only look so."""

import html
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default, small_blocks
from sklearn.metrics import roc_auc_score

from daskcomplexity.answers.report import where
from daskcomplexity.answers.slices import Slice
from daskcomplexity.cli import main
from daskcomplexity.learning.holdouts import figures, preparing
from daskcomplexity.learning.votes import Votes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def table(rows=1200, blur=0.7):
    """Independent rows, in which no column suffices alone."""
    frame = pd.DataFrame(normal(rows, 3), columns=list("abc"))
    return frame.assign(y=frame.a + frame.b + blur * normal(rows, seed=1) > 0)


def patients(people=150, visits=10, blur=0.1, seed=0):
    """A coin gives each patient's label, so nothing can be predicted of a new one."""
    who = np.repeat(np.arange(people), visits)
    frame = pd.DataFrame(normal(people, 5, seed=seed)[who] + blur * normal(len(who), 5, seed=99), columns=list("abcde"))
    return frame.assign(patient=[f"P{k}" for k in who], y=(normal(people, seed=seed + 50) > 0)[who])


def walk(days=2000):
    price = pd.Series(normal(days + 40).cumsum())
    frame = pd.DataFrame({"day": pd.date_range("2005", periods=days + 40), "price": price, "rise": price.diff(20)})
    return frame.assign(y=price.shift(-20) > price)[20:-20].reset_index(drop=True)


def with_leak():
    frame = table(blur=1.5)
    return frame.assign(cause=np.where(frame.y, np.resize(list("ABCDEFG"), len(frame)), None))


def shuffled(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def run(frame, **options):
    return analyze_by_default(frame, label="y", **{"measures": "model", **options})


def failures(summary):
    return [(holdout["kind"], *holdout["columns"]) for holdout in summary["holdouts"] if not holdout["holds"]]


def words_of(result, path, **options):
    result.report(path, **options)
    return html.unescape(re.sub(r"<[^>]*>", " ", path.read_text("utf-8").partition("<body>")[2]))


@pytest.fixture(scope="module")
def prices():
    return run(walk())


@pytest.fixture(scope="module")
def leaky():
    return run(with_leak())


def test_the_future_of_a_random_walk(prices):
    summary = prices.summary
    later, verdict = summary["holdouts"][0], summary["verdict"]
    assert failures(summary) == [("later", "day"), ("order",)] and verdict["word"] in ("noise", "undecided")
    assert summary["model"]["auc"] > 0.9 and abs(later["auc"] - 0.5) < 3 * later["auc_error"] < 0.25
    assert (
        f'{summary["model"]["auc"]:.2f} on mixed rows to {later["auc"]:.2f} on later rows by "day"'
        in verdict["sentence"]
    )


@pytest.mark.parametrize(
    ("arrange", "options", "expected"),
    [
        (
            lambda days: shuffled(days.assign(day=np.arange(len(days)) / 2)),
            {"time": "day", "drop": "day"},
            [("later", "day")],
        ),
        (lambda days: shuffled(days).set_index("day"), {}, [("later", "day")]),
        (lambda days: shuffled(days.assign(day=np.arange(len(days)))), {}, [("order", "day")]),
        (lambda days: days.assign(day=np.arange(len(days))), {}, [("order", "day")]),
        (shuffled, {"time": False}, []),
    ],
    ids=["a dropped time", "an index", "a shuffled counter", "a counter", "no time"],
)
def test_what_orders_the_rows(arrange, options, expected):
    days = patients().drop(columns="patient").assign(day=pd.date_range("2005", periods=1500))
    assert failures(run(arrange(days), **options).summary) == expected


def with_ages():
    ages = np.random.default_rng(1).uniform(20, 80, 150).repeat(10)
    return shuffled(patients(blur=3).drop(columns="patient").assign(age=ages))


@pytest.mark.parametrize(
    ("make", "options", "expected"),
    [
        (lambda: shuffled(patients()), {"id": "patient"}, ("new", "patient")),
        (lambda: patients().drop(columns="patient"), {}, ("order",)),
        (lambda: patients().drop(columns="patient").sort_values("y", kind="stable"), {}, ("order",)),
        (with_ages, {}, ("new", "age")),
        (lambda: shuffled(patients(blur=3)), {}, ("new", "patient")),
    ],
    ids=["an id that repeats", "runs with no id", "runs sorted by label", "a number", "levels of one label"],
)
def test_a_coin_for_each_patient_gets_no_go_ahead(make, options, expected):
    summary = run(make(), **options).summary
    assert failures(summary) == [expected] and summary["verdict"]["word"] in ("noise", "undecided")
    assert all(f'"{name}"' in summary["verdict"]["sentence"] for name in expected[1:])


def test_a_failed_holdout_overrules_the_neighbour_counts():
    summary = analyze_by_default(patients(60, 12).drop(columns="patient"), label="y").summary
    assert summary["mri_ratio"] < 0.7 and summary["verdict"]["word"] in ("noise", "undecided")


def test_a_signal_that_survives_is_judged_by_what_is_left():
    frame = patients(400, 4, 0.05).drop(columns="patient")
    summary = run(frame.assign(y=frame.a + normal(400, seed=3).repeat(4) > 0)).summary
    # The best possible AUC for new patients is 5/6.
    assert summary["model"]["auc"] > 0.95 and 0.72 < summary["holdouts"][0]["auc"] < 0.87
    assert summary["verdict"]["word"] == "hard"


def test_later_rows_are_tested_on_other_groups():
    """Each firm has its own odds, and is there on every day. Only the groups hide them from the model."""
    frame, day, firm = table(1500), np.arange(1500) // 30, np.arange(1500) % 30
    frame = frame.assign(
        day=day, firm=firm, size=normal(30, seed=4)[firm], y=frame.a + 2 * normal(30, seed=5)[firm] > 0
    )
    summary = run(frame, group="firm", time="day").summary
    assert summary["holdouts"][0]["kind"] == "later" and summary["holdouts"][0]["auc"] < 0.85


def test_new_levels_of_a_nominal_column_only_add_a_sentence():
    frame, shop = table(2000), np.arange(2000) % 60
    frame = frame.assign(
        shop=[f"s{k}" for k in shop], y=frame.a + 2 * normal(60, seed=2)[shop] + normal(2000, seed=3) > 0
    )
    summary = run(shuffled(frame)).summary
    assert failures(summary) == [("new", "shop")] and summary["verdict"]["word"] == "moderate"
    assert 'new values of "shop"' in summary["verdict"]["sentence"]


def test_a_column_that_is_filled_after_the_outcome(leaky):
    assert failures(leaky.summary) == [("without", "cause")] and '"cause"' in leaky.summary["verdict"]["sentence"]


def test_a_leak_in_two_columns():
    rng, frame = np.random.default_rng(0), table(blur=2)
    spend = frame.y * (rng.random(len(frame)) > 0.02) * rng.lognormal(5, 1, len(frame))
    summary = run(frame.assign(spend=spend, portion=spend / rng.lognormal(1, 0.4, len(frame)))).summary
    assert failures(summary) == [("without", "spend", "portion")]
    assert '"spend" and "portion"' in summary["verdict"]["sentence"]


def sorted_and_flipped():
    labels = np.arange(1200) // 150
    frame = pd.DataFrame(normal(1200, 5) + 1.5 * normal(8, 5, seed=1)[labels], columns=list("abcde"))
    return frame.assign(y=np.where(normal(1200, seed=2) > 1, np.random.default_rng(0).permutation(labels), labels))


@pytest.mark.parametrize(
    "make",
    [
        lambda: table().sort_values("y", kind="stable"),
        lambda: table().sort_values("a"),
        lambda: table().sort_values(["y", "a"]),
        lambda: table().iloc[np.argsort(table().eval("a + b"))],
        sorted_and_flipped,
        lambda: pd.concat([table(400)] * 3),
        lambda: table().round(1).assign(day=pd.date_range("2020", periods=1200)),
    ],
    ids=[
        "by label",
        "by a column",
        "by both",
        "by a score",
        "by label, with flips",
        "thrice over",
        "rounded and dated",
    ],
)
def test_independent_rows_hold_however_they_are_sorted(make):
    summary = run(make()).summary
    assert summary["holdouts"] and not failures(summary)


def test_a_screen_of_some_rows_is_confirmed_on_all(monkeypatch):
    monkeypatch.setattr(preparing, "_FEWEST_SCREENED_ROWS", 700)
    summary = run(walk()).summary
    later, order = summary["holdouts"]
    assert "other parts" not in summary["verdict"]["sentence"] and "used a sample" in order["sentence"]
    assert later["sampled_rows"] == 2000 > 2 * order["sampled_rows"] and not later["holds"] and not order["holds"]


@pytest.mark.slow
def test_chunks_and_workers_change_nothing(prices, client):
    with small_blocks(256):
        assert run(walk(), client=client).summary["holdouts"] == prices.summary["holdouts"]


def test_auc_is_taken_within_folds_and_its_error_counts_clusters():
    ratings, labels = np.random.default_rng(0).random(400).round(1), (normal(400, seed=1) > 0).astype(int)

    def score(copies, folds):
        votes = Votes(
            np.tile([0, 1], (400 * copies, 1)), np.column_stack([1 - ratings, ratings]).repeat(copies, axis=0)
        )
        return figures.auc(votes, labels.repeat(copies), np.ones(400 * copies), folds.repeat(copies))

    halves = np.argsort(np.argsort(labels, kind="stable")) % 2
    assert score(1, halves).value == pytest.approx(
        np.mean([roc_auc_score(labels[halves == k], ratings[halves == k]) for k in (0, 1)]), abs=1e-4
    )
    assert score(1, labels) is None
    error = score(1, halves).error([np.arange(400)])
    assert error == pytest.approx(np.sqrt(1 / (3 * 400)), rel=0.05)
    assert score(5, halves).error([np.arange(400).repeat(5)]) == pytest.approx(error)


@pytest.mark.parametrize(
    ("name", "step"), [("prices", "Test any model on later rows"), ("leaky", "“cause” is known before")]
)
def test_nothing_says_go_ahead_past_a_failed_holdout(name, step, request, tmp_path):
    result = request.getfixturevalue(name)
    words, holdout = words_of(result, tmp_path / "report.html"), result.summary["holdouts"][-1]
    assert step in words and f"{holdout['auc']:.3f}" in words and f"{holdout['mixed']['auc']:.3f}" in words
    assert not re.search(r"(?i)go ahead|automate|is safe in|nothing in the findings", words + result._repr_html_())
    assert re.search("flatters it|possible leak", result._repr_html_())


def test_a_leak_stays_in_doubt_for_scored_rows(leaky, tmp_path):
    words = words_of(leaky.score(with_leak()[:300].assign(c=0.0)), tmp_path / "report.html")
    assert "“cause” is known before" in words and not re.search("(?i)go ahead|automate", words)


def test_an_honest_model_is_not_behind_a_flattered_one(leaky, tmp_path):
    frame = with_leak()
    honest, poor = frame.a + frame.b > 0, frame.a + frame.c > 0
    assert leaky.evaluate(honest)["verdict"]["word"] == "level"
    assert "at fault" not in words_of(leaky, tmp_path / "report.html", predictions=honest)
    assert leaky.evaluate(poor)["verdict"]["word"] == "behind"

    frame = patients(400, 4, 0.05).drop(columns="patient")
    verdict = run(frame.assign(y=frame.a + normal(400, seed=3).repeat(4) > 0)).evaluate(frame.a > 0)["verdict"]
    assert verdict["word"] == "level" and "other parts of the file" in verdict["sentence"]


@pytest.mark.parametrize(
    ("terminal", "flags", "stage_lines"), [(True, [], False), (True, ["--verbose"], True), (False, [], True)]
)
def test_the_command_leads_with_the_verdict_and_the_advice(terminal, flags, stage_lines, tmp_path, capsys, monkeypatch):
    walk(500).to_csv(tmp_path / "days.csv", index=False)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    assert main(["analyze", str(tmp_path / "days.csv"), "--label", "y", "--measures", "model", *flags]) == 0
    out, err = capsys.readouterr()
    verdict, _, heading, first = out.splitlines()[:4]
    assert verdict.startswith("Verdict:") and "later rows" in verdict and heading == "What to do next:"
    assert first.startswith("1. Test any model on later rows") and "flatters it" in out
    assert ("ingest: done in" in err) == stage_lines


def test_the_hardest_slice_is_never_more_accurate_than_the_table():
    """With a rare class, the most ambiguous slice can be the one where always guessing does best."""

    def part(rule, ambiguity, accuracy):
        return Slice(rule, 100, 1 / 3, ambiguity, {}, accuracy, accuracy, np.array([90, 10]), {})

    slicing = SimpleNamespace(slices=[part("a", 1.0, 0.96), part("b", 0.7, 0.93), part("c", 0.4, 0.8)])
    facts = SimpleNamespace(plots=SimpleNamespace(slicing=slicing))
    assert (where._worst(facts).rule, where._best(facts).rule) == ("c", "b")


def test_classes_of_one_row_do_not_drag_the_auc_down():
    frame = table(300, blur=0)
    [order] = run(frame.assign(y=np.where(frame.index % 15, frame.y, frame.index + 2))).summary["holdouts"]
    assert order["auc"] > 0.9


def test_the_words_follow_the_auc():
    X, chance = normal(8000, 4), np.random.default_rng(1).random(8000)
    fair, weak = (
        analyze_by_default(X, chance < 1 / (1 + np.exp(offset - slope * X[:, 0])), measures="model").summary
        for offset, slope in ((3.5, 1.4), (0, 0.25))
    )
    assert fair["model"]["auc"] > 0.8 and "weak" not in fair["verdict"]["sentence"]
    assert weak["model"]["auc"] < 0.6 and "weak" in weak["verdict"]["sentence"]

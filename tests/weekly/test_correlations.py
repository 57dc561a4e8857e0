"""Columns that stop going together are drift, and rounding is not."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze
from scipy.stats import spearmanr
from weekly.weeks import changes, score

ROWS = 1200


def week(seed, correlation=0.7):
    rng = np.random.default_rng(seed)
    a, b, noise, other = rng.standard_normal((4, ROWS))
    rate = rng.choice([0.1, 0.2, 0.3, 0.7], ROWS)
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "c": np.exp(correlation * b + np.sqrt(1 - correlation**2) * noise),
            "plan": np.where(other + 0.5 * rng.standard_normal(ROWS) > -0.3, "basic", "plus"),
            "spend": np.maximum(-other, 0),
            "rate": rate,
            "fee": 0.0,
            "y": rate > 0.25,
        }
    )


@pytest.fixture(scope="module")
def stored():
    return analyze(week(0), label="y", measures="duplicates")


def drift(stored, frame):
    return score(stored, frame).summary["drift"]


@pytest.mark.parametrize(("correlation", "words"), [(-0.7, "opposite way"), (0, "no longer go together")])
def test_a_correlation_that_flips_or_vanishes_names_both_columns(stored, correlation, words):
    frame = week(1, correlation)
    summary = score(stored, frame).summary
    found = changes(summary["drift"])
    assert set(found) == {("b", "correlation"), ("c", "correlation")} and summary["drift"]["drifted"]
    change = found["b", "correlation"]
    assert change["other"] == "c" and words in change["sentence"]
    assert change["before"] == pytest.approx(spearmanr(week(0).b, week(0).c).statistic, abs=1e-9)
    assert change["after"] == pytest.approx(spearmanr(frame.b, frame.c).statistic, abs=0.02)
    assert summary["warning_codes"].count("drift_correlation") == 1


def test_a_nominal_column_that_was_joined_to_the_wrong_rows(stored):
    frame = week(1)
    found = changes(drift(stored, frame.assign(plan=np.roll(frame.plan, 1))))
    assert set(found) == {("plan", "correlation"), ("spend", "correlation")}


def test_a_correlation_that_moves_a_little_is_nothing(stored):
    assert not drift(stored, week(1, 0.55))["drifted"]


def test_a_correlation_between_a_few_groups_is_not_trusted():
    def patients(seed):
        rng, who = np.random.default_rng(seed), np.repeat(np.arange(16), 50)
        traits = np.column_stack([rng.permutation(16) for _ in range(6)])[who] + rng.random((800, 6))
        return pd.DataFrame(traits, columns=list("abcdef")).assign(patient=100 * seed + who, y=np.arange(800) % 2)

    stored = analyze(patients(0), label="y", group="patient", measures="duplicates")
    assert drift(stored, patients(1))["columns"] == []


@pytest.mark.parametrize("shift", [1e-6, -1e-6])
def test_a_shift_of_a_millionth_is_nothing(stored, shift):
    frame = week(1)
    found = drift(stored, frame.assign(**{name: frame[name] + shift for name in ("spend", "rate", "fee")}))
    assert not found["drifted"] and found["outside"]["rows"] < 0.04 * ROWS


def test_a_shift_that_matters_is_still_found(stored):
    frame = week(1)
    found = changes(drift(stored, frame.assign(rate=frame.rate + 0.02, fee=0.01)))
    assert {column for column, _ in found} == {"rate", "fee"}

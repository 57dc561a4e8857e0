"""Drift in a label that is a quantity."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default

from daskcomplexity.engine.choice import executor_for
from daskcomplexity.measures.drift import find_drift
from daskcomplexity.measures.drift.census import take_census
from daskcomplexity.result import stored_run


def week(seed, rows=800, larger=0.0):
    rng = np.random.default_rng(seed)
    size, age = rng.lognormal(larger, 0.5, rows), rng.uniform(0, 50, rows)
    return pd.DataFrame({"size": size, "age": age, "price": (1000 * size - 2 * age) * rng.lognormal(0, 0.05, rows)})


def census(frame, task="regression"):
    result = analyze_by_default(frame, label="price", task=task, measures="duplicates", client=False)
    return take_census(executor_for(False), stored_run(result).store, 0)


@pytest.fixture(scope="module")
def drift():
    before = census(week(0))
    return lambda frame, **options: find_drift(before, census(frame, **options), 0).as_summary()


def test_another_sample_is_no_drift(drift):
    assert drift(week(1)) == {"drifted": False, "columns": [], "classes": [], "unchecked": []}


def test_other_units_are_named(drift):
    frame = week(1)
    scale = drift(frame.assign(price=100 * frame["price"]))["classes"][0]
    assert (scale["label"], scale["change"], scale["factor"]) == (None, "scale", pytest.approx(100, rel=0.1))
    assert scale["before"] == week(0)["price"].median()


def test_a_surcharge_that_the_values_alone_hardly_show_is_given_in_their_units(drift):
    frame = week(1)
    (misfit,) = drift(frame.assign(price=frame["price"] + 40))["classes"]
    assert (misfit["change"], misfit["offset"]) == ("labels", pytest.approx(40, abs=10))


def test_values_on_the_wrong_rows_no_longer_fit(drift):
    frame = week(1)
    frame.loc[:119, "price"] = frame["price"][:120].to_numpy()[::-1]
    (misfit,) = drift(frame)["classes"]
    moved = (frame["price"] - week(1)["price"]).abs().mean()
    assert misfit["change"] == "labels"
    assert max(misfit["before"], moved) < misfit["after"] < misfit["before"] + moved


def test_values_that_follow_a_changed_column_are_not_blamed(drift):
    found = drift(week(1, larger=0.5))
    assert [change["column"] for change in found["columns"]] == ["size"]
    assert "labels" not in [change["change"] for change in found["classes"]]
    assert "columns that the values go with have changed" in found["unchecked"][0]


def test_a_label_of_another_kind_is_drift(drift):
    frame = week(1)
    (change,) = drift(frame.assign(price=frame["price"] > 1000), task="classification")["classes"]
    assert (change["change"], change["before"], change["after"]) == ("type", "a quantity", "classes")

"""The columns that say which rows are related: an id that repeats, and the time."""

import numpy as np
import pandas as pd
import pytest
from ingest.stored import _ingested, stored, stored_like

from daskcomplexity import InputError

ROWS = 60


@pytest.fixture
def frame():
    return pd.DataFrame({"a": np.random.default_rng(0).standard_normal(ROWS), "y": np.arange(ROWS) % 2})


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("ids", [np.arange(ROWS) // 3, [f"00{k % 20}" if k % 7 else None for k in range(ROWS)]])
def test_a_repeating_id_is_the_group_here_and_under_score(frame, ids, as_file, tmp_path):
    data = frame.assign(who=ids)
    if as_file:
        data.to_csv(tmp_path / "rows.csv", index=False)
        data = tmp_path / "rows.csv"
    options = {"label": "y", "id": "who"}
    found, given = stored(data, **options).attrs, stored(data, **options, group="who").attrs
    assert found["table"].group == "who" and "repeats" in found["notes"][0]
    assert found["groups"] == given["groups"] == stored_like(data, data, options).attrs["groups"]


@pytest.mark.parametrize(
    "ids", [np.arange(ROWS), np.arange(ROWS)[::-1], ["x"] * ROWS, [f"r{k}" if k % 2 else None for k in range(ROWS)]]
)
def test_distinct_missing_and_constant_ids_make_no_groups(frame, ids):
    assert stored(frame.assign(who=ids), label="y", id="who").attrs["table"].group is None


def test_a_given_group_stands_beside_a_repeating_id(frame):
    data = frame.assign(who=np.arange(ROWS) // 3, site=np.arange(ROWS) % 4)
    assert stored(data, label="y", id="who", group="site").attrs["table"].group == "site"


@pytest.mark.parametrize("options", [{}, {"drop": "when"}, {"id": "when"}, {"features": "a"}])
def test_the_time_is_stored_whether_or_not_it_is_a_feature(frame, options):
    days = np.random.default_rng(0).permutation(ROWS)
    data = frame.assign(when=(np.datetime64("1970-01-01") + days).astype(str))
    table, result = _ingested(data, None, {"label": "y", "time": "when", **options}, None)
    assert ("when" in table.attrs["features"]) == (not options)
    np.testing.assert_array_equal(result.stored.read("table/time"), days * 86_400)


@pytest.mark.parametrize(
    ("time", "message"),
    [("season", "not read as dates or numbers"), ("y", "is the label"), ("day", "no column"), (True, "Give a column")],
)
def test_a_time_that_cannot_order_the_rows_is_refused(frame, time, message):
    with pytest.raises(InputError, match=message):
        stored(frame.assign(season=np.resize(["spring", "autumn", "winter"], ROWS)), label="y", time=time)

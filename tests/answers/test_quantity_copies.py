"""Copies of rows whose label is a quantity, against pandas."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default, small_blocks


def table(rows, seed):
    """Half of the groups agree on one value. The group (0, 0) has a fifth of the rows, and all of them differ."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 25, (rows, 2)) * (rng.random((rows, 1)) > 0.2), columns=["a", "b"])
    frame["y"] = 1e4 + frame["a"] + 0.25 + (frame["b"] % 2 == 0) * 3 * rng.standard_normal(rows).round(2)
    return frame.assign(y=frame["y"].mask(rng.random(rows) < 0.05))


@pytest.fixture(scope="module")
def run():
    frame = table(900, 0)
    with small_blocks(300):
        return frame, analyze_by_default(frame, label="y", measures="duplicates", client=False)


def test_conflicts_are_differences_in_value_and_bound_r2(run):
    frame, result = run
    groups, found = frame.groupby(["a", "b"])["y"], result.summary["duplicates"]
    conflicting = groups.transform("nunique") > 1
    squares = (frame["y"] - groups.transform("mean"))[conflicting].dropna() ** 2
    assert (found["conflicting_rows"], found["conflicting_groups"]) == (conflicting.sum(), (groups.nunique() > 1).sum())
    assert found["conflict_spread"] == pytest.approx(squares.mean() ** 0.5)
    assert found["unavoidable_error_share"] == pytest.approx(
        squares.sum() / frame["y"].var(ddof=0) / frame["y"].count()
    )
    assert (found["largest"][0]["low"], found["largest"][0]["high"]) == (groups.min()[0, 0], groups.max()[0, 0])
    listed = result.duplicates().compute(scheduler="sync")
    assert listed["row"][listed["conflicting"]].tolist() == frame.index[conflicting].tolist()
    assert any(
        f"no model's R² can pass {1 - found['unavoidable_error_share']:.3f}" in w for w in result.summary["warnings"]
    )


def test_a_scored_value_conflicts_outside_its_stored_copies_range(run):
    (frame, result), new = run, table(400, 1)
    with small_blocks(300), pytest.warns(UserWarning):
        scored = result.score(new, label="y")
    ranges = new.join(frame.groupby(["a", "b"])["y"].agg(["min", "max"]), on=["a", "b"])
    outside = (new["y"] < ranges["min"]) | (new["y"] > ranges["max"])
    listed = scored.duplicates().compute(scheduler="sync")
    assert listed["row"][listed["reference_conflict"]].tolist() == new.index[outside].tolist()
    assert scored.summary["duplicates"]["reference_conflicts"] == outside.sum() > 10


def test_a_family_keeps_its_median(run, tmp_path):
    frame, result = run
    with small_blocks(300):
        result.export(tmp_path / "clean.parquet", cleaned=True, copies="drop")
    cleaned = pd.read_parquet(tmp_path / "clean.parquet")
    assert cleaned[["a", "b"]].values.tolist() == frame[["a", "b"]].drop_duplicates().values.tolist()
    kept = cleaned.set_index(["a", "b"])["y"]
    for key, values in frame.groupby(["a", "b"])["y"]:
        middle = values.quantile(0.5, interpolation="lower"), values.quantile(0.5, interpolation="higher")
        if values.count() > 64:
            assert values.quantile(0.48) <= kept[key] <= values.quantile(0.52)
        elif values.count():
            assert kept[key] == values[values.isin(middle)].iloc[0]
        else:
            assert np.isnan(kept[key])

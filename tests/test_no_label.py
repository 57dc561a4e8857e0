"""Copies, nearest rows, outliers and drift in a table that has no label."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default as analyze
from helpers import small_blocks, wavy_frame

import daskcomplexity as dc
from daskcomplexity.cli import main

MEASURES = ("duplicates", "nearest")


def table():
    frame = wavy_frame(500, 4)
    frame.iloc[400:420, :4] = frame.iloc[:20, :4].to_numpy() + np.repeat([[0], [1e-4]], 10, axis=0)
    frame.iloc[499, :4] = 9
    return frame


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_all_that_needs_no_label_is_as_with_one(method):
    with small_blocks():
        found = analyze(table().drop(columns="y"), measures=MEASURES, method=method)
        expected = analyze(table(), label="y", measures=MEASURES, method=method)
    for name in ("nearest", "nearest_distance", "outlier", "remoteness"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    columns = ["row", "group", "near_row", "family", "keep"]
    pd.testing.assert_frame_equal(found.duplicates().compute()[columns], expected.duplicates().compute()[columns])
    assert found.outlier[499].compute() and found.summary["nearest"]["families"]["families"] >= 20
    assert np.isnan(found.disagreement).all() and found.summary["reading"]["label"] is None


def test_drift_the_command_and_the_report(tmp_path, capsys):
    frame, store = table().drop(columns="y"), str(tmp_path / "run.zarr")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.assign(c0=frame["c0"] + 2).to_csv(tmp_path / "b.csv", index=False)
    report, measures = f"--report={tmp_path}/report.html", ["--measures", *MEASURES]
    assert main(["analyze", f"{tmp_path}/a.csv", *measures, "--output", store, report]) == 0
    assert "Read 500 rows without a label" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Outliers." in page and "<h1>A table without a label" in page and "too few rows" not in page
    assert main(["score", store, f"{tmp_path}/a.csv", "--fail-on-drift"]) == 0
    assert main(["score", store, f"{tmp_path}/b.csv", "--fail-on-drift", report]) == 3
    assert main(["analyze", f"{tmp_path}/b.csv", *measures, "--baseline", store, "--fail-on-drift", report]) == 3

    result = dc.open_result(store)
    assert list(result.lookalikes(400, 1)["row"]) == [0]
    is_test = result.split().compute()
    assert (is_test[:20] == is_test[400:420]).all() and is_test.mean() == pytest.approx(0.2, abs=0.01)
    result.export(tmp_path / "clean.parquet", cleaned=True, copies="drop")
    assert list(cleaned := pd.read_parquet(tmp_path / "clean.parquet")) == list(frame) and 470 <= len(cleaned) <= 480
    for call, words in [
        (lambda: analyze(frame), "Only the measures duplicates and nearest"),
        (lambda: analyze(store, measures="model"), '"model" cannot run without one'),
        (lambda: result.score(table(), label="y"), "the stored run has none"),
        (result.hardest, "no label"),
        (result.suspects, "no label"),
    ]:
        with pytest.raises(dc.InputError, match=words):
            call()

"""What a scheduler of jobs reads: the record of a run, errors as JSON, trends from summaries, and rows' files."""

import json
from datetime import UTC, datetime

import pandas as pd
import pytest
from helpers import analyze, small_blocks, wavy_frame

import daskcomplexity as dc
from daskcomplexity.cli import main
from daskcomplexity.ingest.readers import spread


def test_the_summary_says_what_ran_on_what_and_when(tmp_path):
    wavy_frame(200).to_csv(tmp_path / "t.csv", index=False)
    before = datetime.now(UTC).replace(microsecond=0)
    options = {"label": "y", "measures": "variation", "alpha": 2, "output": tmp_path / "run.zarr"}
    run = analyze(tmp_path / "t.csv", **options).summary["run"]
    assert (
        before <= datetime.fromisoformat(run["started"]) <= datetime.fromisoformat(run["finished"]) <= datetime.now(UTC)
    )
    assert (run["version"], run["input"]["files"], run["workers"]) == (dc.__version__, [str(tmp_path / "t.csv")], 0)
    assert (run["settings"]["alpha"], run["reading"]["label"], run["resumed"]) == (2, "y", False)
    assert 0 < run["stages"]["ingest"] + run["stages"]["summary"] < run["seconds"]
    assert analyze(tmp_path / "t.csv", **options).summary["run"] == run


def test_compare_takes_summary_files(tmp_path):
    results = [analyze(wavy_frame(200, seed=week), label="y", measures="variation", alpha=week) for week in (1, 2)]
    for week, result in enumerate(results):
        (tmp_path / f"{week}.json").write_text(json.dumps(result.summary))
    expected, found = dc.compare(results), dc.compare(tmp_path / "0.json", tmp_path / "1.json")
    assert [run.pop("store") for run in found["runs"]] == [str(tmp_path / f"{week}.json") for week in (0, 1)]
    assert found["runs"] == [{key: run[key] for key in run if key != "store"} for run in expected["runs"]]
    assert found["warnings"] == expected["warnings"] and "alpha is 2.0, not 1.0" in found["warnings"][0]
    (tmp_path / "other.json").write_text("[1]")
    with pytest.raises(dc.InputError, match="other.json is not a run's summary"):
        dc.compare(results[0].summary, tmp_path / "other.json")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_from_several_files_names_each_rows_file(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(spread, "PART_BYTES", 4000)
    table, folder = wavy_frame(300, 2).assign(file=1.5), tmp_path / "in"
    folder.mkdir()
    parts = {
        str(folder / f"{name}.{suffix}"): table[a:b] for name, a, b in (("a", 0, 20), ("b", 20, 20), ("c", 20, 300))
    }
    for path, part in parts.items():
        getattr(part, f"to_{suffix}")(path, index=False)
    with small_blocks(128):
        result = analyze(folder, label="y", measures="variation")
    result.export(tmp_path / "all.parquet")
    rows = pd.read_parquet(tmp_path / "all.parquet")
    assert list(zip(rows["file"], rows["file_row"])) == [
        (path, k) for path, part in parts.items() for k in range(len(part))
    ]
    result.export(tmp_path / "few.csv", hardest=5)
    for _, row in pd.read_csv(tmp_path / "few.csv").iterrows():
        assert parts[row["file (source)"]]["c0"].iloc[row["file_row"]] == pytest.approx(row["c0"])


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [(["analyze", "absent.csv", "--label=y"], "input", "absent.csv"), (["analyze", "--n-radii=few"], "input", "few")],
)
def test_json_output_is_an_error_object_on_failure(arguments, kind, words, capsys):
    try:
        status = main([*arguments, "--json"])
    except SystemExit as stop:
        status = stop.code
    error = json.loads(capsys.readouterr().out)["error"]
    assert (status, error["exit_code"], error["kind"]) == (2, 2, kind) and words in error["message"]

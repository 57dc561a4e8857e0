"""The command line's baseline and gates, and where they show."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from helpers import wavy_frame
from weekly.weeks import changes, relabelled, week

import daskcomplexity as dc
from daskcomplexity.cli import commands, main

ROOT = Path(__file__).parents[2]
QUICK = ["--label=y", "--n-radii=6", "--measures=mrca", "--drop=postcode"]
CHEAPEST = ["--label=y", "--measures=duplicates", "--drop=postcode"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weekly")
    tables = {"first": week(0, 600), "usual": week(1, 600), "wrong": relabelled(week(1, 600))}
    tables["new"] = week(1, 200).drop(columns="y").assign(shop="<script>\x1b[2J")
    for name, frame in tables.items():
        frame.to_parquet(folder / f"{name}.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(commands, "cluster", lambda spec: nullcontext(lambda: None))  # Local threads start sooner.
        assert main(["analyze", "first.parquet", *QUICK, "--space=pca", "--output=first.zarr"]) == 0
        yield folder


def job(*arguments):
    status = main([*arguments, "--summary=summary.json"])
    return status, json.loads(Path("summary.json").read_text())


def test_failed_gates_show_in_the_summary_the_output_and_the_report(folder, capsys):
    flags = ["--baseline=first.zarr", "--fail-on-drift", "--max-hardness=0.01", "--max-hardness-increase=0.5"]
    status, summary = job("analyze", "wrong.parquet", *QUICK, *flags, "--report=report.html")
    assert status == 3 and set(changes(summary["drift"])) == {("late", "share"), ("late", "labels")}
    assert "drift_labels" in summary["warning_codes"] and len(summary["warning_codes"]) == len(summary["warnings"])
    failed = {gate["name"]: gate["failed"] for gate in summary["gates"]}
    assert failed == {"max_hardness": True, "max_hardness_increase": False, "fail_on_drift": True}
    baseline = f"{summary['comparison']['runs'][0]['hardness']:.3f}"
    for text in (capsys.readouterr().out, Path("report.html").read_text()):
        assert all(
            words in text for words in ("above max_hardness", "have drifted", "no longer fit the rows", baseline)
        )


@pytest.mark.parametrize(("table", "flags"), [("usual", ["--fail-on-drift"]), ("wrong", [])])
def test_only_drift_with_the_flag_fails(folder, table, flags):
    status, summary = job("analyze", f"{table}.parquet", *CHEAPEST, "--baseline=first.zarr", *flags)
    assert (status, summary["drift"]["drifted"]) == (0, table == "wrong")


def test_score_with_a_job_file_a_batch_without_labels_and_text_that_must_stay_inert(folder, capsys):
    Path("score.toml").write_text('fail_on_drift = true\nreport = "report.html"\nbaseline = "first.zarr"')
    status, summary = job("score", "first.zarr", "new.parquet", "--config=score.toml", "--max-hardness=1")
    assert status == 3 and [gate["failed"] for gate in summary["gates"]] == [True, True]
    assert "No row has a label" in summary["gates"][0]["sentence"]
    assert set(changes(summary["drift"])) == {("shop", "new_levels")} and "baseline_drift" not in summary
    assert summary["reading"]["label"] == "y"
    assert summary["warning_codes"].count("drift_new_levels") == 1
    assert "\x1b" not in "".join(capsys.readouterr()) and "&lt;script&gt;" in Path("report.html").read_text()


def test_rows_in_other_units_are_not_printed_as_easy_and_a_baseline_can_disagree(folder, capsys):
    week(1, 200).eval("hours = hours * 60").to_parquet("minutes.parquet")
    assert main(["analyze", "wrong.parquet", *CHEAPEST, "--output=wrong.zarr"]) == 0
    summary = job("score", "first.zarr", "minutes.parquet", "--baseline=wrong.zarr")[1]
    assert set(changes(summary["drift"])) == {("hours", "scale")}
    assert ("late", "share") in changes(summary["baseline_drift"])
    assert not summary["comparison"]["runs"][1]["comparable"]
    assert not any(line.startswith("easy") for line in capsys.readouterr().out.splitlines())


def test_drift_needs_something_to_compare_with(folder, capsys):
    assert main(["analyze", "usual.parquet", *QUICK, "--fail-on-drift"]) == 2
    assert "--baseline" in capsys.readouterr().err


def test_a_run_may_replace_its_own_baseline(folder):
    shutil.copytree("first.zarr", "last.zarr")
    flags = ["--baseline=last.zarr", "--output=last.zarr", "--overwrite", "--fail-on-drift"]
    assert job("analyze", "wrong.parquet", *CHEAPEST, *flags)[0] == 3


def test_a_baseline_of_format_1(folder):
    shutil.unpack_archive(ROOT / "tests/storage/format-1.zip", "old")
    old = next(path.parent for path in sorted(Path("old").rglob("zarr.json"), key=lambda path: len(path.parts)))
    result = dc.open_result(old)
    reading = result.summary["reading"]
    rows = result.hardest(result.summary["rows"])[[*reading["numeric"], *reading["nominal"], "label"]]
    name = reading["numeric"][0]
    rows.assign(**{name: rows[name] + 1000}).to_parquet("shifted.parquet", index=False)
    status, summary = job("analyze", "shifted.parquet", "--label=label", "--measures=duplicates", f"--baseline={old}")
    assert status == 0 and set(changes(summary["drift"])) == {(name, "shift")}


def test_a_baseline_fixes_the_kind_of_space_and_a_limit_without_one_warns(folder, capsys):
    wavy_frame(500, 30).to_parquet("wide.parquet")
    wide = ["analyze", "wide.parquet", *QUICK[:3]]
    summary = job(*wide, "--max-hardness=1", "--output=auto.zarr")[1]
    assert summary["space"] == "learned" and "unpinned_space" in summary["warning_codes"]
    summary = job(*wide, "--max-hardness=1", "--baseline=first.zarr", "--output=fixed.zarr")[1]
    assert summary["space"] == "pca" and "unpinned_space" not in summary["warning_codes"]
    assert main([*wide, "--baseline=auto.zarr", "--output=fixed.zarr"]) == 2
    assert "space was 'pca' and is now 'learned'" in capsys.readouterr().err
    assert main([*wide, "--baseline=auto.zarr", "--output=auto.zarr"]) == 0


def test_the_template_makes_its_baseline_and_then_catches_drift(folder):
    Path("job.toml").write_text((ROOT / "deploy/job.toml").read_text().replace('report = "', '# report = "'))
    assert main(["analyze", "first.parquet", "--config=job.toml", *CHEAPEST, "--date=baseline"]) == 0
    assert main(["analyze", "wrong.parquet", "--config=job.toml", *CHEAPEST, "--date=monday"]) == 3
    assert dc.open_result("runs/monday.zarr").settings.space == "pca"

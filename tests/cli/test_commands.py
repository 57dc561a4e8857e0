import json
import os
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest
from helpers import (
    COMMAND,
    PAPERS_FLAGS,
    analyze,
    analyze_by_default,
    assert_identical,
    findings,
    small_blocks,
    wait_for,
    wavy_frame,
)

import daskcomplexity as dc
from daskcomplexity.cli import main


@pytest.fixture
def call(capsys, client):
    def call(*arguments):
        needs_cluster = arguments[0] in ("analyze", "score", "demo")
        code = main([*map(str, arguments), *(["--scheduler", client.scheduler.address] if needs_cluster else [])])
        return code, *capsys.readouterr()

    return call


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    assert "analyze" in done.stdout and "numpy" not in done.stderr


def test_from_a_file_to_every_output(call, tmp_path):
    frame, store = wavy_frame(500, 3).assign(key=[f"\x1b[2J{k}" for k in range(500)]), tmp_path / "run.zarr"
    frame.to_csv(tmp_path / "table.csv", index=False)
    job = tmp_path / "table.csv", "--label", "y", "--id", "key", "--n-radii", 12, "--output", store
    code, out, err = call("analyze", *job)
    assert code == 0 and "Read 500 rows" in out and "medium" in out and "count: done" in err
    assert "Verdict: moderate" in out and "A quick model is" in out and "baseline" in out and "labels" in out
    assert "\x1b" not in out and "\\x1b[2J" in out
    expected = analyze_by_default(frame, label="y", id="key", n_radii=12)
    assert findings(json.loads(call("analyze", *job, "--json")[1])) == findings(expected)
    assert "is finished" in call("status", store)[1]

    assert call("score", store, tmp_path / "table.csv", "--output", tmp_path / "scored.zarr")[0] == 0
    assert "MRI ÷ chance" in call("compare", store, tmp_path / "scored.zarr")[1]
    assert len(json.loads(call("compare", store, store, "--json")[1])["runs"]) == 2
    call("export", store, "--hardest", 3, "--output", tmp_path / "top.parquet")
    assert list(pd.read_parquet(tmp_path / "top.parquet")["key"]) == list(expected.hardest(3)["key"])
    frame["y"].to_csv(tmp_path / "predictions.csv", index=False)
    call("report", store, "--predictions", tmp_path / "predictions.csv", "--output", tmp_path / "report.html")
    assert "Your model" in (tmp_path / "report.html").read_text("utf-8")

    code, out, err = call("analyze", tmp_path / "table.csv", "--label", "c00")
    assert (code, out) == (2, "") and 'Did you mean "c0"' in err and "Traceback" not in err


def test_a_small_table_starts_no_workers_unless_asked(capsys):
    assert main(["demo"]) == 0
    out, err = capsys.readouterr()
    assert "Read 569 rows" in out and "worker" not in err


def test_plan_reads_a_sorted_file_and_writes_nothing(call, tmp_path):
    wavy_frame(60_000, 2).sort_values("y").to_parquet(tmp_path / "table.parquet")
    code, out, _ = call(
        "plan",
        tmp_path / "table.parquet",
        "--label",
        "y",
        "--output",
        tmp_path / "run.zarr",
        "--measures=mrca,duplicates",
    )
    assert code == 0 and not (tmp_path / "run.zarr").exists()
    for words in (
        "Rows: 60,000",
        "Method: sampled",
        "8 blocks, 4 rungs",
        "Memory per worker",
        "Disk space",
        "Core-hours",
    ):
        assert words in out


@pytest.mark.slow
def test_signals_stop_the_cluster_and_the_same_command_resumes(tmp_path):
    frame, store = wavy_frame(8000, 3), tmp_path / "run.zarr"
    frame.to_parquet(tmp_path / "table.parquet")
    command = [*COMMAND, "analyze", str(tmp_path / "table.parquet"), "--label", "y", "--output", str(store)]
    command += PAPERS_FLAGS
    environment = {**os.environ, "DASK_DASKCOMPLEXITY__MOST_ROWS": "512"}
    for number, step, code in (
        (signal.SIGINT, "index.scatter.probe", 130),
        (signal.SIGTERM, "count.probe", 143),
        (9, "measures.*", -9),
    ):
        with (
            open(tmp_path / "log", "w+") as log,
            subprocess.Popen([*command, "--workers", "1"], env=environment, stderr=log) as process,
        ):
            wait_for(lambda step=step: list(store.glob(f"work/*/{step}/*.done")) or process.poll() is not None)
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
            assert process.wait(60) == code
        wait_for(lambda children=children: not any(map(_alive, children)), 30)
        assert "Traceback" not in (tmp_path / "log").read_text()
    assert main(command[3:]) == 0
    with small_blocks(512, 128):
        assert_identical(analyze(frame, label="y"), dc.open_result(store))


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

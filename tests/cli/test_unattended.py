"""One scheduled run, on a local cluster, and what a schedule does with its outcome."""

import json
import os
import re
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from helpers import COMMAND, analyze, wavy_frame

from daskcomplexity.cli import main
from daskcomplexity.pipeline.status import STAGES

JOB = """
input = "table.parquet"
label = "y"
n_radii = 12
output = "runs/{date}.zarr"
report = "runs/{date}.html"
export = "runs/{date}.parquet"
summary = "runs/{date}.json"
baseline = "easy.zarr"
date = 2024-02-01
[cluster]
workers = 1
"""


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("night"), wavy_frame(600)
    frame.to_parquet(folder / "table.parquet")
    easy = analyze(frame.assign(c0=frame.c0 + 50 * frame.y), label="y", n_radii=12, output=folder / "easy.zarr")
    (folder / "job.toml").write_text(JOB)
    # Not even root can make this home folder.
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env["HOME"] = str(folder / "job.toml/home")
    command, hosts = [*COMMAND, "analyze", "--config=job.toml", "--max-hardness-increase=0.01"], {}
    with open(folder / "log", "w") as log:
        process = psutil.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=log)
    while process.poll() is None:
        with suppress(psutil.Error):
            for member in (process, *process.children(recursive=True)):
                for socket in member.net_connections():
                    if socket.status == psutil.CONN_LISTEN:
                        hosts.setdefault(member.pid, set()).add(socket.laddr.ip)
        time.sleep(0.5)
    log = (folder / "log").read_text()
    return SimpleNamespace(folder=folder, status=process.returncode, log=log, hosts=hosts, easy=easy.summary)


@pytest.mark.slow
def test_a_passed_limit_exits_with_3_after_writing_everything(night):
    assert night.status == 3, night.log
    assert "above the baseline's plus max_hardness_increase" in night.log
    summary = json.loads((night.folder / "runs/2024-02-01.json").read_text())
    assert [run["hardness"] for run in summary["comparison"]["runs"]] == [night.easy["hardness"], summary["hardness"]]
    rows = pd.read_parquet(night.folder / "runs/2024-02-01.parquet")
    assert rows["hardness"].mean() == pytest.approx(summary["hardness"], rel=1e-5)
    assert "</html>" in (night.folder / "runs/2024-02-01.html").read_text()


@pytest.mark.slow
def test_the_log_is_timestamped_plain_lines_with_each_stages_time(night):
    for line in night.log.splitlines():
        assert re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4} ", line) and line.isprintable(), night.log
    assert set(re.findall(r" (\w+): done in \d", night.log)) >= set(STAGES)


@pytest.mark.slow
def test_the_scheduler_and_the_worker_listen_on_loopback_alone(night):
    assert list(night.hosts.values()) == [{"127.0.0.1"}] * 2


@pytest.mark.parametrize(
    ("flag", "status"),
    [("--max-hardness=0.01", 3), ("--max-hardness=0.99", 0), ("--max-hardness-increase=0.9", 0), ("--baseline=no", 2)],
)
@pytest.mark.slow
def test_limits_on_a_finished_store(night, flag, status, monkeypatch):
    monkeypatch.chdir(night.folder)
    # Not the job file, whose report would start its cluster again.
    command = ["analyze", "table.parquet", "--label=y", "--n-radii=12", "--output=runs/2024-02-01.zarr"]
    assert main([*command, "--baseline=easy.zarr", "--json", flag]) == status

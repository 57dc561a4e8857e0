"""What needs no Slurm. tests/deploy runs the rest on a real one."""

import os
import subprocess
from pathlib import Path

import pytest
from clusters.servers import BIN
from helpers import wavy_frame

from daskcomplexity.cli import main

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wavy_frame(200).to_parquet("table.parquet")
    Path("job.toml").write_text(
        'input = "table.parquet"\nlabel = "y"\noutput = "{date}.zarr"\n'
        '[cluster]\nqueue = "long"\nmemory_limit = "3GiB"\nworker_timeout = 1\ninterface = "lo"\n'
        '[cluster.jobqueue]\njob_script_prologue = ["module load python"]\n'
    )


def programs(folder, **bodies):
    for name, body in bodies.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    return f"{folder}:{BIN}:{os.environ['PATH']}"


def test_the_pbs_example_submits_workers_and_withdraws_them(tmp_path):
    path = programs(tmp_path, qsub='cp "$1" submitted; echo 17.server', qdel='echo "$1" >deleted')
    env = {**os.environ, "PATH": path, "PBS_O_WORKDIR": str(tmp_path), "PBS_JOBID": "16", "RUN_DATE": "2024-02-01"}
    done = subprocess.run(["bash", DEPLOY / "slurm/analyze.pbs"], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "No worker arrived" in done.stderr, done.stderr
    script = Path("submitted").read_text()
    for part in (
        "#PBS -q long",
        "ncpus=1:mem=3072MB",
        "module load python",
        "MEMORY__PAUSE=False",
        "address 127.0.0.1:0",
    ):
        assert part in script
    assert Path("deleted").read_text() == "17\n"
    assert Path("2024-02-01.zarr").exists()


def test_a_queue_that_refuses_the_job(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", programs(tmp_path, sbatch="echo no such partition >&2; exit 1", scancel=":"))
    assert main(["analyze", "--config=job.toml", "--cluster=slurm"]) == 2
    assert "sbatch refused a worker's job: no such partition" in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "message"), [("slurm", "no sbatch here"), ("allocation", "srun --ntasks=N")])
def test_away_from_slurm(kind, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    assert main(["analyze", "--config=job.toml", f"--cluster={kind}"]) == 2
    assert message in capsys.readouterr().err

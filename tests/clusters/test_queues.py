"""Job queues, with stand-ins for their commands. tests/deploy runs the rest on a real Slurm."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import dask
import pytest
from clusters.servers import BIN
from helpers import wait_for, wavy_frame

from daskcomplexity.cli import main
from daskcomplexity.clusters.launch import cluster
from daskcomplexity.clusters.spec import ClusterSpec
from daskcomplexity.engine.executor import Executor
from daskcomplexity.errors import RunError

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


@pytest.mark.slow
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


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def test_a_queue_that_refuses_every_job(tmp_path, monkeypatch, capsys):
    sbatch = "echo >>tries; echo no such partition >&2; exit 1"
    monkeypatch.setenv("PATH", programs(tmp_path, sbatch=sbatch, scancel=":"))
    assert main(["analyze", "--config=job.toml", "--cluster=slurm", "--worker-timeout=2"]) == 2
    log = capsys.readouterr().err
    assert log.count("sbatch refused a worker's job: no such partition") == 1 and "--worker-timeout" in log
    assert len(lines("tries")) > 1


@pytest.mark.slow
def test_a_refused_job_is_submitted_again_and_a_run_left_without_workers_fails(tmp_path, monkeypatch):
    # Only the third submission is accepted. Its job's id is its process group.
    sbatch = """
        echo >>tries
        [ $(wc -l <tries) = 3 ] || { echo QOSMaxSubmitJobPerUserLimit >&2; exit 1; }
        cp "$1" job.sh
        setsid bash job.sh >worker.log 2>&1 &
        echo $! | tee jobs"""
    monkeypatch.setenv("PATH", programs(tmp_path, sbatch=sbatch, scancel=":"))
    spec = ClusterSpec(kind="slurm", interface="lo", worker_timeout=4, jobqueue={"nanny": False})
    try:
        with (
            dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}),
            pytest.raises(RunError, match="within 4 s, and the run has none left.*--worker-timeout"),
            cluster(spec) as connect,
        ):
            # The timeout does not run while no task waits.
            connect().wait_for_workers(1, timeout=120)
            executor = Executor(connect)
            assert executor.run("test", [(os.getenv, "MALLOC_TRIM_THRESHOLD_")]) == [str(2**24)]
            os.killpg(int(lines("jobs")[0]), signal.SIGKILL)
            lost = time.monotonic()
            wait_for(lambda: len(lines("tries")) > 4)
            executor.run("test", [(abs, -4)])
    finally:
        for job in lines("jobs"):
            with suppress(ProcessLookupError):
                os.killpg(int(job), signal.SIGKILL)
    assert time.monotonic() - lost > 4


def test_the_schedule_does_not_pass_on_its_count_of_restarts(tmp_path):
    command = lines(DEPLOY / "slurm/nightly.scrontab")[-1].split(maxsplit=5)[5].replace("/shared/project", ".")
    env = {"PATH": programs(tmp_path, sbatch='echo "${SLURM_RESTART_COUNT-none} $1"'), "SLURM_RESTART_COUNT": "25"}
    assert subprocess.check_output(command, shell=True, env=env) == b"none analyze.sbatch\n"


@pytest.mark.parametrize(("attempts_before", "requeued"), [(False, ["requeue 7"]), (True, [])])
def test_only_the_jobs_own_restarts_count_towards_its_limit(attempts_before, requeued, tmp_path):
    scontrol = '[ "$1" = show ] && echo PreemptTime=2024-02-01 || echo "$@" >>asked'
    env = {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "1", "SLURM_RESTART_COUNT": "25"}
    if attempts_before:
        Path(".daskcomplexity-7.date").write_text("2024-02-01")
    env["PATH"] = programs(tmp_path, srun="exit 143", scontrol=scontrol)
    assert subprocess.run(["bash", DEPLOY / "slurm/analyze.sbatch"], env=env).returncode == 143
    assert lines("asked") == requeued


@pytest.mark.parametrize(("kind", "message"), [("slurm", "no sbatch here"), ("allocation", "srun --ntasks=N")])
def test_away_from_slurm(kind, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    assert main(["analyze", "--config=job.toml", f"--cluster={kind}"]) == 2
    assert message in capsys.readouterr().err

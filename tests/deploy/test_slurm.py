"""The shipped scripts on a real one-node Slurm."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from clusters import servers
from helpers import COMMAND, assert_identical, wait_for

import daskcomplexity as dc

pytestmark = pytest.mark.deploy
DEPLOY = Path(__file__).parents[2] / "deploy"
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1 GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def slurm(*command, **options):
    return subprocess.check_output(command, text=True, **options).strip()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Starts Slurm. Returns the table, and a local run's result."""
    with ExitStack() as stack:
        # munged wants a folder that everyone can enter.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=socket.gethostname().partition(".")[0]))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))
        slurm("mungekey", "--create", f"--keyfile={folder}/munge.key")
        munged = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        log = tmp_path_factory.mktemp("slurm") / "log"
        stack.enter_context(servers.started(["munged", "-F", f"--socket={folder}/munge.socket", *munged], log))
        wait_for((folder / "munge.socket").exists)
        for daemon, state in (("slurmctld", "state"), ("slurmd", "spool")):
            (folder / state).mkdir()
            stack.enter_context(servers.started([daemon, "-D", "-c"], log))
        wait_for(lambda: slurm("sinfo", "-h", "-p", "normal", "-o", "%t") == "idle")
        yield servers.table_and_result(tmp_path_factory.mktemp("local"))


@pytest.fixture(autouse=True)
def project(local, tmp_path, monkeypatch):
    """The shipped files, with their marked lines changed."""
    monkeypatch.chdir(tmp_path)
    for name, value in servers.SMALL_BLOCKS.items():
        monkeypatch.setenv(name, value)
    shutil.copy(local[0], "table.parquet")
    script = (DEPLOY / "slurm/analyze.sbatch").read_text()
    Path("analyze.sbatch").write_text(script.replace("--ntasks=6", "--ntasks=4"))
    job = re.sub(r"(?m)^(baseline|fail_on_drift) = .*", "", (DEPLOY / "job.toml").read_text())
    Path("job.toml").write_text(job.replace('"label"', '"y"') + 'interface = "lo"\n')
    yield
    if left := slurm("squeue", "-h", "-o", "%i").split():
        slurm("scancel", *left)
        wait_for(lambda: not slurm("squeue", "-h"))
    for log in tmp_path.glob("*.log"):
        print(log.read_text())


@pytest.fixture
def hold(tmp_path, monkeypatch):
    hold = servers.Hold(tmp_path)
    monkeypatch.setenv(*hold.env.copy().popitem())
    return hold


def submit(*flags):
    """As from a scheduled job, which Slurm has restarted on many nights."""
    return slurm("sbatch", "--parsable", "analyze.sbatch", *flags, env={**os.environ, "SLURM_RESTART_COUNT": "25"})


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", slurm("scontrol", "show", "job", job))[1]


def ended(job):
    """The exit code and the log."""
    wait_for(lambda: field(job, "JobState") in ("COMPLETED", "FAILED", "CANCELLED"), 400)
    return int(field(job, "ExitCode").partition(":")[0]), Path(f"daskcomplexity-{job}.log").read_text()


def only_result():
    (store,) = Path("runs").glob("*.zarr")
    return dc.open_result(store)


def test_the_schedule_submits_the_script_which_gives_the_local_numbers(local, tmp_path):
    schedule = (DEPLOY / "slurm/nightly.scrontab").read_text().replace("/shared/project", str(tmp_path))
    # Debian's Slurm has no scrontab, so only the line's command is run.
    status, log = ended(slurm("sh", "-c", schedule.splitlines()[-1].split(maxsplit=5)[5]).split()[-1])
    assert status == 0 and "2 worker(s)" in log
    assert "Traceback" not in log and "error" not in log
    assert_identical(local[1], only_result())
    assert {path.suffix for path in Path("runs").iterdir()} == {".zarr", ".html", ".parquet", ".json"}
    assert not list(Path().glob(".daskcomplexity-*"))


@pytest.mark.parametrize(("flag", "expected"), [("--label=absent", 2), ("--max-hardness=0", 3)])
def test_the_job_exits_as_its_client_does(flag, expected):
    job = submit(flag)
    status, log = ended(job)
    assert (status, field(job, "Restarts")) == (expected, "0")
    assert len(re.findall(r"\d error: ", log)) == 1 and "Traceback" not in log


@pytest.mark.parametrize("cause", ["time limit", "pre-emption"])
def test_a_job_is_stopped_requeued_and_resumed(cause, local, hold, tmp_path, monkeypatch):
    # A calendar that turns a day on every look.
    Path("bin").mkdir()
    Path("bin/date").write_text("#!/bin/sh\necho >>days; echo day-$(wc -l <days)\n")
    Path("bin/date").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    job = submit()
    wait_for(hold.held, 300)
    if cause == "time limit":
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=2")
    else:
        slurm("sbatch", "--partition=urgent", "--ntasks=8", "--mem=100M", "--wrap=true")
    wait_for(lambda: field(job, "JobState") == "PENDING")
    slurm("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    hold.release()

    status, log = ended(job)
    assert (status, field(job, "Restarts")) == (0, "1")
    assert log.count("error: Stopped.") == 1 and "count.probe: resuming after" in log and "Traceback" not in log
    assert_identical(local[1], only_result())
    assert Path("runs/day-1.zarr").exists()


def test_a_cancelled_job_stays_cancelled(hold):
    job = submit()
    wait_for(hold.held, 300)
    slurm("scancel", job)
    assert "requeueing" not in ended(job)[1]
    assert (field(job, "JobState"), field(job, "Restarts")) == ("CANCELLED", "0")


@pytest.mark.parametrize("size", ["--workers=1", "--max-workers=1"])
def test_a_worker_job_that_is_cancelled_in_mid_count_is_replaced(size, local, hold):
    with servers.started([*COMMAND, "analyze", "--config=job.toml", "--cluster=slurm", size], "client.log") as client:
        (job,) = wait_for(hold.held, 300)
        slurm("scancel", job)
        wait_for(lambda: field(job, "JobState") == "CANCELLED")
        hold.release()
        assert client.wait(400) == 0
    assert_identical(local[1], only_result())
    wait_for(lambda: not slurm("squeue", "-h"))


def test_a_refused_job_is_submitted_again_and_a_run_left_without_workers_fails(hold):
    def partition(state):
        slurm("scontrol", "update", "PartitionName=normal", f"State={state}")

    command = [*COMMAND, "analyze", "--config=job.toml", "--cluster=slurm", "--workers=1", "--worker-timeout=60"]
    partition("DRAIN")  # Slurm then refuses new jobs.
    try:
        with servers.started(command, "client.log") as client:
            wait_for(lambda: "sbatch refused" in Path("client.log").read_text())
            partition("UP")
            (job,) = wait_for(hold.held, 300)
            partition("DRAIN")
            slurm("scancel", job)
            assert client.wait(200) == 1
    finally:
        partition("UP")
    log = Path("client.log").read_text()
    assert "the run has none left" in log and "Traceback" not in log

"""Schedulers, workers and S3 as separate processes on loopback, and a way to hold a run in mid-count."""

import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psutil
from helpers import analyze, small_blocks, wait_for, wavy_frame

BIN = Path(sys.executable).parent
QUIET = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", "--host=127.0.0.1"]
SMALL_BLOCKS = {"DASK_DASKCOMPLEXITY__MOST_ROWS": "512", "DASK_DASKCOMPLEXITY__FAN_OUT": "128"}
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "made-up-key-id",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_SESSION_TOKEN": "made-up-token",
}

_HOLD = """
import os, pathlib, time
from daskcomplexity.storage.work import WorkArea

folder, mark_done, counted = pathlib.Path({folder!r}), WorkArea.mark_done, []

def held(self, task, outcome):
    if task.startswith("count.probe/"):
        while counted and (folder / "hold").exists():
            (folder / f"held-{{os.environ.get('SLURM_JOB_ID', os.getpid())}}").touch()
            time.sleep(0.1)
        counted.append(task)
    mark_done(self, task, outcome)

def dask_setup(worker):
    WorkArea.mark_done = held
"""


class Hold:
    """Workers that have `env` finish one counting task each, and then wait for `release`."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "hold").touch()
        (folder / "holding.py").write_text(_HOLD.format(folder=str(folder)))
        self.env = {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(folder / "holding.py")])}

    def held(self):
        """The Slurm job ids, or else the process ids, of the workers that are waiting."""
        return [path.name.removeprefix("held-") for path in self.folder.glob("held-*")]

    def release(self):
        (self.folder / "hold").unlink()


def table_and_result(folder, rows=3000):
    """A table of several blocks, and what local threads make of it under SMALL_BLOCKS."""
    wavy_frame(rows).to_parquet(folder / "table.parquet")
    with small_blocks(512, 128):
        return folder / "table.parquet", analyze(folder / "table.parquet", label="y", output=folder / "local.zarr")


@contextmanager
def started(command, log, **options):
    with open(log, "ab") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        kill(process)


def kill(process):
    if process.poll() is None:
        for member in (psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def scheduler(file, *flags):
    return [BIN / "dask", "scheduler", "--port=0", f"--scheduler-file={file}", *QUIET, *flags]


def worker(file, *flags):
    return [BIN / "dask", "worker", "--nthreads=1", "--no-nanny", f"--scheduler-file={file}", *QUIET, *flags]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def s3(log):
    """Yields a client of a server that has an empty `bucket`, and the environment that leads to it."""
    port = free_port()
    env = {
        **CREDENTIALS,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with started([BIN / "moto_server", "-H", "127.0.0.1", "-p", port], log):
        wait_for(lambda: listening(port))
        keys = {name.lower(): value for name, value in CREDENTIALS.items()}
        client = boto3.client("s3", endpoint_url=env["AWS_ENDPOINT_URL"], region_name="us-east-1", **keys)
        client.create_bucket(Bucket="bucket")
        yield client, env


def download(client, folder):
    for page in client.get_paginator("list_objects_v2").paginate(Bucket="bucket"):
        for key in (entry["Key"] for entry in page["Contents"]):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(client.get_object(Bucket="bucket", Key=key)["Body"].read())
    return folder

"""All tasks of one Slurm allocation, as a cluster."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distributed import Client, Scheduler, SchedulerPlugin
from distributed.core import Status
from distributed.utils import silence_logging_cmgr

from ..engine.progress import log
from ..errors import InputError, RunError
from .existing import join, scheduler_address
from .queues import import_jobqueue
from .spec import LOOPBACK_PORT, ClusterSpec

_CLIENT_RANK = 1


@contextmanager
def allocation(spec: ClusterSpec) -> Iterator[Client]:
    """Task 1 of the allocation is the client. Task 0 is the scheduler and the others are workers: they never return."""
    if "SLURM_STEP_ID" not in os.environ or int(os.environ.get("SLURM_NTASKS", 0)) < 3:
        raise InputError("An allocation needs three Slurm tasks or more. Start the command with srun --ntasks=N.")
    import_jobqueue()
    if not os.access(".", os.W_OK):
        raise InputError(f"The tasks meet through a file in {os.getcwd()}. Start in a shared folder that is writable.")
    # A requeued job keeps its id, and must not find the file of an attempt that was killed.
    attempt = "-".join(os.environ.get(f"SLURM_{name}", "0") for name in ("JOB_ID", "RESTART_COUNT", "STEP_ID"))
    file, rank = f".daskcomplexity-{attempt}.json", int(os.environ["SLURM_PROCID"])
    if rank != _CLIENT_RANK:
        _serve(spec, file, rank)
    with join(scheduler_address(file, spec.worker_timeout), spec.worker_timeout) as client:
        # A short run would otherwise end, and take the scheduler away, before the last worker has found it.
        with suppress(TimeoutError):
            client.wait_for_workers(int(os.environ["SLURM_NTASKS"]) - 2, timeout=spec.worker_timeout)
        log.info("%d worker(s) in Slurm job %s", len(client.nthreads()), os.environ["SLURM_JOB_ID"])
        yield client


def _serve(spec: ClusterSpec, file: str, rank: int) -> None:
    """Be the scheduler or a worker until the client leaves, then exit with 0: srun gives the client's status."""
    from dask_jobqueue.slurm import SLURMRunner

    if rank:
        scheduler_address(file, spec.worker_timeout)
    signal.signal(signal.SIGINT, lambda *_: sys.exit(0))  # How SLURMRunner ends a task.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm signals every task, and the client must be first to stop.
    granted = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_PER_TASK", 1)) * 2**20
    network = {"interface": spec.interface, "dashboard_address": LOOPBACK_PORT}
    try:
        with silence_logging_cmgr(logging.CRITICAL):
            SLURMRunner(
                scheduler_file=file,
                scheduler_options={**network, "plugins": [_EndWithClient(spec.worker_timeout)]},
                worker_options={
                    **network,
                    "nthreads": spec.threads,
                    "memory_limit": spec.memory_limit or granted or "2GB",
                    "death_timeout": spec.worker_timeout,
                },
            )
            signal.pause()  # The runner's signal is on its way.
    except (OSError, ValueError, RuntimeError) as error:
        raise RunError(f"Slurm task {rank} cannot start: {error}") from None


class _EndWithClient(SchedulerPlugin):
    """A client that is killed, or never comes, must not leave the allocation idle until its time limit."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.first: str | None = None

    async def start(self, scheduler: Scheduler) -> None:
        self.deadline = asyncio.get_running_loop().call_later(self.seconds, self.remove_client, scheduler, "")

    def add_client(self, scheduler: Scheduler, client: str) -> None:
        self.deadline.cancel()
        self.first = self.first or client

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if self.first in (None, client) and scheduler.status == Status.running:
            scheduler.loop.add_callback(scheduler.close)

"""Slurm and PBS, through dask-jobqueue."""

import asyncio
import logging
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import dask
from distributed import Client, Scheduler, SchedulerPlugin
from distributed.core import Status
from distributed.utils import silence_logging_cmgr
from tornado.ioloop import PeriodicCallback

from ..engine.progress import log
from ..errors import InputError, RunError
from .existing import join, scheduler_address
from .spec import LOOPBACK_PORT, WORKER_CONFIG, ClusterSpec

_CLIENT_RANK = 1
_MILLISECONDS_BETWEEN_REPLACEMENTS = 5000


@contextmanager
def job_queue(spec: ClusterSpec) -> Iterator[Client]:
    """Each worker is a job of its own: a fixed number of them, or as many as the work needs up to `max_workers`."""
    launcher = getattr(_jobqueue(), {"slurm": "SLURMCluster", "pbs": "PBSCluster"}[str(spec.kind)])
    if not shutil.which(submit := launcher.job_cls.submit_command):
        raise InputError(f"There is no {submit} here. Run this on a node that can submit jobs, or use --cluster local.")
    try:
        queue = launcher(job_cls=_tolerant(launcher.job_cls), **_queue_options(spec))
    except (TypeError, ValueError) as error:
        raise InputError(f"dask-jobqueue refused the [cluster] settings: {error}") from None

    async def submit_jobs() -> PeriodicCallback:
        queue.scale(spec.workers or 1)
        await queue
        # Dask submits a job again, after it was cancelled or ran out of time, only when it is next asked to scale.
        replace = PeriodicCallback(lambda: queue.scale(jobs=len(queue.worker_spec)), _MILLISECONDS_BETWEEN_REPLACEMENTS)
        replace.start()
        return replace

    with queue:
        replacing = queue.sync(submit_jobs)
        try:
            if not any(job.job_id for job in queue.workers.values()):
                raise InputError(f"{submit} accepted no worker's job. Check the job file's [cluster] table.")
            if spec.max_workers:
                # A job is slow to come back, so a worker outlasts the short gaps between steps.
                queue.adapt(minimum=spec.workers or 0, maximum=spec.max_workers, interval="2s", wait_count=30)
            with Client(queue) as client:
                yield client
        finally:
            queue.loop.add_callback(replacing.stop)


def _tolerant(job_class: Any) -> type:
    class Job(job_class):
        """A job that the queue refuses, such as one above a quota, leaves the others running."""

        async def start(self) -> None:
            try:
                await super().start()
            except RuntimeError as error:
                reason = str(error).rpartition("stderr:")[2].strip()
                log.warning("%s refused a worker's job: %s", self.submit_command, reason)
                self.status = Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # Dask asserts this of any job that is still referred to.

    return Job


def _queue_options(spec: ClusterSpec) -> dict[str, Any]:
    def given(name: str) -> Any:
        return spec.jobqueue.get(name, dask.config.get(f"jobqueue.{spec.kind}.{name}", None))

    options = {"cores": spec.threads, "processes": 1, "memory": spec.memory_limit or f"{2 * spec.threads}GB"}
    options |= {
        name: getattr(spec, name) for name in ("queue", "account", "walltime", "interface") if getattr(spec, name)
    }
    exports = [f"export DASK_{key.upper().replace('.', '__')}={value}" for key, value in WORKER_CONFIG.items()]
    return {
        **options,
        **spec.jobqueue,
        "job_script_prologue": [*exports, *(given("job_script_prologue") or ())],
        "worker_extra_args": ["--dashboard-address", LOOPBACK_PORT, *(given("worker_extra_args") or ())],
        "scheduler_options": {"dashboard_address": LOOPBACK_PORT, **(given("scheduler_options") or {})},
    }


@contextmanager
def allocation(spec: ClusterSpec) -> Iterator[Client]:
    """Task 1 of the allocation is the client. Task 0 is the scheduler and the others are workers: they never return."""
    if "SLURM_STEP_ID" not in os.environ or int(os.environ.get("SLURM_NTASKS", 0)) < 3:
        raise InputError("An allocation needs three Slurm tasks or more. Start the command with srun --ntasks=N.")
    _jobqueue()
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


def _jobqueue() -> ModuleType:
    handler = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("Slurm and PBS need dask-jobqueue. Install daskcomplexity[hpc].") from None
    signal.signal(signal.SIGINT, handler)  # The import replaces it.
    return dask_jobqueue

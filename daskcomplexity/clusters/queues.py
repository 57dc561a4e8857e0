"""A Slurm or PBS job for each worker, through dask-jobqueue."""

import asyncio
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import dask
from distributed import Client
from distributed.core import Status
from tornado.ioloop import PeriodicCallback

from ..engine.progress import log
from ..errors import InputError
from .spec import LOOPBACK_PORT, WORKER_CONFIG, WORKER_ENVIRONMENT, ClusterSpec

_MILLISECONDS_BETWEEN_REPLACEMENTS = 1000
_MOST_SECONDS_BETWEEN_SUBMISSIONS = 60


@contextmanager
def job_queue(spec: ClusterSpec) -> Iterator[Client]:
    """Each worker is a job of its own: a fixed number of them, or as many as the work needs up to `max_workers`."""
    launcher = getattr(import_jobqueue(), {"slurm": "SLURMCluster", "pbs": "PBSCluster"}[str(spec.kind)])
    if not shutil.which(submit := launcher.job_cls.submit_command):
        raise InputError(f"There is no {submit} here. Run this on a node that can submit jobs, or use --cluster local.")
    accepted = threading.Event()
    try:
        queue = launcher(job_cls=_persistent(launcher.job_cls, accepted, spec.worker_timeout), **_queue_options(spec))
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
            if not accepted.wait(spec.worker_timeout):
                raise InputError(
                    f"{submit} accepted no worker's job within {spec.worker_timeout:g} s. Check the job file's "
                    "[cluster] table. If the queue is only full, wait longer with --worker-timeout."
                )
            if spec.max_workers:
                # A job is slow to come back, so a worker outlasts the short gaps between steps.
                queue.adapt(minimum=spec.workers or 0, maximum=spec.max_workers, interval="2s", wait_count=30)
            with Client(queue) as client:
                yield client
        finally:
            queue.loop.add_callback(replacing.stop)


def _persistent(job_class: Any, accepted: threading.Event, worker_timeout: float) -> type:
    """A kind of job that is submitted again while the queue refuses it. `accepted` is set once any is taken."""
    longest_pause = min(_MOST_SECONDS_BETWEEN_SUBMISSIONS, worker_timeout / 4)
    reasons: set[str] = set()

    class Job(job_class):
        retrying: asyncio.Task[None] | None = None

        async def start(self) -> None:
            self.withdrawn = asyncio.Event()
            if not await self.submit():
                # In the background, since Dask starts and stops no other job until this returns.
                self.retrying = asyncio.create_task(self.submit_until_accepted())
                self.status = Status.running

        async def submit(self) -> bool:
            try:
                await super().start()
            except RuntimeError as error:
                if (reason := str(error).rpartition("stderr:")[2].strip()) not in reasons:
                    reasons.add(reason)
                    log.warning("%s refused a worker's job: %s. It is submitted again.", self.submit_command, reason)
                return False
            accepted.set()
            return True

        async def submit_until_accepted(self) -> None:
            pause = 1.0
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.withdrawn.wait(), min(pause, longest_pause))
                if self.withdrawn.is_set() or await self.submit():
                    return
                pause = min(2 * pause, longest_pause)

        async def close(self) -> None:
            if self.retrying:
                self.withdrawn.set()
                await self.retrying  # A submission that is under way gives a job to cancel.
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
    exports += [f"export {name}={value}" for name, value in WORKER_ENVIRONMENT.items()]
    return {
        **options,
        **spec.jobqueue,
        "job_script_prologue": [*exports, *(given("job_script_prologue") or ())],
        "worker_extra_args": ["--dashboard-address", LOOPBACK_PORT, *(given("worker_extra_args") or ())],
        "scheduler_options": {"dashboard_address": LOOPBACK_PORT, **(given("scheduler_options") or {})},
    }


def import_jobqueue() -> ModuleType:
    handler = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("Slurm and PBS need dask-jobqueue. Install daskcomplexity[hpc].") from None
    signal.signal(signal.SIGINT, handler)  # The import replaces it.
    return dask_jobqueue

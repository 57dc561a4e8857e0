"""Start or join the cluster that a spec describes, and stop what we started."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.comm import CommClosedError

from ..engine.progress import log
from ..errors import RunError
from . import queues
from .checks import WORKER_TIMEOUT
from .existing import join, scheduler_address
from .spec import LOOPBACK, LOOPBACK_PORT, WORKER_CONFIG, ClusterSpec


@contextmanager
def cluster(spec: ClusterSpec) -> Iterator[Callable[[], Client]]:
    """Yields a function that connects when it is first called."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({WORKER_TIMEOUT: spec.worker_timeout, **WORKER_CONFIG}))
        clients: list[Client] = []

        @cache
        def connect() -> Client:
            clients.append(stack.enter_context(_connect(spec)))
            return clients[0]

        if spec.kind == "allocation":
            connect()  # Every task of the allocation runs this command, and must take up its role at once.
        try:
            yield connect
        except Exception as error:
            # Dask has many errors for a scheduler that has gone, depending on the call that finds out.
            if isinstance(error, CancelledError | CommClosedError) or any(c.status != "running" for c in clients):
                raise RunError(
                    "The scheduler went away or cancelled the work. A run with --output keeps its finished work: run "
                    "the same command again to resume."
                ) from None
            raise


def _connect(spec: ClusterSpec) -> AbstractContextManager[Client]:
    if spec.scheduler_file:
        return join(scheduler_address(spec.scheduler_file, spec.worker_timeout), spec.worker_timeout)
    if spec.address:
        return join(spec.address, spec.worker_timeout)
    if spec.kind == "allocation":
        return queues.allocation(spec)
    return queues.job_queue(spec) if spec.kind in ("slurm", "pbs") else _local(spec)


@contextmanager
def _local(spec: ClusterSpec) -> Iterator[Client]:
    with LocalCluster(
        n_workers=spec.workers or max(1, CPU_COUNT // spec.threads),
        threads_per_worker=spec.threads,
        memory_limit=spec.memory_limit or "auto",
        host=LOOPBACK,
        dashboard_address=LOOPBACK_PORT,
        worker_dashboard_address=LOOPBACK_PORT,
        silence_logs=logging.CRITICAL,
    ) as local:
        log.info("started %d local worker(s)", len(local.workers))
        with Client(local) as client:
            yield client

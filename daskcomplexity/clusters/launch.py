"""Start or join the cluster that a spec describes, and stop what we started."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from ..errors import RunError
from ..progress import log
from . import queues
from .checks import WORKER_TIMEOUT
from .spec import ClusterSpec

LOOPBACK = "127.0.0.1"
# Our tasks return almost nothing, so there is nothing to spill, and a paused worker would stay paused.
WORKER_CONFIG = {f"distributed.worker.memory.{threshold}": False for threshold in ("target", "spill", "pause")}


@contextmanager
def cluster(spec: ClusterSpec) -> Iterator[Callable[[], Client]]:
    """Yields a function that connects when it is first called."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({WORKER_TIMEOUT: spec.worker_timeout, **WORKER_CONFIG}))

        @cache
        def connect() -> Client:
            return stack.enter_context(_connect(spec, stack))

        if spec.kind == "allocation":
            connect()  # Every task of the allocation runs this command, and must take up its role at once.
        yield connect


def _connect(spec: ClusterSpec, stack: ExitStack) -> Client:
    if spec.address or spec.scheduler_file:
        return _join(spec)
    if spec.kind == "allocation":
        return queues.allocation(spec, stack)
    if spec.kind in ("slurm", "pbs"):
        return Client(stack.enter_context(queues.job_queue(spec)))
    local = LocalCluster(
        n_workers=spec.workers or max(1, CPU_COUNT // spec.threads),
        threads_per_worker=spec.threads,
        memory_limit=spec.memory_limit or "auto",
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=f"{LOOPBACK}:0",
        silence_logs=logging.CRITICAL,
    )
    log.info("started %d local worker(s)", len(local.workers))
    return Client(stack.enter_context(local))


def _join(spec: ClusterSpec) -> Client:
    try:
        # TLS comes from Dask's own configuration.
        return Client(spec.address, scheduler_file=spec.scheduler_file, timeout=spec.worker_timeout)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise RunError(
            f"Cannot reach the scheduler at {spec.address or spec.scheduler_file}: {error}. Check that it runs, its "
            "address, and Dask's TLS settings."
        ) from None

"""Start or join the cluster that a spec describes, and stop what we started."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

import dask
from distributed import Client
from distributed.comm import CommClosedError

from ..engine.placement import WORKER_TIMEOUT
from ..errors import RunError
from .allocation import allocation
from .existing import join, scheduler_address
from .local import local_cluster
from .queues import job_queue
from .spec import WORKER_CONFIG, ClusterSpec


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
        return allocation(spec)
    return job_queue(spec) if spec.kind in ("slurm", "pbs") else local_cluster(spec)

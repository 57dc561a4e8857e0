"""Worker processes on this machine."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from types import FrameType
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Nanny

from ..engine.progress import log
from .spec import LOOPBACK, LOOPBACK_PORT, WORKER_ENVIRONMENT, ClusterSpec

_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"


@contextmanager
def local_cluster(spec: ClusterSpec) -> Iterator[Client]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({_ENVIRONMENT: dask.config.get(_ENVIRONMENT) | WORKER_ENVIRONMENT}))
        # Dask cannot stop a cluster that is half started.
        with _signals_put_off():
            local = stack.enter_context(
                LocalCluster(
                    n_workers=spec.workers or max(1, CPU_COUNT // spec.threads),
                    threads_per_worker=spec.threads,
                    memory_limit=spec.memory_limit or "auto",
                    worker_class=_DeafNanny,
                    host=LOOPBACK,
                    dashboard_address=LOOPBACK_PORT,
                    worker_dashboard_address=LOOPBACK_PORT,
                    silence_logs=logging.CRITICAL,
                )
            )
            client = stack.enter_context(Client(local))
        log.info("started %d local worker(s)", len(local.workers))
        yield client


class _DeafNanny(Nanny):
    """Starts workers that do not hear Ctrl-C. A terminal sends it to every process, and the client stops them."""

    async def instantiate(self) -> Any:
        if hasattr(signal, "pthread_sigmask"):
            resource_tracker.ensure_running()  # Its start would unblock the signal again.
            # This is Dask's own thread. A process inherits the mask, so it holds before Python has even started.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        return await super().instantiate()


@contextmanager
def _signals_put_off() -> Iterator[None]:
    """The first SIGINT or SIGTERM takes effect at the end of the block, and a second one at once."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    received: list[int] = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)
        restore()

    handlers = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        signal.signal(number, note)
    try:
        yield
    finally:
        restore()
        if received:
            signal.raise_signal(received[0])

"""End a run that has been left without workers. Dask itself would wait for ever."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future

from ..errors import RunError

WORKER_TIMEOUT = "daskcomplexity.worker_timeout"
_SECONDS_BETWEEN_LOOKS = 1


@contextmanager
def workers_watched(client: Client) -> Iterator[None]:
    """Raise a RunError from whatever waits inside this block, once its tasks have had no worker for the timeout.

    Cancelling the tasks ends any wait for them, dask-ml's included. Tasks that the client had before are left alone.
    """
    seconds = parse_timedelta(dask.config.get(WORKER_TIMEOUT, 600))
    earlier, ended, gave_up = set(client.futures), threading.Event(), threading.Event()

    def watch() -> None:
        served = time.monotonic()
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            waiting = [key for key, state in client.futures.copy().items() if key not in earlier and not state.done()]
            with suppress(Exception):  # If the scheduler has gone, the run finds that out for itself.
                # An adaptive cluster rightly has no workers while nothing waits.
                if not waiting or client.nthreads():
                    served = time.monotonic()
                elif time.monotonic() - served > seconds + _SECONDS_BETWEEN_LOOKS:
                    gave_up.set()
                    client.cancel([Future(key, client) for key in waiting])

    threading.Thread(target=watch, name="daskcomplexity-watch", daemon=True).start()
    try:
        yield
    except Exception:
        if not gave_up.is_set():
            raise
        raise RunError(
            f"No worker arrived within {seconds:g} s, and the run has none left. Check the workers' logs and the "
            f"queue, or wait longer with --worker-timeout (in Python, Dask's setting {WORKER_TIMEOUT}). A run with "
            "--output keeps its finished work: run the same command again to resume."
        ) from None
    finally:
        ended.set()

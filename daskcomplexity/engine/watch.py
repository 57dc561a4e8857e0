"""Watch a cluster's workers while tasks wait. Dask itself would wait for ever for a worker that can take them."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .backends import OnClient
from .placement import Placement, no_worker_within, worker_timeout

_SECONDS_BETWEEN_LOOKS = 1


class PlacementChanged(Exception):
    """The waiting tasks were withdrawn, so that they can be handed to other workers."""


@contextmanager
def workers_watched(placement: Placement, backend: OnClient) -> Iterator[None]:
    """Check the workers that join, and end any wait inside this block once its tasks have nowhere to run."""
    seconds, ended, reasons = worker_timeout(), threading.Event(), list[Exception]()

    def watch() -> None:
        served = time.monotonic()
        while not reasons and not ended.wait(_SECONDS_BETWEEN_LOOKS):
            with suppress(Exception):  # If the scheduler has gone, the run finds that out for itself.
                placement.check(only_newcomers=bool(placement.usable))
                # An adaptive cluster rightly has no workers while nothing waits.
                if placement.usable or not backend.is_waiting:
                    served = time.monotonic()
                if time.monotonic() - served > seconds + _SECONDS_BETWEEN_LOOKS:
                    reasons.append(no_worker_within(seconds, ", and the run has none left"))
                elif backend.leaves_out_most_of(placement.usable):
                    reasons.append(PlacementChanged())
                if reasons:
                    backend.stop()

    threading.Thread(target=watch, name="daskcomplexity-watch", daemon=True).start()
    try:
        yield
        # An unfit worker that joined since the last look has turned tasks away, and is not yet named.
        with suppress(Exception):
            placement.check(only_newcomers=True)
    except Exception:
        if reasons:
            raise reasons[0] from None
        raise
    finally:
        ended.set()

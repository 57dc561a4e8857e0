"""Where tasks run: on a Dask client, or on Dask's local threads. Both take the same calls."""

import threading
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import Any

import dask
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import Client, Future, as_completed

from ..storage.faults import patiently
from .serial import on_worker, serially

# Each storage request is already made again. These are for the faults that outlast that, and for reading the source.
_RETRIES = 3

Advance = Callable[[], None]


class OnClient:
    """Tasks are handed over at once, with their dependencies, and Dask orders them."""

    def __init__(self, client: Client) -> None:
        self.scheduler: Any = client
        self._client, self._stopped, self._lock = client, False, threading.Lock()
        self._pending: set[Future] = set()

    def start(
        self, name: str, calls: Sequence[Any], inputs: Sequence[Any], priority: int, advance: Advance
    ) -> list[Any]:
        """A future for each call(input). Inputs may hold earlier futures, or Dask values."""
        # The dashboard groups tasks by the first part of their key.
        token = uuid.uuid4().hex
        keys = [(f"{name.replace('.', '_')}-{token}", number) for number in range(len(calls))]
        options = {"retries": _RETRIES, "priority": priority}
        with self._lock, warnings.catch_warnings():
            # Rows that are in the client's memory have no other way to the workers.
            warnings.filterwarnings("ignore", "Sending large graph")
            if self._stopped:
                raise CancelledError
            if _holds_dask_values(inputs):
                futures = self._client.compute(_as_delayed(on_worker, calls, inputs, keys), **options)
            else:
                # Merging thousands of delayed values into one graph takes quadratic time, and `map` does not.
                futures = self._client.map(on_worker, calls, inputs, key=keys, **options) if calls else []
            self._pending.update(futures)
        return futures

    def finish(self, futures: list[Any], advance: Advance) -> list[Any]:
        for future in as_completed(futures, loop=self._client.loop):
            if future.status in ("error", "cancelled"):
                future.result()
            advance()
        values = self._client.gather(futures)
        with self._lock:
            self._pending.difference_update(futures)
        return values

    def stop(self) -> None:
        with self._lock:
            # Cancelling a finished future whose dependents were released makes the scheduler drop the client.
            self._stopped, pending = True, [future for future in self._pending if future.status == "pending"]
        if pending and self._client.status == "running":
            self._client.cancel(pending)


class OnThreads:
    """Tasks run as they are handed over, in one pool that all callers share, so their inputs are always ready."""

    scheduler: Any = "threads"

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT)

    def start(
        self, name: str, calls: Sequence[Any], inputs: Sequence[Any], priority: int, advance: Advance
    ) -> list[Any]:
        if len(calls) == 1 and not _holds_dask_values(inputs):  # A graph would cost more than many a small task.
            value = self._pool.submit(_retried, calls[0], inputs[0]).result()
            advance()
            return [value]
        token = uuid.uuid4().hex
        keys = dict.fromkeys((f"{name}-{token}", number) for number in range(len(calls)))
        callback = Callback(posttask=lambda key, *_: advance() if key in keys else None)
        options = {"pool": self._pool, "callbacks": [callback._callback]}
        if _holds_dask_values(inputs):
            return list(dask.compute(*_as_delayed(_retried, calls, inputs, list(keys)), scheduler="threads", **options))
        graph = {key: (partial(_retried, call, own),) for key, call, own in zip(keys, calls, inputs)}
        return list(dask.threaded.get(graph, list(keys), **options))

    def finish(self, values: list[Any], advance: Advance) -> list[Any]:
        return values

    def stop(self) -> None:
        """Waits for the tasks that are running, so that none is still writing after a failure."""
        self._pool.shutdown()


def _retried(call: Callable[[Any], Any], inputs: Any) -> Any:
    return patiently(lambda: serially(call, inputs))


def _holds_dask_values(inputs: Sequence[Any]) -> bool:
    return any(isinstance(value, Delayed) for own in inputs for value in own)


def _as_delayed(wrapper: Any, calls: Sequence[Any], inputs: Sequence[Any], keys: Sequence[Any]) -> list[Delayed]:
    tasks = []
    for call, own, (name, number) in zip(calls, inputs, keys):
        function = dask.delayed(partial(wrapper, call), name=f"call-{name}-{number}", traverse=False)
        tasks.append(function(own, dask_key_name=f"{name}-{number}"))
    return tasks

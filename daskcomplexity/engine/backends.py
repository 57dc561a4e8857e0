"""Where tasks run: on a Dask client, or on Dask's local threads. Both take the same calls."""

import pickle
import threading
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import dask
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import Future

from ..storage.faults import patiently
from .caches import forget_runs
from .guard import seal
from .placement import Placement
from .serial import serially

# Each storage request is already made again. These are for the faults that outlast that, and for reading the source.
_RETRIES = 3
_SECONDS_BETWEEN_LOOKS = 1

Advance = Callable[[], None]


class OnClient:
    """Tasks are handed over at once, with their dependencies, and Dask orders them."""

    def __init__(self, placement: Placement) -> None:
        self._placement, self._client = placement, placement.client
        self._stopped, self._lock = False, threading.Lock()
        # Each future that is not yet gathered, with the workers that it is restricted to while some are avoided.
        self._pending: dict[Future, frozenset[str] | None] = {}

    def start(
        self, name: str, calls: Sequence[Any], inputs: Sequence[Any], priority: int, advance: Advance
    ) -> list[Any]:
        """A future for each call(input). Inputs may hold earlier futures, or Dask values."""
        # The dashboard groups tasks by the first part of their key.
        token = uuid.uuid4().hex
        keys = [(f"{name.replace('.', '_')}-{token}", number) for number in range(len(calls))]
        task, calls, inputs = self._placement.guard.task, seal(list(calls)), seal(list(inputs))

        def submit(**options: Any) -> list[Future]:
            if _holds_dask_values(inputs):
                return self._client.compute(_as_delayed(task, calls, inputs, keys), **options)
            # Merging thousands of delayed values into one graph takes quadratic time, and `map` does not.
            return self._client.map(task, calls, inputs, key=keys, **options) if calls else []

        return self._submitted(submit, priority)

    def _submitted(self, submit: Callable[..., list[Future]], priority: int = 0) -> list[Future]:
        with self._lock, warnings.catch_warnings():
            # Rows that are in the client's memory have no other way to the workers.
            warnings.filterwarnings("ignore", "Sending large graph")
            if self._stopped:
                raise CancelledError
            restricted, options = bool(self._placement.avoided), self._placement.options(priority)
            futures = submit(retries=_RETRIES, **options)
            self._pending |= dict.fromkeys(futures, frozenset(options.get("workers", ())) if restricted else None)
        return futures

    def finish(self, futures: list[Any], advance: Advance) -> list[Any]:
        return [pickle.loads(sealed) for sealed in self._gathered(futures, advance)]

    def compute(self, *collections: Any) -> tuple[Any, ...]:
        """As `dask.compute`."""
        return tuple(self._gathered(self._submitted(partial(self._client.compute, list(collections))), lambda: None))

    def _gathered(self, futures: list[Future], advance: Advance) -> list[Any]:
        done: SimpleQueue[Future] = SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        for _ in futures:
            if (future := self._next(done)).status in ("error", "cancelled"):
                future.result()
            advance()
        values = self._client.gather(futures)
        with self._lock:
            for future in futures:
                self._pending.pop(future, None)
        return values

    def _next(self, done: "SimpleQueue[Future]") -> Future:
        """A client that is closed calls nobody back."""
        while self._client.status == "running" and not self._stopped:
            with suppress(Empty):
                return done.get(timeout=_SECONDS_BETWEEN_LOOKS)
        raise CancelledError

    @property
    def is_waiting(self) -> bool:
        return any(not future.done() for future in self._pending.copy())

    def leaves_out_most_of(self, usable: set[str]) -> bool:
        """Whether waiting tasks are restricted to at most half of the workers that could now take them."""
        lists = {workers for future, workers in self._pending.copy().items() if workers and not future.done()}
        return any(0 < len(usable) >= 2 * len(workers & usable) for workers in lists)

    def stop(self) -> None:
        with self._lock:
            # Cancelling a finished future whose dependents were released makes the scheduler drop the client.
            self._stopped, pending = True, [future for future in self._pending if future.status in ("pending", "lost")]
        if pending and self._client.status == "running":
            self._client.cancel(pending)

    def let_go(self) -> None:
        if self._client.status == "running" and self._placement.usable:
            with suppress(OSError):
                self._client.run(forget_runs, workers=sorted(self._placement.usable), on_error="ignore")


class OnThreads:
    """Tasks run as they are handed over, in one pool that all callers share, so their inputs are always ready."""

    def __init__(self, threads: int | None) -> None:
        self._pool = ThreadPoolExecutor(threads or dask.config.get("num_workers", None) or CPU_COUNT)

    def start(
        self, name: str, calls: Sequence[Any], inputs: Sequence[Any], priority: int, advance: Advance
    ) -> list[Any]:
        if len(calls) == 1 and not _holds_dask_values(inputs):  # A graph would cost more than many a small task.
            value = self._pool.submit(_retried, calls[0], inputs[0]).result()
            advance()
            return [value]
        token = uuid.uuid4().hex
        keys = dict.fromkeys((f"{name}-{token}", number) for number in range(len(calls)))

        def note(key: Any, *_: Any) -> None:
            if key in keys:
                advance()

        # Dask's callbacks: start, start_state, pretask, posttask and finish.
        options = {"pool": self._pool, "callbacks": [(None, None, None, note, None)]}
        if _holds_dask_values(inputs):
            return list(dask.compute(*_as_delayed(_retried, calls, inputs, list(keys)), scheduler="threads", **options))
        graph = {key: (partial(_retried, call, given),) for key, call, given in zip(keys, calls, inputs)}
        return list(dask.threaded.get(graph, list(keys), **options))

    def finish(self, values: list[Any], advance: Advance) -> list[Any]:
        return values

    def compute(self, *collections: Any) -> tuple[Any, ...]:
        return dask.compute(*collections, scheduler="threads", pool=self._pool)

    def stop(self) -> None:
        """Waits for the tasks that are running, so that none is still writing after a failure."""
        self._pool.shutdown()

    def let_go(self) -> None:
        forget_runs()


def _retried(call: Callable[[Any], Any], inputs: Any) -> Any:
    return patiently(lambda: serially(call, inputs))


def _holds_dask_values(inputs: Sequence[Any]) -> bool:
    return any(isinstance(value, Delayed) for given in inputs for value in given)


def _as_delayed(wrapper: Any, calls: Sequence[Any], inputs: Sequence[Any], keys: Sequence[Any]) -> list[Delayed]:
    tasks = []
    for call, given, (name, number) in zip(calls, inputs, keys):
        function = dask.delayed(partial(wrapper, call), name=f"call-{name}-{number}", traverse=False)
        tasks.append(function(given, dask_key_name=f"{name}-{number}"))
    return tasks

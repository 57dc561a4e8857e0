"""Run a step's tasks on Dask, skipping those that have a done marker."""

import errno
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, as_completed, default_client
from threadpoolctl import ThreadpoolController

from ..errors import InputError, RunError
from ..storage.store import Store
from ..storage.work import LostWork
from .progress import duration, log, track

_MOST_GROUPS = 128


class Task(NamedTuple):
    """What a task's function gets first: the store, and the name under which it may write one object."""

    store: Store
    name: str


@dataclass
class Executor:
    """Tasks go to the client, or to local threads where there is none."""

    connect: Callable[[], Client | None]
    seconds: dict[str, float] = field(default_factory=dict)
    costs: dict[str, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def client(self) -> Client | None:
        """Asked for on first need, so that bad input or a finished store starts no cluster."""
        return self.connect()

    def step(
        self, store: Store, step: str, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """What function(task, *arguments[k]) returns for each k, as JSON gives it back."""
        outcomes = store.work.outcomes(step)
        todo = [number for number in range(len(arguments)) if number not in outcomes]
        if todo:
            if outcomes:
                log.info("%s: resuming after %d of %d tasks", step, len(outcomes), len(arguments))
            store.work.begin(step, len(arguments))
            calls = [
                (partial(_marked, function, Task(store, f"{step}/{number}")), *arguments[number]) for number in todo
            ]
            # Outcomes come from the markers, so nothing waits on a worker that died after it finished a task.
            self._submit(step, calls, len(outcomes), keep=False)
            outcomes = store.work.outcomes(step)
        if len(outcomes) < len(arguments):
            raise LostWork(f"A done marker of {step} in {store.url} is missing. Run the same command again.")
        return [outcomes[number] for number in range(len(arguments))]

    def once(self, store: Store, step: str, function: Callable[[], Any]) -> Any:
        """Do small work on the client, unless an earlier run did."""
        if outcomes := store.work.outcomes(step):
            return outcomes[0]
        store.work.begin(step, 1)
        _marked(lambda _: function(), Task(store, f"{step}/0"))
        return store.work.read_json(f"{step}/0.done")

    def run(self, step: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run (function, *arguments) calls that leave no marker. Only a last argument may be a Dask value."""
        return self._submit(step, calls, 0, keep=True)

    def _submit(self, step: str, calls: Sequence[tuple[Any, ...]], done: int, keep: bool) -> list[Any]:
        client, name = self.client, f"{step}-{uuid.uuid4().hex}"
        with track(step, done, done + len(calls)) as advance:
            if client is None:
                return _on_threads(_as_delayed(calls, name), advance)
            return _wait_for(client, send_to(client, calls, name), advance, keep)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.monotonic() - began
        log.info("%s: done in %s", name, duration(self.seconds[name]))

    def scheduler(self) -> Any:
        """A context in which Dask collections run where our tasks do."""
        return dask.config.set(scheduler=self.client or "threads")


def _on_threads(tasks: list[Delayed], advance: Callable[[], None]) -> list[Any]:
    keys = {task.key for task in tasks}
    callback = Callback(posttask=lambda key, *_: advance() if key in keys else None)
    # Leaving the pool waits for it, so that no task is still writing after a failure.
    with ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT) as pool:
        return list(dask.compute(*tasks, scheduler="threads", pool=pool, callbacks=[callback._callback]))


def send_to(client: Client, calls: Sequence[tuple[Any, ...]], name: str) -> list[Future]:
    with warnings.catch_warnings():
        # Rows that are in the client's memory have no other way to the workers.
        warnings.filterwarnings("ignore", "Sending large graph")
        if any(isinstance(call[-1], Delayed) for call in calls):
            return client.compute(_as_delayed(calls, name))
        # Merging thousands of delayed values into one graph takes quadratic time, and `map` does not.
        keys = [f"{name}-{number}" for number in range(len(calls))]
        return client.map(_serial, [partial(call[0], *call[1:]) for call in calls], key=keys)


def _wait_for(client: Client, futures: list[Future], advance: Callable[[], None], keep: bool) -> list[Any]:
    try:
        for future in as_completed(futures, loop=client.loop):
            if future.status in ("error", "cancelled"):
                future.result()
            if not keep:
                future.release()  # Or Dask would run it again when its worker leaves.
            advance()
        return client.gather(futures) if keep else []
    except BaseException:
        if client.status == "running":
            client.cancel(futures)
        raise


def executor_for(client: Client | None) -> Executor:
    """The given client while it runs, or else the active one, or else local threads."""
    if client is not None and client.status == "running":
        return Executor(lambda: client)
    try:
        active = default_client()
    except ValueError:
        active = None
    return Executor(lambda: active)


def groups(count: int, most: int = _MOST_GROUPS) -> list[range]:
    """Runs of chunks for a reduction, so that the client merges a bounded number of parts, in a fixed order."""
    edges = np.linspace(0, count, min(count, most, _MOST_GROUPS) + 1).astype(int)
    return [range(start, stop) for start, stop in zip(edges, edges[1:])]


@contextmanager
def faults_explained(url: str) -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise RunError(
            f"Workers kept dying in {error.task}, most likely for lack of memory. Run again with more memory per "
            f"thread: {url} keeps the finished work."
        ) from None
    except PermissionError as error:
        raise InputError(f"No permission: {error}. Check the access rights or credentials for it.") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"There is no room left to write {url} ({error.strerror}). Free some space, and run the same command to "
            "resume. `daskcomplexity plan` gives the space needed."
        ) from None


@cache
def thread_pools() -> ThreadpoolController:
    import sklearn.cluster  # noqa: F401  Its OpenMP and BLAS libraries must be loaded to be found.

    return ThreadpoolController()


def _serial(function: Callable[..., Any], *arguments: Any) -> Any:
    # Dask is the only source of parallelism, and a sum's rounding must not depend on a thread count.
    thread_pools().limit(limits=1)
    return function(*arguments)


def _marked(function: Callable[..., Any], task: Task, *arguments: Any) -> None:
    outcome = function(task, *arguments)
    # The source is read before the store is taken, and nothing that it depends on is in the store.
    if not task.name.startswith("ingest.source"):
        task.store.header()
    task.store.work.mark_done(task.name, outcome)


def _as_delayed(calls: Sequence[tuple[Any, ...]], name: str) -> list[Delayed]:
    tasks = []
    for number, call in enumerate(calls):
        # Arguments are bound, so that Dask neither hashes nor searches them.
        bound, lazy = (call[:-1], call[-1:]) if isinstance(call[-1], Delayed) else (call, ())
        function = dask.delayed(partial(_serial, *bound), name=f"call-{name}-{number}", traverse=False)
        tasks.append(function(*lazy, dask_key_name=f"{name}-{number}"))
    return tasks

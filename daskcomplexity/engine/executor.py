"""Hand steps to Dask, and wait for them."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any, Concatenate, TypeVar

import dask
from dask.delayed import Delayed
from distributed import Client, default_client

from ..storage.store import Store
from .backends import OnClient, OnThreads
from .outcomes import return_type
from .progress import Tracker, duration, log
from .run import Run
from .serial import one_thread
from .step import Call, Finished, Part, Step, Task
from .watch import workers_watched

T = TypeVar("T")
_MOST_GROUPS = 128
# Dask's settings are global. Two threads that overlapped would undo each other's, and leave one set after the run.
_CHOOSING_SCHEDULER = threading.Lock()


class Executor:
    """Runs the steps of one run, on the client that `connect` gives, or on local threads where it gives None.

    A step's name is its stage, a dot and more, such as "count.probe". `only_if_large` says that the client is worth
    starting only for a large table.
    """

    def __init__(self, connect: Callable[[], Client | None], only_if_large: bool = False) -> None:
        self.only_if_large = only_if_large
        self._connect, self.tracker, self._lock = connect, Tracker(), threading.RLock()
        self._backend: OnClient | OnThreads | None = None
        self._shared: dict[Any, Future[Any]] = {}
        self._unawaited: list[Step[Any]] = []
        self._failures: list[BaseException] = []
        self.resuming = False
        self.seconds: dict[str, float] = defaultdict(float)
        """The time that tasks have taken, by step."""
        self.costs: dict[str, Any] = {}
        """What counting has cost, by space, for `plan` and the benchmarks."""

    @cached_property
    def client(self) -> Client | None:
        """Asked for on first need, so that bad input or a finished store starts no cluster."""
        return self._connect()

    def prefer_threads(self) -> None:
        """The work is small, so start no client that was not asked for."""
        if self.only_if_large and "client" not in vars(self):
            self.client = None

    @contextmanager
    def working(self) -> Iterator[OnClient | OnThreads]:
        """One attempt at some work. When the outermost one ends, no task of it is left waiting to run."""
        if self._backend is not None:
            yield self._backend
            return
        with one_thread(), nullcontext() if self.client is None else workers_watched(self.client):
            self._backend = backend = OnThreads() if self.client is None else OnClient(self.client)
            try:
                yield backend
                while self._unawaited:
                    self.outcomes(self._unawaited[0])
            finally:
                backend.stop()
                self._backend, self._shared, self._unawaited, self._failures = None, {}, [], []

    def submit(
        self,
        store: Store,
        name: str,
        function: Callable[Concatenate[Task, ...], T],
        arguments: Sequence[tuple[Any, ...]],
        after: Sequence[Step[Any]] = (),
        priority: int = 0,
    ) -> Step[T]:
        """Start function(task, *arguments[k]) for each k that has no done marker, once the steps in `after` are done.

        Outcomes must be small, and made of JSON's types, arrays, named tuples and dataclasses. Call this within
        `working`. A step of `priority` -1 gets the workers that nothing else needs.
        """
        assert self._backend is not None
        if self.resuming and 0 < (done := store.work.tasks_done(name)) < len(arguments):
            log.info("%s: resuming after %d of %d tasks", name, done, len(arguments))
        parts = [[value for value in own if isinstance(value, Part)] for own in arguments]
        earlier = dict.fromkeys([*after, *(part.step for own in parts for part in own)])
        step: Step[T] = Step(name, len(arguments), list(earlier))
        gate = self._gate(name, after)
        inputs = [[*([part.step.tasks[k] for k in part.numbers] for part in own), *gate] for own in parts]
        calls = [Call(function, Task(store, f"{name}/{k}"), step.size, own) for k, own in enumerate(arguments)]
        with self.tracker.track(name, step.size * (self.client is None)) as advance:
            step.tasks = self._backend.start(name, calls, inputs, priority, advance)
        with self._lock:
            self._unawaited.append(step)
        return step

    def _gate(self, name: str, after: Sequence[Step[Any]]) -> list[Any]:
        """One future that stands for whole steps, so that the graph does not join every task to every task."""
        waiting = [task for step in after for task in step.tasks if not isinstance(task, Finished)]
        assert self._backend is not None
        return self._backend.start(f"{name}.wait", [len], [waiting], 0, lambda: None) if waiting[1:] else waiting

    def outcomes(self, step: Step[T]) -> list[T]:
        """Wait for a step. Its earlier steps come first, so that progress shows what is running."""
        if not step.finished:
            assert self._backend is not None
            for earlier in step.depends_on:
                self.outcomes(earlier)
            tasks = step.tasks
            if not all(isinstance(task, Finished) for task in tasks):
                with self.tracker.track(step.name, step.size) as advance:
                    tasks = self._backend.finish(tasks, advance)
            with self._lock:
                if not step.finished:
                    step.tasks, step.finished = tasks, True
                    self._unawaited.remove(step)
                    self.seconds[step.name] += sum(task.seconds for task in tasks)
        return [task.outcome for task in step.tasks]

    def step(
        self,
        store: Store,
        name: str,
        function: Callable[Concatenate[Task, ...], T],
        arguments: Sequence[tuple[Any, ...]],
        after: Sequence[Step[Any]] = (),
    ) -> list[T]:
        """Submit a step, and wait for it."""
        with self.working():
            return self.outcomes(self.submit(store, name, function, arguments, after))

    def once(self, store: Store, name: str, function: Callable[[], T], kind: Any = None) -> T:
        """Do small work on the client, unless an earlier run did. `kind` is its type, if `function` declares none."""

        def as_task(task: Task) -> T:
            return function()

        as_task.__annotations__["return"] = kind or return_type(function)
        return Call(as_task, Task(store, f"{name}/0"), 1, ())().outcome

    def discard(self, store: Store, *steps: str, after: Sequence[Step[Any]] = ()) -> None:
        """Have the workers free the objects of steps that are used up once `after` is done. Nothing waits for that."""
        self.submit(store, f"tidy.{steps[0]}", _discard, [(step,) for step in steps], after, priority=1)

    def run(self, name: str, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run (function, *arguments) calls that leave no marker. Any last arguments may be Dask values."""
        eager = [next((k for k, value in enumerate(call) if isinstance(value, Delayed)), len(call)) for call in calls]
        bound = [partial(_with_inputs, partial(call[0], *call[1:count])) for call, count in zip(calls, eager)]
        inputs = [list(call[count:]) for call, count in zip(calls, eager)]
        began = time.perf_counter()
        with self.working() as backend, self.tracker.track(name, len(calls)) as advance:
            values = backend.finish(backend.start(name, bound, inputs, 0, advance), advance)
        self.seconds[name] += time.perf_counter() - began
        return values

    def side_by_side(self, *branches: Callable[[], T]) -> list[T]:
        """Follow independent chains of steps at once. If one fails, the others stop."""
        with self.working() as backend, ThreadPoolExecutor(max(len(branches), 1)) as threads:
            running = [threads.submit(branch) for branch in branches]
            try:
                for branch in wait(running, return_when=FIRST_EXCEPTION).done:
                    branch.result()
                return [branch.result() for branch in running]
            except BaseException as error:
                self._failures.append(error)
                backend.stop()
            # Stopping makes the other branches fail too, at any depth, and one of them may be seen first.
            raise self._failures[0]

    def shared(self, need: Callable[["Executor", Run], T], run: Run) -> T:
        """need(executor, run), done once however many branches ask for it."""
        mine: Future[T] = Future()
        if (value := self._shared.setdefault(need, mine)) is mine:
            try:
                mine.set_result(need(self, run))
            except BaseException as error:
                mine.set_exception(error)
        return value.result()

    @contextmanager
    def stage(self, name: str, detail: str = "") -> Iterator[None]:
        began = time.monotonic()
        yield
        log.info("%s: done in %s%s", name, duration(time.monotonic() - began), detail and f" ({detail})")

    @contextmanager
    def computing(self, name: str) -> Iterator[None]:
        """A context in which Dask collections run where our tasks do."""
        began = time.perf_counter()
        with self.working() as backend, _CHOOSING_SCHEDULER, dask.config.set(scheduler=backend.scheduler):
            yield
        self.seconds[name] += time.perf_counter() - began


def _discard(task: Task, step: str) -> None:
    task.store.work.discard(step)


def _with_inputs(call: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    return call(*inputs)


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
    """At most 128 runs of neighbouring numbers below `count`, so that one task can merge a part from each."""
    size = min(count, most, _MOST_GROUPS)
    edges = [int(k * (count / size)) for k in range(size)] + [count]
    return [range(start, stop) for start, stop in zip(edges, edges[1:])]

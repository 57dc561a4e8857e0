"""Hand steps to Dask, and wait for them."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from typing import Any, Concatenate, Literal, TypeVar

import dask
from dask.delayed import Delayed
from distributed import Client
from distributed.comm import CommClosedError

from ..errors import InputError, RunError
from ..storage.faults import is_outage
from ..storage.store import Store
from .backends import OnClient, OnThreads
from .k_means import k_means_computed_by
from .outcomes import return_type
from .placement import Placement
from .progress import Tracker, duration, log, stage_log
from .requirements import Requirements
from .run import Run
from .serial import one_thread
from .step import Call, Finished, Part, Step, Task
from .watch import PlacementChanged, workers_watched

T = TypeVar("T")
_MOST_GROUPS = 128
# The pauses before work is tried again while storage cannot be reached. A server restarts in less than their sum.
_OUTAGE_PAUSES = (1, 2, 4, 8, 15, 30, 30, 30, 30)
_SECONDS_TO_RECOVER = 600


class Executor:
    """Runs the steps of one run, on the client that `connect` gives, or on local threads where it gives None.

    A step's name is its stage, a dot and more, such as "count.probe". `only_if_large` says that the client is worth
    starting only for a large table.
    """

    def __init__(
        self,
        connect: Callable[[], Client | None],
        only_if_large: bool = False,
        threads: int | None = None,
        stays_local: bool = False,
    ) -> None:
        self.only_if_large, self._threads, self._stays_local = only_if_large, threads, stays_local
        # Annotations belong to the caller's thread, and steps are submitted from others.
        self._annotations = dict(dask.get_annotations())
        self._choose_placement: Callable[[], Placement | None] = lambda: None
        self.prefer(Requirements())
        self._connect, self.tracker, self._lock = connect, Tracker(), threading.RLock()
        self._backend: OnClient | OnThreads | None = None
        self._shared: dict[Any, Future[Any]] = {}
        self._unawaited: list[Step[Any]] = []
        self._failures: list[BaseException] = []
        self.resuming = False
        self.seconds: dict[str, float] = defaultdict(float)
        """The time that tasks have taken, by step."""
        self.began, self.stage_seconds = datetime.now(UTC), defaultdict[str, float](float)
        self.costs: dict[str, Any] = {}
        """What counting has cost, by space, for `plan` and the benchmarks."""

    @cached_property
    def client(self) -> Client | None:
        """Asked for on first need, so that bad input or a finished store starts no cluster."""
        return self._connect()

    @property
    def repeated_choice(self) -> Client | Literal[False] | None:
        """The `client` with which later calls on the run's result use the same cluster, or stay off any."""
        return False if self._stays_local else vars(self).get("client")

    def prefer_threads(self) -> None:
        """The work is small, so start no client that was not asked for."""
        if self.only_if_large and "client" not in vars(self):
            self.use_threads()

    def use_threads(self) -> None:
        self.client = None
        self.prefer(Requirements())

    def prefer(self, requirements: Requirements) -> None:
        """Give the tasks that follow to the workers that meet these, or to local threads if none does."""
        self._choose_placement = cache(partial(self._fit_workers, requirements, or_threads=True))

    @contextmanager
    def requiring(self, requirements: Requirements, or_threads: bool = False) -> Iterator[None]:
        """In this block only workers that meet these get tasks. If none does, it is refused, unless `or_threads`."""
        with self._interruptions_explained():
            placement, before = self._fit_workers(requirements, or_threads), self._choose_placement
        self._choose_placement = lambda: placement
        try:
            yield
        finally:
            self._choose_placement = before

    def _fit_workers(self, requirements: Requirements, or_threads: bool) -> Placement | None:
        if self.client is None:
            return None
        placement = Placement(self.client, self._annotations, requirements)
        try:
            placement.wait_for_a_worker()
            placement.require_a_fit_worker()
        except InputError as refusal:
            if not or_threads:
                raise
            log.info("working on local threads instead of the cluster. %s", refusal)
            return None
        return placement

    @property
    def placement(self) -> Placement | None:
        """None where tasks run on local threads."""
        return self._choose_placement()

    @contextmanager
    def working(self) -> Iterator[OnClient | OnThreads]:
        """One attempt at some work. When the outermost one ends, no task of it is left waiting to run."""
        if self._backend is not None:
            yield self._backend
            return
        with ExitStack() as stack:
            stack.enter_context(one_thread())
            if (placement := self.placement) is None:
                self._backend = OnThreads(self._threads)
            else:
                self._backend = OnClient(placement)
                stack.enter_context(workers_watched(placement, self._backend))
            backend = self._backend
            try:
                yield backend
                while self._unawaited:
                    self.outcomes(self._unawaited[0])
            finally:
                self._backend, self._shared, self._unawaited, self._failures = None, {}, [], []
                backend.stop()
                backend.let_go()

    def persist(self, work: Callable[[], T]) -> T:
        """Do work that can be repeated, and do it again after an outage of the storage or a change of workers."""
        if self._backend is not None:
            return work()
        pauses = iter(_OUTAGE_PAUSES)
        with self._interruptions_explained():
            placement = self.placement
            while True:
                began, faults_before = time.monotonic(), placement.faults_found if placement else 0
                try:
                    return work()
                except PlacementChanged:
                    continue
                except Exception as error:
                    if time.monotonic() - began > _SECONDS_TO_RECOVER:
                        pauses = iter(_OUTAGE_PAUSES)
                    if is_outage(error) and not self._is_interruption(error) and (pause := next(pauses, None)):
                        log.warning("Storage cannot be reached (%s). Trying again in %d s.", error, pause)
                        time.sleep(pause)
                        continue
                    if placement is None or self._is_interruption(error):
                        raise
                    placement.check()
                    if placement.faults_found == faults_before:
                        raise

    def _is_interruption(self, error: Exception) -> bool:
        """Dask has many errors for a client or a scheduler that has gone, depending on the call that finds out."""
        client = vars(self).get("client")
        return client is not None and (
            isinstance(error, CancelledError | CommClosedError) or client.status != "running"
        )

    @contextmanager
    def _interruptions_explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._is_interruption(error):
                raise
            raise RunError(
                "The work was cancelled, the client was closed or the scheduler went away. A run with an output keeps "
                "its finished work: run the same command again to resume."
            ) from None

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
        parts = [[value for value in given if isinstance(value, Part)] for given in arguments]
        earlier = dict.fromkeys([*after, *(part.step for awaited in parts for part in awaited)])
        step: Step[T] = Step(name, len(arguments), list(earlier))
        gate = self._gate(name, after)
        inputs = [[*([part.step.tasks[k] for k in part.numbers] for part in awaited), *gate] for awaited in parts]
        calls = [Call(function, Task(store, f"{name}/{k}"), step.size, given) for k, given in enumerate(arguments)]
        with self.tracker.track(name, step.size if isinstance(self._backend, OnThreads) else 0) as advance:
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

        def work() -> list[T]:
            with self.working():
                return self.outcomes(self.submit(store, name, function, arguments, after))

        return self.persist(work)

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

        def work() -> list[Any]:
            with self.working() as backend, self.tracker.track(name, len(calls)) as advance:
                return backend.finish(backend.start(name, bound, inputs, 0, advance), advance)

        began, values = time.perf_counter(), self.persist(work)
        self.seconds[name] += time.perf_counter() - began
        return values

    def side_by_side(self, *branches: Callable[[], T]) -> list[T]:
        """Follow independent chains of steps at once. If one fails, the others stop."""
        return self.persist(partial(self._side_by_side, branches))

    def _side_by_side(self, branches: Sequence[Callable[[], T]]) -> list[T]:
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
        self.stage_seconds[f"{name} ({detail})" if detail else name] += time.monotonic() - began
        stage_log.info("%s: done in %s%s", name, duration(time.monotonic() - began), detail and f" ({detail})")

    @contextmanager
    def computing(self, name: str) -> Iterator[None]:
        """A context in which dask-ml's k-means runs where our tasks do."""
        began = time.perf_counter()
        with self.working() as backend, k_means_computed_by(backend.compute):
            yield
        self.seconds[name] += time.perf_counter() - began


def _discard(task: Task, step: str) -> None:
    task.store.work.discard(step)


def _with_inputs(call: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    return call(*inputs)


def groups(count: int, most: int = _MOST_GROUPS) -> list[range]:
    """At most 128 runs of neighbouring numbers below `count`, so that one task can merge a part from each."""
    size = min(count, most, _MOST_GROUPS)
    edges = [int(k * (count / size)) for k in range(size)] + [count]
    return [range(start, stop) for start, stop in zip(edges, edges[1:])]

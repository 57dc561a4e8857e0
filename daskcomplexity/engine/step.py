"""A step is a set of like tasks. Each writes whole objects and then a done marker, and so can run twice."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from ..storage.store import Store
from .outcomes import from_json, return_type, to_json

T = TypeVar("T")
_ANNOUNCING = 16  # One task in so many notes the size of its step, for `status`.


class Task(NamedTuple):
    """What a task's function gets first: the store, and the name under which it may write one object."""

    store: Store
    name: str


@dataclass(frozen=True)
class Finished:
    """What Dask holds for a finished task."""

    outcome: Any
    seconds: float


@dataclass(eq=False)
class Step(Generic[T]):
    """Tasks that were handed to Dask, each with an outcome of type T. `Executor.outcomes` waits for them.

    `step.part(…)` among a later task's arguments makes that task wait for some of these, and gives it their outcomes.
    """

    name: str
    size: int
    depends_on: Sequence["Step[Any]"] = ()
    tasks: list[Any] = field(default_factory=list)
    """A Dask future for each task, which gives way to its `Finished` once the client has it."""
    finished: bool = False

    def part(self, numbers: Sequence[int]) -> "Part[T]":
        return Part(self, numbers)


@dataclass(frozen=True)
class Part(Generic[T]):
    """Some of a step's tasks. The task that is given this receives a list of their outcomes."""

    step: Step[T]
    numbers: Sequence[int]


class Call:
    """One task, ready to send. Dask neither hashes nor searches the arguments inside it."""

    def __init__(self, function: Callable[..., Any], task: Task, step_size: int, arguments: Sequence[Any]) -> None:
        self.function, self.task, self.step_size = function, task, step_size
        self.awaited = [position for position, value in enumerate(arguments) if isinstance(value, Part)]
        self.arguments = [None if isinstance(value, Part) else value for value in arguments]

    def __call__(self, inputs: Sequence[Any] = ()) -> Finished:
        """`inputs` has the finished tasks of each Part among the arguments, and then anything else waited for."""
        began, (store, name) = time.perf_counter(), self.task
        # Dask runs a task again when the worker that held its outcome leaves. The marker makes that cost nothing.
        if not (marker := store.work.marker(name)):
            step, _, number = name.partition("/")
            if int(number) % _ANNOUNCING == 0 or int(number) == self.step_size - 1:
                store.work.begin(step, self.step_size)
            arguments = list(self.arguments)
            for position, tasks in zip(self.awaited, inputs):
                arguments[position] = [task.outcome for task in tasks]
            marker = [to_json(self.function(self.task, *arguments))]
            store.header()
            store.work.mark_done(name, marker[0])
        return Finished(from_json(marker[0], return_type(self.function)), time.perf_counter() - began)

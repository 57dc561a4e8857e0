"""The wrapper in which every task reaches a worker. It refuses a worker that does not meet the requirements.

A worker may lack this package or have another version, and Dask drops a worker that cannot unpickle a message. So the
functions here are sent by value, and all that is ours travels as bytes until the version has been checked.
"""

import pickle
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from dask.delayed import Delayed
from distributed import Future
from distributed.protocol.pickle import dumps

from ..version import __version__
from .libraries import load_scikit_learn
from .requirements import Requirements
from .serial import one_thread


class Guard(NamedTuple):
    fault: Callable[..., str | None]
    """For `Client.run`: what keeps a worker from taking our tasks."""
    task: Callable[[bytes, list[Any]], bytes]
    """Takes a sealed call and its sealed inputs, and returns the sealed outcome."""


def guard_for(requirements: Requirements) -> Guard:
    version, sealed_requirements, installed = __version__, seal(requirements), version_reader()

    module = __name__

    def fault(dask_worker: Any) -> str | None:
        if (found := installed()) != version:
            return f"has {found}, but the client has daskcomplexity {version}. Install the same version everywhere."
        return pickle.loads(sealed_requirements).fault_of(dask_worker)

    def task(call: bytes, inputs: list[Any]) -> bytes:
        from distributed import get_worker

        if reason := fault(get_worker()):
            raise RuntimeError(f"Worker {get_worker().address} {reason}")
        # By name, since a reference would be unpickled before the check.
        return import_module(module).run_sealed(call, inputs)

    return Guard(fault, task)


def run_sealed(call: bytes, inputs: list[Any]) -> bytes:
    """What a worker does for a task, once the guard has let it."""

    def opened(value: Any) -> Any:
        if isinstance(value, list):
            return [opened(item) for item in value]
        return pickle.loads(value) if isinstance(value, bytes) else value

    # Its OpenMP must be loaded to be limited.
    load_scikit_learn()
    with one_thread():
        return dumps(opened(call)(opened(inputs)))


def version_reader() -> Callable[[], str]:
    def installed() -> str:
        try:
            return str(__import__("daskcomplexity").__version__)
        except (ImportError, AttributeError):
            return "none"

    return installed


def seal(value: Any) -> Any:
    """Pickle a value, or each of a list's. Dask's own values stay, for Dask to fill in."""
    if isinstance(value, list):
        return [seal(item) for item in value]
    return value if isinstance(value, Future | Delayed) else dumps(value)

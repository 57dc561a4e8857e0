"""Keep BLAS and OpenMP on one thread: Dask is the only source of parallelism, and a sum's rounding must not vary."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from .allocator import reuse_freed_memory
from .libraries import load_scikit_learn

_lock = threading.Lock()
_limits: list[Any] = []


def _pools() -> ThreadpoolController:
    return _loaded_pools("sklearn" in sys.modules)


@cache
def _loaded_pools(with_scikit_learn: bool) -> ThreadpoolController:
    """A library must be loaded to be found. scikit-learn brings OpenMP, but takes a second that many runs can save."""
    import scipy.linalg  # noqa: F401

    if with_scikit_learn:
        load_scikit_learn()
    return ThreadpoolController()


def serially(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function with this thread's pools set to 1, and freed memory reused."""
    _pools().limit(limits=1)
    reuse_freed_memory()
    return function(*arguments)


def on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    """The same on a worker, which stays so: dask-ml's tasks will find OpenMP on one thread too."""
    load_scikit_learn()
    return serially(function, *arguments)


@contextmanager
def one_thread() -> Iterator[None]:
    """Set the pools to 1, and give the caller's settings back when the last run in this process ends."""
    with _lock:
        _limits.append(_pools().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            # Only the first of overlapping runs saw the caller's own settings, and it is the last to be taken.
            _limits.pop().restore_original_limits()

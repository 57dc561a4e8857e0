"""Keep BLAS and OpenMP on one thread: Dask is the only source of parallelism, and a sum's rounding must not vary."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from .allocator import reuse_freed_memory

_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _pools() -> ThreadpoolController:
    import sklearn.cluster  # noqa: F401  Its OpenMP and BLAS libraries must be loaded to be found.

    return ThreadpoolController()


def serially(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function with this thread's pools set to 1, and freed memory reused. A worker stays so."""
    _pools().limit(limits=1)
    reuse_freed_memory()
    return function(*arguments)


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

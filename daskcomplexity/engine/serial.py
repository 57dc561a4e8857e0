"""Keep BLAS and OpenMP on one thread: Dask is the only source of parallelism, and a sum's rounding must not vary."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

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
    """Limit OpenMP, which may have been loaded since `one_thread` began, for the rest of this thread's task."""
    _pools().select(user_api="openmp").limit(limits=1)
    return function(*arguments)


@contextmanager
def one_thread() -> Iterator[None]:
    """Set the pools to 1, and give the owner's settings back. OpenMP's belong to a thread, and BLAS's to a process."""
    pools = _pools()
    with _lock, _in_control_of(pools):
        _limits.append(pools.select(user_api="blas").limit(limits=1))
    try:
        with pools.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _lock, _in_control_of(pools):
            # Only the first of overlapping callers saw the owner's settings, and it is the last to be taken.
            _limits.pop().restore_original_limits()


@contextmanager
def _in_control_of(pools: ThreadpoolController) -> Iterator[None]:
    """threadpoolctl lets only one thread set OpenBLAS's limit, and ignores the others until that one lets go."""
    guarded = [pool for pool in pools.lib_controllers if hasattr(pool, "clear_controlling_thread")]
    for pool in guarded:
        pool.clear_controlling_thread(force=True)
    yield
    for pool in guarded:
        pool.clear_controlling_thread()

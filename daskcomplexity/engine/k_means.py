"""dask-ml's k-means, computed where a run's tasks are.

dask-ml computes on Dask's global scheduler, and switching that would divert whatever else the process is computing. So
we call a copy of its loop that has our `compute`. This is the only use of a private name of dask-ml.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FunctionType
from typing import Any

from .libraries import load_scikit_learn

_compute: ContextVar[Callable[..., tuple[Any, ...]]] = ContextVar("compute")


@contextmanager
def k_means_computed_by(compute: Callable[..., tuple[Any, ...]]) -> Iterator[None]:
    token = _compute.set(compute)
    try:
        yield
    finally:
        _compute.reset(token)


@cache
def load_k_means() -> Callable[..., Any]:
    """`dask_ml.cluster.k_means`, to be called within `Executor.computing` and with an array as `init`."""
    load_scikit_learn()
    from dask_ml.cluster.k_means import _kmeans_single_lloyd, k_means

    lloyd = _with_globals(_kmeans_single_lloyd, compute=lambda *collections: _compute.get()(*collections))
    return _with_globals(k_means, _kmeans_single_lloyd=lloyd)


def _with_globals(function: Any, **names: Any) -> Callable[..., Any]:
    return FunctionType(function.__code__, function.__globals__ | names, function.__name__, function.__defaults__)

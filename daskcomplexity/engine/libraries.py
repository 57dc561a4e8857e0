"""Libraries that take seconds to import, and so are loaded only by the runs that use them."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

_importing = threading.Lock()


@cache
def load_scikit_learn() -> None:
    """Call this before importing any of it in a run. Two threads that begin its circular imports together can fail."""
    with _importing:
        import sklearn.cluster  # noqa: F401


def load_k_means() -> Callable[..., Any]:
    """dask-ml's k-means."""
    load_scikit_learn()
    from dask_ml.cluster.k_means import k_means

    return k_means

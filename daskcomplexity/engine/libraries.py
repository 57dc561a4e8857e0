"""Libraries that take seconds to import, and so are loaded only by the runs that use them."""

import re
import threading
from functools import cache
from typing import Any

from ..errors import RunError

_importing = threading.Lock()


@cache
def load_scikit_learn() -> None:
    """Call this before importing any of it in a run. Two threads that begin its circular imports together can fail."""
    with _importing:
        import sklearn.cluster  # noqa: F401


def load_lightgbm() -> Any:
    """LightGBM's wheels leave the OpenMP runtime to the system, and fail to load without it."""
    load_scikit_learn()
    try:
        import lightgbm
    except OSError as error:
        if not re.search("lib[gi]?omp|vcomp", str(error)):
            raise
        raise RunError(
            "The quick model needs LightGBM, which cannot find the system's OpenMP library. Install libgomp1 "
            "(Debian, Ubuntu), libgomp (Fedora, Alpine, conda) or libomp (Homebrew) on every machine of the run."
        ) from error
    return lightgbm

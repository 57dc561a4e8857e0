"""The compiler's options, set once."""

import zlib
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding

_CPU = numba.config.CPU_NAME or binding.get_host_cpu_name()
_FEATURES = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()


def jit(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache the machine code."""
    # numba numbers a function's cache files without a lock, so two kinds of node that share a folder could load each
    # other's code. The files are named after the function.
    function.__qualname__ += f"_{zlib.crc32(f'{_CPU}{_FEATURES}'.encode()):08x}"
    try:
        return numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:  # Neither the package nor the home folder can be written to.
        return numba.njit(nogil=True, error_model="numpy")(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a step of an inner loop: it allocates nothing and counts no references."""
    return numba.njit(forceinline=True, _nrt=False, error_model="numpy", no_cpython_wrapper=True)(function)

"""The compiler's options, set once."""

import os
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from glob import escape, glob
from typing import Any

import locket
import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

_CPU = numba.config.CPU_NAME or binding.get_host_cpu_name()
_FEATURES = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
# No kernel is called from C, and that entry point would be a second copy of its code to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True}


def jit(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, once for a machine, and cache the machine code."""
    # Two kinds of node may share a folder, and must not load each other's code. The files are named after the function.
    function.__qualname__ += f"_{zlib.crc32(f'{_CPU}{_FEATURES}'.encode()):08x}"
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package nor the home folder can be written to.
        return numba.njit(nogil=True, **_OPTIONS)(function)
    lock = os.path.join(compiled.stats.cache_path, f"{function.__qualname__}.lock")
    compiled.compile = partial(_one_at_a_time, compiled.compile, lock)
    return compiled


def _one_at_a_time(compile: Callable[[Any], Any], lock: str, signature: Any) -> Any:
    """While one worker compiles, the others wait, and then find its code in the cache."""
    with global_compiler_lock, ExitStack() as stack:
        with suppress(OSError, locket.LockError):  # Not every shared disk has locks.
            stack.enter_context(locket.lock_file(lock, timeout=120))
        return compile(signature)


def is_cached(compiled: Any) -> bool:
    """Whether this machine has compiled the function before."""
    pattern = f"{escape(compiled.stats.cache_path or '')}/*.{compiled.py_func.__qualname__}-*.nbi"
    return bool(compiled.signatures or glob(pattern))


def inline(function: Callable[..., Any]) -> Any:
    """Compile a step of an inner loop: it allocates nothing and counts no references."""
    return numba.njit(forceinline=True, **_INNER)(function)


def summing(function: Callable[..., Any]) -> Any:
    """The same for a long sum, whose terms may be regrouped so that it runs in vector lanes."""
    return numba.njit(fastmath={"reassoc"}, **_INNER)(function)

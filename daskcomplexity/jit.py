"""The compiler's options and its cache. Every use of numba's private names is here, and tests/test_jit.py pins each."""

import os
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from glob import escape, glob
from pathlib import Path
from typing import Any

import locket
import numba
from llvmlite import binding
from numba.core import cgutils as cgutils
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
    compiled.compile = partial(_load_or_compile, compiled.compile, compiled.stats.cache_path, function.__qualname__)
    return compiled


def _load_or_compile(compile: Callable[[Any], Any], folder: str, name: str, signature: Any) -> Any:
    """While one worker compiles, the others wait, and then find its code in the cache.

    numba does not check its cache: a truncated file raises an error at every call, and a flipped bit may crash the
    process. So each file gets a checksum, and a file that does not match its checksum is deleted and compiled again.
    """
    with global_compiler_lock, ExitStack() as stack:
        with suppress(OSError, locket.LockError):  # Not every shared disk has locks.
            stack.enter_context(locket.lock_file(os.path.join(folder, f"{name}.lock"), timeout=120))
        for file in _cache_files(folder, name):
            if not _is_intact(file):
                file.unlink(missing_ok=True)
        entry_point = compile(signature)
        for file in _cache_files(folder, name):
            if not _is_intact(file):
                with suppress(FileNotFoundError):  # Without locks, another worker may just have deleted it.
                    _checksum_file(file).write_bytes(_checksum(file))
        return entry_point


def _cache_files(folder: str, name: str) -> list[Path]:
    """A function's index (.nbi) and machine code (.nbc)."""
    return [Path(file) for file in glob(f"{escape(folder)}/*.{escape(name)}-*.nb[ic]")]


def _checksum_file(file: Path) -> Path:
    return file.with_name(f"{file.name}.crc")


def _checksum(file: Path) -> bytes:
    return f"{zlib.crc32(file.read_bytes()):08x}".encode()


def _is_intact(file: Path) -> bool:
    try:
        return _checksum_file(file).read_bytes() == _checksum(file)
    except FileNotFoundError:
        return False


def is_cached(compiled: Any) -> bool:
    """Whether this machine has compiled the function before."""
    return bool(compiled.signatures or _cache_files(compiled.stats.cache_path or "", compiled.py_func.__qualname__))


def inline(function: Callable[..., Any]) -> Any:
    """Compile a step of an inner loop: it allocates nothing and counts no references."""
    return numba.njit(forceinline=True, **_INNER)(function)


def summing(function: Callable[..., Any]) -> Any:
    """The same for a long sum, whose terms may be regrouped so that it runs in vector lanes."""
    return numba.njit(fastmath={"reassoc"}, **_INNER)(function)

"""Let a worker use freed memory again.

Dask's nanny sets MALLOC_TRIM_THRESHOLD_, with which glibc takes every array of over 128 kB from the system anew, page
by page. The formulas then take three times as long on workers as on threads.
"""

import ctypes
import os
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED, _MOST_KEPT = 4 * 2**20, 16 * 2**20


@cache
def reuse_freed_memory() -> None:
    """It lasts for the process's life. One whose owner has set MALLOC_MMAP_THRESHOLD_ is left alone."""
    asked = "MALLOC_TRIM_THRESHOLD_" in os.environ and "MALLOC_MMAP_THRESHOLD_" not in os.environ
    if asked and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)

"""Join a scheduler that something else started."""

import json
import time
from contextlib import suppress

from distributed import Client

from ..errors import RunError


def scheduler_address(file: str, seconds: float) -> str:
    """Dask itself would wait for ever for a scheduler file."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError, ValueError, KeyError, TypeError), open(file) as opened:
            return str(json.load(opened)["address"])
        if time.monotonic() > deadline:
            raise RunError(
                f"No scheduler wrote its address to {file} within {seconds:g} s. Check that it runs and shares that "
                "folder, or wait longer with --worker-timeout."
            )
        time.sleep(0.1)


def join(address: str, seconds: float) -> Client:
    try:
        # TLS comes from Dask's own configuration. A default client that failed to connect would stay the default.
        return Client(address, timeout=seconds, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise RunError(
            f"Cannot reach the scheduler at {address}: {error}. Check that it runs, and Dask's TLS settings."
        ) from None

"""Choose between a Dask client and local threads, for a call from Python."""

from contextlib import suppress
from typing import Literal, TypeAlias

import dask
from distributed import Client, get_worker, secede

from ..errors import InputError
from .executor import Executor

ClientChoice: TypeAlias = Client | Literal[False] | None
_ONE_THREAD = ("sync", "synchronous", "single-threaded")


def executor_for(client: ClientChoice) -> Executor:
    """The given client, or else the one that Dask would use. False, or having none, means local threads."""
    if client is not None and client is not False and getattr(client, "status", None) != "running":
        raise InputError("client is not a running Dask client. Start one, or give client=False for local threads.")
    chosen = active_client() if client is None else client or None
    if chosen is not None and chosen.asynchronous:
        raise InputError(
            "The Dask client is asynchronous, and this call would block its event loop. Make the call in a thread, as "
            "with `await asyncio.to_thread(…)`, or give a synchronous client, or client=False for local threads."
        )
    if chosen is not None and _in_a_task():
        # The task gives up its thread, which ours may need. `worker_client` has already done so.
        with suppress(KeyError):
            secede()
    alone = _in_a_task() or dask.config.get("scheduler", None) in _ONE_THREAD
    return Executor(lambda: chosen, threads=1 if alone else None, stays_local=client is False)


def active_client() -> Client | None:
    """None inside a task, where waiting for further tasks could leave every worker waiting."""
    scheduler = dask.config.get("scheduler", None)
    scheduler = getattr(scheduler, "__self__", scheduler)  # A client's `get` stands for the client.
    if _in_a_task():
        return None
    if isinstance(scheduler, Client):
        return scheduler
    if scheduler in (None, "dask.distributed", "distributed"):
        with suppress(ValueError):
            return Client.current()
    return None


def _in_a_task() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True

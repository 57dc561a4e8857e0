"""What a worker must have to take a task, and the checks of that, which run on the worker."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

from dask.utils import format_bytes
from distributed import Worker

from ..storage.files import Files
from ..storage.store import Store

# A worker with the libraries and the compiled kernels loaded, and the broadcast blocks that it keeps.
WORKER_BYTES = 400 * 2**20


class Access(NamedTuple):
    """`attempt` raises on a worker that cannot do this. `fault` says so, as in "cannot see …", and gives the cure."""

    attempt: Callable[[], Any]
    fault: str


@dataclass(frozen=True)
class Requirements:
    accesses: tuple[Access, ...] = field(default=(), compare=False)
    task_bytes: int = 0
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def fault_of(self, worker: Worker) -> str | None:
        """What keeps the worker from meeting them, as the rest of a sentence about it."""
        limit, threads = worker.memory_manager.memory_limit, worker.state.nthreads
        if self.task_bytes and limit and limit < (needed := WORKER_BYTES + threads * self.task_bytes):
            return (
                f"needs {format_bytes(needed)} of memory for this run with {threads} thread(s), and has "
                f"{format_bytes(limit)}. Raise --memory-limit, or give it fewer threads."
            )
        try:
            _try_accesses(self)
        except _Denied as denied:
            return str(denied)
        return None


class _Denied(Exception):
    pass


@lru_cache(maxsize=8)
def _try_accesses(requirements: Requirements) -> None:
    """Only success is remembered, since a fault may pass."""
    for access in requirements.accesses:
        try:
            access.attempt()
        except Exception:  # Each file system has errors of its own, and any of them means no.
            raise _Denied(access.fault) from None


def cure_for(url: str) -> str:
    return (
        f"{url}. Put it on storage that every worker has at the same path or URL, and give the workers the rights or "
        "credentials for it."
    )


def to_read(url: str) -> Access:
    return Access(partial(_look_up, url), f"cannot see {cure_for(url)}")


def to_read_store(store: Store) -> Access:
    """Another store at the same path on a worker's own disk does not count."""
    return Access(store.header, f"cannot see {cure_for(store.url)}")


def to_share(url: str, key: str, name: str) -> tuple[Access, Access]:
    """To read and write the object at `key`, which the client has written. `name` says what it stands for."""
    return (
        Access(partial(_read, url, key), f"cannot see {name}"),
        Access(partial(_write_again, url, key), f"cannot write to {name}"),
    )


def _look_up(url: str) -> None:
    if not Files(url).exists():
        raise FileNotFoundError(url)


def _read(url: str, key: str) -> None:
    Files(url).read(key)


def _write_again(url: str, key: str) -> None:
    Files(url).write(key, b"")

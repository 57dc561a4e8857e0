"""Which cluster to use: the `[cluster]` table of a job file, and the flags of the same names."""

import os
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError, suggestion

KINDS = ("local", "slurm", "pbs", "allocation")
LOOPBACK = "127.0.0.1"
LOOPBACK_PORT = f"{LOOPBACK}:0"
# Our tasks return almost nothing, so there is nothing to spill, and a paused worker would stay paused.
WORKER_CONFIG = {f"distributed.worker.memory.{threshold}": False for threshold in ("target", "spill", "pause")}
# By default Dask has glibc give every temporary array back to the system, which costs a third of a run. With these, a
# worker keeps up to 16 MB for each thread. Only workers that we start get them.
WORKER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": 4 * 2**20, "MALLOC_TRIM_THRESHOLD_": 16 * 2**20}


@dataclass(frozen=True)
class ClusterSpec:
    kind: str | None = None
    workers: int | None = None
    max_workers: int | None = None
    threads: int = 1
    memory_limit: str | int | None = None
    scheduler: str | None = None
    scheduler_file: str | None = None
    worker_timeout: float = 600
    queue: str | None = None
    account: str | None = None
    walltime: str | None = None
    interface: str | None = None
    jobqueue: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        from dask.utils import parse_bytes

        if self.kind not in (None, *KINDS):
            raise InputError(f'There is no cluster kind "{self.kind}". {suggestion(str(self.kind), KINDS)}')
        if sum(map(bool, (self.kind, self.scheduler, self.scheduler_file))) > 1:
            raise InputError("Give only one of a cluster kind, a scheduler address and a scheduler file.")
        for name in ("workers", "max_workers", "threads"):
            value, least = getattr(self, name), 0 if name == "workers" and self.max_workers else 1
            if value is not None and (type(value) is not int or value < least):
                raise InputError(f"{name} is {value!r}. Give a whole number from {least} up.")
        if self.max_workers and (self.workers or 0) > self.max_workers:
            raise InputError(f"workers is {self.workers}, above max_workers. Lower it, or raise max_workers.")
        for name in ("scheduler", "scheduler_file", "queue", "account", "walltime", "interface"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} is {getattr(self, name)}. Put it in quotes.")
        if not isinstance(self.jobqueue, dict):
            raise InputError("jobqueue must be a table: [cluster.jobqueue], then dask-jobqueue's own options.")
        if not isinstance(self.worker_timeout, int | float) or not self.worker_timeout > 0:
            raise InputError(f"worker_timeout is {self.worker_timeout!r}. Give a number of seconds above 0.")
        try:
            parse_bytes(self.memory_limit or 0)
        except (ValueError, AttributeError):
            raise InputError(f'memory_limit is {self.memory_limit!r}. Give a size such as "2GB".') from None

    @property
    def unasked(self) -> bool:
        """Nothing was said of a cluster, here or in the environment."""
        return self == ClusterSpec(worker_timeout=self.worker_timeout) and not self.address

    @property
    def address(self) -> str | None:
        """Asking for a cluster of our own overrides the environment's."""
        asked = self.kind or self.scheduler_file or self.workers
        return self.scheduler or (None if asked else os.environ.get("DASK_SCHEDULER_ADDRESS"))

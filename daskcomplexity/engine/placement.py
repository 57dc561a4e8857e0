"""Which of a cluster's workers get our tasks: those that the caller's annotations allow, less any that are unfit."""

import threading
from collections.abc import Mapping
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client
from distributed.comm import get_address_host, normalize_address

from ..errors import InputError, RunError
from ..version import __version__
from .guard import guard_for, version_reader
from .progress import log
from .requirements import Requirements

WORKER_TIMEOUT = "daskcomplexity.worker_timeout"
# An empty list would allow every worker.
_NO_WORKER = "daskcomplexity-waits-for-a-fit-worker"


class NoFitWorker(InputError):
    pass


def worker_timeout() -> float:
    return parse_timedelta(dask.config.get(WORKER_TIMEOUT, 600))


def no_worker_within(seconds: float, detail: str = "") -> RunError:
    return RunError(
        f"No worker arrived within {seconds:g} s{detail}. Check the workers' logs and the queue, or wait longer with "
        f"--worker-timeout (in Python, Dask's setting {WORKER_TIMEOUT}). A run with --output keeps its finished work: "
        "run the same command again to resume."
    )


class Placement:
    """Tasks are restricted to a list of workers only while some are avoided, so that newcomers join in at once."""

    def __init__(self, client: Client, annotations: Mapping[str, Any], requirements: Requirements) -> None:
        self.client, self.guard, self._annotations = client, guard_for(requirements), annotations
        self.avoided: dict[str, str] = {}
        """The fault of each unfit worker, by its address."""
        self.usable: set[str] = set()
        self.faults_found = 0
        self._named: set[str] = set()
        self._lock = threading.Lock()

    def options(self, priority: int = 0) -> dict[str, Any]:
        """Keywords for the client's `map`, `compute` and `get`."""
        options = {name: self._annotations[name] for name in ("workers", "resources") if self._annotations.get(name)}
        if self.avoided:
            options["workers"] = sorted(self.usable) or [_NO_WORKER]
        elif "workers" in options and self._annotations.get("allow_other_workers"):
            options["allow_other_workers"] = True
        return options | {"priority": self._annotations.get("priority", 0) + priority}

    def wait_for_a_worker(self) -> None:
        # The scheduler unpickles dask-ml's graphs, which hold our functions.
        if (found := self.client.run_on_scheduler(version_reader())) != __version__:
            raise InputError(
                f"The client has daskcomplexity {__version__}, but the scheduler has {found}. "
                "Install the same version everywhere."
            )
        if self._allowed():
            return
        # A task, because an adaptive cluster starts workers only when there is one.
        first = self.client.submit(abs, 0, pure=False, **self.options())
        try:
            first.result(timeout=worker_timeout())
        except TimeoutError:
            first.cancel()
            limited = any(self._annotations.get(name) for name in ("workers", "resources"))
            raise no_worker_within(worker_timeout(), " that dask.annotate allows" if limited else "") from None

    def require_a_fit_worker(self) -> None:
        self.check(name_faults=False)
        if self.avoided and not self.usable:
            raise NoFitWorker("Worker {} {}".format(*min(self.avoided.items())))
        self._name_faults()

    def check(self, only_newcomers: bool = False, name_faults: bool = True) -> None:
        """Ask the workers whether they meet the requirements. One that does not answer is given the benefit."""
        with self._lock:
            allowed = self._allowed()
            asked = allowed - self.usable - set(self.avoided) if only_newcomers else allowed
            faults = self.client.run(self.guard.fault, workers=sorted(asked), on_error="ignore") if asked else {}
            faults = {worker: fault for worker, fault in faults.items() if fault}
            self.faults_found += len(faults.keys() - self.avoided.keys())
            self.avoided = {worker: self.avoided[worker] for worker in (allowed - asked) & set(self.avoided)} | faults
            self.usable = allowed - set(self.avoided)
        if name_faults:
            self._name_faults()

    def _name_faults(self) -> None:
        for worker in sorted(self.avoided.keys() - self._named):
            self._named.add(worker)
            log.warning("Worker %s gets no tasks, because it %s", worker, self.avoided.get(worker, "was unfit."))

    def _allowed(self) -> set[str]:
        """The addresses of the present workers that the annotations allow."""
        workers = self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]
        resources, wanted = self._annotations.get("resources") or {}, self._annotations.get("workers") or ()
        equipped = {
            address: worker
            for address, worker in workers.items()
            if all(worker["resources"].get(name, 0) >= amount for name, amount in resources.items())
        }
        names = {wanted} if isinstance(wanted, str | int) else set(wanted)
        if not names or self._annotations.get("allow_other_workers"):
            return set(equipped)
        names |= {normalize_address(name) for name in names if isinstance(name, str) and ":" in name}
        return {
            address
            for address, worker in equipped.items()
            if names & {address, worker["name"], get_address_host(address)}
        }

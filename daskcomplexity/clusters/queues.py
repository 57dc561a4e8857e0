"""Slurm and PBS, through dask-jobqueue."""

import os
import signal
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from distributed import Client

from ..errors import InputError
from .spec import ClusterSpec


def job_queue(spec: ClusterSpec) -> Any:
    """Each worker is a job of its own: a fixed number of them, or as many as the work needs up to `max_workers`."""
    launcher = getattr(_jobqueue(), {"slurm": "SLURMCluster", "pbs": "PBSCluster"}[str(spec.kind)])
    options = {"cores": spec.threads, "processes": 1, "memory": spec.memory_limit or f"{2 * spec.threads}GB"}
    options |= {
        name: getattr(spec, name) for name in ("queue", "account", "walltime", "interface") if getattr(spec, name)
    }
    try:
        queue = launcher(**{**options, **spec.jobqueue})
    except (TypeError, ValueError) as error:
        raise InputError(f"dask-jobqueue refused the [cluster] settings: {error}") from None
    if spec.max_workers:
        queue.adapt(minimum=spec.workers or 0, maximum=spec.max_workers)
    else:
        queue.scale(spec.workers or 1)
    return queue


def allocation(spec: ClusterSpec, stack: ExitStack) -> Client:
    """Task 0 of the allocation is the scheduler and task 1 the client. The others are workers, and never return."""
    _jobqueue()
    from dask_jobqueue.slurm import SLURMRunner

    if int(os.environ.get("SLURM_NTASKS", 0)) < 3:
        raise InputError("An allocation needs three Slurm tasks or more. Start the command with srun --ntasks=N.")
    runner = SLURMRunner(worker_options={"nthreads": spec.threads, "memory_limit": spec.memory_limit or "2GB"})
    return Client(stack.enter_context(runner))


def _jobqueue() -> ModuleType:
    handler = signal.getsignal(signal.SIGINT)
    try:
        import dask_jobqueue
    except ImportError:
        raise InputError("Slurm and PBS need dask-jobqueue. Install daskcomplexity[hpc].") from None
    signal.signal(signal.SIGINT, handler)  # The import replaces it.
    return dask_jobqueue

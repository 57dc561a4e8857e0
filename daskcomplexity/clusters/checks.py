"""Checks on a cluster, before any work is sent to it."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
from dask.utils import format_bytes, parse_timedelta
from distributed import Client

from ..engine.watch import WORKER_TIMEOUT
from ..errors import InputError, RunError, quoted
from ..storage.files import Files
from ..storage.work import WorkArea
from ..version import __version__

# A worker with the libraries and the compiled kernels loaded, and the broadcast blocks that it keeps.
WORKER_BYTES = 400 * 2**20


def check_workers(client: Client) -> None:
    """Wait for a worker, and compare versions."""

    def installed() -> str:
        # Nested, so that it is sent by value to a worker that lacks the package.
        try:
            return str(__import__("daskcomplexity").__version__)
        except (ImportError, AttributeError):
            return "none"

    # The scheduler unpickles our tasks too.
    if (found := client.run_on_scheduler(installed)) != __version__:
        raise InputError(
            f"The client has daskcomplexity {__version__}, but the scheduler has {found}. "
            "Install the same version everywhere."
        )
    seconds = parse_timedelta(dask.config.get(WORKER_TIMEOUT, 600))
    # A task, because an adaptive cluster starts workers only when there is one.
    first = client.submit(installed, pure=False)
    try:
        first.result(timeout=seconds)
    except TimeoutError:
        first.cancel()
        raise RunError(
            f"No worker arrived within {seconds:g} s. Check the workers' logs and the queue, or wait longer with "
            f"--worker-timeout (in Python, Dask's setting {WORKER_TIMEOUT})."
        ) from None
    if odd := {worker: found for worker, found in _on_each(client, installed).items() if found != __version__}:
        raise InputError(
            f"The client has daskcomplexity {__version__}, but worker {quoted(odd, 3)} has {next(iter(odd.values()))}. "
            "Install the same version everywhere."
        )


def check_output(client: Client, area: WorkArea, inputs: Sequence[str], temporary: bool) -> None:
    token = f"check/{uuid.uuid4().hex}"
    area.files.write(token, b"")
    try:
        faults = {worker: fault for worker, fault in _on_each(client, _try_paths, area, token, inputs).items() if fault}
    finally:
        area.files.remove(token)
    for worker, (fault, path) in faults.items():
        if path == area.url and temporary:
            raise InputError(f"Worker {worker} {fault} the temporary store. Give an `output` that all workers share.")
        raise InputError(
            f"Worker {worker} {fault} {path}. Put it on storage that every worker has at the same path or URL, "
            "and give the workers the rights or credentials for it."
        )


def check_memory(client: Client, per_thread: int) -> None:
    for worker in client.scheduler_info(n_workers=-1)["workers"].values():
        needed = WORKER_BYTES + worker["nthreads"] * per_thread
        if worker["memory_limit"] and worker["memory_limit"] < needed:
            raise InputError(
                f"A worker with {worker['nthreads']} thread(s) needs {format_bytes(needed)} of memory for this run, "
                f"and has {format_bytes(worker['memory_limit'])}. Raise --memory-limit, or give it fewer threads."
            )


def _on_each(client: Client, function: Any, *arguments: Any) -> dict[str, Any]:
    """A worker that leaves in the meantime has no answer."""
    return client.run(function, *arguments, on_error="ignore")


def _try_paths(area: WorkArea, token: str, inputs: Sequence[str]) -> tuple[str, str] | None:
    attempts: list[tuple[str, str, Callable[[], Any]]] = [
        *(("cannot see", url, partial(_look_up, url)) for url in inputs),
        ("cannot see", area.url, partial(area.files.read, token)),
        ("cannot write to", area.url, partial(area.files.write, token, b"")),
    ]
    for fault, path, attempt in attempts:
        try:
            attempt()
        except Exception:  # Each file system has errors of its own, and any of them means no.
            return fault, path
    return None


def _look_up(url: str) -> None:
    if not Files(url).exists():
        raise FileNotFoundError(url)

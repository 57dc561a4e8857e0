"""What surrounds a pipeline: the store that it writes, the checks before any work, and recovery from faults."""

import os
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pickle import PicklingError
from typing import Any

import joblib
from dask.base import tokenize

from ..clusters.checks import check_memory, check_output, check_workers
from ..engine.executor import Executor, faults_explained, thread_pools
from ..engine.progress import log
from ..engine.run import Run
from ..errors import InputError
from ..ingest.pieces import fingerprint
from ..ingest.selection import Selection
from ..result import Result
from ..settings import SETTING_NAMES, Settings
from ..storage.files import locate
from ..storage.layout import Layout
from ..storage.lifecycle import Claim, TemporaryFolder, claim_store, digest
from ..storage.store import Store
from ..storage.work import LostWork
from .sizing import memory_per_thread

_MOST_REBUILDS = 10


@dataclass
class Job:
    executor: Executor
    run: Run
    chunking: str
    take_store: Callable[[], None]


def carry_out(
    pipeline: Callable[[Job, Any], dict[str, Any]],
    executor: Executor,
    settings: Settings,
    source: Selection | Store,
    output: str | os.PathLike[str] | None,
    overwrite: bool,
    reference: Store | None = None,
) -> Result:
    """Run a pipeline from a table, or from another store, to a finished store."""
    folder = TemporaryFolder() if output is None else None
    url = locate(f"{folder.path}/run.zarr" if folder else output)  # type: ignore[arg-type]
    inputs = [source.url] if isinstance(source, Store) else source.source.files[:1]
    inputs += [reference.url] if reference else []
    if any(f"{path}/".startswith(f"{url}/") for path in inputs):
        raise InputError(f"The output {url} holds the input. Choose another output.")

    # Tasks on local threads set the thread pools to 1, and this gives the caller's settings back.
    with faults_explained(url), thread_pools().limit(limits=1):
        request, chunking = _request(executor, settings, source, reference, temporary=folder is not None)
        claim = claim_store(url, request, Layout.configured()._asdict(), overwrite)
        if claim.resumed and claim.finished:
            log.info("%s is already finished", url)
            return Result(claim.store, executor, folder)
        with claim.dropped_on_bad_input():
            if executor.client is not None:
                check_workers(executor.client)
                check_output(executor.client, claim.store, inputs, temporary=folder is not None)
                if isinstance(source, Selection):
                    check_memory(executor.client, memory_per_thread(source.rows, len(source.features), settings))
            layout = Layout(**{name: claim.header["layout"][name] for name in Layout._fields})
            job = Job(executor, Run(claim.store, reference or claim.store, settings, layout), chunking, claim.take)
            _run_to_the_end(claim, lambda: pipeline(job, source))
    return Result(claim.store, executor, folder)


def _run_to_the_end(claim: Claim, attempt: Callable[[], dict[str, Any]]) -> None:
    for rebuilds_left in reversed(range(_MOST_REBUILDS)):
        try:
            return claim.finish(attempt())
        except Exception as error:
            # A twin of this run may have finished first, and cleared the working files.
            if claim.resumed and claim.finished:
                return claim.tidy()
            if not isinstance(error, LostWork) or not rebuilds_left:
                raise
            log.warning("%s Rebuilding it now.", str(error).rpartition(" Run ")[0])


def _request(
    executor: Executor, settings: Settings, source: Selection | Store, reference: Store | None, temporary: bool
) -> tuple[dict[str, Any], str]:
    """Everything that decides the numbers, and a digest of how the input is cut into parts."""
    stored = {name: getattr(settings, name) for name in SETTING_NAMES}
    if settings.projection is not None:
        stored["projection"] = f"{type(settings.projection).__name__} {_digest_of(settings.projection)}"
    if isinstance(source, Store):
        header = source.header()
        inherited = {**header["settings"], "n_regions": settings.n_regions}
        return {"input": header["input"], "reading": header["reading"], "settings": inherited}, ""
    if reference is not None:
        stored = reference.header()["settings"]
    if not temporary and not source.source.files and executor.client is not None:
        check_workers(executor.client)
    content, chunking = (uuid.uuid4().hex, "all") if temporary else fingerprint(executor, source)
    request = {
        "input": digest([content, reference.run]) if reference else content,
        "reading": asdict(replace(source.reading, format=None)),
        "settings": stored,
    }
    return {**request, "scored": True} if reference else request, chunking


def _digest_of(projection: Any) -> str:
    # joblib's hash is stable between processes, but cannot pickle a lambda. Dask's can.
    try:
        return str(joblib.hash(projection))[:12]
    except PicklingError:
        return str(tokenize(projection))[:12]

"""What surrounds the stages: the store that they write, the checks before any work, and recovery from faults."""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from distributed import KilledWorker

from ..clusters.checks import check_memory, check_output, check_workers
from ..engine.executor import Executor, groups
from ..engine.product import Workload
from ..engine.progress import log
from ..engine.run import Run
from ..errors import InputError, RunError
from ..ingest.fingerprint import Fingerprint, fingerprint
from ..ingest.selection import Selection
from ..ingest.spooling import is_lazy, spool
from ..jit import is_cached
from ..measures import DRIFT, measures_named, products_of
from ..measures.base import Summary
from ..search.kernels.ordering import arrange
from ..settings import Settings
from ..storage.faults import faults_explained
from ..storage.files import locate
from ..storage.lifecycle import Claim, occupant, reserved
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.temporary import TemporaryFolder
from ..storage.view import StoredRun
from ..storage.work import LAYOUT, LostWork, WorkArea
from .costs import resources_of
from .request import Request
from .stages import run_stages

Path = str | os.PathLike[str]
Stages = Callable[[Executor, Run, Selection, str, Callable[[], None]], Summary]
_MOST_REBUILDS = 10
# Up to here, starting worker processes takes longer than they would save.
_SMALL_ROWS, _SMALL_VALUES = 50_000, 5_000_000
_COMMON_MEMBERS = ("table", "target", "spaces", "learner", StoredRun.SOURCE)
_KEPT_FOR_SCORING = "index.pages"
_SPOOL = "input-"


class Finished(NamedTuple):
    """A finished store, and its folder if that is temporary."""

    stored: StoredRun
    folder: TemporaryFolder | None


class Output:
    """Where a run is to be stored, and the header of the run that is there now."""

    def __init__(self, path: Path | None, overwrite: bool) -> None:
        self.folder = TemporaryFolder() if path is None else None
        self.url, self.overwrite = self.folder.store_url if self.folder else locate(path), overwrite  # type: ignore[arg-type]
        with faults_explained(self.url):
            self.found = occupant(self.url)

    @property
    def kept(self) -> dict[str, Any] | None:
        """The header of a run that must be returned or resumed, or else refused."""
        return None if self.overwrite else self.found

    def require_apart_from(self, inputs: Sequence[str]) -> None:
        if any(f"{path}/".startswith(f"{self.url}/") for path in inputs):
            raise InputError(f"The output {self.url} holds the input. Choose another output.")

    def claim(self, request: Request) -> Claim:
        self.found = occupant(self.url)
        if kept := self.kept:
            store = Store.visiting(self.url, kept["run"])
            request.require_same(store, kept)
            if "summary" in kept or kept["layout"]["version"] == LAYOUT:
                return Claim(store, kept, resumed=True)
        products = [*products_of(request.settings), *measures_named([DRIFT] if request.reference else [])]
        own = [path.partition("/")[0] for product in products for path in product.paths]
        return Claim.new(self.url, request.header(), sorted({*_COMMON_MEMBERS, *own}), replaces=self.found is not None)


def run_table(
    executor: Executor,
    settings: Settings,
    selection: Selection,
    output: Output,
    reference: StoredRun | None = None,
    stages: Stages = run_stages,
) -> Finished:
    """Take a table to a finished store."""
    inputs = [*selection.source.files[:1], *([reference.url] if reference else [])]
    output.require_apart_from(inputs)
    rows = max(selection.rows, reference.table.rows if reference else 0)
    if rows <= _SMALL_ROWS and rows * selection.width <= _SMALL_VALUES:
        executor.prefer_threads()
    kept, lazy = output.kept or {}, is_lazy(selection.source) or is_lazy(selection.labels)
    with explained(output.url), ExitStack() as stack:
        # A finished store is only read. Otherwise a Dask input is computed now, once, and kept until the run ends.
        if lazy and "summary" not in kept:
            area = WorkArea(output.url, _SPOOL + uuid.uuid4().hex)
            stack.enter_context(reserved(output.url))
            stack.callback(area.files.remove, "")
            _check_cluster(executor, output, area, inputs)
            selection = spool(executor, area, selection)
        elif not output.folder and not selection.source.files and executor.client is not None:
            check_workers(executor.client)
        identity = Fingerprint(uuid.uuid4().hex, "all")
        if not output.folder:
            identity = fingerprint(executor, selection)
        claim = output.claim(Request.for_table(settings, selection, identity, reference))

        resources = resources_of(Workload(selection.rows, selection.width, settings))

        def attempt(run: Run) -> Summary:
            executor.tracker.expect(resources.seconds)
            return stages(executor, run, selection, identity.chunking, claim.take)

        memory = int(resources.task_bytes)
        return complete(executor, output, claim, settings, reference, inputs, memory, attempt)


def complete(
    executor: Executor,
    output: Output,
    claim: Claim,
    settings: Settings,
    reference: StoredRun | None,
    inputs: Sequence[str],
    memory: int,
    attempt: Callable[[Run], Summary],
) -> Finished:
    """Finish the claimed store, unless it is finished. A task needs `memory` bytes, and must see the `inputs`."""
    if "summary" in claim.header:
        log.info("%s is already finished", output.url)
        return Finished(StoredRun(claim.store), output.folder)
    run = Run(claim.store, reference.store if reference else claim.store, settings, claim.layout)
    with claim.dropped_on_bad_input():
        _check_cluster(executor, output, claim.store.work, inputs)
        if executor.client is not None:
            check_memory(executor.client, memory)
        if {"mrca", "variation"}.intersection(settings.measures) and not is_cached(arrange):
            log.info("the first run on this machine also compiles its code, which takes up to a minute")
        executor.resuming = claim.resumed
        _attempt_until_finished(executor, claim, lambda: attempt(run))
    _tidy(executor, claim.store)
    return Finished(StoredRun(claim.store), output.folder)


def _check_cluster(executor: Executor, output: Output, area: WorkArea, inputs: Sequence[str]) -> None:
    if executor.client is not None:
        check_workers(executor.client)
        check_output(executor.client, area, inputs, temporary=output.folder is not None)


def _attempt_until_finished(executor: Executor, claim: Claim, attempt: Callable[[], Summary]) -> None:
    for rebuilds_left in reversed(range(_MOST_REBUILDS)):
        try:
            with executor.working():
                summary = attempt()
            return claim.finish(summary)
        except Exception as error:
            # A twin of this run may have finished first, and cleared the working files.
            if claim.taken and claim.finished:
                return
            if not isinstance(error, LostWork) or not rebuilds_left:
                raise
            log.warning("%s Rebuilding it now.", error.fault)


def _tidy(executor: Executor, store: Store) -> None:
    """Have the workers delete the working files, but for the reference blocks, which speed up `score`."""
    own = [step for step in store.work.files.names() if not step.startswith(_KEPT_FOR_SCORING)]
    # A killed run leaves its copy of a Dask input behind.
    folders = [f"{store.run}/{step}" for step in own] + [n for n in store.files.names("work") if n.startswith(_SPOOL)]
    tasks = groups(len(folders), len(load_table(store).chunks))
    executor.run("tidy", [(_remove, store, [folders[k] for k in group]) for group in tasks])


def _remove(store: Store, folders: list[str]) -> None:
    for folder in folders:
        store.files.remove(f"work/{folder}")


@contextmanager
def explained(url: str) -> Iterator[None]:
    try:
        with faults_explained(url):
            yield
    except KilledWorker as error:
        raise RunError(
            f"Workers kept dying in {error.task}, most likely for lack of memory. Run again with more memory per "
            f"thread: {url} keeps the finished work."
        ) from None

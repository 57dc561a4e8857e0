"""What surrounds the stages: the store that they write, the checks before any work, and recovery from faults."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from distributed import KilledWorker

from ..clusters.access import sharing
from ..engine.executor import Executor, groups
from ..engine.product import Workload
from ..engine.progress import log
from ..engine.requirements import Access, Requirements, to_read, to_read_store
from ..engine.run import Run
from ..errors import RunError
from ..ingest.fingerprint import Fingerprint, fingerprint
from ..ingest.selection import Selection
from ..ingest.spooling import lazy_sources, spool
from ..jit import is_cached
from ..measures import measures_named
from ..measures.base import Summary
from ..search.kernels.ordering import arrange
from ..search.kernels.plain import count_all
from ..settings import Settings
from ..storage import replacement
from ..storage.faults import faults_explained
from ..storage.lifecycle import Claim, reserved
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.temporary import TemporaryFolder
from ..storage.view import StoredRun
from ..storage.work import LostWork, WorkArea
from .costs import resources_of
from .fallback import brought_to_client, refusal_of
from .given import named_by_digest, with_probabilities
from .output import Output
from .provenance import run_record
from .request import Request
from .reviewing import Reviews
from .stages import Extras, run_stages

Stages = Callable[[Executor, Run, Selection, str, Extras], Summary]
_MOST_REBUILDS = 10
# Up to here, starting worker processes takes longer than they would save.
_SMALL_ROWS, _SMALL_VALUES = 50_000, 5_000_000
_OBJECTS_PER_TASK = 32
_KEPT_FOR_SCORING = "index.pages"
_SPOOL = "input-"


class FinishedRun(NamedTuple):
    """A finished store, and its folder if that is temporary."""

    stored: StoredRun
    folder: TemporaryFolder | None


def run_table(
    executor: Executor,
    settings: Settings,
    selection: Selection,
    output: Output,
    reference: StoredRun | None = None,
    stages: Stages = run_stages,
) -> FinishedRun:
    """Take a table to a finished store."""
    # Where the options already show what the target is, a measure that does not suit it is refused before any work.
    settings.for_target("multilabel" if selection.label_columns and not selection.labels else selection.reading.task)
    selection = with_probabilities(selection, settings)
    reviews = Reviews.read(settings.reviews, selection.label_name)
    settings = replace(settings, reviews=reviews.name)
    files = [file for source in (selection.source, selection.probabilities) if source for file in source.files[:1]]
    output.require_apart_from([*files, *([reference.url] if reference else [])])
    inputs = [*map(to_read, files), *([to_read_store(reference.store)] if reference else [])]
    stored_rows = reference.table.rows if reference else 0
    prefer_threads_if_small(executor, max(selection.rows, stored_rows), selection.width)
    with explained(output.url), ExitStack() as stack:
        if refusal := refusal_of(executor, output, inputs):
            selection = brought_to_client(executor, selection, refusal, stored_rows)
            executor.use_threads()
        lazy = lazy_sources(selection)
        # A finished store is only read. Otherwise a Dask input is computed now, once, and kept until the run ends.
        if lazy and not output.may_return(settings):
            area = WorkArea(output.url, _SPOOL + uuid.uuid4().hex)
            stack.enter_context(reserved(output.url))
            stack.callback(area.files.remove, "")
            with _sharing(executor, output, inputs):
                selection = spool(executor, area, selection)
            executor.prefer(Requirements((to_read(area.files.url),)))
        identity = Fingerprint(uuid.uuid4().hex, "all")
        if not output.folder:
            identity = fingerprint(executor, selection)
        settings = named_by_digest(executor, selection.probabilities, settings, lasting=not output.folder)
        claim = output.claim(Request.for_table(settings, selection, identity, reference))

        resources = resources_of(Workload(selection.rows, selection.width, settings))

        def attempt(run: Run) -> Summary:
            executor.tracker.expect(resources.seconds)
            earlier = StoredRun.open(output.url) if "adds" in claim.header else None
            return stages(
                executor, run, selection, identity.chunking, Extras(reviews, selection.probabilities, earlier)
            )

        memory = int(resources.task_bytes)
        return complete(executor, output, claim, settings, reference, inputs, memory, attempt)


def prefer_threads_if_small(executor: Executor, rows: int, width: int) -> None:
    if rows <= _SMALL_ROWS and rows * width <= _SMALL_VALUES:
        executor.prefer_threads()


def complete(
    executor: Executor,
    output: Output,
    claim: Claim,
    settings: Settings,
    reference: StoredRun | None,
    inputs: Sequence[Access],
    memory: int,
    attempt: Callable[[Run], Summary],
) -> FinishedRun:
    """Finish the claimed store, unless it is finished. A task needs `memory` bytes, and must have the `inputs`."""
    store = Store.visiting(output.url, {"run": claim.store.run})
    finished, must_move = "summary" in claim.header, claim.is_replacement or claim.store.moving
    if finished:
        log.info("%s is already finished", output.url)
    if must_move or not finished:
        with claim.dropped_if_hopeless(), _sharing(executor, output, inputs, memory):
            if not finished:
                run = Run(claim.store, reference.store if reference else claim.store, settings, claim.layout)
                counts_neighbors = any(measure.at_top for measure in measures_named(settings.measures))
                if counts_neighbors and not is_cached(arrange) and not is_cached(count_all):
                    log.info("the first run on this machine also compiles its code, which takes up to a minute")
                executor.resuming = claim.resumed
                executor.persist(lambda: _attempt_until_finished(executor, claim, lambda: attempt(run)))
                executor.persist(lambda: _tidy(executor, claim.store))
            if must_move:
                executor.persist(lambda: _move_into_place(executor, claim, store))
    executor.prefer(Requirements((to_read_store(store),)))
    return FinishedRun(StoredRun(store), output.folder)


def _sharing(
    executor: Executor, output: Output, inputs: Sequence[Access], memory: int = 0
) -> AbstractContextManager[None]:
    return sharing(executor, f"{output.url}/work", None if output.folder else output.url, inputs, memory)


def _move_into_place(executor: Executor, claim: Claim, store: Store) -> None:
    replacement.commit(claim.output, claim.store)
    keys = replacement.make_room(store)
    batches = [keys[start : start + _OBJECTS_PER_TASK] for start in range(0, len(keys), _OBJECTS_PER_TASK)]
    executor.run("replace", [(replacement.move_objects, store, batch) for batch in batches])
    replacement.end_move(store)


def _attempt_until_finished(executor: Executor, claim: Claim, attempt: Callable[[], Summary]) -> None:
    for rebuilds_left in reversed(range(_MOST_REBUILDS)):
        try:
            with executor.working():
                summary = attempt()
            return claim.finish({**summary, "run": run_record(executor, claim)})
        except Exception as error:
            # A twin of this run may have finished first, and cleared the working files.
            if claim.finished:
                return
            if not isinstance(error, LostWork) or not rebuilds_left:
                raise
            log.warning("%s Rebuilding it now.", error.fault)


def _tidy(executor: Executor, store: Store) -> None:
    """Have the workers delete the working files, but for the reference blocks, which speed up `score`."""
    used_up = [step for step in store.work.files.names() if not step.startswith(_KEPT_FOR_SCORING)]
    # A killed run leaves its copy of a Dask input behind.
    spools = [name for name in store.files.names("work") if name.startswith(_SPOOL)]
    if not (folders := [f"{store.run}/{step}" for step in used_up] + spools):
        return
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

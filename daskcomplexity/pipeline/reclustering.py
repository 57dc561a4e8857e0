"""`recluster`: a copy of a finished run, with other regions."""

from dataclasses import replace

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..ingest.fingerprint import Fingerprint
from ..measures.base import Summary
from ..measures.mrca.profiles import profiles_from_counts
from ..measures.mrca.regions import find_regions
from ..storage.store import Store
from ..storage.view import StoredRun
from .request import Request
from .running import Finished, Output, complete, explained
from .summary import with_other_regions

_OBJECTS_PER_TASK = 32


def recluster(executor: Executor, stored: StoredRun, n_regions: int, output: Output) -> Finished:
    stored.require("mrca", "profiles")
    stored.require_own_rows("recluster")
    output.require_apart_from([stored.url])
    settings, header = replace(stored.settings, n_regions=n_regions), stored.header
    request = Request(
        settings, header["reading"], Fingerprint(header["input"], ""), projection_name=header["settings"]["projection"]
    )

    def attempt(run: Run) -> Summary:
        claim.take()
        _copy_all_but_regions(executor, stored, run.store)
        stored.table.declare(run.store, "region", "i4")
        with executor.stage("regions"):
            regions = find_regions(executor, run, profiles_from_counts(executor, run))
        with executor.stage("summary"):
            return with_other_regions(executor, run, stored, regions)

    with explained(output.url):
        claim = output.claim(request)
        return complete(executor, output, claim, settings, None, [stored.url], 0, attempt)


def _copy_all_but_regions(executor: Executor, stored: StoredRun, target: Store) -> None:
    members = [member for member in stored.header["members"] if member not in ("region", "centroids")]
    keys = [key for member in members for key in stored.store.files.keys_below(member)]
    jobs = [(stored.store, keys[start : start + _OBJECTS_PER_TASK]) for start in range(0, len(keys), _OBJECTS_PER_TASK)]
    executor.step(target, "ingest.copy", _copy, jobs)


def _copy(task: Task, source: Store, keys: list[str]) -> None:
    for key in keys:
        content = source.files.read(key)
        source.header()
        task.store.header()
        task.store.files.write(key, content)

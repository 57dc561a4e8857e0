"""`recluster`: a copy of a finished run, with other regions."""

from dataclasses import replace

from ..engine.executor import Executor
from ..engine.requirements import to_read_store
from ..engine.run import Run
from ..ingest.fingerprint import Fingerprint
from ..measures.base import Summary
from ..measures.mrca.profiles import profiles_from_counts
from ..measures.mrca.regions import find_regions
from ..storage.view import StoredRun
from .fallback import refusal_of, require_small
from .output import Output
from .request import Request
from .reuse import copy_paths
from .running import FinishedRun, complete, explained
from .summary import with_other_regions


def recluster(executor: Executor, stored: StoredRun, n_regions: int, output: Output) -> FinishedRun:
    stored.require("mrca", "profiles")
    stored.require_own_rows("recluster")
    output.require_apart_from([stored.url])
    settings, header = replace(stored.settings, n_regions=n_regions), stored.header
    # The copy has the original's format. Without a key, its MRCA is never taken for one that was computed so.
    inherited = {name: header[name] for name in ("format", "version", "members")}
    inherited["products"] = {name: key for name, key in header.get("products", {}).items() if name != "mrca"}
    identity, projection = Fingerprint(header["input"], ""), header["settings"]["projection"]
    request = Request(settings, header["reading"], identity, projection_name=projection, inherited=inherited)

    def attempt(run: Run) -> Summary:
        kept = [member for member in header["members"] if member not in ("region", "centroids")]
        copy_paths(executor, stored.store, run.store, kept)
        stored.table.declare(run.store, "region", "i4")
        with executor.stage("regions"):
            method = stored.summary["sampling"]["probe"]["method"]
            regions = find_regions(executor, run, profiles_from_counts(executor, run, stored), method)
        with executor.stage("summary"):
            return with_other_regions(executor, run, stored, regions)

    with explained(output.url):
        inputs = [to_read_store(stored.store)]
        if refusal := refusal_of(executor, output, inputs):
            require_small(refusal, stored.table.rows, stored.table.width)
            executor.use_threads()
        claim = output.claim(request)
        return complete(executor, output, claim, settings, None, inputs, 0, attempt)

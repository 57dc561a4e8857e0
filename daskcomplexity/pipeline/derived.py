"""Results that are made from a result: `score` and `recluster`."""

import warnings
from dataclasses import replace
from typing import Any

from ..analysis import pipeline
from ..engine.executor import Executor, executor_for
from ..engine.run import Run
from ..errors import InputError
from ..ingest.selection import select_like
from ..result import Path, Result
from ..settings import READING_NAMES, Reading, require_known
from ..storage.layout import Layout
from ..storage.store import Store
from ..storage.table import load_table
from .advice import class_warnings
from .inherit import check_projection, copy_counts
from .profiles import profiles_from_counts
from .regions import find_regions
from .running import Job, carry_out
from .summary import Facts, summarize


def score(result: Result, data: Any, y: Any, *, client: Any = None, **options: Any) -> Result:
    scored = score_with(executor_for(client or result._client), result, data, y, **options)
    for warning in scored.summary["warnings"]:
        warnings.warn(warning, stacklevel=3)
    return scored


def score_with(
    executor: Executor,
    result: Result,
    data: Any,
    y: Any,
    *,
    output: Path | None = None,
    overwrite: bool = False,
    projection: Any = None,
    **options: Any,
) -> Result:
    require_known(options, set(READING_NAMES) - {"features", "nominal"}, "option of score")
    _require_own_counts(result, "score against")
    store, settings = result._store, replace(result.settings, projection=projection)
    check_projection(Run(store, store, settings, Layout()))
    stored = {name: result._header["reading"][name] for name in ("decimal", "encoding", "na_values")}
    selection = select_like(data, y, Reading(**{**stored, **options}), load_table(store))
    return carry_out(pipeline, executor, settings, selection, output, overwrite, reference=store)


def recluster(result: Result, n_regions: int, output: Path | None, overwrite: bool) -> Result:
    result._require("mrca", "profiles")
    _require_own_counts(result, "recluster")
    settings = replace(result.settings, n_regions=n_regions)
    return carry_out(_reclustering, result._executor, settings, result._store, output, overwrite)


def _reclustering(job: Job, source: Store) -> dict[str, Any]:
    executor, run, old = job.executor, job.run, source.header()
    job.take_store()
    copy_counts(executor, source, run.store)
    with executor.stage("regions"):
        find_regions(executor, run, profiles_from_counts(executor, run))
    summary = old["summary"]
    old_run = replace(run, settings=replace(run.settings, n_regions=old["settings"]["n_regions"]))
    kept = [warning for warning in summary["warnings"] if warning not in class_warnings(old_run, summary)]
    with executor.stage("summary"):
        return summarize(executor, run, Facts(summary["reading"], kept, summary["sampling"], summary["probe_loss"]))


def _require_own_counts(result: Result, action: str) -> None:
    if result._header.get("scored"):
        raise InputError(f"This result holds rows that were scored against another run. Use that run to {action}.")

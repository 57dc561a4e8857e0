"""`analyze`, and the pipeline that it runs."""

import os
import warnings
from typing import Any

from distributed import Client

from .engine.executor import executor_for
from .engine.progress import log
from .engine.run import PROBE
from .errors import InputError, counted
from .ingest.copying import ingest
from .ingest.selection import Selection, select
from .pipeline.inherit import inherit_spaces
from .pipeline.measures import write_measures
from .pipeline.regions import find_regions
from .pipeline.running import Job, carry_out
from .pipeline.summary import Facts, describe_counting, summarize
from .result import Result
from .search.calibration import choose_radii
from .search.count import count_space
from .search.index import build_index
from .settings import Column, split_options
from .spaces.survey import define_spaces
from .storage.table import Table, load_table


def analyze(
    data: Any,
    y: Any = None,
    *,
    label: Column | None = None,
    output: str | os.PathLike[str] | None = None,
    client: Client | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Score every row of a labelled table for how hard it is to classify, and group the rows into regions.

    `data` is a path or URL, or a NumPy, pandas, Polars, Arrow, SciPy sparse, Dask or Zarr table. The labels are `y`,
    or the column named by `label`. The result lives in the Zarr store at `output`, or in a temporary one. The same
    call resumes an unfinished store, and `overwrite` replaces one whose input or settings differ.

    Work goes to `client`, or the active Dask client, or local threads. `options` are the fields of `Settings`, and
    `id`, `drop`, `features`, `nominal`, `format`, `decimal`, `encoding`, `header` and `na_values`.
    """
    if client is not None and getattr(client, "status", None) != "running":
        raise InputError("client is not a running Dask client. Start one, or leave it out to use local threads.")
    settings, reading = split_options({**options, "label": label})
    result = carry_out(pipeline, executor_for(client), settings, select(data, y, reading), output, overwrite)
    for warning in result.summary["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return result


def pipeline(job: Job, selection: Selection) -> dict[str, Any]:
    """Every stage skips the tasks that an earlier run finished. Returns the summary."""
    executor, run = job.executor, job.run
    with executor.stage("ingest"):
        missing = ingest(executor, run, selection, job.chunking, job.take_store)
        table = load_table(run.store)
        facts = Facts(_how_it_was_read(table, missing), list(table.warnings))
    pilots: dict[str, Any] = {}
    if run.scoring:
        with executor.stage("spaces"):
            inherit_spaces(executor, run)
            facts.probe_loss = run.reference.header()["summary"]["probe_loss"]
    else:
        with executor.stage("spaces"):
            spaces = define_spaces(executor, run)
            facts.reading["constant"] = spaces["constant"]
        with executor.stage("radii"):
            *chosen, traps = choose_radii(executor, run, spaces["two_valued"])
            facts.warnings += [warning for found in (traps, spaces, *chosen) for warning in found["warnings"]]
            facts.probe_loss = traps["probe_loss"]
            pilots = dict(zip(run.spaces, chosen))
    with executor.stage("index"):
        indexes = {name: build_index(executor, run, name) for name in run.spaces}
    with executor.stage("count"):
        counts = {name: count_space(executor, run, name, index) for name, index in indexes.items()}
    with executor.stage("measures"):
        profiles = write_measures(executor, run, counts)
    if PROBE in run.spaces:
        with executor.stage("regions"):
            find_regions(executor, run, profiles)
    with executor.stage("summary"):
        for name, counted_space in counts.items():
            describe_counting(run, name, counted_space, pilots.get(name, {}).get("pairs"), facts)
            executor.costs[name] = {**counted_space.cost, "pilot": pilots.get(name, {}).get("pairs")}
        return summarize(executor, run, facts)


def _how_it_was_read(table: Table, missing: dict[str, int]) -> dict[str, Any]:
    nominal = [column["name"] for column in table.nominal]
    in_nominal = sum(missing.get(name, 0) for name in nominal)
    reading = {
        "label": table.label,
        "numeric": [column["name"] for column in table.numeric],
        "nominal": nominal,
        "left_out": table.left_out,
        "constant": [],
        "missing": missing,
        "missing_numbers": sum(missing.values()) - in_nominal,
        "missing_levels": in_nominal,
        "notes": table.notes,
    }
    log.info("read %s: %d numeric and %d nominal columns", counted(table.rows, "row"), len(table.numeric), len(nominal))
    return reading

"""The stages of a run, in order. Each skips the tasks that an earlier attempt finished."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..engine.executor import Executor
from ..engine.progress import log
from ..engine.run import Run
from ..errors import counted
from ..ingest.copying import ingest
from ..ingest.selection import Selection
from ..measures import measures_named, with_drift
from ..measures.base import Findings, Measure, Summary
from ..search.distance import Distance
from ..spaces.survey import survey
from ..storage.table import Table, load_table
from ..storage.view import StoredRun
from .columns import check_columns
from .summary import summarize


def run_stages(executor: Executor, run: Run, selection: Selection, chunking: str, take: Callable[[], None]) -> Summary:
    """`take` makes the store this run's own, which is done once the input is known to be sound."""
    with executor.stage("ingest"):
        missing = ingest(executor, run, selection, chunking, take)
    table, measures = load_table(run.store), measures_named(with_drift(run.settings.measures, run.scoring))
    log.info("read %s of %s", counted(table.rows, "row"), counted(len(table.features), "feature"))
    constant = [] if run.scoring else executor.shared(survey, run).constant
    if not run.scoring:  # With this, `lookalikes` takes one pass.
        Distance.fit(table, run.settings.metric, executor.shared(survey, run).moments, table.labelled).save(run.store)

    findings = executor.side_by_side(
        partial(check_columns, executor, run),
        *(partial(_measure, executor, run, measure) for measure in measures),
        partial(_note_source, run, selection),
    )

    with executor.stage("summary"):
        reading = Findings({"reading": _how_it_was_read(table, missing, constant)}, table.notices)
        return summarize(executor, run, [reading, *findings])


def _measure(executor: Executor, run: Run, measure: Measure) -> Findings:
    *needs, _ = executor.side_by_side(
        *(partial(executor.shared, need, run) for need in measure.needs), partial(declare_arrays, run, measure)
    )
    return measure.compute(executor, run, *needs)


def declare_arrays(run: Run, measure: Measure) -> None:
    table, declared = load_table(run.store), {}
    for array in measure.arrays:
        axis = None if array.second_axis is None else (array.second_axis[0], array.second_axis[1](run.settings))
        declared[array.name] = table.array_of(array.dtype, axis)
    run.store.create_all(declared)


def _note_source(run: Run, selection: Selection) -> Findings:
    """The input's files, so that no export ever replaces one."""
    files = [file for source in (selection.source, selection.labels) if source for file in source.files]
    run.store.write_attributes(StoredRun.SOURCE, {"files": files})
    return Findings()


def _how_it_was_read(table: Table, missing: dict[str, int], constant: list[str]) -> dict[str, Any]:
    nominal = [column["name"] for column in table.nominal]
    in_nominal = sum(missing.get(name, 0) for name in nominal)
    reading = {
        "label": table.label,
        "numeric": [column["name"] for column in table.numeric],
        "nominal": nominal,
        "left_out": table.left_out,
        "constant": constant,
        "missing": missing,
        "missing_numbers": sum(missing.values()) - in_nominal,
        "missing_levels": in_nominal,
        "notes": table.notes,
    }
    if table.vectors:
        reading["vectors"] = {column["name"]: column["width"] for column in table.vectors}
    return reading | ({"group": table.group} if table.group else {})

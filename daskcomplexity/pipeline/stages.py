"""The stages of a run, in order. Each skips the tasks that an earlier attempt finished."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..engine.executor import Executor
from ..engine.progress import stage_log
from ..engine.run import Run
from ..errors import counted
from ..ingest.chunks import Gaps
from ..ingest.copying import ingest
from ..ingest.readers.source import Source
from ..ingest.selection import Selection
from ..ingest.summary import how_it_was_read
from ..learning.given import store_given, store_given_for_scored_rows
from ..learning.label_sets.given import store_given_for_scored_sets, store_given_sets
from ..measures import DRIFT, measures_named
from ..measures.base import Findings, Measure, Summary
from ..search.weighing import fit_distance, inherit_distance
from ..spaces.scaling import odd_columns, scaling_in_words, scaling_notices
from ..spaces.survey import survey
from ..storage.table import Table, load_table
from ..storage.target import load_given_target, load_target
from ..storage.view import StoredRun
from .columns import check_columns
from .reuse import TABLE, reuse_products, take_table
from .reviewing import Reviews, apply_reviews, require_earlier_reviews
from .summary import summary_of_analysis, summary_of_scores


class Extras(NamedTuple):
    """What a run may be given beside its table."""

    reviews: Reviews | None = None
    probabilities: Source | None = None
    earlier: StoredRun | None = None
    """A finished run of the same table, from which products are copied."""


def run_stages(executor: Executor, run: Run, selection: Selection, chunking: str, extras: Extras) -> Summary:
    if extras.earlier is None:
        return measure_table(executor, run, _read(executor, run, selection, chunking)[1], extras)
    with executor.stage("ingest"):
        gaps = take_table(executor, extras.earlier, run)
    return measure_table(executor, run, gaps, extras)


def measure_table(executor: Executor, run: Run, gaps: Gaps, extras: Extras) -> Summary:
    """All that follows once the table is in the store."""
    table, (reviews, probabilities, earlier) = load_table(run.store), extras
    run = replace(run, settings=run.settings.for_target(load_given_target(run.store).kind))
    if reviews and reviews.files:
        with executor.stage("ingest", "reviews"):
            apply_reviews(executor, run, reviews)
        if earlier:
            require_earlier_reviews(earlier, run.store)
    measures = measures_named(run.settings.measures, load_target(run.store).kind)
    # No task has to wait for the client while it declares the arrays.
    executor.side_by_side(partial(fit_distance, executor, run), partial(_declare_arrays, run, measures))
    if earlier:
        reuse_products(executor, earlier, run)
    if probabilities is not None:
        (store_given_sets if load_target(run.store).is_sets else store_given)(executor, run, probabilities)
    branches: list[Callable[[], Any]] = [
        partial(executor.shared, odd_columns, run),
        partial(check_columns, executor, run),
    ]
    branches += [partial(_measure, executor, run, measure, measure.compute) for measure in measures]
    odd, column_notices, *findings = executor.side_by_side(*branches)
    notices = [*table.notices, *column_notices, *scaling_notices(table, run.settings, odd)]
    reading = Findings(how_it_was_read(run.store, gaps, executor.shared(survey, run).constant), notices)
    robust_scales, notes = scaling_in_words(table, run.settings, odd)
    reading.summary.update(robust_scales=robust_scales, notes=[*reading.summary["notes"], *notes])
    with executor.stage("summary"):
        return summary_of_analysis(executor, run, reading, dict(zip(measures, findings)))


def scoring_stages(executor: Executor, run: Run, selection: Selection, chunking: str, extras: Extras) -> Summary:
    """The same for new rows, which take the spaces, the learner and the regions of `run.reference`."""
    table, gaps = _read(executor, run, selection, chunking)
    if extras.probabilities is not None:
        store = store_given_for_scored_sets if load_target(run.store).is_sets else store_given_for_scored_rows
        store(executor, run, extras.probabilities)
    inherit_distance(run)
    measures = measures_named([DRIFT, *run.settings.measures], load_target(run.store).kind)
    _declare_arrays(run, measures)
    findings = executor.side_by_side(
        *(partial(_measure, executor, run, measure, measure.score) for measure in measures)
    )
    reading = Findings(how_it_was_read(run.store, gaps, []), table.notices)
    reading.summary["robust_scales"] = StoredRun(run.reference).summary["reading"].get("robust_scales", {})
    with executor.stage("summary"):
        return summary_of_scores(executor, run, reading, dict(zip(measures, findings)))


def _read(executor: Executor, run: Run, selection: Selection, chunking: str) -> tuple[Table, Gaps]:
    """The stored table, and what is missing in it."""
    with executor.stage("ingest"):
        gaps = TABLE.made_once(run.store, partial(ingest, executor, run, selection, chunking), Gaps)
    table = load_table(run.store)
    stage_log.info("read %s of %s", counted(table.rows, "row"), counted(len(table.features), "feature"))
    return table, gaps


def _measure(
    executor: Executor, run: Run, measure: Measure[Any], function: Callable[[Executor, Run], Findings[Any]]
) -> Findings[Any]:
    return measure.made_once(run.store, partial(function, executor, run), Findings)


def _declare_arrays(run: Run, measures: Sequence[Measure[Any]]) -> None:
    table, declared = load_table(run.store), {}
    for array in (array for measure in measures for array in measure.arrays):
        axis = None if array.second_axis is None else (array.second_axis[0], array.second_axis[1](run.settings))
        if array.sets:
            axis = "label_byte", -(-len(load_target(run.store).labels) // 8)
        declared[array.name] = table.array_of(array.dtype, axis)
    run.store.create_all(declared)

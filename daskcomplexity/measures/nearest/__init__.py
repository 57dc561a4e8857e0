"""Every row's nearest rows, and what follows from them. See docs/method/nearest.md."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...engine.executor import Executor
from ...engine.product import Resources, Workload
from ...engine.run import Run
from ...errors import Notice, counted
from ...search.distance import Distance
from ...storage.table import load_table
from ...storage.target import load_target
from ..base import Findings, Measure, RowArray, Summary, Total
from ..duplicates import MATERIAL_SHARE
from .families import FAMILIES, write_families
from .findings import NearestFindings, another_label
from .flags import GROUP, FlagCounts, Found, fit_thresholds, write_flags, write_nearest
from .formulas import Thresholds, best_accuracy
from .searching import Searched, search, search_once

# With groups, the nearest rows count only if the quick model, which holds groups out, comes this close to them.
_GROUP_MARGIN = 0.02


def _compute(executor: Executor, run: Run) -> Findings[NearestFindings]:
    found = _derive(executor, run, *search_once(executor, run), partial(fit_thresholds, executor, run))
    thresholds = Thresholds(**run.store.attributes(GROUP))
    with executor.stage("nearest", "families"):
        make = partial(write_families, executor, run, Distance.load(run.store), thresholds)
        found["families"] = FAMILIES.made_once(run.store, make)
    return Findings(found, _near_notices(run, found, "Another row"))


def _score(executor: Executor, run: Run) -> Findings[NearestFindings]:
    """New rows are judged by the stored rows' thresholds."""
    thresholds = Thresholds(**run.reference.attributes(GROUP))
    found = _derive(executor, run, *search(executor, run, same_table=False), lambda distance: thresholds)
    return Findings(found, _near_notices(run, found, "A stored row"))


def _derive(
    executor: Executor,
    run: Run,
    found: Sequence[Found],
    searched: Searched,
    thresholds_for: Callable[[Distance], Thresholds],
) -> NearestFindings:
    """All that follows from the nearest rows and their labels."""
    distance, (exact, effort) = Distance.load(run.reference), searched
    with executor.stage("measures", "nearest"):
        write_nearest(executor, run, distance, found)
        thresholds = thresholds_for(distance)
        tally = write_flags(executor, run, distance, thresholds)
    labelled = load_target(run.store).labelled
    findings: NearestFindings = {
        "metric": distance.metric,
        "column_weight": distance.weighing.column_weight if distance.weighing else None,
        "method": "exact" if exact else "cells",
        "recall": effort.recall,
        "recall_error": effort.recall_error,
        "recall_rows": effort.recall_rows,
        "cells": effort.cells,
        "rows_compared": effort.rows_compared,
        "nearest_error": tally.nearest_errors / labelled if labelled else None,
        "error_without_copies": _error_without_copies(tally, labelled),
        "near_duplicates": tally.near_duplicates,
        "near_conflicts": tally.near_conflicts,
        "near_distance": float(distance.of_gaps(np.array(thresholds.near_gap))),
        "outliers": tally.outliers,
    }
    if load_target(run.store).is_quantity:
        findings["by_bands"] = True
    if load_target(run.store).is_sets:
        findings["by_sets"] = True
    return findings


def _error_without_copies(tally: FlagCounts, labelled: int) -> float | None:
    """None unless most rows have a neighbour that is no copy of theirs."""
    judged = tally.with_distinct_neighbor
    return tally.distinct_neighbor_errors / judged if 2 * judged > labelled else None


def _near_notices(run: Run, found: NearestFindings, subject: str) -> list[Notice]:
    near, rows = found["near_duplicates"], load_table(run.store).rows
    if near < MATERIAL_SHARE * rows:
        return []
    conflicts = f", and has {another_label(found)} for {found['near_conflicts']:,} of them"
    text = (
        f"{subject} is nearly the same as each of {counted(near, 'row')} ({near / rows:.1%}), within a "
        f"{found['metric']} distance of {found['near_distance']:.2g}"
        f"{conflicts if load_target(run.store).labelled else ''}. Near copies on both sides of a split flatter a test "
        "score. duplicates() lists them."
    )
    return [Notice("near_duplicates", text)]


def _conclude(run: Run, summary: Summary) -> list[Notice]:
    found: NearestFindings = summary["nearest"]
    found["best_accuracy"], found["best_accuracy_reason"] = _best_accuracy(run, found, summary.get("model", {}))
    return []


def _best_accuracy(run: Run, found: NearestFindings, model: Summary) -> tuple[list[float] | None, str | None]:
    """A copy shares its row's label whatever the task is like, and so may a row of the same group."""
    error, reached = found["error_without_copies"], model.get("accuracy")
    if found["nearest_error"] is None:
        return None, "No row has a label."
    if load_target(run.store).is_quantity:
        return None, "A quantity has no accuracy."
    if load_target(run.store).is_sets:
        return None, "Cover and Hart's rule needs one class a row."
    if error is None:
        return None, "Most rows have only copies among their nearest, and those say nothing about new rows."
    if load_table(run.reference).group is not None and (reached is None or reached < 1 - error - _GROUP_MARGIN):
        return None, "The nearest row may be of the same group, and then says nothing about new groups."
    return best_accuracy(error, int(np.count_nonzero(load_target(run.reference).class_rows)), reached)


def _resources(workload: Workload) -> Resources:
    return Resources(
        disk_bytes_per_row=40 * workload.settings.n_nearest + 200,
        seconds={"nearest.write": workload.millions * (8 + workload.columns / 25)},
    )


_NEIGHBOURS = "neighbor", lambda settings: settings.n_nearest

MEASURE = Measure(
    name="nearest",
    compute=_compute,
    score=_score,
    needs=lambda settings: (FAMILIES,),
    needs_label=False,
    resources=_resources,
    arrays=(
        RowArray("nearest", "i4", column=False, second_axis=_NEIGHBOURS),
        RowArray("nearest_distance", "f4", column=False, second_axis=_NEIGHBOURS),
        RowArray("disagreement", "f8", Total.MEAN),
        RowArray("remoteness", "f8"),
        RowArray("outlier", "?", Total.COUNT),
    ),
    members=(GROUP,),
    ranks_by="disagreement",
    conclude=_conclude,
    conclude_score=_conclude,
)

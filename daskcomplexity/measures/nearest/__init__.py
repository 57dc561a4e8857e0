"""Every row's nearest rows, and what follows from them. See docs/method/nearest.md."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...engine.executor import Executor
from ...engine.product import Resources, Workload
from ...engine.run import Run
from ...errors import Notice, counted
from ...search.cells.searching import Delivery, Effort, search_cells, searching_bytes
from ...search.distance import Distance
from ...search.exact import Parts, Seeker, search_exactly
from ...search.ladder import AUTO_EXACT_ROWS
from ...storage.table import load_table
from ...storage.target import load_target
from ..base import Findings, Measure, RowArray, Summary, Total
from ..duplicates import MATERIAL_SHARE
from .families import write_families
from .findings import NearestFindings
from .flags import GROUP, Tally, fit_thresholds, write_flags, write_nearest
from .formulas import SCALE_ROWS, Thresholds, best_accuracy

# Sorting the stored rows into cells costs more than comparing this many new rows with them all.
_FEW_NEW_ROWS = 2_000
# With groups, the nearest rows count only if the quick model, which holds groups out, comes this close to them.
_GROUP_MARGIN = 0.02


def _compute(executor: Executor, run: Run) -> Findings[NearestFindings]:
    found = _find(executor, run, True, partial(fit_thresholds, executor, run))
    with executor.stage("nearest", "families"):
        thresholds = Thresholds(**run.store.attributes(GROUP))
        found.summary["families"] = write_families(executor, run, Distance.load(run.store), thresholds)
    return found


def _score(executor: Executor, run: Run) -> Findings[NearestFindings]:
    """New rows are judged by the stored rows' thresholds."""
    return _find(executor, run, False, lambda distance: Thresholds(**run.reference.attributes(GROUP)))


def _find(
    executor: Executor, run: Run, same_table: bool, thresholds_for: Callable[[Distance], Thresholds]
) -> Findings[NearestFindings]:
    table, stored = load_table(run.store), load_target(run.reference)
    distance = Distance.load(run.reference)
    seeker = Seeker(distance, max(run.settings.n_nearest, SCALE_ROWS), same_table)
    small = table.rows * stored.labelled <= AUTO_EXACT_ROWS**2 or table.rows <= _FEW_NEW_ROWS
    exact = run.settings.method == "exact" or (small and run.settings.method == "auto")
    found: Sequence[Parts | Delivery]
    if exact:
        with executor.stage("nearest", "search"):
            found, effort = search_exactly(executor, run, seeker), Effort(1.0, 0.0, table.rows, 1, stored.labelled)
    else:
        found, effort = search_cells(executor, run, seeker)

    with executor.stage("measures", "nearest"):
        write_nearest(executor, run, distance, found)
        thresholds = thresholds_for(distance)
        tally = write_flags(executor, run, distance, thresholds)
    labelled = load_target(run.store).labelled
    figures: NearestFindings = {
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
    return Findings(figures, _near_notices(run, figures, same_table))


def _error_without_copies(tally: Tally, labelled: int) -> float | None:
    """None unless most rows have a neighbour that is no copy of theirs."""
    judged = tally.with_distinct_neighbor
    return tally.distinct_neighbor_errors / judged if 2 * judged > labelled else None


def _near_notices(run: Run, found: NearestFindings, same_table: bool) -> list[Notice]:
    near, rows = found["near_duplicates"], load_table(run.store).rows
    if near < MATERIAL_SHARE * rows:
        return []
    text = (
        f"{'Another row' if same_table else 'A stored row'} is nearly the same as each of {counted(near, 'row')} "
        f"({near / rows:.1%}), within a {found['metric']} distance of {found['near_distance']:.2g}, and has another "
        f"label for {found['near_conflicts']:,} of them. Near copies on both sides of a split flatter a test score. "
        "duplicates() lists them."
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
    if error is None:
        return None, "Most rows have only copies among their nearest, and those say nothing about new rows."
    if load_table(run.reference).group is not None and (reached is None or reached < 1 - error - _GROUP_MARGIN):
        return None, "The nearest row may be of the same group, and then says nothing about new groups."
    return best_accuracy(error, int(np.count_nonzero(load_target(run.reference).class_rows)), reached)


def _resources(workload: Workload) -> Resources:
    rows, columns, settings = workload
    return Resources(
        task_bytes=searching_bytes(rows, columns, settings.n_nearest),
        disk_bytes_per_row=8 * columns + 40 * settings.n_nearest + 200,
        seconds={"nearest": 60 * workload.millions * workload.widening},
        # The rows that each row must be compared with grow slowly, where the table has any structure.
        exponents={"nearest.search": 1.2},
        most_rows={"nearest.overlap": 1, "cells.groups": 1},
    )


_NEIGHBOURS = "neighbor", lambda settings: settings.n_nearest

MEASURE = Measure(
    name="nearest",
    compute=_compute,
    score=_score,
    settings=("n_nearest", "near_distance", "metric", "scaling", "method", "random_state"),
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

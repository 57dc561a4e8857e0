"""Every row's nearest rows, and what follows from them. See docs/nearest.md."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ...engine.executor import Executor
from ...engine.product import Resources, Workload
from ...engine.reduction import Arrays, Reduction, joined, reduce_now
from ...engine.run import Run
from ...engine.step import Task
from ...errors import Notice, counted
from ...search.cells.blocks import searching_bytes
from ...search.cells.searching import Delivery, Effort, search_cells
from ...search.distance import Distance
from ...search.exact import NO_ROW, Parts, Seeker, search_exactly
from ...search.ladder import AUTO_EXACT_ROWS
from ...storage import ranks
from ...storage.table import NO_LABEL, load_table
from ..base import Findings, Measure, RowArray, Summary, Total
from ..duplicates import MATERIAL_SHARE
from .findings import NearestFindings
from .formulas import SCALE_ROWS, Scales, best_accuracy, disagreement, spacing

GROUP = "near"
_SAMPLED_ROWS = 20_000
_SAMPLE = 43
# Sorting the stored rows into cells costs more than comparing this many new rows with them all.
_FEW_NEW_ROWS = 2_000
_WRITE = "nearest.write"


def _compute(executor: Executor, run: Run) -> Findings[NearestFindings]:
    return _find(executor, run, True, partial(_fit_scales, executor, run))


def _score(executor: Executor, run: Run) -> Findings[NearestFindings]:
    """New rows are judged by the stored rows' scales."""
    return _find(executor, run, False, lambda distance: Scales(**run.reference.attributes(GROUP)))


def _find(
    executor: Executor, run: Run, same_table: bool, scales_for: Callable[[Distance], Scales]
) -> Findings[NearestFindings]:
    store, table, stored = run.store, load_table(run.store), load_table(run.reference)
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
        executor.step(store, _WRITE, _write, [(run, distance, *job) for job in enumerate(found)])
        scales = scales_for(distance)
        store.write_attributes(GROUP, scales._asdict())
        store.create_all({f"{GROUP}/{name}": table.array_of("?") for name in ("duplicate", "conflicting")})
        reduction = Reduction(
            partial(_flag, run, scales), lambda first, second: {"counts": first["counts"] + second["counts"]}
        )
        counts = reduce_now(executor, store, "nearest.flags", len(table.chunks), reduction)["counts"]
    errors, near, conflicts, outliers = counts.tolist()
    figures: NearestFindings = {
        "metric": distance.metric,
        "method": "exact" if exact else "cells",
        "recall": effort.recall,
        "recall_error": effort.recall_error,
        "recall_rows": effort.recall_rows,
        "cells": effort.cells,
        "rows_compared": effort.rows_compared,
        "nearest_error": errors / table.labelled if table.labelled else None,
        "near_duplicates": near,
        "near_conflicts": conflicts,
        "near_distance": float(distance.of_gaps(np.array(scales.near_gap))),
        "outliers": outliers,
    }
    return Findings(figures, _near_notices(run, figures, same_table))


def _write(task: Task, run: Run, distance: Distance, chunk: int, found: Parts | Delivery) -> None:
    span, best, k = load_table(task.store).span(chunk), found.best(task.store), run.settings.n_nearest
    labels = task.store.read("table/label", span)
    arrays = {
        "nearest": best.row[:, :k],
        "nearest_distance": np.where(best.row == NO_ROW, np.nan, distance.of_gaps(best.gap))[:, :k],
        "disagreement": disagreement(labels, best.label[:, :k]),
    }
    task.store.write_chunk(span.start, arrays)
    wrong = (labels != NO_LABEL) & (best.label[:, 0] != labels)
    task.store.work.write_arrays(task.name, {"spacing": spacing(best.gap), "wrong": wrong})


def _fit_scales(executor: Executor, run: Run, distance: Distance) -> Scales:
    table = load_table(run.store)
    sample = reduce_now(
        executor, run.store, "nearest.scales", len(table.chunks), Reduction(partial(_sample, run), joined)
    )
    return Scales.fit(sample["spacing"], distance.typical_gap(table), embedded=bool(table.vectors))


def _sample(run: Run, chunk: int) -> Iterator[Arrays]:
    table = load_table(run.store)
    rank = ranks.rank(np.r_[table.span(chunk)], run.settings.random_state, _SAMPLE)
    yield {"spacing": run.store.work.read_arrays(f"{_WRITE}/{chunk}")["spacing"][rank < _SAMPLED_ROWS / table.rows]}


def _flag(run: Run, scales: Scales, chunk: int) -> Iterator[Arrays]:
    written = run.store.work.read_arrays(f"{_WRITE}/{chunk}")
    own, wrong = written["spacing"], written["wrong"]
    near, remoteness = scales.near(own), own["mean"] / scales.usual
    outlier = own["mean"] > scales.fence
    flags = {f"{GROUP}/duplicate": near, f"{GROUP}/conflicting": near & wrong}
    run.store.write_chunk(
        load_table(run.store).span(chunk).start, {"remoteness": remoteness, "outlier": outlier, **flags}
    )
    inexact = near & (own["first"] > 0)
    yield {"counts": np.sum([wrong, inexact, inexact & wrong, outlier], axis=1)}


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
    model_accuracy = summary.get("model", {}).get("accuracy")
    classes = int(np.count_nonzero(load_table(run.reference).class_rows))
    estimate, reason = best_accuracy(summary["nearest"]["nearest_error"], classes, model_accuracy)
    summary["nearest"] |= {"best_accuracy": estimate, "best_accuracy_reason": reason}
    return []


def _resources(workload: Workload) -> Resources:
    rows, columns, settings = workload
    return Resources(
        task_bytes=searching_bytes(rows, columns, settings.n_nearest),
        disk_bytes_per_row=8 * columns + 40 * settings.n_nearest,
        seconds={"nearest": 60 * workload.millions * workload.widening},
        # The cells that are searched grow with the root of the row count.
        exponents={"nearest": 1.4},
    )


_NEIGHBOURS = "neighbor", lambda settings: settings.n_nearest

MEASURE = Measure(
    name="nearest",
    compute=_compute,
    score=_score,
    settings=("n_nearest", "metric", "scaling", "method", "random_state"),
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

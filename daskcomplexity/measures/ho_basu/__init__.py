"""The 22 standard complexity measures (Ho and Basu, as Lorena et al. restate them). See docs/method/ho-basu.md.

Those that need only sums and ranges are taken over all rows, a chunk at a time (`all_rows`). The others need their
rows in one task: the whole table if it is small, and otherwise several samples (`in_memory`).
"""

from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np

from ...engine.executor import Executor
from ...engine.product import Resources, Workload
from ...engine.run import Run
from ...errors import InputError, Notice, quoted
from ...spaces.survey import survey
from ...storage.target import load_target
from ..base import Findings, Measure
from . import all_rows, in_memory, overlap
from .columns import COLUMNS_STEP, EncodedWidth, define_columns
from .estimates import MEANINGS, StandardEstimate, exact, undefined
from .findings import HoBasuFindings, StandardMeasure
from .sampling import MOST_COVARIANCE_COLUMNS, sample_size, task_bytes

__all__ = ["MEANINGS", "MEASURE"]


def _compute(executor: Executor, run: Run) -> Findings[HoBasuFindings]:
    if not load_target(run.store).labelled:
        return _findings({name: undefined("no row has a label", 0) for name in MEANINGS}, [])
    with suppress(InputError):  # Rows given to `score` may all be alike, which leaves most measures undefined.
        executor.shared(survey, run)
    with executor.stage("ho_basu"):
        (encoded,) = executor.step(run.store, COLUMNS_STEP, define_columns, [(run,)])
        return _findings(_estimates(executor, run, encoded), encoded.pooled)


def _estimates(executor: Executor, run: Run, encoded: EncodedWidth) -> dict[str, StandardEstimate]:
    target = load_target(run.store)
    rows, sizes = target.labelled, np.array([size for size in target.class_rows if size])
    reason = "all rows are of one class" if len(sizes) < 2 else "no column varies"
    found = {name: undefined(reason, rows) for name in MEANINGS} | {"T2": exact(encoded.width / rows, rows)}
    if len(sizes) > 1:
        found |= {"C1": exact(overlap.c1(sizes), rows), "C2": exact(overlap.c2(sizes), rows)}
    if not encoded.width:
        return found | dict.fromkeys(("T3", "T4"), undefined("no column varies", rows))
    size = sample_size(rows, encoded.width)
    # F1v, T3 and T4 come from covariance matrices, unless those are too large, or larger than the table itself.
    covariances = encoded.width <= MOST_COVARIANCE_COLUMNS and not size == rows <= encoded.width
    for estimates in executor.side_by_side(
        partial(in_memory.measure, executor, run, size, not covariances),
        partial(all_rows.measure, executor, run, encoded.width, covariances),
    ):
        found |= estimates
    return found


def _findings(estimates: dict[str, StandardEstimate], pooled: list[str]) -> Findings[HoBasuFindings]:
    summary = {name: cast(StandardMeasure, estimates[name]._asdict()) for name in MEANINGS}
    for entry in summary.values():
        if entry["value"] is not None:
            del entry["reason"]
    text = (
        f"The F, L and T2 to T4 measures pooled the rarest levels of {quoted(pooled)}, which has too many for one-hot "
        "columns. Group the levels yourself if the rare ones matter, or leave the column out with --drop."
    )
    return Findings(summary, [Notice("ho_basu_pooled_levels", text)] if pooled else [])


def _resources(workload: Workload) -> Resources:
    return Resources(
        task_bytes=task_bytes(workload.rows, workload.columns),
        most_rows=dict.fromkeys(("ho_basu.near", "ho_basu.pairs"), 60_000),
    )


# These describe a table by itself, so new rows are measured as any others are.
MEASURE = Measure(name="ho_basu", compute=_compute, score=_compute, settings=("random_state",), resources=_resources)

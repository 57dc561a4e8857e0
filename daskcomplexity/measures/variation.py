"""Class variation and cohesiveness (Vilalta and Drissi). Counts are (rows, shells)."""

import numpy as np

from .. import limits
from ..engine.executor import Executor
from ..engine.product import Resources, Workload
from ..engine.run import Run
from ..engine.step import Task
from ..errors import InputError, Notice
from ..search.count import Counts
from ..search.geometry import EDGE_TOLERANCE, Search, Shells
from ..spaces.ranges import fit_ranges
from ..spaces.space import LinearSpace, Space
from ..spaces.survey import load_survey
from ..storage.table import load_table
from ..storage.target import load_target
from .base import Findings, Measure, RowArray, Summary, Total
from .neighbors import CountsAgainstStored, CountsIn, Delivery, Neighbors, apply_formula
from .shell_costs import COUNTING_SETTINGS, counting_resources


def variation(neighbors: np.ndarray, rivals: np.ndarray, alpha: float, normalize: bool) -> np.ndarray:
    """Eq. 6, over the shells that are not empty, of which each row must have at least one. Returns (rows,)."""
    filled = neighbors > 0
    shell = np.arange(neighbors.shape[1])
    falling = np.exp2(-alpha * shell)
    # Weights are taken relative to the nearest non-empty shell, because far ones underflow in wide data.
    nearest = filled.argmax(axis=1)
    relative = falling[np.maximum(shell - nearest[:, None], 0)] * filled
    total = np.einsum("ij,ij->i", relative, rivals / np.maximum(neighbors, 1))
    return total / relative.sum(axis=1) if normalize else total * np.exp2(-alpha * (nearest + 1))


def cohesiveness(neighbors: np.ndarray, alpha: float) -> np.ndarray:
    """Eq. 9. Returns (rows,)."""
    return neighbors @ np.exp2(-alpha * np.arange(1, neighbors.shape[1] + 1))


def _choose_shells(run: Run, space: Space, sample: np.ndarray) -> Shells:
    """As many shells as hold every pair. The paper's width of 1 suits only columns of two values."""
    assert isinstance(space, LinearSpace)
    moments, encoding = load_survey(run).moments, space.encoding
    step = run.settings.shell_width or (1.0 if encoding.robust.usual_moments(moments).two_valued.all() else 0.1)
    farthest = np.sqrt((encoding.extents(moments) ** 2).sum() + len(space.nominal))
    shells = int(farthest / (step * (1 + EDGE_TOLERANCE / 2))) + 1
    if shells > limits.SHELLS:
        raise InputError(
            f"shell_width {step:g} needs {shells:,} shells to reach the farthest row, and the limit is "
            f"{limits.SHELLS:,}. Give at least {1.01 * farthest / limits.SHELLS:.3g}."
        )
    return Shells(step, shells, [])


def _scores(run: Run, counts: Counts) -> dict[str, np.ndarray]:
    neighbors, rivals, settings = counts.neighbors, counts.rivals, run.settings
    scores = {"cohesiveness": cohesiveness(neighbors, settings.alpha)}
    # Only a new row can lie beyond the last shell of every stored row. It sees them all as one far shell.
    lost, stored = np.flatnonzero(~neighbors.any(axis=1)), load_target(run.reference)
    neighbors[lost, -1], rivals[lost, -1] = stored.labelled, stored.labelled - stored.rows_of(counts.label[lost])
    return scores | {"variation": variation(neighbors, rivals, settings.alpha, settings.normalize_shells)}


def _compute(executor: Executor, run: Run) -> Findings[Summary]:
    return _from_counts(executor, run, CountsIn(SEARCH)(executor, run))


def _score(executor: Executor, run: Run) -> Findings[Summary]:
    return _from_counts(executor, run, CountsAgainstStored(SEARCH)(executor, run))


def _from_counts(executor: Executor, run: Run, neighbors: Neighbors) -> Findings[Summary]:
    fields = np.dtype([("variation", "f8"), ("cohesiveness", "f8")])
    bias = "variation is biased high (cohesiveness is not)"
    deliveries, findings = apply_formula(executor, run, neighbors, _scores, fields, bias)
    with executor.stage("measures", "variation"):
        executor.step(run.store, "measures.variation", _write_chunk, list(enumerate(deliveries)))
    if deliveries[1:]:
        executor.discard(run.store, deliveries[0].parcel.step)
    return findings


def _write_chunk(task: Task, chunk: int, delivery: Delivery) -> None:
    span = load_table(task.store).span(chunk)
    task.store.write_chunk(span.start, delivery.receive(task.store, span))


def _conclude(run: Run, summary: Summary) -> list[Notice]:
    return _add_cohesiveness_per_row(summary, summary["reference_rows"] - 1)


def _conclude_score(run: Run, summary: Summary) -> list[Notice]:
    return _add_cohesiveness_per_row(summary, summary["reference_rows"])


def _add_cohesiveness_per_row(summary: Summary, other_rows: int) -> list[Notice]:
    mean = summary["cohesiveness"]
    summary["cohesiveness_per_row"] = None if mean is None else mean / other_rows
    return []


def _resources(workload: Workload) -> Resources:
    shells = int(workload.columns**0.5 / (workload.settings.shell_width or 0.1)) + 1
    return counting_resources(workload, SEARCH.name, shells)


SEARCH = Search("shell", fit_ranges, _choose_shells, reaches_all=True)

MEASURE = Measure(
    name="variation",
    compute=_compute,
    score=_score,
    settings=("shell_width", "alpha", "normalize_shells", "scaling", *COUNTING_SETTINGS),
    resources=_resources,
    arrays=(RowArray("variation", "f8", Total.MEAN), RowArray("cohesiveness", "f8", Total.MEAN)),
    members=("spaces/shell", "shells/shell"),
    at_top=True,
    stages=("spaces", "radii", "index", "count", "measures"),
    ranks_by="variation",
    conclude=_conclude,
    conclude_score=_conclude_score,
)

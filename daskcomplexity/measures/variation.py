"""Class variation and cohesiveness (Vilalta and Drissi). Counts are (rows, shells)."""

from typing import NotRequired

import numpy as np

from .. import limits
from ..engine.executor import Executor
from ..engine.product import Resources, Workload
from ..engine.run import Run
from ..engine.step import Task
from ..errors import InputError, Notice
from ..jit import jit
from ..search.geometry import EDGE_TOLERANCE, Search, Shells
from ..search.shells import Counts, Tolerance
from ..spaces.ranges import SHELL_SPACE, fit_ranges
from ..spaces.space import LinearSpace, Space
from ..spaces.survey import load_survey
from ..storage.table import load_table
from ..storage.target import load_target
from .base import Findings, Measure, RowArray, Summary, Total
from .neighbors import CountsAgainstStored, CountsIn, Delivery, Neighbors, formula_applied
from .sampling import CountingFindings
from .shell_costs import COUNTING_SETTINGS, counting_resources

_FEW_ROWS, _NEGLIGIBLE = 1.5, 1e-9


class VariationFindings(CountingFindings):
    """What variation adds at the top of the summary, beside the totals of its arrays."""

    cohesiveness_per_row: NotRequired[float | None]
    """It is added once those are known."""


def variation(neighbors: np.ndarray, rivals: np.ndarray, alpha: float, normalize: bool) -> np.ndarray:
    """Eq. 6, over the shells that are not empty, of which each row must have at least one. Returns (rows,)."""
    relative, nearest = _relative_weights(neighbors, alpha)
    total = np.einsum("ij,ij->i", relative, rivals / np.maximum(neighbors, 1))
    return total / relative.sum(axis=1) if normalize else total * np.exp2(-alpha * (nearest + 1))


def estimated_variation(
    neighbors: np.ndarray, rivals: np.ndarray, scales: np.ndarray, alpha: float, normalize: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The same and its standard error, in one pass over estimated counts whose variance is count · (scale − 1).

    Shells share no row, so each adds its own variance. Its share of rivals is uncertain. And a shell that is known
    from one row might as well have come out empty, which would pass its weight to the others.
    """
    counts = (np.ascontiguousarray(values, np.float64) for values in (neighbors, rivals, scales))
    weights, (scores, errors) = np.exp2(-alpha * np.arange(neighbors.shape[1] + 1.0)), np.empty((2, len(neighbors)))
    _fill_estimates(*counts, weights, bool(normalize), scores, errors)
    return scores, errors


@jit
def _fill_estimates(
    neighbors: np.ndarray,
    rivals: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    normalize: bool,
    scores: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Weights are taken relative to the nearest shell that is not empty, as in `_relative_weights`."""
    for row in range(len(neighbors)):
        nearest, total, mean, variance = 0, 0.0, 0.0, 0.0
        for shell in range(neighbors.shape[1]):
            if neighbors[row, shell] > 0:
                nearest = nearest if total else shell
                total += weights[shell - nearest]
                mean += weights[shell - nearest] * rivals[row, shell] / neighbors[row, shell]
        scores[row] = mean / total if normalize else mean * weights[nearest + 1]
        mean /= total
        for shell in range(nearest, neighbors.shape[1]):
            rows, weight = neighbors[row, shell], weights[shell - nearest]
            if rows > 0 and scales[row, shell] > 1:
                share, seen = rivals[row, shell] / rows, rows / scales[row, shell]
                # A share from few rows is often 0 or 1, so it is drawn towards the row's variation.
                likely = (seen * share + mean) / (seen + 1)
                spread = likely * (1 - likely)
                if seen < _FEW_ROWS:
                    spread += ((share - mean) * total / max(total - weight, _NEGLIGIBLE) if normalize else share) ** 2
                variance += weight**2 * spread * (scales[row, shell] - 1) / rows
        errors[row] = np.sqrt(variance) * (1 / total if normalize else weights[nearest + 1])


def _relative_weights(neighbors: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Weights relative to the nearest non-empty shell, because far ones underflow in wide data, and that shell."""
    filled, shell = neighbors > 0, np.arange(neighbors.shape[1])
    nearest = filled.argmax(axis=1)
    return np.exp2(-alpha * shell)[np.maximum(shell - nearest[:, None], 0)] * filled, nearest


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
    options = run.settings.alpha, run.settings.normalize_shells
    scores = {"cohesiveness": cohesiveness(counts.neighbors, run.settings.alpha)}
    neighbors, rivals = _with_a_far_shell(run, counts)
    if counts.exact:
        return scores | {"variation": variation(neighbors, rivals, *options)}
    scores["variation"], scores["variation_error"] = estimated_variation(neighbors, rivals, counts.scales, *options)
    return scores


def _variation_and_error(run: Run, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Sampling is checked on the normalised variation, because a bare sum has no fixed scale."""
    return estimated_variation(*_with_a_far_shell(run, counts), counts.scales, run.settings.alpha, True)


def _with_a_far_shell(run: Run, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Only a new row can lie beyond the last shell of every stored row. It sees them all as one far shell."""
    neighbors, rivals, stored = counts.neighbors, counts.rivals, load_target(run.reference)
    # A product finds the empty rows faster than `any` along so short an axis.
    if len(lost := np.flatnonzero(neighbors @ np.ones(neighbors.shape[1]) == 0)):
        neighbors, rivals = neighbors.copy(), rivals.copy()
        neighbors[lost, -1], rivals[lost, -1] = stored.labelled, stored.labelled - stored.rows_of(counts.label[lost])
    return neighbors, rivals


def _compute(executor: Executor, run: Run) -> Findings[VariationFindings]:
    return _from_counts(executor, run, CountsIn(SEARCH)(executor, run))


def _score(executor: Executor, run: Run) -> Findings[VariationFindings]:
    return _from_counts(executor, run, CountsAgainstStored(SEARCH)(executor, run))


def _from_counts(executor: Executor, run: Run, neighbors: Neighbors) -> Findings[VariationFindings]:
    fields = np.dtype([(array.name, array.dtype) for array in _ARRAYS])
    applied = formula_applied(executor, run, neighbors, _scores, fields)
    with applied as (deliveries, counted), executor.stage("measures", "variation"):
        executor.step(run.store, "measures.variation", _write_chunk, list(enumerate(deliveries)))
    return Findings(VariationFindings(sampling=counted.summary["sampling"]), counted.notices)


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


SEARCH = Search(
    SHELL_SPACE,
    fit_ranges,
    _choose_shells,
    reaches_all=True,
    tolerance=Tolerance("variation", 0.04, _variation_and_error),
    most_ladder_pairs=40_000,
)
_ARRAYS = (
    RowArray("variation", "f8", Total.MEAN),
    RowArray("variation_error", "f8", Total.ROOT_MEAN_SQUARE),
    RowArray("cohesiveness", "f8", Total.MEAN),
)

MEASURE = Measure(
    name="variation",
    compute=_compute,
    score=_score,
    settings=("shell_width", "alpha", "normalize_shells", "scaling", *COUNTING_SETTINGS),
    resources=_resources,
    arrays=_ARRAYS,
    members=("spaces/shell", "shells/shell"),
    at_top=True,
    stages=("spaces", "radii", "count", "measures"),
    ranks_by="variation",
    conclude=_conclude,
    conclude_score=_conclude_score,
)

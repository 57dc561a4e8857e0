"""Fix each space's shells and rungs, from the seeded sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import limits
from ..engine.executor import Executor, Task
from ..engine.run import PROBE, Run
from ..errors import InputError
from ..pipeline.traps import find_traps
from ..spaces.space import EDGE_TOLERANCE, Space, Transform, load_transform
from ..spaces.survey import join_rows, load_sample, sample_rate
from ..storage.table import Rows, load_table, read_rows
from . import ladder
from .pilot import draw_for_pilot, pilot_costs
from .radius import largest_radius

_CHECK_ROWS = 8
_ROWS_FOR_RADII = 2**16


def choose_radii(executor: Executor, run: Run, two_valued: bool) -> list[dict[str, Any]]:
    """Each outcome has `warnings`. That of a space also has the `pairs` a row that each rung should cost."""
    if PROBE in run.spaces:
        draw_for_pilot(executor, run)
    jobs = [(_calibrate, run, name, two_valued) for name in run.spaces]
    return executor.step(run.store, "radii", lambda task, job, *rest: job(task, *rest), [*jobs, (find_traps, run)])


def _calibrate(task: Task, run: Run, name: str, two_valued: bool) -> dict[str, Any]:
    table, settings, transform = load_table(task.store), run.settings, load_transform(task.store, name)
    sample = load_sample(run, sample_rate(table, transform.columns, _ROWS_FOR_RADII))
    coordinates, warnings = transform(run, sample), []
    if name == PROBE:
        radius, duplicates = largest_radius(coordinates, settings.coverage, settings.random_state)
        if radius == 0:
            radius = _radius_of_rare_rows(run, transform, coordinates[0])
        if duplicates:
            warnings.append(
                f"At least {settings.coverage:.0%} of all pairs of rows coincide in the probe space, so the radii come "
                "from the distances between distinct rows, and spheres hold more than `coverage` asks for."
            )
        step, shells = radius / settings.n_radii, settings.n_radii
        task.store.put("radii", step * np.arange(1, shells + 1), "radius")
    else:
        step = settings.shell_width or (1.0 if two_valued else 0.1)
        shells = shells_to_farthest(transform, step)

    origin = np.median(coordinates, axis=0)
    space = Space(transform, origin, step, shells, ladder.full_ladder(table.labelled, settings.method))
    if np.mean(np.abs(coordinates - origin).max(axis=1) * space.per_unit > 2**18) > 0.05:
        warnings.append(
            f"Groups of rows lie so far apart in the {name} space that float32 blurs the shells within them. "
            "Analyse each group on its own, or put the column that separates them on a log scale."
        )
    costs = pilot_costs(run, space)
    used = ladder.affordable(costs, settings.max_rung_pairs)
    space = replace(space, rates=space.rates[:used])
    space.save(task.store)
    if transform.external:
        task.store.put(f"spaces/{name}/check", transform(run, check_rows(run)))
    return {"warnings": warnings, "pairs": costs}


def shells_to_farthest(transform: Transform, step: float) -> int:
    """No column adds more than 1 to a squared distance, so these shells hold every pair."""
    farthest = np.sqrt(len(transform.encoding.numeric_columns) + len(transform.encoding.nominal_columns))
    shells = int(farthest / (step * (1 + EDGE_TOLERANCE / 2))) + 1
    if shells > limits.SHELLS:
        raise InputError(
            f"shell_width {step:g} needs {shells:,} shells to reach the farthest row, and the limit is "
            f"{limits.SHELLS:,}. Give at least {1.01 * farthest / limits.SHELLS:.3g}."
        )
    return shells


def check_rows(run: Run) -> Rows:
    """A few stored rows, on which `score` checks that it was given the same projection."""
    return read_rows(run.reference, 0).take(slice(_CHECK_ROWS))


def _radius_of_rare_rows(run: Run, transform: Transform, common: np.ndarray) -> float:
    """The whole sample is one point, so nearly every distinct pair is that point and a row outside the sample."""
    rare: list[Rows] = []
    for chunk in load_table(run.store).chunks:
        rows = read_rows(run.store, chunk).labelled()
        rare.append(rows.take(np.linalg.norm(transform(run, rows) - common, axis=1) > 1e-9))
    distances = np.linalg.norm(transform(run, join_rows(rare)) - common, axis=1)
    return float(np.quantile(distances, run.settings.coverage, method="inverted_cdf"))

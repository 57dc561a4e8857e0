"""Fix a space's shells and its way of counting from a seeded sample, or take them over from the stored run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import limits
from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, joined, reduced, start_reduction
from ..engine.run import Run
from ..engine.step import Task
from ..errors import Notice
from ..spaces.loading import load_space
from ..spaces.radius import is_blurred
from ..spaces.space import Space
from ..spaces.survey import load_sample, rate_that_fits, rows_below, sample_rate
from ..storage import ranks
from ..storage.table import load_table, read_rows
from ..storage.target import load_target
from . import ladder, line
from .geometry import Geometry, Search, load_geometry
from .pilot import pilot_costs

_ROWS_FOR_SHELLS = 2**16


class Calibration(NamedTuple):
    pairs: list[float]
    """The pairs a row that each rung of the full ladder should cost."""
    notices: list[Notice]


def calibrate(executor: Executor, run: Run, search: Search, space: Space) -> Calibration:
    """Saves the space's geometry."""
    rates, drawn = _piloted_rates(run, search, space)
    before = []
    if drawn:
        rate = rate_that_fits(run.store, space.columns) if space.by_chunk else rates[-1]
        reduction = Reduction(partial(_draw, run, search.name, rate), joined)
        before = [start_reduction(executor, run.store, _drawing(search), len(load_table(run.store).chunks), reduction)]
    return executor.step(run.store, f"radii.{search.name}", _calibrate, [(run, search)], before)[0]


def inherit(executor: Executor, run: Run, search: Search) -> Calibration:
    """For `score`: saves the stored run's space and geometry as the new store's."""
    geometry, stored_rows = load_geometry(run.reference, search.name), load_target(run.reference).labelled
    geometry.space.save(run.store)
    geometry.space.prepare(executor, run)
    if search.reaches_all:
        # New rows may lie outside the stored ranges, and so beyond the stored shells.
        jobs = [(run, search.name, chunk) for chunk in load_table(run.store).chunks]
        farthest = max(executor.step(run.store, f"spaces.extent.{search.name}", _farthest, jobs))
        geometry = replace(geometry, shells=int(np.clip(farthest / geometry.step + 1, geometry.shells, limits.SHELLS)))
    geometry.save(run.store)
    most = stored_rows if geometry.rates == [1.0] else run.settings.max_rung_pairs / 4
    return Calibration([min(cost, most) for cost in ladder.rung_costs(stored_rows, geometry.rates, [])], [])


def _farthest(task: Task, run: Run, name: str, chunk: int) -> float:
    space = load_space(run.reference, name)
    # Stored rows lie within 1 of the mean in every numeric column. Wild values do not, but weigh nothing so far off.
    gaps = np.minimum(np.abs(space.coordinates(run, task.store, read_rows(task.store, chunk))), limits.SHELLS) + 1
    return float(np.sqrt((gaps**2).sum(axis=1).max() + len(space.nominal)))


def _piloted_rates(run: Run, search: Search, space: Space) -> tuple[list[float], bool]:
    """The rungs that the pilot can hold, and whether they need a separate sample.

    The survey's sample holds all columns, so for a wide table it has too few rows to show a trend. A sample of a
    narrow space alone can be larger.
    """
    target = load_target(run.store)
    rates = ladder.full_ladder(target.labelled, run.settings.method)
    common = [rate for rate in rates if rate <= sample_rate(run.store, space.columns)]
    separate = [rate for rate in rates if rate <= rate_that_fits(run.store, space.columns)]
    gains = not search.reaches_all and len(separate) > max(len(common), 1)
    return (separate, True) if gains or space.by_chunk else (common, False)


def _drawing(search: Search) -> str:
    return f"radii.sample.{search.name}"


def _draw(run: Run, name: str, rate: float, chunk: int) -> Iterator[Arrays]:
    rows = rows_below(run.store, chunk, rate, run.settings.random_state)
    yield {"row": rows.row, "coordinates": load_space(run.store, name).coordinates(run, run.store, rows)}


def _drawn(run: Run, search: Search, rate: float) -> tuple[np.ndarray, np.ndarray]:
    arrays = reduced(run.store, _drawing(search))
    below = ranks.rank(arrays["row"], run.settings.random_state) < rate
    return arrays["row"][below], arrays["coordinates"][below]


def _calibrate(task: Task, run: Run, search: Search) -> Calibration:
    target = load_target(task.store)
    space = load_space(task.store, search.name)
    if space.by_chunk:
        coordinates = _drawn(run, search, rate_that_fits(run.store, space.columns, _ROWS_FOR_SHELLS))[1]
    else:
        sample = load_sample(run, sample_rate(run.store, space.columns, _ROWS_FOR_SHELLS))
        coordinates = space.coordinates(run, task.store, sample)
    step, shells, notices = search.choose_shells(run, space, coordinates)
    origin = np.median(coordinates, axis=0)
    geometry = Geometry(space, origin, step, shells, ladder.full_ladder(target.labelled, run.settings.method))
    if is_blurred(coordinates, step):
        text = (
            f"Groups of rows lie so far apart in the {search.name} space that float32 blurs the shells within them. "
            "Analyse each group on its own, or put the column that separates them on a log scale."
        )
        notices = [*notices, Notice("far_apart", text)]
    if _is_line(run, space):
        replace(geometry, rates=[1.0], on_line=True).save(task.store)
        return Calibration([line.PAIRS_PER_ROW], notices)
    costs = ladder.rung_costs(target.labelled, geometry.rates, _measured_costs(run, search, geometry))
    if not ladder.is_affordable(costs, run.settings.max_rung_pairs, search.most_ladder_pairs):
        geometry = replace(geometry, rates=[1.0], in_cells=True)
    geometry.save(task.store)
    return Calibration(costs, notices)


def _is_line(run: Run, space: Space) -> bool:
    return space.columns == space.numeric == 1 and len(load_target(run.store).classes) <= line.CLASSES


def _measured_costs(run: Run, search: Search, geometry: Geometry) -> list[float]:
    rates, drawn = _piloted_rates(run, search, geometry.space)
    if len(rates) < 2:
        return []
    if drawn:
        row, coordinates = _drawn(run, search, rates[-1])
        return pilot_costs(run.settings, geometry, len(rates), row, geometry.in_shells(coordinates))
    sample = load_sample(run, rates[-1])
    return pilot_costs(run.settings, geometry, len(rates), sample.row, geometry.points(run, run.store, sample))

"""Fit a run's distance, and choose what the other columns weigh beside a vector column."""

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..spaces.scaling import robust_scales
from ..spaces.survey import load_sample, sample_rate, survey
from ..storage.missing import empty_rows
from ..storage.table import load_table, reference_rows
from .distance import Distance, Weighing

# At the first weight, the columns only rank rows whose vectors are about equally near. A copied text is then a near
# copy, whatever stands beside it.
_WEIGHTS = 0.001, 0.1, 1.0, 10.0
_SAMPLED_ROWS, _NEIGHBOURS = 1500, 5
# A heavier weight must remove this share of the neighbours' disagreement, by so many standard errors.
_LEAST_GAIN, _STANDARD_ERRORS = 0.15, 4


def fit_distance(executor: Executor, run: Run) -> None:
    """Save the distance in the store. `lookalikes` then takes one pass."""
    table, moments = load_table(run.store), executor.shared(survey, run).moments
    rows = reference_rows(run.store)
    distance = Distance.fit(table, run.settings.metric, moments, rows, robust_scales(executor, run))
    if distance.cosine and table.vectors and len(table.features) > 1:
        weighing = Weighing([column["width"] for column in table.vectors], 1.0)
        if table.numeric or table.nominal:
            jobs = [(run, distance._replace(weighing=weighing))]
            (weight,) = executor.step(run.store, "spaces.weighing", _choose_column_weight, jobs)
            weighing = weighing._replace(column_weight=weight)
        distance = distance._replace(weighing=weighing)
    distance.save(run.store)


def inherit_distance(run: Run) -> None:
    """Scored rows keep the stored run's robust scales and weights among themselves too."""
    if Distance.is_in(run.reference):
        distance = Distance.load(run.reference)
        if distance.weighing or len(distance.robust.position):
            distance.save(run.store)


def _choose_column_weight(task: Task, run: Run, distance: Distance) -> float:
    """The lightest weight under which neighbours share their labels about as often as under any other."""
    sample = load_sample(run, sample_rate(task.store, 1, _SAMPLED_ROWS))
    points = distance.points(sample.take(~empty_rows(load_table(task.store), sample)))
    if len(points.row) <= 2 * _NEIGHBOURS:
        return _WEIGHTS[0]
    vectors = points.vectors * points.shrink[:, None]
    vector_gaps = 2 - 2 * vectors @ vectors.T
    np.fill_diagonal(vector_gaps, np.inf)
    columns = points._replace(vectors=points.vectors[:, :0])
    column_gaps = distance.gaps(columns, columns)

    disagreements = []
    for weight in _WEIGHTS:
        nearest = np.argpartition(vector_gaps + weight * column_gaps, _NEIGHBOURS)[:, :_NEIGHBOURS]
        disagreements.append((points.label[nearest] != points.label[:, None]).mean(axis=1))
    best = min(disagreements, key=np.sum)
    return next(weight for weight, found in zip(_WEIGHTS, disagreements) if not _is_clearly_worse(found, best))


def _is_clearly_worse(disagreement: np.ndarray, best: np.ndarray) -> bool:
    excess = disagreement - best
    error = excess.std() / np.sqrt(len(excess))
    return bool(excess.mean() > max(_LEAST_GAIN * disagreement.mean(), _STANDARD_ERRORS * error))

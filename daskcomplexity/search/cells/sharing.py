"""Whether `nearest` can search the cells of variation's shell space, so that a run with both draws them once.

The choice goes by the table alone, never by the measures that were asked for. So neither measure's results depend on
whether the other is there, or when it was added.
"""

import numpy as np
from scipy.spatial.distance import cdist

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...spaces.ranges import SHELL_SPACE, range_space
from ...spaces.survey import load_sample, sample_rate
from ..exact import Seeker
from .views import DistanceView, SpaceView, View

_ROWS, _QUERIES, _NEAREST = 1024, 48, 10
_LEAST_OVERLAP = 0.8


def view_for_nearest(executor: Executor, run: Run, seeker: Seeker) -> View:
    space = range_space(executor, run, SHELL_SPACE)
    shells = SpaceView(SHELL_SPACE, space.numeric, space)
    (overlap,) = executor.step(run.store, "nearest.overlap", _overlap, [(run, seeker, shells)])
    return shells if overlap >= _LEAST_OVERLAP else DistanceView.of(seeker)


def _overlap(task: Task, run: Run, seeker: Seeker, view: View) -> float:
    """In a sample, the share of a row's nearest by the distance of `nearest` that are its nearest in the view too."""
    sample = load_sample(run, sample_rate(run.store, 1, _ROWS))
    points, (numeric, codes, _) = seeker.distance.points(sample), view.coordinates(run, run.store, sample)
    queries = slice(None, None, max(len(numeric) // _QUERIES, 1))
    in_view = cdist(numeric[queries], numeric, "sqeuclidean")
    for column in codes.T:
        in_view += column[queries, None] != column
    # The nearest of all is the row itself.
    gaps, count = seeker.distance.gaps(points.take(queries), points), min(_NEAREST + 1, len(numeric))
    nearest = np.argsort(gaps, axis=1, kind="stable")[:, :count]
    return float(np.mean(np.take_along_axis(in_view, nearest, 1) <= np.sort(in_view)[:, [count - 1]]))

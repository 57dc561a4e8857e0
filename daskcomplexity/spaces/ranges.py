"""Variation's space: every column, in units of its range (Vilalta and Drissi, eq. 3-5)."""

from ..engine.executor import Executor
from ..engine.run import Run
from ..storage.table import load_table
from .encoding import shell_encoding
from .scaling import robust_scales
from .space import NO_COMPONENTS, Fitted, LinearSpace
from .survey import survey, vector_coordinates

SHELL_SPACE = "shell"


def range_space(executor: Executor, run: Run, name: str) -> LinearSpace:
    surveyed, robust = executor.shared(survey, run), robust_scales(executor, run)
    vectors = vector_coordinates(load_table(run.store))
    encoding = shell_encoding(robust.usual_moments(surveyed.moments), surveyed.level_rows, vectors)
    return LinearSpace(name, encoding._replace(robust=robust), *NO_COMPONENTS)


def fit_ranges(executor: Executor, run: Run, name: str) -> Fitted:
    range_space(executor, run, name).save(run.store)
    return Fitted("columns", "Variation uses every column.", [])

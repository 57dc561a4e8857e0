"""Variation's space: every column, in units of its range (Vilalta and Drissi, eq. 3-5)."""

from ..engine.executor import Executor
from ..engine.run import Run
from ..storage.table import load_table
from .encoding import shell_encoding
from .space import NO_COMPONENTS, Fitted, LinearSpace
from .survey import survey, vector_coordinates


def fit_ranges(executor: Executor, run: Run, name: str) -> Fitted:
    found = executor.shared(survey, run)
    encoding = shell_encoding(found.moments, found.level_rows, vector_coordinates(load_table(run.store)))
    LinearSpace(name, encoding, *NO_COMPONENTS).save(run.store)
    return Fitted("columns", "Variation uses every column.", [])

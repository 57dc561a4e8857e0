"""Choose the kind of MRCA's space, and fit it."""

from ..engine.executor import Executor
from ..engine.run import Run
from ..storage.table import load_table
from .principal import encoding_for, fit_principal, pooling_notices
from .projection import fit_projection
from .space import Fitted
from .survey import survey


def fit_probe_space(executor: Executor, run: Run, name: str) -> Fitted:
    found, settings = executor.shared(survey, run), run.settings
    encoding = encoding_for(run, found)
    if settings.projection is not None:
        fit_projection(executor, run, name, encoding).save(run.store)
        return Fitted("projection", "A projection was given.", [])
    fit_principal(executor, run, name, encoding).save(run.store)
    return Fitted("pca" if settings.n_components else "columns", "", pooling_notices(load_table(run.store), found))

"""`score`: measure new rows against a finished run's."""

from dataclasses import replace
from typing import Any

from ..engine.executor import Executor
from ..engine.run import Run
from ..errors import InputError
from ..ingest.selection import select_like
from ..measures.mrca.probe import SEARCH
from ..options import require_known
from ..settings import READING_NAMES, Reading
from ..spaces.loading import load_space
from ..spaces.projection import ProjectedSpace, is_same_projection
from ..spaces.space import LinearSpace
from ..storage.layout import Layout
from ..storage.view import StoredRun
from .given import require_same_source
from .output import Output, Path
from .running import FinishedRun, run_table
from .stages import scoring_stages


def score(
    executor: Executor,
    stored: StoredRun,
    data: Any,
    y: Any,
    *,
    output: Path | None = None,
    overwrite: bool = False,
    projection: Any = None,
    probabilities: Any = None,
    **options: Any,
) -> FinishedRun:
    require_known(options, set(READING_NAMES) - {"features", "nominal", "text", "task"}, "option of score")
    stored.require_own_rows("score against")
    require_same_source(stored, probabilities)
    settings = replace(stored.settings, projection=projection, probabilities=probabilities, reviews=None)
    _check_projection(stored, Run(stored.store, stored.store, settings, Layout()))
    inherited = {name: stored.header["reading"][name] for name in ("decimal", "encoding", "na_values")}
    selection = select_like(data, y, Reading(**{**inherited, **options}), stored.store)
    return run_table(executor, settings, selection, Output(output, overwrite), stored, scoring_stages)


def _check_projection(stored: StoredRun, run: Run) -> None:
    if stored.space != "projection":
        return
    space, given = load_space(stored.store, SEARCH.name), run.settings.projection is not None
    assert isinstance(space, LinearSpace)
    if isinstance(space, ProjectedSpace) and not given:
        raise InputError("The stored run used a projection that is not linear. Pass it again as projection=.")
    if given and not is_same_projection(run, space):
        raise InputError("This projection maps the stored rows elsewhere than the run's did. Pass the same fitted one.")

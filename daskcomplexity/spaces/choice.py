"""Choose the kind of MRCA's space, and fit it. The paper's PCA is kept unless a sample shows it to mislead."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..engine.executor import Executor
from ..engine.run import Run
from ..errors import Notice
from ..learning.predicting import predict_out_of_fold
from ..settings import Settings
from ..storage.table import load_table
from ..storage.target import load_target
from .learned import LearnedSpace, corners_for
from .principal import encoding_for, fit_principal, pooling_notices
from .projection import fit_projection
from .robust import PLAIN
from .scaling import robust_scales
from .space import Fitted, LinearSpace
from .survey import survey
from .trial import fault_of

_NO_SIGNAL = "The learners find nothing that predicts the label, so there is no learned space."


def is_automatic(settings: Settings) -> bool:
    """Whether a sample chooses the kind of space. Whoever changes a setting of PCA gets PCA."""
    customised = (settings.n_components, settings.standardize) != (Settings.n_components, Settings.standardize)
    return settings.space == "auto" and settings.projection is None and not customised


def fit_probe_space(executor: Executor, run: Run, name: str) -> Fitted:
    settings, predict = run.settings, partial(executor.shared, predict_out_of_fold, run)
    if settings.space == "learned" and predict().beats_chance:
        return _learned(executor, run, name, "It was asked for.")
    branches: list[Callable[[], Any]] = [partial(_fit_linear_space, executor, run, name)]
    # The predictions also show whether a projection is too good to be true.
    if is_automatic(settings) or settings.projection is not None:
        branches.append(predict)
    space = executor.side_by_side(*branches)[0]
    reason, notices = "The settings ask for it.", pooling_notices(load_table(run.store), executor.shared(survey, run))
    if settings.space == "learned":
        reason, notices = _NO_SIGNAL, [*notices, Notice("no_learned_space", f"{_NO_SIGNAL} PCA's is used.")]
    elif is_automatic(settings):
        reason = "A sample shows no sign that it misleads." if predict().beats_chance else _NO_SIGNAL
        if predict().beats_chance and (fault := _classes_too_small(run) or fault_of(executor, run, space)):
            return _learned(executor, run, name, fault)
    space.save(run.store)
    if settings.projection is not None:
        return Fitted("projection", "A projection was given.", [])
    return Fitted("pca" if settings.n_components else "columns", reason, notices)


def _fit_linear_space(executor: Executor, run: Run, name: str) -> LinearSpace:
    """A projection takes the columns as they were given, and standardize=False asks for no scale of any kind."""
    surveyed = executor.shared(survey, run)
    if run.settings.projection is not None:
        return fit_projection(executor, run, name, encoding_for(run, surveyed))
    robust = robust_scales(executor, run) if run.settings.standardize else PLAIN
    usual = surveyed._replace(moments=robust.usual_moments(surveyed.moments))
    encoding = encoding_for(run, usual)._replace(robust=robust)
    return replace(fit_principal(executor, run, name, encoding._replace(masks_unusual=True)), encoding=encoding)


def _classes_too_small(run: Run) -> str | None:
    share = load_target(run.store).typical_class_share
    if share >= run.settings.coverage / 2:
        return None
    return f"A typical row's class holds {share:.2%} of the rows, so spheres in PCA's space would hold mostly rivals."


def _learned(executor: Executor, run: Run, name: str, reason: str) -> Fitted:
    space = LearnedSpace(name, corners_for(len(load_target(run.store).classes)))
    space.save(run.store)
    space.place_rows(executor, run)
    return Fitted("learned", reason, [])

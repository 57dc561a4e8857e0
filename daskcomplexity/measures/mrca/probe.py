"""MRCA's probe space: its radii, and what the summary says about it."""

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...errors import Notice, quoted
from ...search.geometry import Geometry, Search, Shells, load_geometry
from ...search.shells import Counts, Tolerance
from ...spaces.choice import fit_probe_space, is_automatic
from ...spaces.learned import LearnedSpace
from ...spaces.lost_signal import check_for_lost_signal
from ...spaces.radius import largest_radius
from ...spaces.space import Fitted, Space
from ...storage.table import join_rows, load_table, read_rows
from ...storage.target import load_target
from ...storage.view import StoredRun
from ..base import Findings
from . import formulas, kernels
from .findings import SpaceFindings

# Rows that are nearly certain crowd into the corners. Spheres that fitted them alone would leave all others isolated.
_LEAST_LEARNED_RADIUS = 0.1


def _coverage(run: Run, space: Space) -> float:
    """In the learned space a sphere is kept well inside a typical row's class."""
    ceiling = load_target(run.store).typical_class_share / 2 if isinstance(space, LearnedSpace) else 1
    return min(run.settings.coverage, ceiling)


def _choose_radii(run: Run, space: Space, sample: np.ndarray) -> Shells:
    settings, notices = run.settings, []
    radius, duplicates = largest_radius(sample, _coverage(run, space), settings.random_state)
    if isinstance(space, LearnedSpace):
        radius = _LEAST_LEARNED_RADIUS if duplicates else max(radius, _LEAST_LEARNED_RADIUS)
        return Shells(radius / settings.n_radii, settings.n_radii, [])
    if radius == 0:
        radius = _radius_of_rare_rows(run, space, sample[0])
    if duplicates:
        text = (
            f"At least {settings.coverage:.0%} of all pairs of rows coincide in the probe space, so the radii come "
            "from the distances between distinct rows, and spheres hold more than `coverage` asks for."
        )
        notices.append(Notice("coinciding_rows", text))
    return Shells(radius / settings.n_radii, settings.n_radii, notices)


def _radius_of_rare_rows(run: Run, space: Space, common: np.ndarray) -> float:
    """The whole sample is one point, so nearly every distinct pair is that point and a row outside the sample."""
    rare = []
    for chunk in load_table(run.store).chunks:
        rows = read_rows(run.store, chunk).labelled()
        rare.append(rows.take(np.linalg.norm(space.coordinates(run, run.store, rows) - common, axis=1) > 1e-9))
    distances = np.linalg.norm(space.coordinates(run, run.store, join_rows(rare)) - common, axis=1)
    return float(np.quantile(distances, run.settings.coverage, method="inverted_cdf"))


def _mri_and_error(run: Run, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Sampling is checked on the paper's MRI, in which every row weighs alike."""
    neighbors, rivals, probe = counts.neighbors, counts.rivals, run.settings.probe
    # A product for each row, so that its last bit does not depend on the other rows of its slice.
    mri = formulas.mri(formulas.profile(neighbors, rivals, probe)[:, None])[:, 0]
    return mri, kernels.mri_error(neighbors, rivals, counts.scales, probe)


SEARCH = Search(
    "probe",
    fit_probe_space,
    _choose_radii,
    reaches_all=False,
    tolerance=Tolerance("mri", 0.01, _mri_and_error),
    most_ladder_pairs=100_000,
)


def describe_space(executor: Executor, run: Run, fitted: Fitted) -> Findings[SpaceFindings]:
    """Store the radii, and say which space was used, why, and whether it has lost what predicts the label."""
    coverage = _coverage(run, _save_radii(run).space)
    figures = SpaceFindings(space=fitted.kind, space_reason=fitted.reason, coverage=coverage, probe_loss=None)
    if is_automatic(run.settings) or run.settings.space == "learned":
        return Findings(figures)
    (loss,) = executor.step(run.store, "radii.lost_signal", check_for_lost_signal, [(run, SEARCH.name)])
    if loss is None:
        return Findings(figures)
    figures["probe_loss"] = loss._asdict()
    text = (
        f"{'PCA' if run.settings.projection is None else 'The projection'} has thrown away what predicts the label "
        f"(most of all {quoted(loss.columns)}): on a sample, a model is {loss.accuracy_all:.0%} right with all "
        f"columns and {loss.accuracy_probe:.0%} in the probe space, so MRI and hardness are too high. Use "
        '--space learned (space="learned"), or keep the telling columns with --features.'
    )
    return Findings(figures, [Notice("lost_signal", text)])


def describe_stored_space(run: Run) -> Findings[SpaceFindings]:
    """The same for scored rows."""
    _save_radii(run)
    stored = StoredRun(run.reference)
    figures: SpaceFindings = {
        "space": stored.space,
        "space_reason": "It is the stored run's.",
        "coverage": stored.summary.get("coverage", run.settings.coverage),
        "probe_loss": stored.summary["probe_loss"],
    }
    return Findings(figures)


def _save_radii(run: Run) -> Geometry:
    geometry = load_geometry(run.store, SEARCH.name)
    run.store.put("radii", geometry.step * np.arange(1, geometry.shells + 1), "radius")
    return geometry

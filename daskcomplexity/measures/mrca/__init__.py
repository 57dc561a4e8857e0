"""Multi-Resolution Complexity Analysis (Armano and Tamponi): class imbalance over growing spheres, and its regions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...engine.k_means import load_k_means
from ...engine.product import Product, Resources, Workload
from ...engine.run import Run
from ...learning.predicting import predict_out_of_fold
from ...learning.product import PREDICTIONS
from ...settings import Settings
from ...spaces.choice import is_automatic
from ...storage.view import StoredRun
from ..base import Findings, Measure, RowArray, Total
from ..neighbors import CountsAgainstStored, CountsIn
from ..shell_costs import COUNTING_SETTINGS, counting_resources
from . import formulas
from .advice import advise, advise_on_scored_rows
from .findings import MrcaFindings, ScoreFindings, SpaceFindings
from .probe import SEARCH, describe_space, describe_stored_space
from .regions import assign_regions, find_regions
from .scores import write_scores
from .weighting import possible_weightings

_BY_RADIUS = "radius", lambda settings: settings.n_radii


def _compute(executor: Executor, run: Run) -> Findings[MrcaFindings]:
    neighbors = CountsIn(SEARCH)(executor, run)
    assert neighbors.fitted is not None
    branches: list[Callable[[], Any]] = [
        partial(write_scores, executor, run, neighbors, possible_weightings(run), same_table=True),
        partial(describe_space, executor, run, neighbors.fitted),
        load_k_means,  # The import takes a while, and the workers are busy counting.
    ]
    (profiles, scored), described, _ = executor.side_by_side(*branches)
    scores, space = cast(Findings[ScoreFindings], scored), cast(Findings[SpaceFindings], described)
    with executor.stage("regions"):
        regions = find_regions(executor, run, profiles, scores.summary["sampling"][SEARCH.name]["method"])
    figures: MrcaFindings = {**space.summary, **scores.summary}
    if run.settings.projection is not None:
        figures["model_loss_left"] = executor.shared(predict_out_of_fold, run).loss_left
    return Findings(figures, space.notices + scores.notices, regions)


def _score(executor: Executor, run: Run) -> Findings[MrcaFindings]:
    """New rows take the stored run's space, weighting and regions."""
    neighbors, stored = CountsAgainstStored(SEARCH)(executor, run), StoredRun(run.reference)
    space = describe_stored_space(run)
    profiles, scores = write_scores(executor, run, neighbors, (stored.class_weight,), same_table=False)
    with executor.stage("regions"):
        regions = assign_regions(executor, run, profiles, stored.read("centroids"))
    figures: MrcaFindings = {**space.summary, **scores.summary}
    return Findings(figures, scores.notices, regions)


def _ratio(figures: dict[str, Any]) -> None:
    figures["mri_ratio"] = formulas.against_chance(figures["mri"], figures["mri_chance"])


def _region_name(stored: StoredRun, columns: dict[str, np.ndarray]) -> dict[str, Any]:
    """An isolated row keeps the paper's region, which is the easiest. But nothing shows it to be easy."""
    names = pd.array([*(region["name"] for region in stored.summary["regions"]), "isolated"], "string")
    positions = np.where(columns["isolated"], len(names) - 1, columns["region"])
    return {"region_name": names.take(positions, allow_fill=True)}


def _needs(settings: Settings) -> tuple[Product, ...]:
    """The predictions choose the space, are the space, or show whether a projection is too good to be true."""
    consulted = is_automatic(settings) or settings.space == "learned" or settings.projection is not None
    return (PREDICTIONS,) if consulted else ()


def _resources(workload: Workload) -> Resources:
    rows, columns, settings = workload
    dimensions = min(settings.n_components or columns, columns)
    counting = counting_resources(Workload(rows, dimensions, settings), SEARCH.name, settings.n_radii)
    return replace(
        counting,
        disk_bytes_per_row=counting.disk_bytes_per_row + 20 * settings.n_radii,
        seconds={**counting.seconds, "measures.mrca": 2 * workload.millions, "regions.assign": 2 * workload.millions},
        most_rows={**counting.most_rows, "spaces.trial": 20_000, "regions.start": 100_000, "regions.load": 1},
    )


MEASURE = Measure(
    name="mrca",
    compute=_compute,
    score=_score,
    needs=_needs,
    settings=(
        *("space", "class_weight", "n_radii", "coverage", "n_regions", "probe"),
        *("n_components", "standardize", "scaling", "projection", *COUNTING_SETTINGS),
    ),
    resources=_resources,
    arrays=(
        RowArray("hardness", "f8", Total.MEAN),
        RowArray("mri", "f8", Total.MEAN),
        RowArray("mri_chance", "f8", Total.MEAN, column=False),
        RowArray("mri_error", "f8", Total.ROOT_MEAN_SQUARE),
        RowArray("region", "i4"),
        RowArray("isolated", bool, Total.COUNT),
        RowArray("neighbors", "i4", column=False, second_axis=_BY_RADIUS),
        RowArray("rivals", "i4", column=False, second_axis=_BY_RADIUS),
    ),
    members=("spaces/probe", "shells/probe", "radii", "centroids", "class_shares"),
    ranks_by="hardness",
    at_top=True,
    stages=("spaces", "radii", "index", "count", "measures", "regions"),
    derive_figures=_ratio,
    derive_columns=_region_name,
    conclude=advise,
    conclude_score=advise_on_scored_rows,
)

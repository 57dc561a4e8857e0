"""Multi-Resolution Complexity Analysis (Armano and Tamponi): class imbalance over growing spheres, and its regions."""

from typing import Any

import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...engine.libraries import load_k_means
from ...engine.run import Run
from ...storage.view import StoredRun
from ..base import Findings, Measure, RowArray, Total
from ..neighbors import CountsIn, Neighbors
from . import formulas
from .advice import advise
from .probe import SEARCH, describe_space
from .profiles import sample_share
from .regions import find_regions
from .scores import write_scores

_BY_RADIUS = "radius", lambda settings: settings.n_radii


def _compute(executor: Executor, run: Run, neighbors: Neighbors) -> Findings:
    if not run.scoring and sample_share(run) < 1:
        load_k_means()  # While the workers count.
    about_space = describe_space(executor, run, neighbors)
    profiles, findings = write_scores(executor, run, neighbors)
    with executor.stage("regions"):
        regions = find_regions(executor, run, profiles)
    return Findings(findings.summary | about_space.summary, about_space.notices + findings.notices, regions)


def _ratio(figures: dict[str, Any]) -> None:
    figures["mri_ratio"] = formulas.against_chance(figures["mri"], figures["mri_chance"])


def _region_name(stored: StoredRun, columns: dict[str, np.ndarray]) -> dict[str, Any]:
    names = pd.array([region["name"] for region in stored.summary["regions"]], "string")
    return {"region_name": names.take(columns["region"], allow_fill=True)}


MEASURE = Measure(
    needs=(CountsIn(SEARCH),),
    compute=_compute,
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
    members=("shells", "radii", "centroids", "class_shares"),
    ranks_by="hardness",
    null_when_absent=True,
    derive_figures=_ratio,
    derive_columns=_region_name,
    conclude=advise,
)

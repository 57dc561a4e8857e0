"""From a row's counts to its MRI, hardness and profile, in the input's order."""

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...search.count import Counts
from ...search.geometry import load_geometry
from ...storage.layout import slabs
from ...storage.table import NO_LABEL, load_table
from ..base import Findings
from ..neighbors import Delivery, Neighbors, apply_formula
from . import formulas
from .probe import SEARCH
from .profiles import ChunkProfiles, save_profiles


def write_scores(executor: Executor, run: Run, neighbors: Neighbors) -> tuple[list[ChunkProfiles], Findings]:
    by_radius = "i4", (run.settings.n_radii,)
    fields = np.dtype([("mri_error", "f8"), ("neighbors", *by_radius), ("rivals", *by_radius)])
    deliveries, findings = apply_formula(executor, run, neighbors, _counts_and_error, fields, "MRI is biased low")
    with executor.stage("measures", "mrca"):
        profiles = executor.step(
            run.store, "measures.mrca", _write_chunk, [(run, *own) for own in enumerate(deliveries)]
        )
    executor.discard(run.store, f"measures.{SEARCH.name}")
    return profiles, findings


def _counts_and_error(run: Run, counts: Counts) -> dict[str, np.ndarray]:
    fields = {"neighbors": counts.neighbors, "rivals": counts.rivals}
    if load_geometry(run.store, SEARCH.name).rates != [1.0]:
        fields["mri_error"] = formulas.mri_error(counts.neighbors, counts.rivals, counts.scales, run.settings.probe)
    return fields


def _write_chunk(task: Task, run: Run, chunk: int, delivery: Delivery) -> ChunkProfiles:
    span, stored, probe = load_table(task.store).span(chunk), load_table(run.reference), run.settings.probe
    arrays, labels = delivery.receive(task.store, span), task.store.read("table/label", span)
    neighbors, rivals, own = arrays["neighbors"], arrays["rivals"], stored.rows_of(labels)
    rival_share = (stored.labelled - own) / (stored.labelled - (not run.scoring))
    scores = {name: np.empty(len(labels)) for name in ("mri", "mri_chance", "hardness")}
    profiles = np.empty(neighbors.shape, np.float32)
    for slab in slabs(*neighbors.shape):
        near, against = neighbors[slab].astype(np.float64), rivals[slab].astype(np.float64)
        profiles[slab] = profile = formulas.profile(near, against, probe)
        scores["mri"][slab] = formulas.mri(profile)
        scores["mri_chance"][slab] = formulas.chance_mri(near, rival_share[slab], probe)
        scores["hardness"][slab] = formulas.hardness(near, against, own[slab] / stored.labelled)
    for values in scores.values():
        values[labels == NO_LABEL] = np.nan
    task.store.write_chunk(span.start, {**arrays, **scores, "isolated": ~neighbors.any(axis=1) & (labels != NO_LABEL)})
    return save_profiles(task, run, chunk, profiles, labels)

"""Bring the counts back to input order, and write each row's scores."""

import numpy as np

from ..engine.executor import Executor, Task
from ..engine.run import PROBE, SHELL, Run
from ..engine.shuffle import Parcel, Route, arrivals, deliver
from ..measures import mrca
from ..measures.hardness import hardness
from ..search.count import Counted
from ..storage.layout import slabs
from ..storage.store import MRCA_ARRAYS, VARIATION_ARRAYS
from ..storage.table import NO_LABEL, load_table
from .profiles import Saved, save_profiles


def write_measures(executor: Executor, run: Run, counted: dict[str, Counted]) -> list[Saved]:
    """Returns where each chunk's profiles are, if MRCA is among the measures."""
    table, store = load_table(run.store), run.store
    parcels = {name: deliver(executor, store, own.route, own.step, own.pieces) for name, own in counted.items()}
    for name in MRCA_ARRAYS * (PROBE in counted) + VARIATION_ARRAYS * (SHELL in counted):
        if name in ("neighbors", "rivals"):
            store.create(name, (table.rows, run.settings.n_radii), "i4", ("row", "radius"), table.chunk_rows)
        else:
            table.declare(store, name, bool if name == "isolated" else "f8")
    jobs = [(run, chunk, [(counted[name].route, parcels[name][chunk]) for name in counted]) for chunk in table.chunks]
    return executor.step(store, "measures", _write_chunk, jobs)


def _write_chunk(task: Task, run: Run, chunk: int, deliveries: list[tuple[Route, Parcel]]) -> Saved:
    span = load_table(task.store).span(chunk)
    arrays = {}
    for route, parcel in deliveries:
        fields = [name for name in route.dtype.names or () if name not in ("to", "row")]
        for name in fields:
            kind = route.dtype[name]
            arrays[name] = np.full((span.stop - span.start, *kind.shape), 0 if kind.shape else np.nan, kind.base)
        for records in arrivals(task.store, route, parcel):
            for name in fields:
                arrays[name][records["row"] - span.start] = records[name]
    saved = {}
    if "neighbors" in arrays:
        labels = task.store.read("table/label", span)
        arrays |= _mrca_scores(run, arrays["neighbors"], arrays["rivals"], labels)
        saved = save_profiles(task, run, chunk, arrays.pop("profile"), labels)
    task.store.write_chunk(span.start, arrays)
    return saved


def _mrca_scores(run: Run, neighbors: np.ndarray, rivals: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    stored, probe = load_table(run.reference), run.settings.probe
    # A label that the stored rows lack has no rows among them.
    own = np.append(stored.class_rows, 0)[np.minimum(labels, len(stored.class_rows))]
    rival_share = (stored.labelled - own) / (stored.labelled - (not run.scoring))
    scores = {name: np.empty(len(labels)) for name in ("mri", "mri_chance", "hardness")}
    profiles = np.empty(neighbors.shape, np.float32)
    for slab in slabs(*neighbors.shape):
        near, against = neighbors[slab].astype(np.float64), rivals[slab].astype(np.float64)
        profiles[slab] = profile = mrca.profile(near, against, probe)
        scores["mri"][slab] = mrca.mri(profile)
        scores["mri_chance"][slab] = mrca.chance_mri(near, rival_share[slab], probe)
        scores["hardness"][slab] = hardness(near, against, own[slab] / stored.labelled)
    for values in scores.values():
        values[labels == NO_LABEL] = np.nan
    return {**scores, "profile": profiles, "isolated": ~neighbors.any(axis=1) & (labels != NO_LABEL)}

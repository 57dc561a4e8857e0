"""From a row's counts to its MRI, hardness and profile, in the input's order."""

from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...learning.predictions import read_probabilities
from ...search.count import Counts
from ...search.geometry import load_geometry
from ...spaces.learned import LearnedSpace
from ...storage.layout import slabs
from ...storage.table import NO_LABEL, load_table
from ..base import Findings
from ..neighbors import Delivery, Neighbors, apply_formula
from . import balance, formulas
from .probe import SEARCH
from .profiles import ChunkProfiles, save_profiles


class _ScoredChunk(NamedTuple):
    profiles: ChunkProfiles
    squares: float
    """The sum of (MRI − chance)² over its rows."""


def write_scores(executor: Executor, run: Run, neighbors: Neighbors) -> tuple[list[ChunkProfiles], Findings]:
    by_radius = "i4", (run.settings.n_radii,)
    fields = np.dtype([("mri_error", "f8"), ("neighbors", *by_radius), ("rivals", *by_radius)])
    if run.settings.class_weight:
        run.store.put("class_shares", _shares(run, np.arange(len(load_table(run.store).classes))), "class")
    deliveries, findings = apply_formula(executor, run, neighbors, _counts_and_error, fields, "MRI is biased low")
    with executor.stage("measures", "mrca"):
        chunks = executor.step(run.store, "measures.mrca", _write_chunk, [(run, *own) for own in enumerate(deliveries)])
    if chunks[1:]:
        executor.discard(run.store, deliveries[0].parcel.step)
    findings.summary["mri_chance_error"] = _error_of_chance(run, sum(own.squares for own in chunks))
    return [own.profiles for own in chunks], findings


def _shares(run: Run, labels: np.ndarray) -> np.ndarray:
    """The share of each label's class among the stored rows. One that they lack counts as a class of one row."""
    stored = load_table(run.reference)
    return np.maximum(stored.rows_of(labels), 1) / stored.labelled


def _error_of_chance(run: Run, squares: float) -> float:
    """About how far the mean MRI of shuffled labels would stray from chance: a cautious standard error.

    A pair of neighbours counts in both of its rows, which doubles the rows' own variance. And some rows lie in more
    spheres than others, so it matters which class they draw.
    """
    shares = _shares(run, np.arange(len(load_table(run.reference).classes)))
    odds = shares / (1 - shares)
    effect = (odds.sum() - odds - 1) / 4 if run.settings.class_weight else shares
    variance = shares @ (effect - shares @ effect) ** 2 / (4 * load_table(run.reference).labelled)
    return float(np.sqrt(2 * squares / max(load_table(run.store).labelled, 1) ** 2 + variance))


def _counts_and_error(run: Run, counts: Counts) -> dict[str, np.ndarray]:
    fields = {"neighbors": counts.neighbors, "rivals": counts.rivals}
    if load_geometry(run.store, SEARCH.name).rates != [1.0]:
        weight = balance.rival_weight(_shares(run, counts.label)) if run.settings.class_weight else 1.0
        fields["mri_error"] = formulas.mri_error(
            counts.neighbors, counts.rivals, counts.scales, run.settings.probe, weight
        )
    return fields


def _agreement(run: Run, chunk: int, labels: np.ndarray) -> np.ndarray:
    """What hardness falls back on where neighbours are few: the chance that such a row has this label."""
    stored = load_table(run.reference)
    shares = stored.rows_of(labels) / stored.labelled
    if not isinstance(load_geometry(run.store, SEARCH.name).space, LearnedSpace):
        return shares
    label_p = read_probabilities(run.store, chunk).label_p
    return np.where(np.isnan(label_p), shares, label_p)


def _scores(
    run: Run, near: np.ndarray, against: np.ndarray, labels: np.ndarray, agreement: np.ndarray
) -> list[np.ndarray]:
    """Profiles, chance and hardness."""
    stored, probe = load_table(run.reference), run.settings.probe
    hardness = formulas.hardness(near, against, agreement)
    if run.settings.class_weight:
        shares = _shares(run, labels)
        profiles = formulas.profile(*balance.weighed(near, against, shares), probe)
        return [profiles, balance.chance_mri(near, shares, probe), balance.hardness(hardness, shares)]
    rival_share = (stored.labelled - stored.rows_of(labels)) / (stored.labelled - (not run.scoring))
    return [formulas.profile(near, against, probe), formulas.chance_mri(near, rival_share, probe), hardness]


def _write_chunk(task: Task, run: Run, chunk: int, delivery: Delivery) -> _ScoredChunk:
    span = load_table(task.store).span(chunk)
    arrays, labels = delivery.receive(task.store, span), task.store.read("table/label", span)
    neighbors, agreement = arrays["neighbors"], _agreement(run, chunk, labels)
    mri, chance, hardness = np.empty((3, len(labels)))
    profiles = np.empty(neighbors.shape, np.float32)
    for slab in slabs(*neighbors.shape):
        near, against = neighbors[slab].astype(np.float64), arrays["rivals"][slab].astype(np.float64)
        profile, chance[slab], hardness[slab] = _scores(run, near, against, labels[slab], agreement[slab])
        profiles[slab], mri[slab] = profile, formulas.mri(profile)
    labelled = labels != NO_LABEL
    mri[~labelled] = chance[~labelled] = hardness[~labelled] = np.nan
    arrays |= {"mri": mri, "mri_chance": chance, "hardness": hardness, "isolated": ~neighbors.any(axis=1) & labelled}
    task.store.write_chunk(span.start, arrays)
    return _ScoredChunk(save_profiles(task, run, chunk, profiles, labels), float(np.nansum((mri - chance) ** 2)))

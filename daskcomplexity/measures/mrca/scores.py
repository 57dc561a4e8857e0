"""From a row's counts to its MRI, hardness and profile, in the input's order."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...learning.predictions import read_probabilities
from ...search.geometry import load_geometry
from ...search.shells import Counts
from ...spaces.learned import LearnedSpace
from ...storage.layout import slabs
from ...storage.table import load_table
from ...storage.target import NO_LABEL, load_target, read_labels
from ..base import Findings
from ..neighbors import Delivery, Neighbors, formula_applied
from . import balance, formulas, kernels
from .findings import ScoreFindings
from .probe import SEARCH
from .profiles import ChunkProfiles, save_profiles
from .weighting import choose_weighting

# The error of MRI needs the sampling rates, which are not kept. So each possible weighting gets one.
_ERROR_FIELDS = {None: "plain_error", "balanced": "balanced_error"}
_ROWS_WORTH_COMPILING = 50_000


class _Method(NamedTuple):
    weighting: str | None
    same_table: bool
    """Whether the rows are among those that they were counted against."""


class _ScoredChunk(NamedTuple):
    profiles: ChunkProfiles
    squares: float
    """The sum of (MRI − chance)² over its rows."""


def write_scores(
    executor: Executor, run: Run, neighbors: Neighbors, weightings: tuple[str | None, ...], same_table: bool
) -> tuple[list[ChunkProfiles], Findings[ScoreFindings]]:
    """Where several `weightings` are possible, the counts choose one."""
    by_radius, errors = ("i4", (run.settings.n_radii,)), [(_ERROR_FIELDS[weighting], "f8") for weighting in weightings]
    fields = np.dtype([*errors, ("neighbors", *by_radius), ("rivals", *by_radius)])
    formula = partial(_counts_and_errors, weightings)
    applied = formula_applied(executor, run, neighbors, formula, fields)
    with applied as (deliveries, counted), executor.stage("measures", "mrca"):
        weighting = weightings[0] if len(weightings) == 1 else choose_weighting(executor, run, deliveries)
        if weighting == "balanced":
            run.store.put("class_shares", _shares(run, np.arange(len(load_target(run.store).classes))), "class")
        jobs = [(run, _Method(weighting, same_table), *job) for job in enumerate(deliveries)]
        chunks = executor.step(run.store, "measures.mrca", _write_chunk, jobs)
    figures: ScoreFindings = {
        "class_weight": weighting,
        "mri_chance_error": _error_of_chance(run, weighting, sum(chunk.squares for chunk in chunks)),
        "sampling": counted.summary["sampling"],
    }
    return [chunk.profiles for chunk in chunks], Findings(figures, counted.notices)


def _shares(run: Run, labels: np.ndarray) -> np.ndarray:
    """The share of each label's class among the stored rows. One that they lack counts as a class of one row."""
    stored = load_target(run.reference)
    return np.maximum(stored.rows_of(labels), 1) / stored.labelled


def _error_of_chance(run: Run, weighting: str | None, squares: float) -> float:
    """A cautious standard error of the mean MRI under shuffled labels.

    A pair of neighbours counts in both of its rows, which doubles the variance of independent rows. And some rows lie
    in more spheres than others, so it matters which class they draw.
    """
    stored = load_target(run.reference)
    shares = _shares(run, np.arange(len(stored.classes)))
    odds = shares / (1 - shares)
    effect = (odds.sum() - odds - 1) / 4 if weighting == "balanced" else shares
    variance = shares @ (effect - shares @ effect) ** 2 / (4 * stored.labelled)
    return float(np.sqrt(2 * squares / max(load_target(run.store).labelled, 1) ** 2 + variance))


def _counts_and_errors(weightings: tuple[str | None, ...], run: Run, counts: Counts) -> dict[str, np.ndarray]:
    fields = {"neighbors": counts.neighbors, "rivals": counts.rivals}
    if counts.exact:
        return fields
    for weighting in weightings:
        weight = balance.rival_weight(_shares(run, counts.label)) if weighting == "balanced" else 1.0
        fields[_ERROR_FIELDS[weighting]] = kernels.mri_error(
            counts.neighbors, counts.rivals, counts.scales, run.settings.probe, weight
        )
    return fields


def _label_probability(run: Run, chunk: int, labels: np.ndarray) -> np.ndarray:
    """What hardness falls back on where neighbours are few: the chance that such a row has this label."""
    stored = load_target(run.reference)
    shares = stored.rows_of(labels) / stored.labelled
    if not isinstance(load_geometry(run.store, SEARCH.name).space, LearnedSpace):
        return shares
    label_p = read_probabilities(run.store, chunk).label_p
    return np.where(np.isnan(label_p), shares, label_p)


def _scores(
    run: Run, method: _Method, neighbors: np.ndarray, rivals: np.ndarray, labels: np.ndarray, label_p: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Profiles, chance and hardness."""
    stored, probe = load_target(run.reference), run.settings.probe
    other_rows = stored.labelled - 1 if method.same_table else stored.labelled
    rival_share = (stored.labelled - stored.rows_of(labels)) / other_rows
    if probe == "sharp" and method.weighting is None and load_table(run.store).rows >= _ROWS_WORTH_COMPILING:
        return kernels.sharp_scores(neighbors, rivals, rival_share, label_p)
    neighbors, rivals = neighbors.astype(np.float64), rivals.astype(np.float64)
    hardness = formulas.hardness(neighbors, rivals, label_p)
    if method.weighting == "balanced":
        shares = _shares(run, labels)
        profiles = formulas.profile(*balance.weighted_counts(neighbors, rivals, shares), probe)
        return profiles, balance.chance_mri(neighbors, shares, probe), balance.hardness(hardness, shares)
    return formulas.profile(neighbors, rivals, probe), formulas.chance_mri(neighbors, rival_share, probe), hardness


def _write_chunk(task: Task, run: Run, method: _Method, chunk: int, delivery: Delivery) -> _ScoredChunk:
    span = load_table(task.store).span(chunk)
    received, labels = delivery.receive(task.store, span), read_labels(task.store, span)
    neighbors, rivals, label_p = received["neighbors"], received["rivals"], _label_probability(run, chunk, labels)
    mri, chance, hardness = np.empty((3, len(labels)))
    profiles = np.empty(neighbors.shape, np.float32)
    for slab in slabs(*neighbors.shape):
        counts = neighbors[slab], rivals[slab]
        profile, chance[slab], hardness[slab] = _scores(run, method, *counts, labels[slab], label_p[slab])
        profiles[slab], mri[slab] = profile, formulas.mri(profile)
    labelled = labels != NO_LABEL
    mri[~labelled] = chance[~labelled] = hardness[~labelled] = np.nan
    arrays = {
        "neighbors": neighbors,
        "rivals": rivals,
        "mri": mri,
        "mri_error": received[_ERROR_FIELDS[method.weighting]],
        "mri_chance": chance,
        "hardness": hardness,
        "isolated": ~neighbors.any(axis=1) & labelled,
    }
    task.store.write_chunk(span.start, arrays)
    return _ScoredChunk(save_profiles(task, run, chunk, profiles, labels), float(np.nansum((mri - chance) ** 2)))

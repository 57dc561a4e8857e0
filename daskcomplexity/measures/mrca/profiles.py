"""Each chunk's profiles as a working object, which k-means can read again and again at little cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...storage import ranks
from ...storage.layout import CHUNK_BYTES, slabs
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import NO_LABEL, load_target, read_labels
from ...storage.view import StoredRun
from . import formulas
from .balance import weighted_counts

ALL, SAMPLE, VARIED = range(3)
_SAMPLE_ROWS = 100_000


class ChunkProfiles(NamedTuple):
    """Where a chunk's profiles are: the `task` that wrote them, their `rows`, and the `edges` of the three parts."""

    task: str
    rows: int
    edges: list[int]


def stored_profiles(stored: StoredRun, span: slice) -> np.ndarray:
    """(rows, radii) float64, from the stored counts. A row without a label has NaN."""
    neighbors, rivals, labels = stored.read("neighbors", span), stored.read("rivals", span), stored.labels(span)
    profiles = np.empty(neighbors.shape)
    shares = stored.read("class_shares")[labels] if stored.class_weight == "balanced" else None
    for slab in slabs(*neighbors.shape):
        counts = neighbors[slab], rivals[slab]
        if shares is not None:
            counts = weighted_counts(*counts, shares[slab])
        profiles[slab] = formulas.profile(*counts, stored.settings.probe)
    profiles[labels == NO_LABEL] = np.nan
    return profiles


def sample_share(run: Run) -> float:
    """The share of rows on which k-means finds its start."""
    return min(_SAMPLE_ROWS, CHUNK_BYTES // (8 * run.settings.n_radii)) / max(load_target(run.store).labelled, 1)


def is_sampled(run: Run, rows: np.ndarray) -> np.ndarray:
    return ranks.rank(rows, run.settings.random_state, ranks.REGIONS) < sample_share(run)


def save_profiles(task: Task, run: Run, chunk: int, profiles: np.ndarray, labels: np.ndarray) -> ChunkProfiles:
    """Write the labelled rows' profiles, then a seeded sample of them, then a few that differ from each other."""
    table, settings, rows = load_table(task.store), run.settings, np.flatnonzero(labels != NO_LABEL)
    profiles = profiles if len(rows) == len(profiles) else profiles[rows]
    sample = profiles[is_sampled(run, table.span(chunk).start + rows)]
    # The varied profiles are needed only where the sample has fewer distinct profiles than there are regions.
    varied = profiles[distinct(profiles)[-settings.n_regions :] if len(distinct(sample)) < settings.n_regions else []]
    sizes = task.store.work.write(task.name, [profiles, sample, varied])
    return ChunkProfiles(task.name, len(rows), np.cumsum([0, *sizes]).tolist())


def profiles_from_counts(executor: Executor, run: Run, stored: StoredRun) -> list[ChunkProfiles]:
    """For a run that has the same counts as a stored one."""
    jobs = [(run, stored, chunk) for chunk in load_table(run.store).chunks]
    return executor.step(run.store, "regions.profiles", _derive, jobs)


def read_profiles(store: Store, radii: int, chunks: Sequence[ChunkProfiles], part: int = ALL) -> np.ndarray:
    spans = [(chunk.task, chunk.edges[part], chunk.edges[part + 1]) for chunk in chunks]
    segments = store.work.read_segments(spans)
    joined = segments[0] if len(segments) == 1 else np.concatenate([np.empty(0, np.uint8), *segments])
    return joined.view(np.float32).reshape(-1, radii)


def distinct(profiles: np.ndarray) -> np.ndarray:
    """One row for each distinct profile, told apart by a random weighted sum."""
    return np.unique(np.einsum("ij,j->i", profiles, np.random.default_rng(0).random(profiles.shape[1])), True)[1]


def _derive(task: Task, run: Run, stored: StoredRun, chunk: int) -> ChunkProfiles:
    span = load_table(task.store).span(chunk)
    profiles = stored_profiles(stored, span).astype(np.float32)
    return save_profiles(task, run, chunk, profiles, read_labels(task.store, span))

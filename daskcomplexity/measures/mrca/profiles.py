"""Each chunk's profiles as a working object, which k-means can read again and again at little cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...settings import Settings
from ...storage import ranks
from ...storage.layout import CHUNK_BYTES, slabs
from ...storage.store import Store
from ...storage.table import NO_LABEL, load_table
from . import formulas
from .balance import weighed

ALL, SAMPLE, VARIED = range(3)
_SAMPLE_ROWS = 100_000


class ChunkProfiles(NamedTuple):
    """Where a chunk's profiles are: the `task` that wrote them, their `rows`, and the `edges` of the three parts."""

    task: str
    rows: int
    edges: list[int]


def stored_profiles(store: Store, settings: Settings, span: slice) -> np.ndarray:
    """(rows, radii) float64, from the stored counts. A row without a label has NaN."""
    neighbors, rivals, labels = (store.read(name, span) for name in ("neighbors", "rivals", "table/label"))
    profiles = np.empty(neighbors.shape)
    shares = store.read("class_shares")[labels] if settings.class_weight else None
    for slab in slabs(*neighbors.shape):
        counts = neighbors[slab], rivals[slab]
        profiles[slab] = formulas.profile(
            *(counts if shares is None else weighed(*counts, shares[slab])), settings.probe
        )
    profiles[labels == NO_LABEL] = np.nan
    return profiles


def sample_share(run: Run) -> float:
    """The share of rows on which k-means finds its start."""
    return min(_SAMPLE_ROWS, CHUNK_BYTES // (8 * run.settings.n_radii)) / max(load_table(run.store).labelled, 1)


def save_profiles(task: Task, run: Run, chunk: int, profiles: np.ndarray, labels: np.ndarray) -> ChunkProfiles:
    """Write the labelled rows' profiles, then a seeded sample of them, then a few that differ from each other."""
    table, settings, rows = load_table(task.store), run.settings, np.flatnonzero(labels != NO_LABEL)
    profiles = profiles if len(rows) == len(profiles) else profiles[rows]
    rate = sample_share(run)
    sample = profiles[ranks.rank(table.span(chunk).start + rows, settings.random_state, ranks.REGIONS) < rate]
    # They are needed only where the sample has fewer distinct profiles than there are regions.
    varied = profiles[distinct(profiles)[-settings.n_regions :] if len(distinct(sample)) < settings.n_regions else []]
    sizes = task.store.work.write(task.name, [part.tobytes() for part in (profiles, sample, varied)])
    return ChunkProfiles(task.name, len(rows), np.cumsum([0, *sizes]).tolist())


def profiles_from_counts(executor: Executor, run: Run) -> list[ChunkProfiles]:
    return executor.step(
        run.store, "regions.profiles", _derive, [(run, chunk) for chunk in load_table(run.store).chunks]
    )


def read_profiles(store: Store, radii: int, chunks: Sequence[ChunkProfiles], part: int = ALL) -> np.ndarray:
    spans = [(own.task, own.edges[part], own.edges[part + 1]) for own in chunks]
    return np.frombuffer(b"".join(store.work.read_segments(spans)), np.float32).reshape(-1, radii)


def distinct(profiles: np.ndarray) -> np.ndarray:
    """One row for each distinct profile, told apart by a random weighted sum."""
    return np.unique(np.einsum("ij,j->i", profiles, np.random.default_rng(0).random(profiles.shape[1])), True)[1]


def _derive(task: Task, run: Run, chunk: int) -> ChunkProfiles:
    span = load_table(task.store).span(chunk)
    profiles = stored_profiles(task.store, run.settings, span).astype(np.float32)
    return save_profiles(task, run, chunk, profiles, task.store.read("table/label", span))

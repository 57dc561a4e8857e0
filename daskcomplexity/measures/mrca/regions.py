"""Cluster the profiles into regions (MRCA eq. 3-6), numbered from the easiest."""

import uuid
import warnings
from functools import partial

import dask
import dask.array as da
import numpy as np

from ...engine.executor import Executor
from ...engine.k_means import k_means_computed_by, load_k_means
from ...engine.libraries import load_scikit_learn
from ...engine.run import Run
from ...engine.serial import serially
from ...engine.step import Task
from ...settings import Settings
from ...storage.layout import slabs
from ...storage.table import load_table
from .formulas import mri, region_names
from .profiles import ALL, SAMPLE, VARIED, ChunkProfiles, distinct, read_profiles

_RESTART_ROWS = 8_000
_RESTARTS = 10
_MOST_ITERATIONS = 300
_MOST_LOADING = 128
_MOST_JOINED = 4  # With its float64 copy, such a part still fits the memory that `sizing` allows a task.
# Tolerances on the squared shift of all centres. The first leaves about 0.1% of rows to move, and the second up to
# 0.3%, which is lost among the 1% that sampling moves.
_MOST_SHIFT = {"exact": 1e-5, "sampled": 3e-4}


def find_regions(executor: Executor, run: Run, profiles: list[ChunkProfiles], method: str) -> list[str]:
    """Fit k-means, write `centroids` and `region`, and return the regions' names. `method` is that of the counts."""
    chunks = [chunk for chunk in profiles if chunk.rows]
    starting = executor.submit(run.store, "regions.start", _start, [(run, chunks)])
    if chunks[1:] and executor.placement:
        # Workers would otherwise import and compile dask-ml's k-means after the start, with all others waiting.
        executor.submit(run.store, "regions.load", _load, [()] * min(len(chunks), _MOST_LOADING))
    (start,) = executor.outcomes(starting)
    fitted = start if len(start) == 1 else _fit_all_rows(executor, run, chunks, start, _MOST_SHIFT[method])
    # Profiles are float32, and so are their centres.
    fitted = fitted.astype(np.float32).astype(np.float64) if len(fitted) > 1 else fitted
    # MRI is linear in the profile, so a centre's MRI is nearly its rows' mean, and one pass is nearly always enough.
    centroids = fitted[np.argsort(mri(fitted), kind="stable")]
    rows, total_mri = _assign_all(executor, run, "regions.assign", profiles, centroids)
    filled = np.flatnonzero(rows)
    easiest_first = filled[np.argsort(total_mri[filled] / rows[filled], kind="stable")]
    if easiest_first.tolist() != list(range(len(centroids))):
        _assign_all(executor, run, "regions.reassign", profiles, centroids[easiest_first])
    return region_names(len(filled))


def assign_regions(executor: Executor, run: Run, profiles: list[ChunkProfiles], centroids: np.ndarray) -> list[str]:
    """The same with given centroids, which for scored rows are the stored run's."""
    _assign_all(executor, run, "regions.assign", profiles, centroids)
    return region_names(len(centroids))


def _assign_all(
    executor: Executor, run: Run, step: str, profiles: list[ChunkProfiles], centroids: np.ndarray
) -> np.ndarray:
    """(2, regions): the rows in each region, and the sum of their MRI."""
    assigning = executor.submit(run.store, step, _assign, [(run, *job, centroids) for job in enumerate(profiles)])
    run.store.put("centroids", centroids, "centroid", "radius")
    return np.sum(executor.outcomes(assigning), axis=0)


def _load(task: Task) -> None:
    rows = da.from_array(np.eye(2))
    with k_means_computed_by(partial(dask.compute, scheduler="sync")):
        load_k_means()(rows, 2, init=np.eye(2), max_iter=1, tol=0)


def _start(task: Task, run: Run, chunks: list[ChunkProfiles]) -> np.ndarray:
    sample = read_profiles(task.store, run.settings.n_radii, chunks, SAMPLE).astype(np.float64)
    if len(distinct(sample)) < run.settings.n_regions:
        sample = np.concatenate([sample, read_profiles(task.store, run.settings.n_radii, chunks, VARIED)])
    return starting_centres(sample, run.settings)


def starting_centres(sample: np.ndarray, settings: Settings) -> np.ndarray:
    """dask-ml's initialisation depends on the chunking and never restarts, so scikit-learn finds the start."""
    load_scikit_learn()
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if len(different := distinct(sample)) <= settings.n_regions:
        return sample[different]
    few = sample[np.sort(np.random.default_rng(settings.random_state).permutation(len(sample))[:_RESTART_ROWS])]
    if len(distinct(few)) < settings.n_regions:
        few = sample
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # The import may have just loaded OpenMP, which the limit on threads that this task began with does not cover.
        best = serially(KMeans(settings.n_regions, n_init=_RESTARTS, random_state=settings.random_state).fit, few)
        return KMeans(settings.n_regions, init=best.cluster_centers_, tol=1e-7).fit(sample).cluster_centers_


def _fit_all_rows(
    executor: Executor, run: Run, chunks: list[ChunkProfiles], centres: np.ndarray, tolerance: float
) -> np.ndarray:
    """dask-ml's k-means, an iteration at a time, so that a stopped run goes on from its last centres."""
    profiles = profile_array(run, chunks)

    def iterate() -> np.ndarray:
        with executor.computing("regions.kmeans"):
            return load_k_means()(profiles, len(centres), init=centres, max_iter=1, tol=0)[1]

    for iteration in range(_MOST_ITERATIONS):
        moved = executor.once(run.store, f"regions.kmeans.{iteration}", iterate)
        if ((moved - centres) ** 2).sum() < tolerance:
            break
        centres = moved
    return centres


def profile_array(run: Run, chunks: list[ChunkProfiles]) -> da.Array:
    """(labelled rows, radii) float64, since dask-ml rounds its centres to the type of the rows."""
    name, radii = f"profiles-{uuid.uuid4().hex}", run.settings.n_radii
    # dask-ml makes six tasks a part in each iteration, so on huge tables a part joins several chunks.
    joined = min(_MOST_JOINED, -(-len(chunks) // (16 * run.layout.fan_out)))
    parts = [chunks[first : first + joined] for first in range(0, len(chunks), joined)]
    graph = {(name, at, 0): (partial(read_profiles, run.store, radii, part, ALL),) for at, part in enumerate(parts)}
    shape = tuple(sum(chunk.rows for chunk in part) for part in parts), (radii,)
    return da.Array(graph, name, shape, meta=np.empty((0, 0), np.float32)).astype(np.float64)


def nearest_centres(profiles: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    nearest, lengths = np.empty(len(profiles), np.int32), (centroids**2).sum(axis=1)
    for slab in slabs(len(profiles), max(centroids.shape)):
        nearest[slab] = (lengths - 2 * (profiles[slab] @ centroids.T)).argmin(axis=1)
    return nearest


def _assign(task: Task, run: Run, chunk: int, profiles: ChunkProfiles, centroids: np.ndarray) -> np.ndarray:
    span = load_table(task.store).span(chunk)
    nearest = nearest_centres(read_profiles(task.store, run.settings.n_radii, [profiles]), centroids)
    scores = task.store.read("mri", span)
    region, labelled = np.full(len(scores), -1, np.int32), ~np.isnan(scores)
    region[labelled] = nearest
    task.store.write_chunk(span.start, {"region": region})
    return np.array([np.bincount(nearest, weights, len(centroids)) for weights in (None, scores[labelled])])

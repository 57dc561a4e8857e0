"""Cluster the profiles into regions (MRCA eq. 3-6), numbered from the easiest."""

import uuid
import warnings
from functools import partial

import dask.array as da
import numpy as np

from ..engine.executor import Executor, Task
from ..engine.run import Run
from ..storage.layout import slabs
from ..storage.table import NO_LABEL, load_table
from .profiles import SAMPLE, VARIED, Saved, distinct, read_profiles

_RESTART_ROWS = 8_000
_RESTARTS = 10
_MOST_JOINED = 4  # With its float64 copy, such a part still fits the memory that `sizing` allows a task.
# dask-ml's tolerance is on the squared shift of all centres. This one moves about 0.1% of rows.
_SHIFT = 1e-5


def find_regions(executor: Executor, run: Run, saved: list[Saved]) -> None:
    store, table = run.store, load_table(run.store)
    jobs, chunks = list(enumerate(saved)), [own for own in saved if own["rows"]]
    if run.scoring:
        centroids = run.reference.read("centroids")
    else:
        (start,) = executor.step(store, "regions.start", _starting_centres, [(run, chunks)])
        fitted = np.array(executor.once(store, "regions.kmeans", lambda: _fit_all_rows(executor, run, chunks, start)))
        totals = executor.step(store, "regions.rank", _cluster_totals, [(run, *job, fitted) for job in jobs])
        rows, mri = np.sum(totals, axis=0)
        filled = np.flatnonzero(rows)
        centroids = fitted[filled[np.argsort(mri[filled] / rows[filled], kind="stable")]]
    store.put("centroids", centroids, "centroid", "radius")
    table.declare(store, "region", "i4")
    executor.step(store, "regions.assign", _assign, [(run, *job, centroids) for job in jobs])


def _starting_centres(task: Task, run: Run, chunks: list[Saved]) -> list[list[float]]:
    """dask-ml's own start depends on the chunking and never restarts, so scikit-learn finds one on the sample."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    settings = run.settings
    sample = read_profiles(task.store, settings.n_radii, chunks, SAMPLE).astype(np.float64)
    if len(distinct(sample)) < settings.n_regions:
        sample = np.concatenate([sample, read_profiles(task.store, settings.n_radii, chunks, VARIED)])
    if len(different := distinct(sample)) <= settings.n_regions:
        return sample[different].tolist()
    few = sample[np.sort(np.random.default_rng(settings.random_state).permutation(len(sample))[:_RESTART_ROWS])]
    if len(distinct(few)) < settings.n_regions:
        few = sample
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        best = KMeans(settings.n_regions, n_init=_RESTARTS, random_state=settings.random_state).fit(few)
        return KMeans(settings.n_regions, init=best.cluster_centers_, tol=1e-7).fit(sample).cluster_centers_.tolist()


def _fit_all_rows(executor: Executor, run: Run, chunks: list[Saved], start: list[list[float]]) -> list[list[float]]:
    if len(start) == 1:
        return start
    from dask_ml.cluster import KMeans

    with executor.scheduler():
        fitted = KMeans(len(start), init=np.array(start), tol=_SHIFT).fit(profile_array(run, chunks))
    return fitted.cluster_centers_.tolist()


def profile_array(run: Run, chunks: list[Saved]) -> da.Array:
    name, radii = f"profiles-{uuid.uuid4().hex}", run.settings.n_radii
    # dask-ml makes six tasks a part in each iteration, so on huge tables a part joins several chunks.
    joined = min(_MOST_JOINED, -(-len(chunks) // (16 * run.layout.fan_out)))
    parts = [chunks[first : first + joined] for first in range(0, len(chunks), joined)]
    graph = {(name, at, 0): (partial(read_profiles, run.store, radii, part),) for at, part in enumerate(parts)}
    shape = tuple(sum(saved["rows"] for saved in part) for part in parts), (radii,)
    return da.Array(graph, name, shape, meta=np.empty((0, 0), np.float32))


def _nearest(profiles: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    nearest, lengths = np.empty(len(profiles), np.int32), (centroids**2).sum(axis=1)
    for slab in slabs(len(profiles), max(centroids.shape)):
        nearest[slab] = (lengths - 2 * (profiles[slab] @ centroids.T)).argmin(axis=1)
    return nearest


def _cluster_totals(task: Task, run: Run, chunk: int, saved: Saved, centroids: np.ndarray) -> list[list[float]]:
    nearest = _nearest(read_profiles(task.store, run.settings.n_radii, [saved]), centroids)
    mri = task.store.read("mri", load_table(task.store).span(chunk))
    return [np.bincount(nearest, weights, len(centroids)).tolist() for weights in (None, mri[~np.isnan(mri)])]


def _assign(task: Task, run: Run, chunk: int, saved: Saved, centroids: np.ndarray) -> None:
    span = load_table(task.store).span(chunk)
    region = np.full(span.stop - span.start, -1, np.int32)
    profiles = read_profiles(task.store, run.settings.n_radii, [saved])
    region[task.store.read("table/label", span) != NO_LABEL] = _nearest(profiles, centroids)
    task.store.write_chunk(span.start, {"region": region})

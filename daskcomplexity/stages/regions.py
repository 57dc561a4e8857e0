"""Cluster the profiles into regions (MRCA eq. 3-6), numbered from the easiest."""

import uuid
import warnings
from typing import Any

import dask.array as da
import numpy as np

from ..measures import mrca, ranks
from ..storage.store import Store
from ..storage.table import NO_LABEL, load_table
from .layout import CHUNK_BYTES, slabs
from .run import Run
from .runner import Runner, Task, thread_pools

_PROFILES = "regions.profiles"
_SAMPLE_ROWS = 100_000
_RESTART_ROWS = 8_000
_RESTARTS = 10
# dask-ml's tolerance is on the squared shift of all centres. This one moves about 0.1% of rows.
_SHIFT = 1e-5


def find_regions(runner: Runner, run: Run) -> None:
    store, table = run.store, load_table(run.store)
    sizes = runner.step(store, _PROFILES, _write_profiles, [(run, chunk) for chunk in table.chunks])
    chunks = {chunk: size for chunk, size in zip(table.chunks, sizes) if size["rows"]}
    if run.scoring:
        centroids = run.reference.read("centroids")
    else:
        (start,) = runner.step(store, "regions.start", _starting_centres, [(run, chunks)])
        fitted = np.array(runner.once(store, "regions.kmeans", lambda: _fit_all_rows(runner, run, chunks, start)))
        totals = runner.step(store, "regions.rank", _cluster_totals, [(run, *job, fitted) for job in chunks.items()])
        rows, mri = np.sum(totals, axis=0)
        filled = np.flatnonzero(rows)
        centroids = fitted[filled[np.argsort(mri[filled] / rows[filled], kind="stable")]]
    store.put("centroids", centroids, "centroid", "radius")
    table.declare(store, "region", "i4")
    runner.step(store, "regions.assign", _assign, [(run, *job, centroids) for job in zip(table.chunks, sizes)])


def _write_profiles(task: Task, run: Run, chunk: int) -> dict[str, Any]:
    """Write the labelled rows' profiles, then a seeded sample of them, then a few that differ from each other."""
    table, settings = load_table(task.store), run.settings
    span = table.span(chunk)
    rows = np.flatnonzero(task.store.read("table/label", span) != NO_LABEL)
    neighbors, rivals = task.store.read("neighbors", span), task.store.read("rivals", span)
    profiles = np.empty((len(rows), settings.n_radii), np.float32)
    for slab in slabs(*profiles.shape):
        profiles[slab] = mrca.profile(neighbors[rows[slab]], rivals[rows[slab]], settings.probe)
    rate = min(_SAMPLE_ROWS, CHUNK_BYTES // (8 * settings.n_radii)) / table.labelled
    sample = profiles[ranks.rank(span.start + rows, settings.random_state, ranks.REGIONS) < rate]
    varied = profiles[_distinct(profiles)[-settings.n_regions :]]
    sizes = task.store.work.write(task.name, [part.tobytes() for part in (profiles, sample, varied)])
    return {"rows": len(rows), "edges": np.cumsum([0, *sizes]).tolist()}


def _distinct(profiles: np.ndarray) -> np.ndarray:
    """One row for each distinct profile, told apart by a random weighted sum."""
    return np.unique(np.einsum("ij,j->i", profiles, np.random.default_rng(0).random(profiles.shape[1])), True)[1]


def _read(store: Store, radii: int, chunks: dict[int, Any], part: int = 0) -> np.ndarray:
    spans = [(f"{_PROFILES}/{chunk}", size["edges"][part], size["edges"][part + 1]) for chunk, size in chunks.items()]
    return np.frombuffer(b"".join(store.work.read_segments(spans)), np.float32).reshape(-1, radii)


def _starting_centres(task: Task, run: Run, chunks: dict[int, Any]) -> list[list[float]]:
    """dask-ml's own start depends on the chunking and never restarts, so scikit-learn finds one on the sample."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    settings = run.settings
    sample = _read(task.store, settings.n_radii, chunks, 1).astype(np.float64)
    if len(_distinct(sample)) < settings.n_regions:
        sample = np.concatenate([sample, _read(task.store, settings.n_radii, chunks, 2)])
    distinct = _distinct(sample)
    if len(distinct) <= settings.n_regions:
        return sample[distinct].tolist()
    few = sample[np.sort(np.random.default_rng(settings.random_state).permutation(len(sample))[:_RESTART_ROWS])]
    if len(_distinct(few)) < settings.n_regions:
        few = sample
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        best = KMeans(settings.n_regions, n_init=_RESTARTS, random_state=settings.random_state).fit(few)
        return KMeans(settings.n_regions, init=best.cluster_centers_, tol=1e-7).fit(sample).cluster_centers_.tolist()


def _fit_all_rows(runner: Runner, run: Run, chunks: dict[int, Any], start: list[list[float]]) -> list[list[float]]:
    if len(start) == 1:
        return start
    from dask_ml.cluster import KMeans

    with runner.scheduler():
        fitted = KMeans(len(start), init=np.array(start), tol=_SHIFT).fit(profile_array(run, chunks))
    return fitted.cluster_centers_.tolist()


def profile_array(run: Run, chunks: dict[int, Any]) -> da.Array:
    store, radii, jobs = run.store, run.settings.n_radii, list(chunks.items())
    name = f"profiles-{uuid.uuid4().hex}"
    graph = {(name, at, 0): (_Loader(store, radii, {chunk: size}),) for at, (chunk, size) in enumerate(jobs)}
    shape = tuple(size["rows"] for _, size in jobs), (radii,)
    return da.Array(graph, name, shape, meta=np.empty((0, 0), np.float32))


class _Loader:
    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __call__(self) -> np.ndarray:
        thread_pools().limit(limits=1)
        return _read(*self._arguments)


def _nearest(profiles: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    nearest, lengths = np.empty(len(profiles), np.int32), (centroids**2).sum(axis=1)
    for slab in slabs(len(profiles), max(centroids.shape)):
        nearest[slab] = (lengths - 2 * (profiles[slab] @ centroids.T)).argmin(axis=1)
    return nearest


def _cluster_totals(task: Task, run: Run, chunk: int, size: Any, centroids: np.ndarray) -> list[list[float]]:
    nearest = _nearest(_read(task.store, run.settings.n_radii, {chunk: size}), centroids)
    mri = task.store.read("mri", load_table(task.store).span(chunk))
    return [np.bincount(nearest, weights, len(centroids)).tolist() for weights in (None, mri[~np.isnan(mri)])]


def _assign(task: Task, run: Run, chunk: int, size: Any, centroids: np.ndarray) -> None:
    span = load_table(task.store).span(chunk)
    region = np.full(span.stop - span.start, -1, np.int32)
    profiles = _read(task.store, run.settings.n_radii, {chunk: size})
    region[task.store.read("table/label", span) != NO_LABEL] = _nearest(profiles, centroids)
    task.store.write_chunk(span.start, {"region": region})

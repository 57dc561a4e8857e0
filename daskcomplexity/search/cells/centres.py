"""The cells' centres, from dask-ml's k-means on a seeded sample."""

import math
import uuid
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np

from ...engine.executor import Executor, groups
from ...engine.libraries import load_k_means
from ...engine.run import Run
from ...engine.step import Task
from ...storage import ranks
from ...storage.layout import CHUNK_BYTES
from ...storage.store import Store
from ...storage.table import MISSING_LEVEL, NO_LABEL, Rows, join_rows, load_table, read_rows
from ..distance import Points
from ..exact import Seeker
from ..kernels.closest import origin_at

SAMPLE, PILOT, BLOCKS = range(40, 43)
"""The purposes of this search's seeded draws."""
_PILOT_ROWS = 500
_SAMPLED_PER_CELL = 32
_ITERATIONS = 4
_MOST_CELLS = 2**15
_MOST_SLOTS, _ALL_SLOTS = 32, 2048
_VALUES_AT_ONCE = 2**19
_LARGEST = 1e15  # Sums of its squares fit float32.
_DRAW, _FIT = "nearest.draw", "nearest.centres"


class Sketcher(NamedTuple):
    """Maps rows to the float32 coordinates in which cells are drawn. These never lie farther apart than the rows.

    Nominal columns are one-hot, with their levels folded onto a few `slots` each.
    """

    seeker: Seeker
    origin: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, run: Run, seeker: Seeker) -> "Sketcher":
        table, one = load_table(run.reference), np.zeros(1, np.int32)
        numeric, vectors = np.split(seeker.distance.mean[None], [len(table.numeric)], axis=1)
        nominal = np.full((1, len(table.nominal)), MISSING_LEVEL, np.int32)
        mean_row = seeker.distance.points(Rows(one.astype(np.int64), numeric, nominal, vectors.astype("f4"), one))
        most = int(np.clip(_ALL_SLOTS // max(len(table.nominal), 1), 2, _MOST_SLOTS))
        return cls(
            seeker, origin_at(mean_row), np.array([min(column["levels"] + 1, most) for column in table.nominal], int)
        )

    @property
    def width(self) -> int:
        return len(self.seeker.distance.mean) + (int(self.slots.sum()) or 1)

    def __call__(self, points: Points, which: np.ndarray) -> np.ndarray:
        """(chosen rows, width)"""
        sketch = np.empty((len(which), len(self.origin)), np.float32)
        if np.isnan(self.seeker.centre(points, which, self.origin, sketch)).any():
            sketch = sketch.clip(-_LARGEST, _LARGEST)
        if not len(self.slots):
            return sketch
        hot = np.zeros((len(which), self.slots.sum()), np.float32)
        places = points.nominal[which] % self.slots + np.cumsum(self.slots) - self.slots
        np.put_along_axis(hot, places, points.shrink[which, None], axis=1)
        return np.hstack([sketch[:, :-1], hot])


class Cells(NamedTuple):
    """`centres` is (cells, width), in an order that keeps near ones together, and `lengths` their squared lengths."""

    sketch: Sketcher
    centres: np.ndarray
    lengths: np.ndarray

    @classmethod
    def load(cls, run: Run, seeker: Seeker) -> "Cells":
        centres = run.store.work.read_arrays(f"{_FIT}/0")["centres"]
        return cls(Sketcher.of(run, seeker), centres, np.einsum("ij,ij->i", centres, centres))

    def slabs(self, rows: int) -> list[np.ndarray]:
        """Runs of rows, each a multiple of eight long, whose distances to all centres can be held."""
        size = 8 * max(16, _VALUES_AT_ONCE // (8 * max(self.centres.shape)))
        return [np.arange(start, min(start + size, rows)) for start in range(0, rows, size)]

    def closeness(self, sketches: np.ndarray) -> np.ndarray:
        """(rows, cells): minus half the squared distance to each centre, plus a constant for each row."""
        products = sketches @ self.centres.T
        products -= self.lengths / 2
        return products

    def between(self, cells: np.ndarray) -> np.ndarray:
        """(given cells, cells): the distances between centres."""
        return np.sqrt(np.maximum(self.lengths[cells, None] - 2 * self.closeness(self.centres[cells]), 0))

    def homes(self, points: Points) -> np.ndarray:
        """(rows,) each row's cell."""
        homes = np.empty(len(points.row), np.int32)
        for slab in self.slabs(len(homes)):
            homes[slab] = self.closeness(self.sketch(points, slab)).argmax(axis=1)
        return homes


def fit_cells(executor: Executor, run: Run, seeker: Seeker) -> int:
    """Fit the centres on the reference's labelled rows, and draw the pilot from the run's own. Returns the cells."""
    sketcher, labelled = Sketcher.of(run, seeker), load_table(run.reference).labelled
    cells = min(math.isqrt(labelled), labelled // (8 * seeker.k), _MOST_CELLS, CHUNK_BYTES // (4 * sketcher.width))
    sources = dict.fromkeys([run.reference, run.store])
    parts = [(source, chunks) for source in sources for chunks in groups(len(load_table(source).chunks))]
    jobs = [(run, seeker, cells / labelled, *part) for part in parts]
    drawn = executor.step(run.store, _DRAW, _draw, jobs)

    def fit() -> int:
        small = [run.store.work.read_arrays(f"{_DRAW}/{task}-1") for task in range(len(jobs))]
        centres = np.unique(np.concatenate([arrays["start"] for arrays in small]), axis=0)
        if len(centres) > 1:
            centres = np.unique(_k_means(executor, _sample_array(run.store, drawn, sketcher.width), centres), axis=0)
        centres = _chained(centres) if len(centres) else np.zeros((1, sketcher.width), np.float32)
        pilot = join_rows([Rows(*(arrays[name] for name in Rows._fields)) for arrays in small])
        run.store.work.write_arrays(f"{_FIT}/0", {"centres": centres})
        run.store.work.write_arrays(f"{_FIT}/0-1", seeker.distance.points(pilot)._asdict())
        return len(centres)

    return executor.once(run.store, _FIT, fit)


def load_pilot(store: Store) -> Points:
    return Points(**store.work.read_arrays(f"{_FIT}/0-1"))


def _draw(task: Task, run: Run, seeker: Seeker, start_rate: float, source: Store, chunks: range) -> int:
    """Writes the sample's sketches, and apart from them the starting centres and the pilot. Returns its size."""
    sketcher, seed = Sketcher.of(run, seeker), run.settings.random_state
    pilot_rate = _PILOT_ROWS / load_table(source).rows if source == run.store else 0
    sample_rate = _SAMPLED_PER_CELL * start_rate if source == run.reference else 0
    sampled, pilot = [], []
    for chunk in chunks:
        rows = read_rows(source, chunk)
        sampled.append(rows.take((ranks.rank(rows.row, seed, SAMPLE) < sample_rate) & (rows.label != NO_LABEL)))
        pilot.append(rows.take(ranks.rank(rows.row, seed, PILOT) < pilot_rate))
    points = seeker.distance.points(join_rows(sampled))
    sample = sketcher(points, np.arange(len(points.row)))
    start = sample[ranks.rank(points.row, seed, SAMPLE) < start_rate]
    task.store.work.write_arrays(task.name, {"sample": sample})
    task.store.work.write_arrays(f"{task.name}-1", {"start": start, **join_rows(pilot)._asdict()})
    return len(sample)


def _sample_array(store: Store, drawn: list[int], width: int) -> da.Array:
    """dask-ml makes six tasks a part in each iteration, so a part joins what several tasks drew."""
    name, tasks = f"cells-{uuid.uuid4().hex}", np.flatnonzero(drawn)
    parts = [tasks[part] for part in groups(len(tasks), -(-8 * width * sum(drawn) // CHUNK_BYTES))]
    graph = {(name, at, 0): (partial(_read_sample, store, part.tolist()),) for at, part in enumerate(parts)}
    shape = tuple(sum(drawn[task] for task in part) for part in parts), (width,)
    return da.Array(graph, name, shape, meta=np.empty((0, 0), np.float32))


def _read_sample(store: Store, tasks: list[int]) -> np.ndarray:
    return np.concatenate([store.work.read_arrays(f"{_DRAW}/{task}")["sample"] for task in tasks])


def _k_means(executor: Executor, sample: da.Array, start: np.ndarray) -> np.ndarray:
    """dask-ml's own start depends on the chunking. Seeded rows do not, and give dense places more cells."""
    k_means = load_k_means()
    with executor.computing("nearest"):
        return k_means(sample, len(start), init=start, max_iter=_ITERATIONS, tol=0)[1]


def _chained(centres: np.ndarray) -> np.ndarray:
    """Each centre followed by the nearest that is left, so that a block's rows need much the same cells."""
    halves, order = np.einsum("ij,ij->i", centres, centres) / 2, [0]
    for _ in centres[1:]:
        halves[order[-1]] = np.inf
        order.append(int((halves - centres @ centres[order[-1]]).argmin()))
    return centres[order]

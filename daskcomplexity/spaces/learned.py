"""The learned space: each class is a corner, and a row lies between the corners of its likely classes.

A row's place comes from learners that never saw its label, so the counts check those learners against real labels.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import helmert

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..learning.predicting import predict_scored_rows
from ..learning.predictions import Probabilities, read_probabilities
from ..storage.store import Store
from ..storage.table import Rows, load_table
from .space import Space

_MOST_DIMENSIONS = 5
_MOST_PUSHED_APART = 400
# A root spreads out the rows that are nearly certain. A square root would leave many of the others isolated.
_ROOT = 1 / 3


@dataclass(frozen=True)
class LearnedSpace(Space):
    corners: np.ndarray
    """(classes, dimensions), each of length 1."""
    by_chunk = True

    @property
    def numeric(self) -> int:
        return self.corners.shape[1]

    @property
    def _path(self) -> str:
        return f"spaces/{self.name}/coordinates"

    def prepare(self, executor: Executor, run: Run) -> None:
        executor.shared(predict_scored_rows, run)
        self.place_rows(executor, run)

    def place_rows(self, executor: Executor, run: Run) -> None:
        """Store each row's place, from its stored predictions."""
        table = load_table(run.store)
        run.store.create_all({self._path: table.array_of("f4", ("dimension", self.numeric))})
        executor.step(run.store, f"spaces.{self.name}.places", self._place, [(chunk,) for chunk in table.chunks])

    def _place(self, task: Task, chunk: int) -> None:
        places = place(read_probabilities(task.store, chunk), self.corners)
        task.store.write_chunk(load_table(task.store).span(chunk).start, {self._path: places})

    def coordinates(self, run: Run, store: Store, rows: Rows) -> np.ndarray:
        table, found = load_table(store), np.empty((len(rows.row), self.numeric))
        chunks, within = np.divmod(rows.row, table.chunk_rows)
        for chunk in np.unique(chunks).tolist():
            found[chunks == chunk] = store.read(self._path, table.span(chunk))[within[chunks == chunk]]
        return found

    def contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"learned": True}, {"corners": self.corners}


def place(probabilities: Probabilities, corners: np.ndarray) -> np.ndarray:
    """(rows, dimensions): the mean of the corners of each row's likeliest classes, weighted by p's cube root."""
    weights = probabilities.p.astype(np.float64) ** _ROOT
    places = sum(weight[:, None] * corners[classes] for weight, classes in zip(weights.T, probabilities.classes.T))
    return places / weights.sum(axis=1, keepdims=True)


def corners_for(classes: int) -> np.ndarray:
    """A regular simplex where that fits, and otherwise points that are spread over a sphere."""
    if classes <= _MOST_DIMENSIONS + 1:
        return _unit(helmert(classes).T)
    corners = _unit(np.random.default_rng(0).standard_normal((classes, _MOST_DIMENSIONS)))
    for step in np.linspace(0.2, 0.01, 100 if classes <= _MOST_PUSHED_APART else 0):
        squares = np.maximum(2 - 2 * corners @ corners.T, 1e-6) + np.diag(np.full(classes, np.inf))
        push = squares**-4
        corners = _unit(corners + step * (corners - push @ corners / push.sum(axis=1, keepdims=True)))
    return corners


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

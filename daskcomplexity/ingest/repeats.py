"""Find out whether the id repeats. Its rows are then related, as those of a group are."""

from collections.abc import Sequence

import numpy as np

from ..engine.executor import Executor
from ..engine.executor import groups as task_ranges
from ..engine.step import Task
from ..settings import Reading
from ..storage.store import Store
from . import groups
from .pieces import Pieces, read_piece

_SKETCH_SIZE = 4096
# Fewer repeats are accidents, and too few to flatter a model.
_LEAST_SHARE_REPEATED = 0.02

_Sketch = tuple[np.ndarray, np.ndarray]
"""The smallest hashes of the ids, and the rows that have each: a sample of the ids with all their rows."""


def id_repeats(
    executor: Executor, store: Store, step: str, pieces: Pieces, key: str, reading: Reading, untyped: bool
) -> bool:
    """`key` is the id's name in a piece. Missing ids repeat nothing, and a single id makes no groups."""
    integers = pieces.profiles[key].integers
    if integers and min(integers.steps, default=1) > 0:
        return False
    jobs = [([pieces.names[piece] for piece in some], key, reading, untyped) for some in task_ranges(len(pieces.names))]
    executor.step(store, step, _sketch_pieces, jobs)
    _, rows = _merged([(arrays["hashes"], arrays["rows"]) for arrays in store.work.read_step(step, len(jobs))])
    return len(rows) > 1 and bool(rows[rows > 1].sum() >= _LEAST_SHARE_REPEATED * rows.sum())


def _sketch_pieces(task: Task, pieces: Sequence[str], key: str, reading: Reading, untyped: bool) -> None:
    sketch = np.empty(0, np.int64), np.empty(0)
    for piece in pieces:
        hashes = groups.hashes(read_piece(task.store, piece)[key], reading, untyped).drop_null().to_numpy()
        sketch = _merged([sketch, (hashes, np.ones(len(hashes)))])
    task.store.work.write_arrays(task.name, {"hashes": sketch[0], "rows": sketch[1]})


def _merged(sketches: Sequence[_Sketch]) -> _Sketch:
    hashes, rows = map(np.concatenate, zip(*sketches))
    distinct, inverse = np.unique(hashes, return_inverse=True)
    return distinct[:_SKETCH_SIZE], np.bincount(inverse, rows)[:_SKETCH_SIZE]

"""Copy a user's own predictions into the store's arrays, however their parts lie across the table's chunks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np

from ..engine.executor import Executor
from ..engine.reduction import Arrays
from ..engine.step import Task
from ..ingest.probabilities import Share
from ..storage.keys import digest
from ..storage.store import Store
from ..storage.table import load_table
from .predictions import GROUP

Batches = Iterator[tuple[int, Arrays]]
"""In row order: a chunk's number, and arrays for some of its rows, by their names in the predictions' group."""


def begin_group(store: Store) -> None:
    """The group comes first, so that Zarr finds its arrays under it."""
    if not store.files.exists(f"{GROUP}/zarr.json"):
        store.write_attributes(GROUP, {})


def copy_given(executor: Executor, store: Store, shares: Sequence[Share], read: Callable[[Share], Batches]) -> None:
    """The arrays must be declared."""
    # A resumed run may get the same values in other parts.
    step = f"learning.given-{digest([share.rows.stop for share in shares])[:8]}"
    pieces = defaultdict(list)
    for number, chunks in enumerate(executor.step(store, step, _cut, [(read, share) for share in shares])):
        for chunk in chunks:
            pieces[chunk].append(f"{step}/{number}-{chunk}")
    jobs = [(chunk, pieces[chunk]) for chunk in load_table(store).chunks]
    executor.step(store, "learning.given_chunks", _assemble, jobs)


def _cut(task: Task, read: Callable[[Share], Batches], share: Share) -> list[int]:
    """Write an object for each chunk that the share reaches into. Returns those chunks."""
    chunks = []
    for chunk, batches in groupby(read(share), itemgetter(0)):
        task.store.work.write_arrays(f"{task.name}-{chunk}", _joined([arrays for _, arrays in batches]))
        chunks.append(chunk)
    return chunks


def _assemble(task: Task, chunk: int, pieces: list[str]) -> None:
    arrays = _joined(list(map(task.store.work.read_arrays, pieces)))
    task.store.write_chunk(
        load_table(task.store).span(chunk).start, {f"{GROUP}/{name}": arrays[name] for name in arrays}
    )


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

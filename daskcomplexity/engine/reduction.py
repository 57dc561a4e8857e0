"""A pass over a table's chunks that merges their arrays in a tree, in a fixed order, and so to the same bits."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np

from ..storage.store import Store
from ..storage.work import pack_arrays, unpack_arrays
from .executor import Executor, groups
from .step import Step, Task

Arrays = dict[str, np.ndarray]
_BYTES_AT_ONCE = 32 * 2**20
# A batch's result up to this size travels in its task's outcome, so the last merge, for which all wait, reads nothing.
_BYTES_IN_OUTCOME = 16 * 2**10


def added(first: Arrays, second: Arrays) -> Arrays:
    return {name: first[name] + second[name] for name in first}


def joined(first: Arrays, second: Arrays) -> Arrays:
    return {name: np.concatenate([first[name], second[name]]) for name in first}


class Reduction(NamedTuple):
    """What a pass computes: `parts(chunk)` yields one or more sets of arrays, and `merge` makes one set of two.

    Each batch of chunks begins from `start`, if given. `bulky` says that a chunk's parts are too large to be written
    unmerged: a task then takes a whole batch of chunks.
    """

    parts: Callable[[int], Iterable[Arrays]]
    merge: Callable[[Arrays, Arrays], Arrays]
    start: Arrays | None = None
    bulky: bool = False


class _Written(NamedTuple):
    task: str
    sizes: list[int]
    inline: str | None = None
    """The arrays in base 64, in place of an object."""


def start_reduction(executor: Executor, store: Store, name: str, chunks: int, reduction: Reduction) -> Step[_Written]:
    """Start the pass, with a task for each chunk. Once the step is done, `reduced(store, name)` gives the result."""
    batches = groups(chunks)
    if len(batches) == 1:
        return executor.submit(store, name, _merge_chunks, [(reduction, batches[0], True)])
    if len(batches) == chunks or reduction.bulky:
        jobs: list[tuple[Any, ...]] = [(reduction, batch, False) for batch in batches]
        merged = executor.submit(store, f"{name}.batches", _merge_chunks, jobs)
    else:
        parts = executor.submit(store, f"{name}.chunks", _write_parts, [(reduction, chunk) for chunk in range(chunks)])
        jobs = [(reduction, parts.part(batch), False) for batch in batches]
        merged = executor.submit(store, f"{name}.batches", _merge_written, jobs)
    last = reduction._replace(start=None), merged.part(range(len(batches))), True
    return executor.submit(store, name, _merge_written, [last])


def reduced(store: Store, name: str) -> Arrays:
    return store.work.read_arrays(f"{name}/0")


def reduce_now(executor: Executor, store: Store, name: str, chunks: int, reduction: Reduction) -> Arrays:
    """Make the pass, and bring its result, which must be small, to the client."""

    def work() -> None:
        with executor.working():
            executor.outcomes(start_reduction(executor, store, name, chunks, reduction))

    executor.persist(work)
    return reduced(store, name)


def _write_parts(task: Task, reduction: Reduction, chunk: int) -> _Written:
    return _Written(task.name, task.store.work.write(task.name, map(pack_arrays, reduction.parts(chunk))))


def _merge_chunks(task: Task, reduction: Reduction, chunks: range, is_last: bool) -> _Written:
    return _write_merged(task, reduction, chain.from_iterable(map(reduction.parts, chunks)), is_last)


def _merge_written(task: Task, reduction: Reduction, written: list[_Written], is_last: bool) -> _Written:
    return _write_merged(task, reduction, _read_parts(task.store, written), is_last)


def _write_merged(task: Task, reduction: Reduction, parts: Iterable[Arrays], is_last: bool) -> _Written:
    arrays: Arrays = reduce(reduction.merge, parts if reduction.start is None else chain([reduction.start], parts))
    merged = pack_arrays(arrays)
    if not is_last and len(merged) <= _BYTES_IN_OUTCOME:
        return _Written(task.name, [], b64encode(merged).decode())
    return _Written(task.name, task.store.work.write(task.name, [merged]))


def _read_parts(store: Store, written: Sequence[_Written]) -> Iterator[Arrays]:
    spans = [(task, end - size, end) for task, sizes, _ in written for size, end in zip(sizes, accumulate(sizes))]
    at_once = max(1, _BYTES_AT_ONCE // max((stop - start for _, start, stop in spans), default=1))
    batches = (store.work.read_segments(spans[first : first + at_once]) for first in range(0, len(spans), at_once))
    stored = map(bytes, chain.from_iterable(batches))
    for part in written:
        yield from map(unpack_arrays, [b64decode(part.inline)] if part.inline else islice(stored, len(part.sizes)))

"""Compute a Dask input once, X and y together, and keep its rows in the output's working area.

After a merge or a shuffle, each computation may order the rows differently. Computed apart, X and y would not match,
and the fingerprint would not be that of the rows that are scored.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from dask.delayed import Delayed

from ..engine.executor import Executor
from ..storage.work import WorkArea
from .conversion import Wanted
from .pieces import inputs
from .probabilities import wanted_of
from .readers.source import Part, Source
from .selection import Selection

T = TypeVar("T")


def is_lazy(source: Source | None) -> bool:
    return source is not None and any(isinstance(part, Delayed) for part in source.parts)


def lazy_sources(selection: Selection) -> dict[str, tuple[Source, Wanted]]:
    """The selection's Dask sources, by the names of its fields."""
    sources = dict(zip(("source", "labels"), inputs(selection)))
    if selection.probabilities is not None:
        sources["probabilities"] = selection.probabilities, wanted_of(selection.probabilities)
    return {field: pair for field, pair in sources.items() if is_lazy(pair[0])}


def for_each_part(
    executor: Executor, step: str, sources: Sequence[tuple[Source, Wanted]], function: Callable[[str, Wanted, Part], T]
) -> list[list[T]]:
    """function(a name for the part, wanted, part) for the parts of each source, all in one graph.

    Dask parts of X and y with the same number go to one task, so that even a worker's death cannot set them apart.
    """
    jobs = [[(axis, k) for k in range(len(source.parts))] for axis, (source, _) in enumerate(sources)]
    paired = len(set(map(len, jobs))) == 1 and all(is_lazy(source) for source, _ in sources)
    tasks = list(zip(*jobs)) if paired else [(job,) for of_source in jobs for job in of_source]
    calls = []
    for task in tasks:
        named = [(f"{axis}/{k}", sources[axis][1]) for axis, k in task]
        calls.append((_apply, function, named, *(sources[axis][0].parts[k] for axis, k in task)))
    found = {job: value for task, values in zip(tasks, executor.run(step, calls)) for job, value in zip(task, values)}
    return [[found[job] for job in of_source] for of_source in jobs]


def _apply(function: Callable[[str, Wanted, Part], T], named: list[tuple[str, Wanted]], *parts: Part) -> list[T]:
    return [function(name, wanted, part) for (name, wanted), part in zip(named, parts)]


def spool(executor: Executor, area: WorkArea, selection: Selection) -> Selection:
    """The same selection, with each Dask source replaced by a copy of its rows in `area`."""
    lazy = lazy_sources(selection)
    written = for_each_part(executor, "ingest.compute", list(lazy.values()), partial(_write, area))
    copies: dict[str, Any] = {}
    for (axis, (source, _)), parts in zip(lazy.items(), written):
        readers = [partial(_read, area, names) for names, _ in parts]
        copies[axis] = replace(source, parts=readers, rows=sum(rows for _, rows in parts))
    return replace(selection, **copies)


def _write(area: WorkArea, name: str, wanted: Wanted, part: Part) -> tuple[list[str], int]:
    names: list[str] = []
    rows = 0
    for batch in part(wanted.columns):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_table(batch)
        names.append(f"{name}-{len(names)}")
        area.write(names[-1], [sink.getvalue().to_pybytes()])
        rows += len(batch)
    return names, rows


def _read(area: WorkArea, names: list[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    return (pa.ipc.open_stream(area.read(name)).read_all().select(list(columns)) for name in names)

"""A run without an output is stored on the client's disk. Where no worker sees that, a small one uses local threads."""

from collections.abc import Sequence
from dataclasses import replace

from ..clusters.access import sharing
from ..engine.executor import Executor
from ..engine.placement import NoFitWorker
from ..engine.progress import log
from ..engine.requirements import Access
from ..ingest.conversion import Wanted
from ..ingest.readers.source import Part
from ..ingest.selection import Selection
from ..ingest.spooling import for_each_part, lazy_sources
from .output import Output

_MOST_ROWS, _MOST_VALUES = 1_000_000, 50_000_000


def refusal_of(executor: Executor, output: Output, accesses: Sequence[Access]) -> NoFitWorker | None:
    """Why the cluster cannot do a run that has a temporary store, if that is so."""
    try:
        if output.folder:
            with sharing(executor, output.folder.path, None, accesses):
                pass
    except NoFitWorker as refusal:
        return refusal
    return None


def require_small(refusal: NoFitWorker, rows: int, width: int) -> None:
    if rows > _MOST_ROWS or rows * width > _MOST_VALUES:
        raise refusal
    log.warning("Working on local threads instead of the cluster. %s", refusal)


def brought_to_client(executor: Executor, selection: Selection, refusal: NoFitWorker, stored_rows: int) -> Selection:
    """A Dask input may live on the cluster, so it is computed there, X and y together."""
    lazy = lazy_sources(selection)
    rows = selection.rows
    if "source" in lazy and selection.source.rows is None:
        rows = sum(for_each_part(executor, "ingest.count", [lazy["source"]], _count)[0])
    require_small(refusal, max(rows, stored_rows), selection.width)
    if not lazy:
        return selection
    with executor.working() as backend:
        parts = iter(backend.compute(*(part for source, _ in lazy.values() for part in source.parts)))
    copies = {axis: replace(source, parts=[next(parts) for _ in source.parts]) for axis, (source, _) in lazy.items()}
    return replace(selection, **copies)  # type: ignore[arg-type]


def _count(name: str, wanted: Wanted, part: Part) -> int:
    return sum(map(len, part(wanted.columns[:1])))

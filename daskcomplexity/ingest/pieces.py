"""The source's rows as Arrow pieces in the working area, before it is known what each column is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..engine.executor import Executor
from ..storage.store import Store
from .conversion import Wanted, write_part
from .evidence import Evidence, add_evidence
from .readers.source import Source
from .selection import Selection


class Pieces(NamedTuple):
    names: list[str]
    starts: np.ndarray
    evidence: dict[str, Evidence]

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def covering(self, span: slice) -> list[tuple[str, int, int]]:
        """(piece, first row in it, rows) for a run of rows."""
        first, last = np.searchsorted(self.starts, [span.start, span.stop - 1], side="right") - 1
        edges = np.clip(self.starts[first : last + 2], span.start, span.stop).tolist()
        return [
            (self.names[k], a - int(self.starts[k]), b - a) for k, a, b in zip(range(first, last + 1), edges, edges[1:])
        ]


def inputs(selection: Selection) -> list[tuple[Source, Wanted]]:
    source, labels, reading = selection.source, selection.labels, selection.reading
    if source.marks_missing and reading.na_values is None:
        reading = replace(reading, na_values=())
    carried = [column["column"] for column in selection.carried]
    own = Wanted(
        selection.features,
        selection.nominal,
        carried,
        None if labels else selection.label,
        source.untyped,
        reading,
        selection.group,
    )
    return [
        (source, own),
        *([(labels, Wanted([], set(), [], selection.label, labels.untyped, reading))] if labels else []),
    ]


def write_pieces(executor: Executor, store: Store, step: str, source: Source, wanted: Wanted) -> Pieces:
    names, sizes = [], [0]
    evidence: dict[str, Evidence] = {}
    first_row = 0
    for number, outcome in enumerate(executor.step(store, step, write_part, [(wanted, part) for part in source.parts])):
        for column, seen in outcome["evidence"].items():
            add_evidence(evidence.setdefault(column, {}), seen, first_row)
        names += [f"{step}/{number}-{piece}" for piece in range(len(outcome["rows"]))]
        sizes += outcome["rows"]
        first_row += sum(outcome["rows"])
    return Pieces(names, np.cumsum(sizes), evidence)


def read_piece(store: Store, name: str) -> pa.RecordBatch:
    return pa.ipc.open_stream(store.work.read(name)).read_next_batch()


def read_spans(store: Store, spans: Sequence[tuple[str, int, int]]) -> Iterator[pa.RecordBatch]:
    return (read_piece(store, name).slice(start, rows) for name, start, rows in spans)
